//! An upstream that follows a script and records what it received.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures_util::stream;
use http_body::Frame;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_util::either::Either;
use tokio_util::sync::CancellationToken;

use super::answer::Content;
use super::{Answer, Feed, Identity, Log, Seen, eventually};

type Script = Arc<dyn Fn(&Seen) -> Answer + Send + Sync>;
type Response = http::Response<UnsyncBoxBody<Bytes, io::Error>>;

pub struct Mock {
    shared: Arc<Shared>,
    /// Bound but never listening: it keeps the port from other tests while the mock is stopped.
    port: TcpSocket,
    running: CancellationToken,
    tasks: JoinSet<()>,
}

struct Shared {
    script: Mutex<Script>,
    received: Log<Seen>,
    probes: Log<Seen>,
    stalled: Mutex<Vec<(Seen, oneshot::Sender<Answer>)>>,
    tls: Option<TlsAcceptor>,
}

impl Mock {
    /// A good server of both eras: see `Seen::good`.
    pub fn good() -> Self {
        Self::new(Seen::good)
    }

    pub fn new(script: impl Fn(&Seen) -> Answer + Send + Sync + 'static) -> Self {
        Self::start(Arc::new(script), None)
    }

    /// A good server behind TLS.
    pub fn tls(identity: &Identity) -> Self {
        let acceptor = Arc::new(identity.server()).into();
        Self::start(Arc::new(Seen::good), Some(acceptor))
    }

    /// A good server whose `initialize` opens the session `id`, and which knows no other.
    pub fn with_session(id: &'static str) -> Self {
        Self::new(move |seen| match (seen.method(), seen.header("mcp-session-id")) {
            ("initialize", _) => seen.good().header("mcp-session-id", id),
            (_, Some(other)) if other != id => Answer::empty(404),
            ("GET", Some(_)) => Answer::stall(),
            ("DELETE", Some(_)) => Answer::empty(200),
            _ => seen.good(),
        })
    }

    /// Answers `method` by `script` from now on, and everything else as before.
    pub fn on(
        &self,
        method: &'static str,
        script: impl Fn(&Seen) -> Answer + Send + Sync + 'static,
    ) {
        let mut current = self.shared.script.lock().unwrap();
        let before = current.clone();
        *current =
            Arc::new(move |seen| if seen.method() == method { script(seen) } else { before(seen) });
    }

    /// Waits for a request that got `Answer::stall`, oldest first, and answers it after all.
    pub async fn answer(&self, answer: impl FnOnce(&Seen) -> Answer) -> Seen {
        let stalled = &self.shared.stalled;
        eventually("a stalled request", async || !stalled.lock().unwrap().is_empty()).await;
        let (seen, sender) = stalled.lock().unwrap().remove(0);
        drop(sender.send(answer(&seen)));
        seen
    }

    /// Answers a stalled request with an open stream.
    pub async fn feed(&self) -> (Seen, Feed) {
        let (feed, answer) = Answer::stream();
        (self.answer(|_| answer).await, feed)
    }

    pub fn addr(&self) -> SocketAddr {
        self.port.local_addr().unwrap()
    }

    pub fn url(&self) -> String {
        match self.shared.tls {
            Some(_) => format!("https://localhost:{}/mcp", self.addr().port()),
            None => format!("http://{}/mcp", self.addr()),
        }
    }

    /// Every request so far, health probes aside.
    pub fn received(&self) -> Vec<Seen> {
        self.shared.received.all()
    }

    pub fn probes(&self) -> &Log<Seen> {
        &self.shared.probes
    }

    /// Waits for the request at `index`.
    pub async fn nth(&self, index: usize) -> Seen {
        self.shared.received.nth(index).await
    }

    #[track_caller]
    pub fn last(&self) -> Seen {
        self.received().pop().expect("the upstream got a request")
    }

    pub fn count(&self, method: &str) -> usize {
        let received = self.received();
        received.iter().filter(|s| s.method() == method).count()
    }

    #[track_caller]
    pub fn assert_untouched(&self) {
        let received = self.received();
        assert!(received.is_empty(), "the upstream got {received:#?}");
    }

