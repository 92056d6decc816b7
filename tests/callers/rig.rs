//! A gateway between an issuer and an upstream, and ways to read its answers.

use serde_json::json;

use super::issuer::Issuer;
use crate::support::{Client, Gateway, Mock, Reply, Request};

pub const TOOLS: [&str; 4] = ["read", "write", "admin", "hidden"];
pub const ALLOW_READ: &str = "[[upstream.shop.allow]]\ntools = ['read']\n";

pub struct Rig {
    pub issuer: Issuer,
    pub upstream: Mock,
    pub gateway: Gateway,
}

impl Rig {
    /// `blocks` follows the table of the upstream `shop`, so it may begin with more of its keys.
    pub async fn start(blocks: &str) -> Self {
        Self::trusting(Issuer::new(), "", blocks).await
    }

    /// `auth` follows the table of the issuer `corp`.
    pub async fn trusting(issuer: Issuer, auth: &str, blocks: &str) -> Self {
        let upstream = shop();
        let config = [&issuer.config(), auth, &table(&upstream), blocks].join("\n");
        let gateway = Gateway::start(config).await;
        Self { issuer, upstream, gateway }
    }

    /// Puts in force a config of `auth`, the upstream and `ALLOW_READ`.
    pub async fn reload(&self, auth: &str) {
        self.gateway.reload(reading(auth, &self.upstream)).await;
    }

    pub async fn read(&self, token: &str) -> Reply {
        self.gateway.call_as(token, "read").await
    }
}

/// An upstream with sessions, which lists `TOOLS` and says that anyone may cache the list.
pub fn shop() -> Mock {
    let upstream = Mock::with_session("the-session");
    upstream.on("tools/list", |seen| {
        let tools = TOOLS.map(|name| json!({"name": name, "inputSchema": {"type": "object"}}));
        seen.result(json!({
            "resultType": "complete", "tools": tools, "ttlMs": 60_000, "cacheScope": "public",
        }))
    });
    upstream
}

pub fn table(upstream: &Mock) -> String {
    format!("[upstream.shop]\nreplicas = ['{}']\n", upstream.url())
}

/// A config that lets everyone whom `auth` knows call `read`.
pub fn reading(auth: &str, upstream: &Mock) -> String {
    [auth, &table(upstream), ALLOW_READ].join("\n")
}

/// The table of an API key whose text is `key`. More of its keys may follow.
pub fn api_key(name: &str, key: &str) -> String {
    format!("[auth.key.{name}]\nsha256 = '{}'\n", sha256(key))
}

pub fn sha256(key: &str) -> String {
    hex::encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, key.as_bytes()))
}

impl Client {
    pub(super) async fn call_as(&self, token: &str, tool: &str) -> Reply {
        self.send(Request::call(tool).bearer(token)).await
    }
}

impl Reply {
    /// A parameter of the `Bearer` challenge, which must be there.
    #[track_caller]
    pub(super) fn challenge(&self, parameter: &str) -> Option<&str> {
        let challenge = self.header("www-authenticate").unwrap_or_default();
        assert!(challenge.starts_with("Bearer"), "no challenge in {self:?}");
        let (_, rest) = challenge.split_once(&format!(" {parameter}=\""))?;
        rest.split('"').next()
    }

    /// Expects a 401 that blames the token for `cause`.
    #[track_caller]
    pub(super) fn assert_invalid(&self, cause: &str) {
        assert_eq!(self.verdict(), "401 unauthenticated", "{cause}");
        assert_eq!(self.challenge("error"), Some("invalid_token"), "{cause}");
        assert!(self.text.contains(cause), "no {cause:?} in {}", self.text);
    }
}
