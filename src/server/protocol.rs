//! HTTP/1.1 on a client's connection, or HTTP/2 if its first bytes say so.
//!
//! hyper-util does this too, but keeps room for HTTP/2 in every connection, which is 1 KiB a stream.

use std::convert::Infallible;
use std::io::Cursor;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use futures_util::FutureExt;
use http::{Request, Response};
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::Service;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, join, split};

use super::deadlines::Deadlines;
use super::meter::RECEIVE_WINDOW;
use super::timed_body::TimedBody;
use crate::front::Body;
use crate::net::Io;

const MAX_STREAMS: u32 = 250;
/// Streams that were cancelled before they could be served. More end the connection.
const MAX_EARLY_RESETS: usize = 1024;
/// A stream is not asked for another message while this much of it is waiting for the socket.
const MAX_STREAM_BACKLOG: usize = 16 << 10;

type Socket = TokioIo<Box<dyn Io>>;

pub struct Protocol<S: Handler> {
    /// Gone once the client has turned out to speak HTTP/2.
    http1: Option<http1::Connection<Socket, S>>,
    http2: Option<Box<http2::Connection<Socket, S, StreamExecutor>>>,
    max_head: usize,
    deadlines: Rc<Deadlines>,
}

pub trait Handler:
    Service<
        Request<Incoming>,
        Response = Response<TimedBody<Body>>,
        Error = Infallible,
        Future: 'static,
    > + Unpin
{
}

impl<S> Handler for S where
    S: Service<
            Request<Incoming>,
            Response = Response<TimedBody<Body>>,
            Error = Infallible,
            Future: 'static,
        > + Unpin
{
}

impl<S: Handler> Protocol<S> {
    /// While it serves an HTTP/1.1 request it does not read, so its owner must watch for a hang-up.
    pub fn new(io: Box<dyn Io>, handler: S, max_head: usize, deadlines: Rc<Deadlines>) -> Self {
        // To look for a hang-up, hyper would take a second read buffer for every request.
        let http1 = http1::Builder::new()
            .max_buf_size(max_head)
            .half_close(true)
            .serve_connection(TokioIo::new(io), handler);
        Self { http1: Some(http1), http2: None, max_head, deadlines }
    }

    /// Ready when the connection has ended, for whatever reason.
    pub fn poll(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if let Some(http1) = &mut self.http1 {
            match ready!(http1.poll_unpin(cx)) {
                Err(error) if error.is_parse_version_h2() && self.deadlines.has_never_asked() => {
                    self.http2 = self.http1.take().map(|http1| self.switch(http1));
                }
                _ => return Poll::Ready(()),
            }
        }
        self.http2.as_mut().map_or(Poll::Ready(()), |http2| http2.poll_unpin(cx).map(drop))
    }

    pub fn close_gracefully(&mut self) {
        self.http1.iter_mut().for_each(|http1| Pin::new(http1).graceful_shutdown());
        self.http2.iter_mut().for_each(|http2| Pin::new(&mut **http2).graceful_shutdown());
    }

    fn switch(
        &self,
        http1: http1::Connection<Socket, S>,
    ) -> Box<http2::Connection<Socket, S, StreamExecutor>> {
        let http1::Parts { io, read_buf, service, .. } = http1.into_parts();
        let (unread, writer) = split(io.into_inner());
        let io: Box<dyn Io> = Box::new(join(Cursor::new(read_buf.to_vec()).chain(unread), writer));
        http2::Builder::new(StreamExecutor(self.deadlines.clone()))
            .max_concurrent_streams(MAX_STREAMS)
            .max_pending_accept_reset_streams(MAX_EARLY_RESETS)
            .initial_connection_window_size(RECEIVE_WINDOW)
            .max_send_buf_size(MAX_STREAM_BACKLOG)
            .max_header_list_size(self.max_head.try_into().unwrap_or(u32::MAX))
            .serve_connection(TokioIo::new(io), service)
            .into()
    }
}

/// Runs HTTP/2 streams on their connection's thread.
#[derive(Clone)]
struct StreamExecutor(Rc<Deadlines>);

impl<F: Future + 'static> hyper::rt::Executor<F> for StreamExecutor {
    fn execute(&self, future: F) {
        self.0.spawn_stream(future);
    }
}
