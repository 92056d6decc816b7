//! The OAuth metadata of an upstream that does its own authentication.

use http::{HeaderMap, Request, StatusCode, header};
use url::Url;

use super::headers;
use super::replica::Replica;
use super::replicas::Replicas;
use crate::buffer::{Buffer, Collector, Payload};
use crate::mcp::media::JSON;
use crate::net::is_loopback;
use crate::upstream::challenge;
use crate::upstream::transports::Transports;

pub const RESOURCE_METADATA: &str = "/.well-known/oauth-protected-resource";
const SERVER_METADATA: &str = "/.well-known/oauth-authorization-server";
const OPENID_METADATA: &str = "/.well-known/openid-configuration";

const MAX_DOCUMENT: usize = 256 << 10;
const OWN_URL: &str = "so clients will refuse to sign in through the gateway; \
    in the server's own settings, give the gateway's URL as its public one";

/// Where clients look for metadata, as the text around an endpoint's path.
#[derive(Clone, Copy)]
pub struct WellKnown {
    before: &'static str,
    after: &'static str,
}

impl WellKnown {
    /// Also gives the endpoint's path, which is empty if the request is about the whole host.
    pub fn parse(path: &str) -> Option<(Self, &str)> {
        let forms = [
            (RESOURCE_METADATA, ""),
            (SERVER_METADATA, ""),
            (OPENID_METADATA, ""),
            ("", OPENID_METADATA),
        ];
        forms.into_iter().find_map(|(before, after)| {
            Some((Self { before, after }, path.strip_prefix(before)?.strip_suffix(after)?))
        })
    }

    /// Whether it describes the protected resource (RFC 9728), and not who issues its tokens.
    pub fn is_of_resource(self) -> bool {
        self.before == RESOURCE_METADATA
    }

    /// From the first replica that answers. `is_bare` asks for the host's, and not the endpoint's.
    pub async fn fetch(
        self,
        replicas: &Replicas,
        transports: &Transports,
        is_bare: bool,
    ) -> Option<(StatusCode, Buffer)> {
        let (upstream, mut tried) = (&replicas.upstream, Vec::new());
        loop {
            let replica = replicas.next(&tried)?;
            let target = &replica.target;
            let path = if is_bare { "" } else { target.full_url().path().trim_end_matches('/') };
            let mut request = Request::new(Payload::default());
            request.headers_mut().insert(header::ACCEPT, JSON);
            headers::for_own_request(upstream, false, request.headers_mut());
            request.headers_mut().entry(header::HOST).or_insert(target.authority.clone());
            let path = [self.before, path, self.after].concat().parse().ok()?;
            target.address(&mut request, Some(path));
            let sent = transports.pool.send(upstream, &replica, &mut Some(request)).await;
            if let Ok(mut response) = sent {
                let mut collector = Collector::new(MAX_DOCUMENT);
                let document =
                    collector.read(response.body_mut(), &transports.budget).await.ok()?;
                self.check(&replica, &document.bytes);
                return Some((response.status(), document));
            }
            tried.push(replica);
        }
    }

    fn check(self, replica: &Replica, document: &[u8]) {
        let key = if self.is_of_resource() { "resource" } else { "issuer" };
        let document: serde_json::Value = serde_json::from_slice(document).unwrap_or_default();
        if document[key].as_str().is_some_and(|url| is_own_url(replica, url)) {
            replica.warn(
                "metadata",
                format_args!("its metadata has its own URL as `{key}`, {OWN_URL}"),
            );
        }
    }
}

/// A client that follows such a challenge reads the metadata from the server, past the gateway.
pub fn check_challenge(replica: &Replica, headers: &HeaderMap) {
    if challenge::parameters(headers, "resource_metadata").any(|url| is_own_url(replica, url)) {
        let what = "its challenge has its own URL as `resource_metadata`";
        replica.warn("challenge", format_args!("{what}, {OWN_URL}"));
    }
}

fn is_own_url(replica: &Replica, text: &str) -> bool {
    let target = &replica.target;
    Url::parse(text).is_ok_and(|url| {
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let is_its_host = host == target.host || host == "0.0.0.0" || is_loopback(host);
        is_its_host && url.port_or_known_default() == Some(target.port)
    })
}
