//! What a mock upstream saw, and what it says back.

use std::io;
use std::net::SocketAddr;

use bytes::Bytes;
use http::HeaderMap;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::{LEGACY, MODERN, reply, within};

#[derive(Clone, Debug)]
pub struct Seen {
    pub verb: String,
    pub path: String,
    pub headers: HeaderMap,
    pub text: String,
    /// Null if the body is not JSON.
    pub json: Value,
    /// Tells connections apart.
    pub peer: SocketAddr,
    pub(super) closed: CancellationToken,
}

impl Seen {
    /// The JSON-RPC method, or for a GET or DELETE the HTTP one.
    pub fn method(&self) -> &str {
        self.json["method"].as_str().unwrap_or(&self.verb)
    }

    pub fn id(&self) -> &Value {
        &self.json["id"]
    }

    pub fn params(&self) -> &Value {
        &self.json["params"]
    }

    #[track_caller]
    pub fn header(&self, name: &str) -> Option<&str> {
        reply::only(&self.headers, name)
    }

    /// The response to this request that carries `result`.
    pub fn response(&self, result: Value) -> Value {
        json!({"jsonrpc": "2.0", "id": self.id(), "result": result})
    }

    pub fn progress(&self, progress: u32) -> Value {
        let token = &self.params()["_meta"]["progressToken"];
        let params = json!({"progressToken": token, "progress": progress});
        json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": params})
    }

    pub fn result(&self, result: Value) -> Answer {
        Answer::json(self.response(result))
    }

    pub fn error(&self, status: u16, code: i32, message: &str) -> Answer {
        let error = json!({"code": code, "message": message});
        Answer::json(json!({"jsonrpc": "2.0", "id": self.id(), "error": error})).status(status)
    }

    /// What a good server of both eras says, with no sessions. It lists `ok` and `hidden`, and a
    /// call's `structuredContent` is the name and arguments that it got.
    pub fn good(&self) -> Answer {
        self.good_result().map_or_else(|answer| answer, |result| self.result(result))
    }

    fn good_result(&self) -> Result<Value, Answer> {
        if self.verb != "POST" {
            return Err(Answer::empty(405));
        }
        if self.id().is_null() || self.json["method"].is_null() {
            return Err(Answer::empty(202));
        }
        let both = |item: fn(&str) -> Value| ["ok", "hidden"].map(item);
        let capabilities = json!({"tools": {}, "prompts": {}, "resources": {}});
        let (name, arguments) = (&self.params()["name"], &self.params()["arguments"]);
        let mut result = match self.method() {
            "initialize" => json!({
                "protocolVersion": LEGACY,
                "capabilities": capabilities,
                "serverInfo": {"name": "mock", "version": "1"},
            }),
            "server/discover" => json!({
                "supportedVersions": [MODERN],
                "capabilities": capabilities,
            }),
            "tools/list" => json!({
                "tools": both(|name| json!({"name": name, "inputSchema": {"type": "object"}})),
            }),
            "prompts/list" => json!({"prompts": both(|name| json!({"name": name}))}),
            "resources/list" => json!({"resources": [
                {"name": "ok", "uri": "file:///docs/ok"},
                {"name": "hidden", "uri": "file:///hidden"},
            ]}),
            "resources/templates/list" => json!({"resourceTemplates": [
                {"name": "ok", "uriTemplate": "file:///docs/{name}"},
                {"name": "hidden", "uriTemplate": "file:///{name}"},
            ]}),
            "tools/call" => json!({
                "content": [{"type": "text", "text": "done"}],
                "structuredContent": {"name": name, "arguments": arguments},
            }),
            _ => json!({}),
        };
        if self.header("mcp-protocol-version") == Some(MODERN) {
            result["resultType"] = json!("complete");
            if self.method().ends_with("/list") || self.method() == "server/discover" {
                result["ttlMs"] = json!(60_000);
                result["cacheScope"] = json!("public");
            }
        }
        Ok(result)
    }

    /// Waits until the connection that brought this request is closed.
    pub async fn hung_up(&self) {
        within("the upstream's connection to close", self.closed.cancelled()).await;
    }
}

pub struct Answer {
    pub(super) status: u16,
    pub(super) headers: Vec<(String, String)>,
    pub(super) content: Content,
}

pub(super) enum Content {
    Whole(Bytes),
    Fed(mpsc::UnboundedReceiver<io::Result<Bytes>>),
    Close,
    Stall,
}

impl Answer {
    pub fn empty(status: u16) -> Self {
        Self::of(Content::Whole(Bytes::new())).status(status)
    }

    /// Any bytes, with a Content-Length.
    pub fn body(media: &str, body: impl Into<Bytes>) -> Self {
        Self::of(Content::Whole(body.into())).header("content-type", media)
    }

    pub fn json(message: impl ToString) -> Self {
        Self::body("application/json", message.to_string())
    }

    /// A finished SSE stream, one event a message.
    pub fn sse(messages: impl IntoIterator<Item = Value>) -> Self {
        Self::chunks(messages.into_iter().map(event))
    }

    /// A finished SSE stream, split exactly so: each piece is an HTTP chunk.
    pub fn chunks(pieces: impl IntoIterator<Item = impl Into<Bytes>>) -> Self {
        let (feed, answer) = Self::stream();
        pieces.into_iter().for_each(|piece| feed.raw(piece));
        answer
    }

    /// An SSE stream that stays open until its feed is dropped.
    pub fn stream() -> (Feed, Self) {
        let (sender, receiver) = mpsc::unbounded_channel();
        let answer = Self::of(Content::Fed(receiver)).header("content-type", "text/event-stream");
        (Feed(sender), answer)
    }

    /// Closes the connection with no reply.
    pub fn close() -> Self {
        Self::of(Content::Close)
    }

    /// Leaves the request open, until `Mock::answer` or `Mock::feed` takes it up.
    pub fn stall() -> Self {
        Self::of(Content::Stall)
    }

    pub fn status(mut self, status: u16) -> Self {
        self.status = status;
        self
    }

    /// Adds a header line.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    fn of(content: Content) -> Self {
        Self { status: 200, headers: Vec::new(), content }
    }
}

/// The writing end of an open stream. Dropping it ends the stream cleanly.
pub struct Feed(mpsc::UnboundedSender<io::Result<Bytes>>);

impl Feed {
    pub fn send(&self, message: Value) {
        self.raw(event(message));
    }

    pub fn raw(&self, bytes: impl Into<Bytes>) {
        drop(self.0.send(Ok(bytes.into())));
    }

    /// Closes the connection in the middle of the body.
    pub fn cut(self) {
        drop(self.0.send(Err(io::ErrorKind::ConnectionAborted.into())));
    }
}

pub fn event(message: Value) -> String {
    format!("event: message\ndata: {message}\n\n")
}
