//! One request's identity, and what is learned of it on the way.

mod report;

use std::cell::{RefCell, RefMut};
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use compact_str::{CompactString, format_compact};
use http::{HeaderMap, HeaderValue, StatusCode};
use serde_json::{Map, Value};

use super::refusal::Reason;
use super::state::Site;
use super::{Peer, Worker};
use crate::config::Config;
use crate::mcp::Era;
use crate::mcp::method::Method;
use crate::mcp::tag::Tag;
use crate::policy::{Caller, Rule};
use crate::store::Slots;
use crate::telemetry::trace::{Parent, Span};
use crate::ticket::{Binding, Ticket};
use crate::upstream::Replica;

/// A client's text is cut to this in the audit line.
const MAX_LOGGED: usize = 1024;

pub struct Exchange {
    pub worker: Rc<Worker>,
    pub config: Arc<Config>,
    pub id: Tag,
    pub client_ip: IpAddr,
    began: Instant,
    facts: RefCell<Facts>,
}

/// An admitted request: where it came, and from whom.
#[derive(Clone)]
pub struct Context {
    pub exchange: Rc<Exchange>,
    pub site: Arc<Site>,
    pub caller: Option<Arc<Caller>>,
}

#[derive(Default)]
pub struct Facts {
    /// The JSON text of the request's own id.
    pub id: Option<CompactString>,
    pub era: Option<Era>,
    /// The request's Origin, if that may call.
    pub origin: Option<Box<HeaderValue>>,
    pub caller: Option<Arc<Caller>>,
    pub protocol: Option<CompactString>,
    pub method: Option<&'static Method>,
    /// The method's name, if it is not a core one.
    pub extension: Option<CompactString>,
    pub name: Option<CompactString>,
    /// The metrics' label, which is never the client's text.
    pub tool: Option<Arc<str>>,
    pub arguments: Option<Box<Map<String, Value>>>,
    pub upstream: Option<Arc<str>>,
    pub replica: Option<Arc<Replica>>,
    pub decision: Decision,
    pub reason: Option<Reason>,
    pub rule: Option<Rule>,
    pub status: Option<StatusCode>,
    pub error_code: Option<i32>,
    /// Absent while the request runs, and if the client ends it.
    pub ended_by: Option<Ender>,
    /// Whether the upstream's response has come.
    pub is_answered: bool,
    /// Its places under `concurrent` limits.
    pub slots: Option<Box<Slots>>,
    span: Option<Box<Span>>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Decision {
    Allowed,
    #[default]
    Refused,
    Observed,
    Replayed,
}

#[derive(Clone, Copy)]
pub enum Ender {
    Client,
    Upstream,
    Gateway,
}

impl Exchange {
    pub fn begin(worker: Rc<Worker>, peer: &Peer, headers: &HeaderMap) -> Rc<Self> {
        let config = worker.shared.config();
        let client_ip = client_ip(&config, peer.address, headers);
        Rc::new(Self {
            id: worker.new_tag(),
            worker,
            config,
            client_ip,
            began: Instant::now(),
            facts: RefCell::default(),
        })
    }

    /// Never to be held across an await.
    pub fn facts(&self) -> RefMut<'_, Facts> {
        self.facts.borrow_mut()
    }

    pub fn deadline(&self, after: Duration) -> tokio::time::Instant {
        (self.began + after).into()
    }

    /// Starts the span, if tracing is on and it has not been started.
    pub fn trace(&self, parent: impl FnOnce() -> Option<Parent>) {
        if let Some(tracer) = &self.worker.shared.tracer {
            let began = SystemTime::now() - self.began.elapsed();
            self.facts().span.get_or_insert_with(|| Box::new(tracer.start(parent(), began)));
        }
    }

    pub fn traceparent(&self) -> Option<HeaderValue> {
        self.facts().span.as_ref().map(|span| span.traceparent())
    }
}

impl Context {
    pub fn caller(&self) -> Option<&Caller> {
        self.caller.as_deref()
    }

    pub fn seal<T: Ticket>(&self, context: &[&str], contents: &T) -> String {
        self.site.seal.seal(self.binding(context), contents)
    }

    pub fn open<T: Ticket>(&self, context: &[&str], ticket: &str) -> Option<T> {
        self.site.seal.open(self.binding(context), ticket)
    }

    fn binding<'a>(&'a self, context: &'a [&'a str]) -> Binding<'a> {
        Binding {
            path: &self.site.endpoint.path,
            caller: self.caller().map_or("", |caller| &caller.name),
            context,
        }
    }
}

impl Facts {
    pub fn name_method(&mut self, name: &str) -> &'static Method {
        let method = Method::named(name);
        self.method = Some(method);
        self.extension = (method.name != name).then(|| logged(name));
        method
    }

    fn method_name(&self) -> Option<&str> {
        self.extension.as_deref().or(self.method.map(|method| method.name))
    }
}

/// A client's text, at a length fit for a log or a message.
pub fn logged(text: &str) -> CompactString {
    match text.floor_char_boundary(MAX_LOGGED) {
        end if end < text.len() => format_compact!("{}…", &text[..end]),
        _ => text.into(),
    }
}

/// The nearest address, going back along X-Forwarded-For, that is not a trusted proxy's.
fn client_ip(config: &Config, peer: SocketAddr, headers: &HeaderMap) -> IpAddr {
    let is_trusted =
        |ip: &IpAddr| config.trusted_proxies.iter().any(|network| network.contains(ip));
    let mut client = peer.ip().to_canonical();
    if is_trusted(&client) {
        let lines = headers.get_all("x-forwarded-for").iter().rev();
        for hop in
            lines.flat_map(|line| line.to_str().unwrap_or_default().rsplit(',').map(str::trim))
        {
            let Ok(ip) = hop.parse().or_else(|_| hop.parse().map(|hop: SocketAddr| hop.ip()))
            else {
                break;
            };
            client = ip.to_canonical();
            if !is_trusted(&client) {
                break;
            }
        }
    }
    client
}
