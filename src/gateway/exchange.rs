//! One request's identity, and what is learned of it on the way. Dropping it reports the request,
//! so every way that a request can end gives exactly one audit line.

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
use crate::telemetry::audit::Line;
use crate::telemetry::history::Refused;
use crate::telemetry::metrics::Labels;
use crate::telemetry::trace::{self, Parent, Span};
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

    fn audit(&self, facts: &Facts, duration: Duration) {
        let cut_off = self.worker.is_cutting_off.get();
        let ended_by =
            facts.ended_by.unwrap_or(if cut_off { Ender::Gateway } else { Ender::Client });
        let line = Line {
            time: SystemTime::now() - duration,
            request_id: self.id.as_str(),
            caller: facts.caller.as_ref().map(|caller| caller.name.as_str()),
            client_ip: self.client_ip,
            protocol: facts.protocol.as_deref(),
            method: facts.method_name(),
            name: facts.name.as_deref(),
            arguments: facts.arguments.as_deref(),
            upstream: facts.upstream.as_deref(),
            replica: facts.replica.as_ref().map(|replica| replica.name.as_str()),
            decision: facts.decision.as_str(),
            reason: facts.reason.map(Reason::as_str),
            rule: facts.rule.as_ref().map(|rule| &*rule.0),
            config: &self.config.hash,
            status: facts.status.map(u16::from),
            ended_by: ended_by.as_str(),
            duration_ms: duration.as_micros() as f64 / 1000.0,
        };
        self.worker.audit.add(&line, self.config.audit.when_full);
    }

    /// 405 is how every legacy client learns that there is no stream, and is no news.
    fn refused(&self, facts: &Facts) -> Option<Refused> {
        let reason = facts.reason.filter(|&reason| {
            facts.decision != Decision::Allowed && reason != Reason::MethodNotAllowed
        })?;
        Some(Refused {
            time: SystemTime::now(),
            caller: facts.caller.as_ref().map(|caller| caller.name.clone()),
            client_ip: self.client_ip,
            method: facts.method_name().map(String::from),
            name: facts.name.as_deref().map(String::from),
            upstream: facts.upstream.clone(),
            decision: facts.decision.as_str(),
            reason: reason.as_str(),
            rule: facts.rule.clone(),
        })
    }

    fn end_span(&self, span: Span, facts: &Facts) {
        span.end(&trace::Facts {
            method: facts.method_name(),
            name: facts.name.as_deref(),
            protocol: facts.protocol.as_deref(),
            id: facts.id.as_deref(),
            upstream: facts.upstream.as_deref(),
            replica: facts.replica.as_ref().map(|replica| replica.name.as_str()),
            reason: facts
                .reason
                .filter(|_| facts.decision != Decision::Observed)
                .map(Reason::as_str),
            client: Some(self.client_ip),
            status: facts.status.map(u16::from),
            error_code: facts.error_code.map(i64::from),
        });
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.trace(|| None);
        let (mut facts, duration) = (self.facts(), self.began.elapsed());
        if self.config.audit.enabled {
            self.audit(&facts, duration);
        }
        if let Some(span) = facts.span.take() {
            self.end_span(*span, &facts);
        }
        if let Some(calls) = &self.worker.calls {
            self.refused(&facts).into_iter().for_each(|refused| calls.remember(refused));
            let labels = Labels {
                upstream: facts.upstream.take(),
                method: facts.method.map_or("", |method| method.name),
                tool: facts.tool.take(),
                decision: facts.decision.as_str(),
                reason: facts.reason.map_or("", Reason::as_str),
            };
            calls.add(labels, duration);
        }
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

impl Decision {
    fn as_str(self) -> &'static str {
        match self {
            Self::Allowed => "allowed",
            Self::Refused => "refused",
            Self::Observed => "observed",
            Self::Replayed => "replayed",
        }
    }
}

impl Ender {
    fn as_str(self) -> &'static str {
        match self {
            Self::Client => "client",
            Self::Upstream => "upstream",
            Self::Gateway => "gateway",
        }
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