    /// Closes every connection and refuses new ones.
    pub async fn stop(&mut self) {
        self.running.cancel();
        while self.tasks.join_next().await.is_some() {}
    }

    /// Listens again on the same port.
    pub fn restart(&mut self) {
        self.running = CancellationToken::new();
        let listener = bind(self.addr()).listen(1024).unwrap();
        let (shared, running) = (self.shared.clone(), self.running.clone());
        self.tasks.spawn(shared.accept(listener, running));
    }

    fn start(script: Script, tls: Option<TlsAcceptor>) -> Self {
        let mut mock = Self {
            shared: Arc::new(Shared {
                script: Mutex::new(script),
                received: Log::default(),
                probes: Log::default(),
                stalled: Mutex::default(),
                tls,
            }),
            port: bind(([127, 0, 0, 1], 0).into()),
            running: CancellationToken::new(),
            tasks: JoinSet::new(),
        };
        mock.restart();
        mock
    }
}

impl Shared {
    async fn accept(self: Arc<Self>, listener: TcpListener, running: CancellationToken) {
        let mut connections = JoinSet::new();
        while let Some(Ok((tcp, peer))) = running.run_until_cancelled(listener.accept()).await {
            connections.spawn(self.clone().serve(tcp, peer));
        }
        drop(listener);
        connections.shutdown().await;
    }

    async fn serve(self: Arc<Self>, tcp: TcpStream, peer: SocketAddr) -> io::Result<()> {
        tcp.set_nodelay(true)?;
        let io = match &self.tls {
            Some(tls) => Either::Left(tls.accept(tcp).await?),
            None => Either::Right(tcp),
        };
        let closed = CancellationToken::new();
        let _guard = closed.clone().drop_guard();
        let service = service_fn(|request| self.handle(request, peer, closed.clone()));
        let connection = http1::Builder::new().serve_connection(TokioIo::new(io), service);
        connection.await.map_err(io::Error::other)
    }

    async fn handle(
        &self,
        request: http::Request<Incoming>,
        peer: SocketAddr,
        closed: CancellationToken,
    ) -> io::Result<Response> {
        let (head, body) = request.into_parts();
        let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
        let seen = Seen {
            verb: head.method.to_string(),
            path: head.uri.to_string(),
            headers: head.headers,
            text: String::from_utf8_lossy(&body).into_owned(),
            json: serde_json::from_slice(&body).unwrap_or_default(),
            peer,
            closed,
        };
        let agent = seen.header("user-agent").unwrap_or_default();
        if agent.starts_with("mcpgate-health") {
            self.probes.push(seen.clone());
            return self.respond(&seen, seen.good()).await;
        }
        self.received.push(seen.clone());
        let script = self.script.lock().unwrap().clone();
        self.respond(&seen, script(&seen)).await
    }

    async fn respond(&self, seen: &Seen, mut answer: Answer) -> io::Result<Response> {
        let body = loop {
            match answer.content {
                Content::Whole(bytes) => {
                    break Full::new(bytes).map_err(|never| match never {}).boxed_unsync();
                }
                Content::Fed(feed) => {
                    let frames = stream::unfold(feed, async |mut feed| {
                        let piece = feed.recv().await?;
                        if piece.is_err() {
                            // Lets hyper flush what came before the cut.
                            tokio::task::yield_now().await;
                        }
                        Some((piece.map(Frame::data), feed))
                    });
                    break StreamBody::new(frames).boxed_unsync();
                }
                Content::Close => return Err(io::ErrorKind::ConnectionAborted.into()),
                Content::Stall => {
                    let (sender, later) = oneshot::channel();
                    self.stalled.lock().unwrap().push((seen.clone(), sender));
                    answer = later.await.map_err(io::Error::other)?;
                }
            }
        };
        let mut response = http::Response::builder().status(answer.status);
        for (name, value) in answer.headers {
            response = response.header(name, value);
        }
        Ok(response.body(body).unwrap())
    }
}

fn bind(addr: SocketAddr) -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseport(true).unwrap();
    socket.bind(addr).unwrap();
    socket
}
