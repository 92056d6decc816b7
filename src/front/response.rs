//! Writes a reply or a refusal as JSON or SSE. This is where a message's edits are applied.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::LocalBoxStream;
use http::{HeaderMap, HeaderValue, Response, StatusCode, header};
use http_body::{Frame, SizeHint};

use super::{challenge, status};
use crate::buffer::Payload;
use crate::gateway::{
    Exchange, Form, Outgoing, Reason, Refusal, Remedy, Reply, ReplyBody, Requester,
};
use crate::mcp::media::{JSON, SSE};
use crate::mcp::mirror;
use crate::upstream::ReplyHead;

pub enum Body {
    Whole(Payload),
    Events(LocalBoxStream<'static, Outgoing>),
}

pub fn reply(Reply { head, session, body, .. }: Reply) -> Response<Body> {
    let mut response = match (body, head.is_some()) {
        (ReplyBody::Empty, _) => empty(StatusCode::ACCEPTED),
        (ReplyBody::One(message), false) => json(StatusCode::OK, message.into_content()),
        (ReplyBody::One(message), true) => Response::new(Body::Whole(message.into_content())),
        (ReplyBody::Stream(messages), _) => Response::new(Body::Events(messages)),
    };
    if let Some((status, headers)) = head.map(ReplyHead::into_parts) {
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
    }
    if let Some(ticket) = session {
        response.headers_mut().insert(mirror::SESSION, ticket);
    }
    if let Body::Events(_) = response.body() {
        let headers = response.headers_mut();
        // hyper keeps the map for as long as the stream lasts, and this one has room for a request.
        *headers =
            HeaderMap::from_iter(headers.iter().map(|(name, value)| (name.clone(), value.clone())));
        headers.entry(header::CONTENT_TYPE).or_insert(SSE);
        headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-cache"));
        headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
    }
    response
}

pub fn refusal(exchange: &Exchange, requester: &Requester, refusal: Refusal) -> Response<Body> {
    exchange.record.refused(&refusal);
    let advice = match &refusal.remedy {
        Some(Remedy::NewConnection) => {
            Some((header::CONNECTION, HeaderValue::from_static("close")))
        }
        Some(Remedy::WaitSeconds(seconds)) => Some((header::RETRY_AFTER, (*seconds).into())),
        Some(Remedy::Token { path, scopes, problem }) => {
            let challenge = challenge::header(
                &exchange.config,
                refusal.reason,
                path,
                scopes,
                problem.as_deref(),
            );
            Some((header::WWW_AUTHENTICATE, challenge))
        }
        _ if refusal.reason == Reason::MethodNotAllowed => {
            Some((header::ALLOW, HeaderValue::from_static("POST")))
        }
        _ => None,
    };
    let form = refusal.form(exchange.config.refusals, requester.tool_call());
    let status = if form == Form::Error { status::of(&refusal, requester) } else { StatusCode::OK };
    let body = Bytes::from(refusal.into_response(requester.id.as_deref(), form));
    let mut response = json(status, body.into());
    response.headers_mut().extend(advice);
    response
}

pub fn empty(status: StatusCode) -> Response<Body> {
    let mut response = Response::new(Body::Whole(Payload::default()));
    *response.status_mut() = status;
    response
}

pub fn json(status: StatusCode, json: Payload) -> Response<Body> {
    let mut response = empty(status).map(|_| Body::Whole(json));
    response.headers_mut().insert(header::CONTENT_TYPE, JSON);
    response
}

impl http_body::Body for Body {
    type Data = Payload;
    type Error = Infallible;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Payload>, Infallible>>> {
        match self.get_mut() {
            Self::Whole(payload) => Pin::new(payload).poll_frame(cx),
            Self::Events(messages) => messages
                .poll_next_unpin(cx)
                .map(|next| next.map(|next| Ok(Frame::data(next.into_event())))),
        }
    }

    fn is_end_stream(&self) -> bool {
        matches!(self, Self::Whole(payload) if payload.is_end_stream())
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Whole(payload) => payload.size_hint(),
            Self::Events(_) => SizeHint::new(),
        }
    }
}
