//! One request on a connection of its own. A pooled client would not do: a replica is one
//! address of its host, and `probe` reads more header lines than one accepts.

use std::io;

use bytes::Bytes;
use http::header::{self, IntoHeaderName};
use http::{HeaderMap, HeaderValue, Method, Request};
use http_body_util::Full;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout_at};
use url::Position;

use super::{Error, Reply, Server};
use crate::net::{self, Io};

const MAX_HEADER_LINES: usize = 16_384;

#[derive(Clone, Default)]
pub struct Post {
    pub headers: HeaderMap,
    pub body: String,
    /// A stream is read until it has answered all these ids.
    pub awaited: Vec<Value>,
}

impl Post {
    pub fn header(mut self, name: impl IntoHeaderName, value: HeaderValue) -> Self {
        self.headers.insert(name, value);
        self
    }
}

impl Server {
    pub(super) async fn exchange(&self, method: Method, post: Post) -> Result<Reply, Error> {
        self.requests.update(|count| count + 1);
        let deadline = Instant::now() + self.timeout;
        let io = timeout_at(deadline, self.dial())
            .await
            .unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()))
            .map_err(|error| Error::Unreachable(self.diagnose(&error)))?;
        let (mut sender, connection) =
            http1::Builder::new().max_headers(MAX_HEADER_LINES).handshake(TokioIo::new(io)).await?;
        // It ends, and hangs up, when the sender and the reply's body are dropped.
        tokio::spawn(connection);
        let request = self.request(method, post.headers, post.body)?;
        let response = timeout_at(deadline, sender.send_request(request))
            .await
            .map_err(|_| Error::Late(self.timeout))??;
        self.note_session(response.headers());
        Reply::read(response, post.awaited, deadline).await
    }

    async fn dial(&self) -> io::Result<Box<dyn Io + Send>> {
        let host = self.url.host_str().unwrap_or_default();
        let host = host.trim_matches(['[', ']']);
        let port = self.url.port_or_known_default().unwrap_or_default();
        let tcp = match self.address {
            Some(address) => TcpStream::connect(address).await,
            None => TcpStream::connect((host, port)).await,
        }?;
        tcp.set_nodelay(true)?;
        Ok(match &self.tls {
            Some(trust) => Box::new(net::secure(tcp, trust, host).await?),
            None => Box::new(tcp),
        })
    }

    fn request(
        &self,
        method: Method,
        headers: HeaderMap,
        body: String,
    ) -> Result<Request<Full<Bytes>>, Error> {
        let url = &self.url;
        let mut request = Request::builder()
            .method(method)
            .uri(&url[Position::BeforePath..Position::AfterQuery])
            .header(header::HOST, &url[Position::BeforeHost..Position::AfterPort])
            .header(header::USER_AGENT, concat!("mcpgate/", env!("CARGO_PKG_VERSION")))
            .header(header::CONTENT_TYPE, "application/json")
            .header(header::ACCEPT, "application/json, text/event-stream")
            .body(body.into())
            .map_err(|error| Error::Unreachable(error.to_string()))?;
        request.headers_mut().extend(self.headers.clone());
        request.headers_mut().extend(headers);
        Ok(request)
    }

    /// A certificate's names are the server's text too.
    fn diagnose(&self, error: &io::Error) -> String {
        use rustls::CertificateError::UnknownIssuer;
        let hint = match error.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(rustls::Error::InvalidCertificate(UnknownIssuer)) => {
                "; give its authority's certificate in --ca or `ca`"
            }
            Some(rustls::Error::InvalidMessage(_)) => "; if it does not speak TLS, use http://",
            _ => "",
        };
        self.quote(&error.to_string()) + hint
    }
}

impl From<hyper::Error> for Error {
    fn from(error: hyper::Error) -> Self {
        if error.is_parse_too_large() {
            return Self::HugeHead;
        }
        Self::Broken(net::explain(&error))
    }
}
