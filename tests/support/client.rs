//! A client that sends exactly what it is given. Each HTTP/1.1 request has a connection of its own,
//! and an HTTP/2 client keeps one for all.

use std::error::Error;
use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use http_body_util::Full;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::ClientConfig;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::OnceCell;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_util::either::Either;
use url::{Position, Url};

use super::{Reply, Request, Stream, within};

type Failure = Box<dyn Error + Send + Sync>;

#[derive(Clone)]
pub struct Client {
    url: Url,
    tls: Option<ClientConfig>,
    /// The stream window, if the client speaks HTTP/2.
    http2: Option<u32>,
    connection: OnceCell<http2::SendRequest<Full<Bytes>>>,
}

impl Client {
    pub fn new(url: &str) -> Self {
        Self { url: url.parse().unwrap(), tls: None, http2: None, connection: OnceCell::new() }
    }

    pub fn tls(&self, config: ClientConfig) -> Self {
        Self { tls: Some(config), connection: OnceCell::new(), ..self.clone() }
    }

    pub fn http2(&self) -> Self {
        self.http2_with_window(1 << 20)
    }

    pub fn http2_with_window(&self, bytes: u32) -> Self {
        Self { http2: Some(bytes), connection: OnceCell::new(), ..self.clone() }
    }

    pub fn url(&self) -> String {
        self.url.to_string()
    }

    pub fn addr(&self) -> SocketAddr {
        ([127, 0, 0, 1], self.url.port().unwrap()).into()
    }

    /// Sends a request and reads the whole reply.
    pub async fn send(&self, request: Request) -> Reply {
        self.open(request).await.finish().await
    }

    /// Sends a request and returns as soon as the reply's head is here.
    pub async fn open(&self, request: Request) -> Stream {
        self.try_open(request).await.unwrap()
    }

    pub async fn try_open(&self, request: Request) -> Result<Stream, Failure> {
        within("a reply's head", self.exchange(request)).await
    }

    /// Does the legacy handshake and returns the session id.
    pub async fn session(&self) -> String {
        let reply = self.send(Request::initialize()).await;
        let id = reply.header("mcp-session-id");
        let id = id.unwrap_or_else(|| panic!("no session in {reply:?}"));
        let ready = Request::legacy("notifications/initialized", serde_json::json!({}));
        assert_eq!(self.send(ready.no_id().session(id)).await.status, 202);
        id.into()
    }

    pub async fn raw(&self) -> Raw {
        Raw(TcpStream::connect(self.addr()).await.unwrap())
    }

    /// Sends a request over a plain connection, and reads nothing. Dropping that hangs up.
    pub async fn send_raw(&self, request: Request) -> Raw {
        let mut raw = self.raw().await;
        // The Python SDK refuses a Host that has no port.
        let head = request.head().replacen("localhost", &self.addr().to_string(), 1);
        raw.write(head + request.text()).await;
        raw
    }

    async fn exchange(&self, request: Request) -> Result<Stream, Failure> {
        let request = self.build(request)?;
        let response = if self.http2.is_some() {
            let sender = self.connection.get_or_try_init(|| self.connect_http2());
            sender.await?.clone().send_request(request).await?
        } else {
            let (mut sender, connection) = http1::handshake(self.connect().await?).await?;
            tokio::spawn(connection);
            sender.send_request(request).await?
        };
        Ok(Stream::new(response))
    }

    async fn connect_http2(&self) -> Result<http2::SendRequest<Full<Bytes>>, Failure> {
        let mut builder = http2::Builder::new(TokioExecutor::new());
        builder.initial_stream_window_size(self.http2);
        let (sender, connection) = builder.handshake(self.connect().await?).await?;
        tokio::spawn(connection);
        Ok(sender)
    }

    async fn connect(&self) -> Result<TokioIo<Either<TcpStream, TlsStream<TcpStream>>>, Failure> {
        let tcp = TcpStream::connect(self.addr()).await?;
        tcp.set_nodelay(true)?;
        let Some(mut config) = self.tls.clone() else {
            return Ok(TokioIo::new(Either::Left(tcp)));
        };
        config.alpn_protocols = vec![self.http2.map_or("http/1.1", |_| "h2").into()];
        let tls = TlsConnector::from(Arc::new(config)).connect("localhost".try_into()?, tcp);
        Ok(TokioIo::new(Either::Right(tls.await?)))
    }

    fn build(&self, request: Request) -> http::Result<http::Request<Full<Bytes>>> {
        let path = request.path.as_deref().unwrap_or(self.url.path());
        let mut builder = http::Request::builder().method(request.verb);
        if self.http2.is_some() {
            builder = builder.uri(format!("{}{path}", &self.url[..Position::BeforePath]));
        } else {
            builder = builder.uri(path);
            if !request.headers.iter().any(|(name, _)| name == "host") {
                builder = builder.header("host", self.url.authority());
            }
        }
        for (name, value) in &request.headers {
            builder = builder.header(name, value);
        }
        builder.body(request.body.into())
    }
}

/// A plain TCP connection, for what an HTTP library would not send.
pub struct Raw(pub TcpStream);

impl Raw {
    pub async fn write(&mut self, bytes: impl AsRef<[u8]>) {
        let written = within("room to write", self.0.write_all(bytes.as_ref())).await;
        written.unwrap();
    }

    /// Reads until `text` has come, and returns all that this call read.
    pub async fn read_until(&mut self, text: &str) -> String {
        let read = self.read_while(|read| !read.contains(text)).await;
        assert!(read.contains(text), "closed before {text:?}: {read:?}");
        read
    }

    /// Reads until the peer closes or resets the connection.
    pub async fn read_to_close(&mut self) -> String {
        self.read_while(|_| true).await
    }

    async fn read_while(&mut self, wanting: impl Fn(&str) -> bool) -> String {
        let mut read = String::new();
        let mut buffer = vec![0; 1 << 16];
        while wanting(&read) {
            match within("bytes or a close", self.0.read(&mut buffer)).await {
                Ok(0) | Err(_) => break,
                Ok(count) => read += &String::from_utf8_lossy(&buffer[..count]),
            }
        }
        read
    }
}
