//! The newly built response that a client gets.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};

use futures_util::StreamExt;
use futures_util::stream::LocalBoxStream;
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode, header};
use http_body::{Frame, SizeHint};

use super::cors;
use super::exchange::{Ender, Exchange};
use crate::buffer::Payload;

pub const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
pub const JSON: HeaderValue = HeaderValue::from_static("application/json");

pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Body,
}

pub enum Body {
    Whole(Payload),
    Events(LocalBoxStream<'static, Payload>),
}

impl Reply {
    pub fn empty(status: StatusCode) -> Self {
        Self { status, headers: HeaderMap::new(), body: Body::Whole(Payload::default()) }
    }

    pub fn json(status: StatusCode, json: Payload) -> Self {
        Self {
            status,
            headers: HeaderMap::from_iter([(header::CONTENT_TYPE, JSON)]),
            body: Body::Whole(json),
        }
    }

    pub fn into_response(mut self, exchange: &Exchange) -> Response<Body> {
        let mut facts = exchange.facts();
        self.headers.insert(REQUEST_ID, request_id(exchange));
        if let Some(origin) = facts.origin.take() {
            cors::expose(&mut self.headers, *origin);
        }
        // Empties a balancer's pool of this process while it still serves.
        if exchange.worker.shared.is_stopping.load(Relaxed) {
            self.headers.insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        facts.status = Some(self.status);
        if let Body::Whole(_) = self.body {
            let ender = if facts.upstream.is_some() { Ender::Upstream } else { Ender::Gateway };
            facts.ended_by.get_or_insert(ender);
        }
        let mut response = Response::new(self.body);
        *response.status_mut() = self.status;
        *response.headers_mut() = self.headers;
        response
    }
}

pub fn request_id(exchange: &Exchange) -> HeaderValue {
    HeaderValue::from_str(exchange.id.as_str()).expect("hex digits are a valid header value")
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
            Self::Events(events) => {
                events.poll_next_unpin(cx).map(|event| event.map(Frame::data).map(Ok))
            }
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
