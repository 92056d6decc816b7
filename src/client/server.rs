//! One server under examination, and the sessions that have been opened on it.

use std::cell::{Cell, RefCell};
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::{OptionFuture, join_all};
use http::header::IntoHeaderName;
use http::{HeaderMap, HeaderValue};
use rustls::ClientConfig;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};
use url::{Position, Url};

use super::error::Error;
use super::reply::{MAX_REPLY, Reply};
use crate::config::{Command, SHORTEST_SECRET, Target, Upstream, hide_secrets, looks_like_key};
use crate::mcp::method::EXTENSION;
use crate::mcp::mirror;
use crate::net::{Proxy, SendError};
use crate::text;
use crate::upstream::{
    Answer, Backend, Failure, Fault, Instance, Replica, Request, RequestKind, Sender, Transports,
};

/// A server could name a new session in every reply.
const MAX_SESSIONS: usize = 128;

pub struct Server {
    pub url: Url,
    /// What names it in place of a URL that is a secret.
    label: Option<String>,
    /// Where to connect, if not wherever the URL's host leads.
    address: Option<SocketAddr>,
    /// Sent with every request that does not set them itself.
    pub headers: HeaderMap,
    /// Present for https.
    pub tls: Option<Arc<ClientConfig>>,
    pub proxy: Option<Arc<Proxy>>,
    /// For each request, from connecting to the end of its reply.
    pub timeout: Duration,
    /// The way to a server that has no URL, because the gateway runs it.
    backend: Option<Backend>,
    requests: Cell<usize>,
    sessions: RefCell<Vec<HeaderValue>>,
}

#[derive(Clone, Default)]
pub struct Post {
    pub headers: HeaderMap,
    pub body: String,
    /// A stream is read until it has answered all these ids.
    pub awaited: Vec<Value>,
}

impl Server {
    pub fn new(url: &Url, tls: Option<Arc<ClientConfig>>, timeout: Duration) -> Self {
        Self {
            url: url.clone(),
            label: None,
            address: None,
            headers: HeaderMap::new(),
            tls,
            proxy: None,
            timeout,
            backend: None,
            requests: Cell::default(),
            sessions: RefCell::default(),
        }
    }

    /// One address of a replica, reached as the gateway reaches it.
    pub fn replica(upstream: &Upstream, target: &Target, address: SocketAddr) -> Self {
        Self {
            label: target.is_secret().then(|| target.shown_host()),
            address: Some(address),
            headers: upstream.headers.clone(),
            proxy: target.proxy.clone(),
            ..Self::new(target.full_url(), target.tls.clone(), upstream.timeouts.list.0)
        }
    }

    /// A command in a process of its own, which starts with the first request.
    pub fn command(command: Command) -> Self {
        Self::run_by(Backend::new(Upstream::running(command).into(), None))
    }

    /// `None` if it has replicas, which are asked an address at a time.
    pub fn without_url(upstream: &Arc<Upstream>) -> Option<Self> {
        upstream.targets.is_empty().then(|| Self::run_by(Backend::new(upstream.clone(), None)))
    }

    pub fn instance(backend: &Backend, instance: &Instance) -> Self {
        match instance.socket() {
            Some((target, address)) => Self::replica(&backend.config, target, address),
            None => Self::run_by(Backend::new(backend.config.clone(), Some(backend))),
        }
    }

    fn run_by(backend: Backend) -> Self {
        let url = Url::parse("stdio:").expect("a scheme alone is a URL");
        let label = backend.instances().first().map(|it| it.shown_host());
        let server = Self::new(&url, None, backend.config.timeouts.list.0);
        Self { label, backend: Some(backend), ..server }
    }

    pub fn has_url(&self) -> bool {
        self.backend.is_none()
    }

    /// Ends the process, if it is a command's.
    pub async fn stop(&self) {
        if let Some(backend) = &self.backend {
            backend.stop().await;
        }
    }

    /// Does `work`, and then ends the sessions that it opened.
    pub async fn with_cleanup<T>(&self, work: impl Future<Output = T>) -> T {
        let outcome = work.await;
        // A server is free to refuse this, and then ends the session in its own time.
        let endings = self.sessions.take().into_iter().map(async |id| {
            let ending = Post::default().header(mirror::SESSION, id);
            self.exchange(RequestKind::EndSession, ending).await
        });
        join_all(endings).await;
        outcome
    }

    pub async fn send(&self, post: Post) -> Result<Reply, Error> {
        // Whatever the body asks, it is sent once.
        self.exchange(RequestKind::Method(&EXTENSION), post).await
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
        let parts = self.url.path().split('/').chain(self.url.domain());
        let keys = parts.filter(|part| self.label.is_some() || self.is_key_in_path(part));
        let mut secrets: Vec<_> =
            words.chain(query).chain(encoded.chain(keys).map(String::from)).collect();
        secrets.retain(|secret| secret.len() >= SHORTEST_SECRET && secret != "Bearer");
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        let command = self.backend.as_ref().and_then(|backend| backend.config.command.as_ref());
        let text = command.map_or_else(|| text.to_owned(), |command| command.hide_secrets(text));
        text::line(&hide_secrets(&text, &secrets))
    }

