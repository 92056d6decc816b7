//! What an upstream made of a request.

use std::fmt;
use std::task::{Context, Poll};

use compact_str::CompactString;
use futures_util::StreamExt;
use futures_util::stream::LocalBoxStream;
use http::{HeaderMap, StatusCode, header};

use super::failure::Fault;
use super::http::events::BodyReader;
use super::instance::Instance;
use super::message::RawMessage;
use crate::mcp::media::{JSON, SSE};

/// Passed boxed, since it is large and is handed up through every stage.
pub struct Answer {
    pub instance: Instance,
    pub fate: Fate,
    /// The upstream's own id of the session that it opened, or that it says this answer is in.
    pub session: Option<CompactString>,
    /// Those that the answer to a handshake set, as a Cookie header.
    pub cookies: Option<Box<str>>,
    /// Absent if the transport is not HTTP.
    pub head: Option<ReplyHead>,
    pub content: Content,
}

/// What became of a request, as its transport tells it. The messages that come with it may say more.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Answered,
    /// It was taken, and no response is owed or follows.
    Accepted,
    /// It was turned away before it ran.
    Refused {
        /// The server could make no sense of it, as when it is from another era.
        is_unrecognized: bool,
    },
    SessionLost,
    MethodUnknown,
    /// It went wrong, and may have run.
    Failed {
        is_server_fault: bool,
    },
}

pub enum Content {
    Empty,
    One(RawMessage),
    Stream(Messages),
}

/// Messages that are still arriving. Dropping this cancels their request.
pub enum Messages {
    Http(Box<BodyReader>),
    /// Those that the gateway makes, or that a process has written.
    Local(LocalBoxStream<'static, Result<RawMessage, Fault>>),
}

/// An HTTP upstream's status and headers, on their way to the front. What became of the request is
/// in its [`Fate`].
pub struct ReplyHead {
    status: StatusCode,
    headers: HeaderMap,
}

impl Fate {
    pub fn is_success(self) -> bool {
        matches!(self, Self::Answered | Self::Accepted)
    }

    /// Whether the server says that it did not take the request up.
    pub fn is_refusal(self) -> bool {
        matches!(self, Self::Refused { .. } | Self::SessionLost | Self::MethodUnknown)
    }
}

impl Messages {
    /// `None` once the upstream has ended them.
    pub fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<RawMessage>, Fault>> {
        match self {
            Self::Http(reader) => reader.poll_next(cx),
            Self::Local(messages) => messages.poll_next_unpin(cx).map(Option::transpose),
        }
    }
}

impl ReplyHead {
    pub fn new(status: StatusCode, headers: HeaderMap) -> Self {
        Self { status, headers }
    }

    pub fn into_parts(self) -> (StatusCode, HeaderMap) {
        (self.status, self.headers)
    }

    /// The form in which `once` stores it.
    pub fn code(&self) -> u16 {
        self.status.as_u16()
    }

    pub fn from_code(code: u16) -> Option<Self> {
        let mut head = Self::new(StatusCode::from_u16(code).ok()?, HeaderMap::new());
        head.label_as_json();
        Some(head)
    }

    /// Whether clients take it as a sign that their session is over.
    pub fn is_not_found(&self) -> bool {
        self.status == StatusCode::NOT_FOUND
    }

    /// For when one message of a stream is to be the whole reply.
    pub fn label_as_json(&mut self) {
        self.headers.insert(header::CONTENT_TYPE, JSON);
    }

    /// For when a whole reply is to be the beginning of a stream.
    pub fn label_as_stream(&mut self) {
        self.set_status(StatusCode::OK);
        self.headers.insert(header::CONTENT_TYPE, SSE);
    }

    pub fn set_status(&mut self, status: StatusCode) {
        self.status = status;
    }

    /// Whether the upstream wants the client to sign in, or to get more scopes.
    pub fn is_challenge(&self) -> bool {
        matches!(self.status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
    }
}

impl fmt::Display for ReplyHead {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "HTTP {}", self.code())
    }
}
