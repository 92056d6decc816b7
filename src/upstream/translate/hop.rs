//! The next step towards a server: a transport, or the other translation.

use std::net::IpAddr;
use std::rc::Rc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use futures_util::future::LocalBoxFuture;
use http::{HeaderMap, HeaderName, HeaderValue, header};

use crate::buffer::Buffer;
use crate::config::{Ids, Upstream};
use crate::mcp::method::Method;
use crate::mcp::mirror;
use crate::random::random;
use crate::store::{Digest, Mailbox};
use crate::upstream::answer::Answer;
use crate::upstream::downstream::Downstream;
use crate::upstream::failure::Failure;
use crate::upstream::instance::Instance;
use crate::upstream::request::{RequestKind, Route};

/// These are set anew for each request, as are those that begin with `mcp-param-`.
static OF_ONE_REQUEST: [HeaderName; 7] = [
    header::HOST,
    header::ACCEPT,
    header::CONTENT_TYPE,
    header::CONTENT_LENGTH,
    mirror::VERSION,
    mirror::METHOD,
    mirror::NAME,
];

pub type PendingAnswer = LocalBoxFuture<'static, Result<Box<Answer>, Failure>>;

pub trait Hop: Send + Sync {
    fn config(&self) -> &Upstream;

    /// Nothing is sent until the future is polled, and dropping it cancels the request.
    fn send(self: Arc<Self>, downstream: Rc<Downstream>, request: Outbound) -> PendingAnswer;

    /// Says that the `input_required` which gave this `requestState` will get no retry. The protocol
    /// has no message for that, so only a translation can be told.
    fn abandon(&self, _downstream: &Downstream, _state: &str) {}

    /// Says that the client has ended its legacy session, for which something may be held.
    fn end_session(&self, _downstream: &Downstream) {}

    /// One to name in an answer that the gateway gives by itself.
    fn instance(&self) -> Option<Instance>;
}

/// A request that borrows nothing, so that it can be sent again, or later.
#[derive(Clone)]
pub struct Outbound {
    pub kind: RequestKind,
    pub has_id: bool,
    pub body: Buffer,
    pub headers: HeaderMap,
    pub route: Route,
}

/// Sends requests on one client's behalf.
#[derive(Clone)]
pub struct Forwarder {
    pub hop: Arc<dyn Hop>,
    pub downstream: Rc<Downstream>,
    /// The client's, without those that describe its request.
    pub headers: Arc<HeaderMap>,
}

impl Forwarder {
    pub fn new(hop: Arc<dyn Hop>, downstream: Rc<Downstream>, sent: &HeaderMap) -> Self {
        let lasting = sent.iter().filter(|(name, _)| {
            !name.as_str().starts_with("mcp-param-") && !OF_ONE_REQUEST.contains(name)
        });
        // Copied, so that a held session does not keep the buffer that a request was read into.
        let copied = lasting.filter_map(|(name, value)| {
            Some((name.clone(), HeaderValue::from_bytes(value.as_bytes()).ok()?))
        });
        Self { hop, downstream, headers: HeaderMap::from_iter(copied).into() }
    }

    /// For a held session's own requests, which are no part of the request that made it.
    pub fn lasting(&self) -> Self {
        let downstream = Downstream {
            transports: self.downstream.worker_transports.clone(),
            traceparent: None,
            on_attempt: Rc::new(|_| {}),
            origin: None,
            ..Downstream::clone(&self.downstream)
        };
        Self { downstream: downstream.into(), ..self.clone() }
    }

    pub fn config(&self) -> &Upstream {
        self.hop.config()
    }

    pub fn outbound(&self, kind: RequestKind, body: Buffer, route: Route) -> Outbound {
        let has_id = kind.method().is_some_and(|method| !method.is_notification());
        let mut headers = HeaderMap::new();
        headers.insert(
            header::ACCEPT,
            const { HeaderValue::from_static("application/json, text/event-stream") },
        );
        self.headers.iter().for_each(|(name, value)| _ = headers.append(name, value.clone()));
        Outbound { kind, has_id, body, headers, route }
    }

    pub fn send(&self, request: Outbound) -> PendingAnswer {
        self.hop.clone().send(self.downstream.clone(), request)
    }

    /// The JSON text of an id that no other request of this process has open.
    pub fn new_id(&self) -> String {
        static NEXT: LazyLock<AtomicU32> = LazyLock::new(|| u32::from_be_bytes(random()).into());
        let serial = NEXT.fetch_add(1, Relaxed);
        match self.config().ids {
            Ids::String => format!("\"mgt-{}-{serial:08x}\"", self.downstream.request_id.as_str()),
            // Positive in a 32-bit integer.
            Ids::Integer => (serial % i32::MAX.unsigned_abs() + 1).to_string(),
        }
    }

    pub fn open_mailbox(&self, number: u128) -> Mailbox {
        let Downstream { store, seal, transports, .. } = &*self.downstream;
        store.relay.open(number, seal, &transports.budget)
    }

    /// For replies, under a number that nobody can guess.
    pub fn open_private_mailbox(&self) -> Mailbox {
        self.open_mailbox(u128::from_be_bytes(random()))
    }

    /// Stands for the client: its caller, or else its address and Authorization.
    pub fn client(&self) -> u128 {
        if let Some(caller) = &self.downstream.caller {
            return self.digest(&[b"caller", caller.as_bytes()]);
        }
        let address = match self.downstream.address {
            IpAddr::V4(address) => address.to_ipv6_mapped().octets(),
            IpAddr::V6(address) => address.octets(),
        };
        let credentials = self.headers.get_all(header::AUTHORIZATION).iter().map(AsRef::as_ref);
        self.digest(&[b"address", &address[..]].into_iter().chain(credentials).collect::<Vec<_>>())
    }

    /// A number that stands for `parts` on this upstream, and is the same in every process.
    pub fn digest(&self, parts: &[&[u8]]) -> u128 {
        let digest = Digest::of([self.config().name.as_bytes()].iter().chain(parts));
        digest.number()
    }
}

pub fn kind_of(method: &str) -> RequestKind {
    RequestKind::Method(Method::named(method))
}
