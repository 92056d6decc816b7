//! The headers that mirror a request's body.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::{HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;

pub const VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
pub const METHOD: HeaderName = HeaderName::from_static("mcp-method");
pub const NAME: HeaderName = HeaderName::from_static("mcp-name");
pub const SESSION: HeaderName = HeaderName::from_static("mcp-session-id");
pub const LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");
pub const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

const SENTINEL: (&str, &str) = ("=?base64?", "?=");

#[derive(Debug, Default)]
pub struct Mirror<'a> {
    pub version: Option<&'a str>,
    pub method: Option<&'a str>,
    pub name: Option<Cow<'a, str>>,
}

/// A header that may be sent only once.
#[derive(Clone, Copy)]
pub enum SingleHeader<'a> {
    Absent,
    One(&'a HeaderValue),
    Repeated,
}

/// An argument that is mirrored in an `Mcp-Param-*` header.
pub struct Parameter<'a> {
    pub suffix: &'a str,
    pub path: &'a [&'a str],
}

#[derive(Debug, thiserror::Error)]
pub enum BadHeader {
    #[error("the {0} header is repeated; send it once")]
    Repeated(HeaderName),
    #[error("the {0} header is not visible ASCII; send such a value as =?base64?...?=")]
    NotAscii(HeaderName),
    #[error("the {0} header is not valid Base64 of UTF-8 text")]
    NotBase64(HeaderName),
}

impl<'a> Mirror<'a> {
    pub fn of(headers: &'a HeaderMap) -> Result<Self, BadHeader> {
        Ok(Self {
            version: text(headers, &VERSION)?,
            method: text(headers, &METHOD)?,
            name: decoded(headers, &NAME)?,
        })
    }
}

impl<'a> SingleHeader<'a> {
    pub fn of(headers: &'a HeaderMap, name: &HeaderName) -> Self {
        let mut lines = headers.get_all(name).iter();
        match (lines.next(), lines.next()) {
            (None, _) => Self::Absent,
            (Some(only), None) => Self::One(only),
            _ => Self::Repeated,
        }
    }

    pub fn add(&mut self, value: &'a HeaderValue) {
        *self = if let Self::Absent = self { Self::One(value) } else { Self::Repeated };
    }
}

/// The value of a header that may be sent only once.
pub fn text<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Result<Option<&'a str>, BadHeader> {
    match SingleHeader::of(headers, name) {
        SingleHeader::Absent => Ok(None),
        SingleHeader::One(value) => {
            value.to_str().map(Some).map_err(|_| BadHeader::NotAscii(name.clone()))
        }
        SingleHeader::Repeated => Err(BadHeader::Repeated(name.clone())),
    }
}

/// Like `text`, for a header that may use the Base64 sentinel.
pub fn decoded<'a>(
    headers: &'a HeaderMap,
    name: &HeaderName,
) -> Result<Option<Cow<'a, str>>, BadHeader> {
    let value = text(headers, name)?;
    let Some(encoded) = value.and_then(inside_sentinel) else {
        return Ok(value.map(Cow::Borrowed));
    };
    let text = STANDARD.decode(encoded).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    text.map(|text| Some(text.into())).ok_or_else(|| BadHeader::NotBase64(name.clone()))
}

/// Encodes any text as a header value, as `=?base64?...?=` where plain text would not survive.
pub fn encode(text: &str) -> HeaderValue {
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && text.trim() == text
        && inside_sentinel(text).is_none();
    let value = if is_plain {
        HeaderValue::from_str(text)
    } else {
        format!("{}{}{}", SENTINEL.0, STANDARD.encode(text), SENTINEL.1).try_into()
    };
    value.expect("visible ASCII is a valid header value")
}

/// Visits each `x-mcp-header` of a tool's input schema, with the keys that lead to its argument. It
/// counts only at the end of a chain of `properties`.
pub fn each_parameter(schema: &Value, mut visit: impl FnMut(Parameter<'_>)) {
    fn walk<'a>(schema: &'a Value, path: &mut Vec<&'a str>, visit: &mut dyn FnMut(Parameter<'_>)) {
        for (key, property) in schema["properties"].as_object().into_iter().flatten() {
            path.push(key);
            if let Some(suffix) = property["x-mcp-header"].as_str() {
                visit(Parameter { suffix, path });
            }
            walk(property, path, visit);
            path.pop();
        }
    }
    walk(schema, &mut Vec::new(), &mut visit);
}

impl Parameter<'_> {
    /// `None` if no header can have that name.
    pub fn header(&self) -> Option<HeaderName> {
        format!("mcp-param-{}", self.suffix).try_into().ok()
    }
}

fn inside_sentinel(value: &str) -> Option<&str> {
    value.strip_prefix(SENTINEL.0)?.strip_suffix(SENTINEL.1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_survives_its_header() {
        for name in ["ok", "two words", " padded ", "世界", "a\r\nb: c", "=?base64?b2s=?=", ""] {
            let headers = HeaderMap::from_iter([(NAME, encode(name))]);
            assert_eq!(decoded(&headers, &NAME).unwrap().unwrap(), name);
        }
        assert_eq!(encode("two words"), "two words");
    }
}
