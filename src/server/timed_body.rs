//! A reply's body that times how long the client takes to read each chunk, and counts the chunk
//! until it is written.

use std::convert::Infallible;
use std::io::IoSlice;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use bytes::Buf;
use http_body::{Body, Frame, SizeHint};

use super::deadlines::{ChunkGuard, RequestGuard};
use crate::budget::{Holder, Overhead};
use crate::buffer::Payload;

/// A large message goes out in chunks, so that a slow reader can be told from a stalled one.
const MAX_CHUNK: usize = 256 << 10;
/// A small message is a slice of a read buffer, all of which it keeps alive. With more than this
/// many chunks waiting on its connection, it is copied out.
const MAX_SLICES: usize = 16;
const READ_BUFFER_BYTES: usize = 8 << 10;
/// What hyper keeps with each chunk.
const FRAME_BYTES: usize = 512;

pub struct TimedBody<B> {
    body: B,
    /// What hyper has not yet taken of the current message.
    unsent: Payload,
    request: RequestGuard,
    holder: Rc<Holder>,
}

/// What hyper writes from. It cannot be queued without being counted.
pub struct Chunk {
    payload: Payload,
    guard: ChunkGuard,
    _overhead: Overhead,
}

impl<B> TimedBody<B> {
    pub fn new(body: B, request: RequestGuard, holder: Rc<Holder>) -> Self {
        Self { body, unsent: Payload::default(), request, holder }
    }

    fn queue(&self, mut payload: Payload) -> Chunk {
        let (guard, queued) = self.request.queue_chunk();
        let bytes = if payload.is_counted() {
            0
        } else if queued < MAX_SLICES {
            payload.remaining().max(READ_BUFFER_BYTES)
        } else {
            payload = payload.copied();
            payload.remaining()
        };
        Chunk { payload, guard, _overhead: self.holder.hold(FRAME_BYTES + bytes) }
    }
}

impl Buf for Chunk {
    fn remaining(&self) -> usize {
        self.payload.remaining()
    }

    fn chunk(&self) -> &[u8] {
        self.payload.chunk()
    }

    fn chunks_vectored<'a>(&'a self, slices: &mut [IoSlice<'a>]) -> usize {
        self.payload.chunks_vectored(slices)
    }

    fn advance(&mut self, count: usize) {
        self.payload.advance(count);
        self.guard.note_progress();
    }
}

impl<B: Body<Data = Payload, Error = Infallible> + Unpin> Body for TimedBody<B> {
    type Data = Chunk;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Chunk>, Infallible>>> {
        if self.unsent.is_end_stream() {
            self.request.stop_write_timer();
            let Some(Ok(frame)) = ready!(Pin::new(&mut self.body).poll_frame(cx)) else {
                return Poll::Ready(None);
            };
            self.unsent = frame.into_data().unwrap_or_default();
        }
        // Under HTTP/2, hyper takes a whole chunk for one byte of window, and drops a body that has
        // ended. A message that counts against `limits.buffered` therefore keeps its last byte back,
        // so that the timer runs until the client has read the rest.
        let length = self.unsent.remaining();
        let chunk = match self.unsent.is_counted() && length > 1 || length > MAX_CHUNK {
            true => self.unsent.split_to(MAX_CHUNK.min(length - 1)),
            false => std::mem::take(&mut self.unsent),
        };
        self.request.start_write_timer();
        Poll::Ready(Some(Ok(Frame::data(self.queue(chunk)))))
    }

    fn is_end_stream(&self) -> bool {
        self.unsent.is_end_stream() && self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.unsent.size_hint() + self.body.size_hint()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::time::Duration;

    use bytes::Bytes;
    use http_body_util::BodyExt;
    use tokio::time::advance;

    use super::*;
    use crate::buffer::{Budget, Collector};
    use crate::server::deadlines::{ConnectionAction, Deadlines};

    const STALL: Duration = Duration::from_secs(30);

    async fn next_length(body: &mut TimedBody<Payload>) -> usize {
        body.frame().await.unwrap().unwrap().data_ref().unwrap().remaining()
    }

    fn holder() -> Rc<Holder> {
        Holder::for_worker(&Budget::default())
    }

    #[tokio::test(start_paused = true)]
    async fn a_small_message_counts_for_as_long_as_hyper_holds_it() {
        let (deadlines, holder) = (Deadlines::new(STALL, STALL, STALL), holder());
        let message = Payload::from(Bytes::from_static(b"{}"));
        let mut body = TimedBody::new(message, deadlines.begin_request(), holder.clone());
        let frame = body.frame().await;
        drop(body);
        assert!(holder.budget.account.bytes() > 0 && !deadlines.is_between_requests());
        drop(frame);
        assert!(holder.budget.account.bytes() == 0 && deadlines.is_between_requests());
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_reader_gets_the_write_stall_anew_for_each_chunk() {
        let deadlines = Deadlines::new(STALL, STALL, STALL);
        let message = Payload::from(Bytes::from(vec![0; 2 * MAX_CHUNK + 5]));
        let mut body = TimedBody::new(message, deadlines.begin_request(), holder());
        for length in [MAX_CHUNK, MAX_CHUNK, 5] {
            assert_eq!(next_length(&mut body).await, length);
            advance(STALL * 2 / 3).await;
            assert!(matches!(deadlines.check(), ConnectionAction::CheckAgainAt(_)));
        }
        assert!(body.is_end_stream());
    }

    #[tokio::test(start_paused = true)]
    async fn a_counted_message_keeps_its_last_byte_back_so_that_a_stall_is_seen() {
        let (budget, mut collector) = (Arc::<Budget>::default(), Collector::new(MAX_CHUNK));
        budget.set_limit(MAX_CHUNK);
        collector.push(vec![0; 10_000].into(), &budget).unwrap();
        let deadlines = Deadlines::new(STALL, STALL, STALL);
        let mut body =
            TimedBody::new(Payload::from(collector.take()), deadlines.begin_request(), holder());
        assert_eq!(next_length(&mut body).await, 9_999);
        assert!(!body.is_end_stream());
        advance(STALL).await;
        assert_eq!(deadlines.check(), ConnectionAction::CloseNow);
    }
}
