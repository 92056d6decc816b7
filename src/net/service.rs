//! JSON posted to a service that the config names, such as a policy engine, over kept connections.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use http::{HeaderMap, HeaderValue, Request, StatusCode, header};
use rustls::ClientConfig;
use url::{Position, Url};

use super::connect::{HostConnection, connect};
use super::http::USER_AGENT;
use super::proxy::Proxy;
use super::socket::explain;
use crate::budget::{Descriptor, Descriptors};
use crate::buffer::Payload;
use crate::mcp::media::JSON;
use crate::mcp::mirror::REQUEST_ID;

const MAX_REPLY: usize = 256 << 10;
/// For all services together, on one worker.
const MAX_IDLE: usize = 32;
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);

/// Its URL may be a secret, so no error names it.
pub struct Service {
    pub url: Url,
    pub headers: HeaderMap,
    /// Present for https.
    pub trust: Option<Arc<ClientConfig>>,
    pub proxy: Option<Arc<Proxy>>,
}

/// One worker's idle connections, the oldest first.
pub struct ServicePool {
    idle: RefCell<Vec<Connection>>,
    descriptors: Arc<Descriptors>,
}

struct Connection {
    service: Weak<Service>,
    http: HostConnection,
    last_used: Instant,
    _descriptor: Descriptor,
}

impl ServicePool {
    pub fn new(descriptors: Arc<Descriptors>) -> Self {
        Self { idle: RefCell::default(), descriptors }
    }

    /// `body` must be safe to repeat: a kept connection shows that it is closed only when it is
    /// used. This follows no redirect, and callers add the deadline.
    pub async fn post(
        &self,
        service: &Arc<Service>,
        request_id: HeaderValue,
        body: Payload,
    ) -> io::Result<(StatusCode, Vec<u8>)> {
        let request = || service.request(request_id.clone(), body.clone());
        if let Some(mut kept) = self.take(service)
            && let Ok(reply) = kept.exchange(request()?).await
        {
            self.keep(kept);
            return Ok(reply);
        }
        let mut connection = self.open(service).await?;
        let reply = connection.exchange(request()?).await?;
        self.keep(connection);
        Ok(reply)
    }

    /// Like `post`, for a `body` that must not arrive twice. It has a connection of its own.
    pub async fn post_once(
        &self,
        service: &Arc<Service>,
        request_id: HeaderValue,
        body: Payload,
    ) -> io::Result<(StatusCode, Vec<u8>)> {
        self.open(service).await?.exchange(service.request(request_id, body)?).await
    }

    async fn open(&self, service: &Arc<Service>) -> io::Result<Connection> {
        Ok(Connection {
            _descriptor: self.descriptors.open(),
            http: service.connect().await?,
            service: Arc::downgrade(service),
            last_used: Instant::now(),
        })
    }

    fn take(&self, service: &Arc<Service>) -> Option<Connection> {
        let mut idle = self.idle.borrow_mut();
        idle.retain(|it| it.service.strong_count() > 0 && it.last_used.elapsed() < IDLE_TIMEOUT);
        let latest = idle.iter().rposition(|it| it.service.as_ptr() == Arc::as_ptr(service))?;
        Some(idle.remove(latest))
    }

    fn keep(&self, mut connection: Connection) {
        if connection.http.is_reusable() && !self.descriptors.is_short() {
            let mut idle = self.idle.borrow_mut();
            if idle.len() == MAX_IDLE {
                idle.remove(0);
            }
            idle.push(Connection { last_used: Instant::now(), ..connection });
        }
    }
}

impl Connection {
    async fn exchange(&mut self, request: Request<Payload>) -> io::Result<(StatusCode, Vec<u8>)> {
        let broken = |error: hyper::Error| io::Error::other(explain(&error));
        let http = &mut self.http;
        let (head, mut body) = http.send(&mut Some(request)).await.map_err(broken)?.into_parts();
        let mut reply = Vec::new();
        while let Some(frame) = poll_fn(|cx| http.poll_body(cx, &mut body)).await {
            reply.extend(frame.map_err(broken)?.into_data().unwrap_or_default());
            if reply.len() > MAX_REPLY {
                return Err(io::Error::other(format!("its reply is over {MAX_REPLY} bytes")));
            }
        }
        Ok((head.status, reply))
    }
}

impl Service {
    async fn connect(&self) -> io::Result<HostConnection> {
        let host = self.url.host_str().unwrap_or_default();
        let port = self.url.port_or_known_default().unwrap_or_default();
        connect((host, port), self.trust.as_ref(), self.proxy.as_deref()).await
    }

    fn request(&self, request_id: HeaderValue, body: Payload) -> io::Result<Request<Payload>> {
        let reader = self.proxy.as_ref().filter(|_| self.trust.is_none());
        let start = if reader.is_some() { Position::BeforeScheme } else { Position::BeforePath };
        let mut request = Request::post(&self.url[start..Position::AfterQuery])
            .header(header::HOST, self.url.authority())
            .header(header::USER_AGENT, USER_AGENT)
            .header(header::CONTENT_TYPE, JSON)
            .header(header::ACCEPT, JSON)
            .header(REQUEST_ID, request_id)
            .body(body)
            .map_err(io::Error::other)?;
        request.headers_mut().extend(self.headers.clone());
        reader.iter().for_each(|proxy| proxy.authorize(request.headers_mut()));
        Ok(request)
    }
}
