//! The headers of a request that the front reads, found in one pass.

use std::net::Ipv6Addr;

use http::request::Parts;
use http::{Method, Version};

use crate::config::{Config, is_twin};
use crate::gateway::Verb;
use crate::mcp::media::is_encoding;
use crate::mcp::mirror::SingleHeader;
use crate::net;

pub struct Head<'a> {
    pub parts: &'a Parts,
    /// The bytes of the target, and of every name and value.
    pub size: usize,
    pub origin: SingleHeader<'a>,
    pub content_type: SingleHeader<'a>,
    pub authorization: SingleHeader<'a>,
    pub api_key: SingleHeader<'a>,
    /// Whether there is an X-API-Key in any spelling that a server could read as one.
    pub has_key_header: bool,
    pub is_encoded: bool,
    host: SingleHeader<'a>,
}

impl<'a> Head<'a> {
    pub fn read(parts: &'a Parts) -> Self {
        let mut head = Self {
            parts,
            size: parts.uri.path_and_query().map_or(0, |target| target.as_str().len()),
            origin: SingleHeader::Absent,
            content_type: SingleHeader::Absent,
            authorization: SingleHeader::Absent,
            has_key_header: false,
            is_encoded: false,
            api_key: SingleHeader::Absent,
            host: SingleHeader::Absent,
        };
        for (name, value) in &parts.headers {
            let name = name.as_str();
            head.size += name.len() + value.len();
            match name {
                "host" => head.host.add(value),
                "origin" => head.origin.add(value),
                "content-type" => head.content_type.add(value),
                "content-encoding" => head.is_encoded |= is_encoding(value),
                "authorization" => head.authorization.add(value),
                "x-api-key" => {
                    head.api_key.add(value);
                    head.has_key_header = true;
                }
                _ => head.has_key_header |= is_twin(name, "x-api-key"),
            }
        }
        head
    }

    /// The host that the client asked for, without its port.
    pub fn host(&self) -> Option<&'a str> {
        self.parts.uri.host().or_else(|| match self.host {
            SingleHeader::One(authority) => host_of(authority.to_str().ok()?),
            _ => None,
        })
    }

    /// Refuses what RFC 9112 (3.2) and RFC 9113 (8.3.1) do, since two proxies could read it two ways.
    pub fn check_host_syntax(&self) -> Result<(), &'static str> {
        let (version, target) = (self.parts.version, self.parts.uri.host());
        let is_http2 = version == Version::HTTP_2;
        let authority = match self.host {
            SingleHeader::One(authority) => authority.to_str().ok(),
            SingleHeader::Repeated => return Err("the Host header is repeated; send it once"),
            SingleHeader::Absent if version == Version::HTTP_10 => return Ok(()),
            SingleHeader::Absent if is_http2 && target.is_some() => return Ok(()),
            SingleHeader::Absent => return Err("the request has no Host header"),
        };
        let host = authority.and_then(host_of).ok_or("the Host header is not a host and port")?;
        if is_http2 && target.is_some_and(|target| !target.eq_ignore_ascii_case(host)) {
            return Err("the Host header names another host than :authority");
        }
        Ok(())
    }

    pub fn is_for_loopback(&self) -> bool {
        self.host().is_some_and(net::is_loopback)
    }

    pub fn is_for_public_url(&self, config: &Config) -> bool {
        let is_public = |host: &str| {
            config.public_url.as_ref().is_some_and(|url| url.host.eq_ignore_ascii_case(host))
        };
        self.host().is_some_and(is_public)
    }
}

/// The host of `host[:port]`, if that is well formed. `http`'s own parser would copy it, and takes
/// a user name and any text for a port.
fn host_of(authority: &str) -> Option<&str> {
    let before_digits = authority.trim_end_matches(|letter: char| letter.is_ascii_digit());
    let host = before_digits.strip_suffix(':').unwrap_or(authority);
    let is_valid = match host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some(literal) => match literal.split_once('%') {
            Some((address, zone)) => address.parse::<Ipv6Addr>().is_ok() && is_name(zone),
            None => literal.parse::<Ipv6Addr>().is_ok(),
        },
        None => is_name(host),
    };
    is_valid.then_some(host)
}

/// A `reg-name` of RFC 3986, which covers IPv4 addresses too.
fn is_name(text: &str) -> bool {
    let is_allowed = |byte: u8| {
        byte.is_ascii_alphanumeric()
            || matches!(byte, b'!' | b'$'..=b'.' | b';' | b'=' | b'_' | b'~')
    };
    !text.is_empty() && text.bytes().all(is_allowed)
}

/// Any method but POST, GET and DELETE is refused at admission, and its body is not read as a message.
pub fn verb(method: &Method) -> Verb {
    match *method {
        Method::POST => Verb::Send,
        Method::GET => Verb::OpenStream,
        _ => Verb::EndSession,
    }
}