    fn is_key_in_path(&self, part: &str) -> bool {
        looks_like_key(part) && self.url.domain() != Some(part)
    }

    async fn exchange(&self, kind: RequestKind, post: Post) -> Result<Reply, Error> {
        self.requests.update(|count| count + 1);
        if let Some(Err(failure)) =
            OptionFuture::from(self.backend.as_ref().map(|it| it.start())).await
        {
            return Err(Error::NotStarted(failure.fault.to_string()));
        }
        let deadline = Instant::now() + self.timeout;
        let answer = match &self.backend {
            Some(backend) => timeout_at(deadline, self.ask_process(backend, kind, &post))
                .await
                .map_err(|_| Error::Timeout(self.timeout))??,
            None => self.ask_any_address(kind, &post, deadline).await?,
        };
        self.note_session(answer.session.as_deref());
        Reply::read(*answer, post.awaited, deadline).await
    }

    async fn ask_process(
        &self,
        backend: &Backend,
        kind: RequestKind,
        post: &Post,
    ) -> Result<Box<Answer>, Fault> {
        let instance = backend.instances().pop().ok_or(Fault::NoInstance)?;
        self.send_to((backend, &instance), kind, post).await.map_err(|failure| failure.fault)
    }

    async fn send_to(
        &self,
        (backend, instance): (&Backend, &Instance),
        kind: RequestKind,
        post: &Post,
    ) -> Result<Box<Answer>, Failure> {
        let mut headers = self.headers.clone();
        headers.extend(post.headers.clone());
        let request = &mut Request {
            kind,
            has_id: !post.awaited.is_empty(),
            body: Bytes::from(post.body.clone()).into(),
            headers: &mut headers,
            max_message: MAX_REPLY,
            sender: Sender::Gateway(instance),
        };
        backend.send(&Transports::unpooled(), request).await
    }

    /// Tries the host's addresses in turn, until one takes the connection.
    async fn ask_any_address(
        &self,
        kind: RequestKind,
        post: &Post,
        deadline: Instant,
    ) -> Result<Box<Answer>, Error> {
        let upstream = Upstream::at(&self.url, self.tls.clone(), self.proxy.clone(), self.timeout);
        let upstream = upstream.ok_or_else(|| Error::Unreachable("invalid URL".into()))?;
        let backend = Backend::new(Arc::new(upstream), None);
        let target = &backend.config.targets[0];
        let addresses = self.addresses(target, deadline).await;
        let mut last = io::Error::from(io::ErrorKind::AddrNotAvailable);
        for address in addresses.map_err(|error| self.unreachable(&error))? {
            let instance = Arc::new(Replica::new(&backend.config, target, address)).into();
            match self.send_to((&backend, &instance), kind, post).await {
                Ok(answer) => return Ok(answer),
                Err(Failure { fault: Fault::Timeout(_), maybe_sent: false }) => {
                    return Err(self.unreachable(&io::ErrorKind::TimedOut.into()));
                }
                Err(Failure { fault, .. }) => match fault {
                    Fault::Connection(SendError::NotSent(error) | SendError::Exhausted(error)) => {
                        // A TLS error says more than a later address's refusal.
                        if last.kind() != io::ErrorKind::InvalidData {
                            last = error;
                        }
                    }
                    fault => return Err(fault.into()),
                },
            }
        }
        Err(self.unreachable(&last))
    }

    async fn addresses(&self, target: &Target, deadline: Instant) -> io::Result<Vec<SocketAddr>> {
        if let Some(address) = self.address {
            return Ok(vec![address]);
        }
        timeout_at(deadline, target.addresses()).await?
    }

    /// A certificate's names are the server's text too.
    fn unreachable(&self, error: &io::Error) -> Error {
        use rustls::CertificateError::{Other, UnknownIssuer};
        let hint = match error.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(rustls::Error::InvalidCertificate(UnknownIssuer | Other(_))) => {
                "; give its authority's certificate, or its own, in --ca or `ca`"
            }
            Some(rustls::Error::InvalidMessage(_)) => "; if it does not speak TLS, use http://",
            _ => "",
        };
        Error::Unreachable(self.quote(&error.to_string()) + hint)
    }

    /// Some servers open a session even for a request that they refuse.
    fn note_session(&self, id: Option<&str>) {
        let mut sessions = self.sessions.borrow_mut();
        if let Some(Ok(id)) = id.map(HeaderValue::from_str)
            && !sessions.contains(&id)
            && sessions.len() < MAX_SESSIONS
        {
            sessions.push(id);
        }
    }
}

/// Leaves out the query and any key in the path.
impl std::fmt::Display for Server {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let shown = |part| if looks_like_key(part) { "[hidden]" } else { part };
        let path: Vec<_> = self.url.path().split('/').map(shown).collect();
        match &self.label {
            Some(label) => f.write_str(label)?,
            None => write!(f, "{}{}", &self.url[..Position::BeforePath], path.join("/"))?,
        }
        match self.address {
            Some(address) if self.url.domain().is_some() && self.proxy.is_none() => {
                write!(f, " at {address}")
            }
            _ => Ok(()),
        }
    }
}

impl Post {
    pub fn header(mut self, name: impl IntoHeaderName, value: HeaderValue) -> Self {
        self.headers.insert(name, value);
        self
    }
}
