//! A message for an upstream, and what its transport must know to deliver it.

use std::sync::Arc;

use http::{HeaderMap, HeaderValue};

use super::downstream::Downstream;
use super::instance::Instance;
use crate::buffer::Payload;
use crate::mcp::Era;
use crate::mcp::method::{Method, Topic};
use crate::mcp::tag::Tag;
use crate::ticket::{ReplicaAddress, SessionMember};

pub struct Request<'a> {
    pub kind: RequestKind,
    /// Whether the body is a request with an id, to which a response is owed.
    pub has_id: bool,
    pub body: Payload,
    /// The sender's HTTP headers. A transport takes from them what it can carry.
    pub headers: &'a mut HeaderMap,
    /// The largest message that the answer may hold.
    pub max_message: usize,
    pub sender: Sender<'a>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum RequestKind {
    /// A request or a notification.
    Method(&'static Method),
    /// A legacy client's answer to a server's own request.
    Response,
    /// Asks for a legacy session's stream. It has no body.
    OpenStream,
    /// Ends a legacy session. It has no body.
    EndSession,
}

pub enum Sender<'a> {
    /// The request is balanced, retried where that is safe, and counts towards health.
    Client(Forwarded<'a>),
    /// The gateway is examining this one instance: it asks once, and takes the answer as it comes.
    Gateway(&'a Instance),
}

/// What goes with a client's request.
pub struct Forwarded<'a> {
    pub route: &'a Route,
    pub request_id: &'a Tag,
    pub traceparent: Option<HeaderValue>,
    pub caller: Option<&'a str>,
    /// Whether the upstream does its own authentication, and so gets the client's credentials.
    pub passes_authorization: bool,
    /// Told of each instance before it is tried, so that even a cancelled request can be traced.
    pub on_attempt: &'a dyn Fn(&Instance),
    /// Absent if the request has been translated already.
    pub client: Option<ClientSide<'a>>,
}

pub struct ClientSide<'a> {
    pub era: Era,
    /// Called only if the request must be translated.
    pub downstream: &'a dyn Fn() -> Downstream,
}

/// Where a request must go within its upstream, and that upstream's own values for it.
#[derive(Clone, Default)]
pub struct Route {
    pub affinity: Affinity,
    pub session: Option<Box<str>>,
    /// Those that it set when the session began.
    pub cookies: Option<Box<str>>,
    /// The protocol version that it agreed to, if that is not the client's.
    pub version: Option<Box<str>>,
    /// The profile of a legacy client for which the gateway may have to speak.
    pub client: Option<Arc<str>>,
    pub last_event_id: Option<Box<[u8]>>,
    /// The subject's name in the body, if that is not as the client wrote it.
    pub edited_name: Option<Box<str>>,
}

/// Which of an upstream's instances may get a request.
#[derive(Clone, Default, PartialEq)]
pub enum Affinity {
    #[default]
    Any,
    /// Another may be able to read the state, so it is asked if this one cannot be reached.
    Prefers(Box<ReplicaAddress>),
    Only(Box<ReplicaAddress>),
}

impl Route {
    pub fn in_session(member: &SessionMember) -> Self {
        let (session, replica) = member.state.clone().unzip();
        Self {
            affinity: replica.map_or(Affinity::Any, |replica| Affinity::Only(replica.into())),
            session: session.map(Into::into),
            cookies: member.cookies.as_deref().map(Into::into),
            version: member.version.as_deref().map(Into::into),
            client: member.client.clone(),
            ..Self::default()
        }
    }
}

impl RequestKind {
    pub fn method(self) -> Option<&'static Method> {
        match self {
            Self::Method(method) => Some(method),
            _ => None,
        }
    }

    pub fn topic(self) -> Option<Topic> {
        self.method().map(|method| method.topic)
    }

    pub fn has_body(self) -> bool {
        matches!(self, Self::Method(_) | Self::Response)
    }

    /// Whether sending it twice is harmless.
    pub fn only_reads(self) -> bool {
        self == Self::OpenStream || self.method().is_some_and(Method::only_reads)
    }
}
