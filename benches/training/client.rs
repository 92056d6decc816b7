//! A client that makes a seeded mix of calls, with the headers that the official SDKs send.

use std::net::SocketAddr;

use bytes::Bytes;
use http::{HeaderValue, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use memchr::memmem;
use serde_json::{Value, json};

use crate::rig::client::next_number;
use crate::rig::credentials::Credentials;
use crate::rig::wire::Wire;
use crate::rig::{KIB, Result};
use crate::server::text;

const MODERN: &str = "2026-07-28";
const LEGACY: &str = "2025-11-25";

#[derive(Clone, Copy, PartialEq)]
pub enum Era {
    Modern,
    Legacy,
}

pub struct Client {
    era: Era,
    connection: Connection,
    gateway: SocketAddr,
    authorization: Option<String>,
    session: Option<HeaderValue>,
    /// Whether it sends more headers than it must.
    is_chatty: bool,
    rng: fastrand::Rng,
}

enum Connection {
    Plain(http1::SendRequest<Full<Bytes>>),
    Tls(http2::SendRequest<Full<Bytes>>),
}

impl Client {
    pub async fn connect(
        seed: u64,
        era: Era,
        gateway: SocketAddr,
        credentials: Option<&Credentials>,
    ) -> Result<Self> {
        let mut client = Self {
            era,
            connection: Connection::open(gateway, credentials).await?,
            gateway,
            authorization: credentials.map(|credentials| format!("Bearer {}", credentials.token)),
            session: None,
            is_chatty: seed.is_multiple_of(2),
            rng: fastrand::Rng::with_seed(seed),
        };
        if era == Era::Legacy {
            let hello = json!({ "protocolVersion": LEGACY, "capabilities": {} });
            let reply = client.request("initialize", hello, "serverInfo").await?;
            client.session =
                Some(reply.headers().get("mcp-session-id").ok_or("no session")?.clone());
        }
        Ok(client)
    }

    pub async fn call_something(&mut self) -> Result {
        let rng = &mut self.rng;
        let tool = |name, arguments| json!({ "name": name, "arguments": arguments });
        let (method, params, expected) = match rng.u8(..100) {
            0..2 => ("tools/list", json!({}), "inputSchema"),
            2..4 => ("tools/call", tool("drop_table", json!({})), "denied"),
            4..8 => ("resources/read", json!({ "uri": "file:///docs/guide.md" }), "contents"),
            8..12 => {
                let mut call = tool("read_slowly", json!({}));
                call["_meta"] = json!({ "progressToken": rng.u32(..) });
                ("tools/call", call, "content")
            }
            12..16 => {
                let file = json!({ "name": next_number(), "text": text(rng.usize(..96 * KIB)) });
                ("tools/call", tool("save", file), "content")
            }
            16..20 => {
                let range = json!({ "path": "/srv/report.csv", "bytes": rng.usize(..192 * KIB) });
                ("tools/call", tool("read_file", range), "content")
            }
            _ => {
                let (query, limit) = (text(rng.usize(..200)), rng.u8(1..50));
                let search =
                    json!({ "query": query, "limit": limit, "in": ["docs"], "exact": false });
                ("tools/call", tool("search", search), "content")
            }
        };
        self.request(method, params, expected).await.map(drop)
    }

    /// Fails unless the reply has the word `expected`, since a profile of errors would mislead.
    async fn request(
        &mut self,
        method: &str,
        mut params: Value,
        expected: &str,
    ) -> Result<Response<()>> {
        let mut request = self.head();
        if self.era == Era::Modern {
            let meta = &mut params["_meta"];
            meta["io.modelcontextprotocol/protocolVersion"] = MODERN.into();
            meta["io.modelcontextprotocol/clientCapabilities"] = json!({ "elicitation": {} });
            request = request.header("mcp-method", method);
            if let Some(name) = params["name"].as_str().or(params["uri"].as_str()) {
                request = request.header("mcp-name", name);
            }
        }
        let id = self.rng.u32(..100_000);
        let id = if self.rng.u8(..4) == 0 { json!(format!("call-{id}")) } else { json!(id) };
        let body = json!({ "method": method, "params": params, "jsonrpc": "2.0", "id": id });
        let (head, reply) =
            self.connection.send(request.body(body.to_string().into())?).await?.into_parts();
        let has = |text: String| memmem::find(&reply, text.as_bytes()).is_some();
        let is_refusal = head.status == StatusCode::FORBIDDEN;
        if (head.status.is_success() || is_refusal)
            && has(format!("\"{expected}\""))
            && has(format!("\"id\":{id}"))
        {
            return Ok(Response::from_parts(head, ()));
        }
        Err(format!("{method} got {}: {:.300}", head.status, String::from_utf8_lossy(&reply))
            .into())
    }

    fn head(&self) -> http::request::Builder {
        let mut request = match self.connection {
            Connection::Plain(_) => Request::post("/mcp").header("host", self.gateway.to_string()),
            Connection::Tls(_) => Request::post(format!("https://{}/mcp", self.gateway)),
        };
        request = request
            .header("accept", "application/json, text/event-stream")
            .header("content-type", "application/json")
            .header("mcp-protocol-version", if self.era == Era::Modern { MODERN } else { LEGACY });
        if self.is_chatty {
            request = request
                .header("accept-encoding", "gzip, deflate")
                .header("connection", "keep-alive")
                .header("user-agent", "training/1.0");
        }
        if let Some(authorization) = &self.authorization {
            request = request.header("authorization", authorization);
        }
        if let Some(session) = &self.session {
            request = request.header("mcp-session-id", session);
        }
        request
    }
}

impl Connection {
    async fn open(gateway: SocketAddr, credentials: Option<&Credentials>) -> Result<Self> {
        let socket = Wire::connect(gateway).await?.socket;
        let Some(credentials) = credentials else {
            let (sender, connection) = http1::handshake(TokioIo::new(socket)).await?;
            tokio::spawn(connection);
            return Ok(Self::Plain(sender));
        };
        let socket = credentials.connector.connect(gateway.ip().into(), socket).await?;
        let (sender, connection) =
            http2::handshake(TokioExecutor::new(), TokioIo::new(socket)).await?;
        tokio::spawn(connection);
        Ok(Self::Tls(sender))
    }

    async fn send(&mut self, request: Request<Full<Bytes>>) -> Result<Response<Bytes>> {
        let response = match self {
            Self::Plain(sender) => {
                sender.ready().await?;
                sender.send_request(request).await?
            }
            Self::Tls(sender) => sender.send_request(request).await?,
        };
        let (head, body) = response.into_parts();
        Ok(Response::from_parts(head, body.collect().await?.to_bytes()))
    }
}
