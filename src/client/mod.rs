//! The small MCP client behind `init`, `pin`, `probe` and the periodic look at pinned tools.

mod reply;
mod session;

mod transport;

use std::cell::{Cell, RefCell};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use http::{HeaderMap, HeaderValue, Method};
use rustls::ClientConfig;
use url::{Position, Url};

pub use reply::Reply;
pub use session::Session;
pub use transport::Post;

use crate::config::{Target, Upstream};
use crate::mcp::mirror;
use crate::text;

/// Anything shorter is no credential, and would be found inside ordinary words.
const SHORTEST_SECRET: usize = 6;
/// A server could name a new session in every reply.
const MAX_SESSIONS: usize = 128;

pub struct Server {
    pub url: Url,
    /// Where to connect, if not wherever the URL's host leads.
    address: Option<SocketAddr>,
    /// Sent with every request that does not set them itself.
    pub headers: HeaderMap,
    /// Present for https.
    pub tls: Option<Arc<ClientConfig>>,
    /// For each request, from connecting to the end of its reply.
    pub timeout: Duration,
    requests: Cell<usize>,
    sessions: RefCell<Vec<HeaderValue>>,
}

/// Any of a server's text in these has been through [`Server::quote`].
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot connect: {0}")]
    Unreachable(String),
    #[error("no answer within {}", humantime::format_duration(*.0))]
    Late(Duration),
    #[error("the connection broke: {0}")]
    Broken(String),
    #[error("the reply's headers are too large to read")]
    HugeHead,
    #[error("{0}")]
    Unusable(String),
    /// The server answered 403.
    #[error("{0}")]
    Forbidden(String),
}

impl Server {
    pub fn new(url: &Url, tls: Option<Arc<ClientConfig>>, timeout: Duration) -> Self {
        Self {
            url: url.clone(),
            address: None,
            headers: HeaderMap::new(),
            tls,
            timeout,
            requests: Cell::default(),
            sessions: RefCell::default(),
        }
    }

    /// One address of a replica, reached as the gateway reaches it.
    pub fn replica(upstream: &Upstream, target: &Target, address: SocketAddr) -> Self {
        Self {
            address: Some(address),
            headers: upstream.headers.clone(),
            ..Self::new(&target.url, target.tls.clone(), upstream.timeouts.list.0)
        }
    }

    /// Does `work`, and then ends the sessions that it opened.
    pub async fn visit<T>(&self, work: impl Future<Output = T>) -> T {
        let outcome = work.await;
        // A server is free to refuse this, and then ends the session in its own time.
        let endings = self.sessions.take().into_iter().map(async |id| {
            let ending = Post::default().header(mirror::SESSION, id);
            self.exchange(Method::DELETE, ending).await
        });
        join_all(endings).await;
        outcome
    }

    pub async fn send(&self, post: Post) -> Result<Reply, Error> {
        self.exchange(Method::POST, post).await
    }

    /// How many requests it has been sent.
    pub fn requests(&self) -> usize {
        self.requests.get()
    }

    /// One short line of the server's `text`, less any credential that it repeats.
    pub fn quote(&self, text: &str) -> String {
        let headers = self.headers.values().filter(|value| value.is_sensitive());
        let words = headers.flat_map(|value| {
            let value = String::from_utf8_lossy(value.as_bytes());
            let words = value.split([' ', '=', ';', ',']).chain([&*value]);
            words.map(String::from).collect::<Vec<_>>()
        });
        let query = self.url.query_pairs().map(|(_, value)| value.into_owned());
        let encoded = self.url.query().unwrap_or_default().split(['&', '=']);
        let mut secrets: Vec<_> = words.chain(query).chain(encoded.map(String::from)).collect();
        secrets.retain(|secret| secret.len() >= SHORTEST_SECRET && secret != "Bearer");
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        let hide = |text: String, secret: &String| text.replace(secret, "[hidden]");
        text::line(&secrets.iter().fold(text.to_owned(), hide))
    }

    /// Some servers open a session even for a request that they refuse.
    fn note_session(&self, reply: &HeaderMap) {
        let mut sessions = self.sessions.borrow_mut();
        if let Some(id) = reply.get(mirror::SESSION)
            && !sessions.contains(id)
            && sessions.len() < MAX_SESSIONS
        {
            sessions.push(id.clone());
        }
    }
}

/// Leaves out the query, which may hold a secret.
impl std::fmt::Display for Server {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.url[..Position::AfterPath])?;
        match self.address {
            Some(address) if self.url.domain().is_some() => write!(f, " at {address}"),
            _ => Ok(()),
        }
    }
}
