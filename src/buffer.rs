//! Whole messages in memory, counted against `limits.buffered` until they are written out.

use std::convert::Infallible;
use std::future::poll_fn;
use std::io::IoSlice;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::{Buf, BufMut, Bytes};
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;

pub use crate::budget::Budget;

use crate::budget::{Lease, NoRoom, RoomWait};
use crate::mcp::edit::{Edits, Pieces};

/// A message this small that came in one read still lies in its connection's own buffer.
const UNCOUNTED: usize = 4 << 10;
/// The allocator is slow to give outgrown blocks back. So past this size, a message
/// grows by blocks that can be used again, and is joined only when it is whole.
const SEGMENT: usize = 256 << 10;

/// Gathers one message from the chunks that it arrives in.
pub struct Collector {
    limit: usize,
    declared: Option<usize>,
    believes_length: bool,
    is_request: bool,
    /// The first chunk, which is not copied unless a second one comes.
    first: Bytes,
    /// What has arrived is `segments`, and then `joined`.
    segments: Vec<Vec<u8>>,
    joined: Vec<u8>,
    length: usize,
    lease: Option<Lease>,
    /// Set at the first shortage, so that all the waits of one message have one deadline.
    wait: Option<Box<RoomWait>>,
}

#[derive(Clone, Default)]
pub struct Buffer {
    pub bytes: Bytes,
    lease: Option<Arc<Lease>>,
}

/// A message on its way out: both a body, and the buffer that hyper writes from.
#[derive(Clone, Default)]
pub struct Payload {
    pieces: Pieces,
    lease: Option<Arc<Lease>>,
}

#[derive(Debug)]
pub enum Error {
    TooLarge,
    BudgetSpent,
    Broken(hyper::Error),
}

impl Collector {
    pub fn new(limit: usize) -> Self {
        let (first, segments, joined) = Default::default();
        Self {
            limit,
            declared: None,
            believes_length: false,
            is_request: false,
            first,
            segments,
            joined,
            length: 0,
            lease: None,
            wait: None,
        }
    }

    /// A request waits less long for room than a reply does.
    pub fn for_request(limit: usize) -> Self {
        Self { is_request: true, ..Self::new(limit) }
    }

    /// Makes room for a declared length at once. Not for clients, who could claim all of it for nothing.
    pub fn believing_length(self) -> Self {
        Self { believes_length: true, ..self }
    }

    pub async fn read<B>(&mut self, body: &mut B, budget: &Arc<Budget>) -> Result<Buffer, Error>
    where
        B: Body<Data = Bytes, Error = hyper::Error> + Unpin,
    {
        self.declared =
            body.size_hint().exact().map(|length| length.try_into().unwrap_or(usize::MAX));
        if self.declared > Some(self.limit) {
            return Err(Error::TooLarge);
        }
        while !body.is_end_stream()
            && let Some(frame) = body.frame().await
        {
            if let Ok(mut chunk) = frame.map_err(Error::Broken)?.into_data() {
                poll_fn(|cx| self.poll_push(cx, &mut chunk, budget)).await?;
            }
        }
        Ok(self.take())
    }

    /// Fails at once if the budget has no room.
    pub fn push(&mut self, mut chunk: Bytes, budget: &Arc<Budget>) -> Result<(), Error> {
        self.try_push(&mut chunk, budget)
    }

    /// Takes `chunk` once the budget has room for it.
    pub fn poll_push(
        &mut self,
        cx: &mut Context<'_>,
        chunk: &mut Bytes,
        budget: &Arc<Budget>,
    ) -> Poll<Result<(), Error>> {
        loop {
            match self.try_push(chunk, budget) {
                Err(Error::BudgetSpent) => ready!(self.poll_retry(cx, chunk.len(), budget))?,
                outcome => return Poll::Ready(outcome),
            }
        }
    }

    /// Hands over the message, and starts on the next.
    pub fn take(&mut self) -> Buffer {
        let Self { first, mut segments, joined, lease, .. } =
            std::mem::replace(self, Self::new(self.limit));
        let bytes = if !segments.is_empty() {
            segments.push(joined);
            segments.concat().into()
        } else if joined.is_empty() {
            first
        } else {
            joined.into()
        };
        Buffer { bytes, lease: lease.map(Arc::new) }
    }

    /// Changes nothing if it fails.
    fn try_push(&mut self, chunk: &mut Bytes, budget: &Arc<Budget>) -> Result<(), Error> {
        let length = self.length + chunk.len();
        if length > self.limit {
            return Err(Error::TooLarge);
        }
        if self.length == 0 {
            if length > UNCOUNTED {
                // All at once where it can be, so that replies do not each hold a part and wait.
                let whole = self.declared.filter(|_| self.believes_length);
                self.count(whole.unwrap_or(length), budget)?;
            }
            self.first = std::mem::take(chunk);
        } else {
            let needed = self.first.len() + chunk.len();
            if needed > self.joined.capacity() - self.joined.len() {
                self.grow(length, needed, budget)?;
            }
            self.joined.extend_from_slice(&std::mem::take(&mut self.first));
            self.joined.extend_from_slice(&std::mem::take(chunk));
        }
        self.length = length;
        Ok(())
    }

    fn poll_retry(
        &mut self,
        cx: &mut Context<'_>,
        more: usize,
        budget: &Budget,
    ) -> Poll<Result<(), NoRoom>> {
        let size = self.declared.unwrap_or(self.length + more);
        if let (Some(lease), false) = (&mut self.lease, self.is_request) {
            lease.try_to_finish_first();
        }
        let wait = match &mut self.wait {
            Some(wait) => wait,
            none if self.is_request => none.insert(RoomWait::for_request(budget, size)?.into()),
            none => none.insert(RoomWait::for_reply(budget, size)?.into()),
        };
        wait.poll_retry(cx, budget, size)
    }

    /// Makes room for `needed` more bytes in `joined`, which bring the message to `length`.
    fn grow(&mut self, length: usize, needed: usize, budget: &Arc<Budget>) -> Result<(), NoRoom> {
        let most = self.declared.unwrap_or(self.limit).max(length);
        let total = match self.declared {
            Some(_) if self.believes_length => most,
            _ => most.min(length + length.min(SEGMENT)),
        };
        self.count(total, budget)?;
        if self.joined.len() >= SEGMENT {
            self.segments.push(std::mem::take(&mut self.joined));
        }
        self.joined.reserve_exact(needed + total - length);
        Ok(())
    }

    fn count(&mut self, bytes: usize, budget: &Arc<Budget>) -> Result<(), NoRoom> {
        let lease = self.lease.get_or_insert_with(|| Lease::empty(budget));
        lease.grow_to(bytes, self.declared.unwrap_or(bytes))
    }
}

impl From<NoRoom> for Error {
    fn from(_: NoRoom) -> Self {
        Self::BudgetSpent
    }
}

impl Buffer {
    /// `bytes`, which `lease` was taken for.
    pub fn charged(bytes: Bytes, lease: Lease) -> Self {
        Self { bytes, lease: Some(Arc::new(lease)) }
    }

    pub fn edited(&self, edits: Edits) -> Payload {
        Payload { pieces: edits.apply(&self.bytes), lease: self.lease.clone() }
    }

    /// `bytes`, which were made from these, counted in their place.
    pub fn with_bytes(&self, bytes: Bytes) -> Self {
        Self { bytes, lease: self.lease.clone() }
    }

    /// Counts `text`, which was made from `parts`, in their place.
    pub fn instead_of(parts: impl IntoIterator<Item = Self>, text: String) -> Self {
        let mut leases = parts.into_iter().filter_map(|part| Arc::into_inner(part.lease?));
        let lease = leases.next().map(|mut lease| {
            leases.for_each(|other| lease.absorb(other));
            Arc::new(lease)
        });
        Self { bytes: text.into(), lease }
    }
}

impl Payload {
    pub fn is_counted(&self) -> bool {
        self.lease.is_some()
    }

    /// Parts it from the read buffer that it may be a slice of.
    pub fn copied(mut self) -> Self {
        let mut copy = Vec::with_capacity(self.remaining());
        copy.put(&mut self.pieces);
        Self { pieces: Bytes::from(copy).into(), lease: self.lease }
    }

    pub fn split_to(&mut self, count: usize) -> Self {
        Self { pieces: self.pieces.split_to(count), lease: self.lease.clone() }
    }

    pub fn join(self) -> Buffer {
        Buffer { bytes: self.pieces.into_bytes(), lease: self.lease }
    }
}

impl From<Bytes> for Buffer {
    fn from(bytes: Bytes) -> Self {
        Self { bytes, lease: None }
    }
}

impl From<String> for Buffer {
    fn from(text: String) -> Self {
        Bytes::from(text).into()
    }
}

impl From<Buffer> for Payload {
    fn from(buffer: Buffer) -> Self {
        Self { pieces: buffer.bytes.into(), lease: buffer.lease }
    }
}

impl From<Bytes> for Payload {
    fn from(bytes: Bytes) -> Self {
        Self { pieces: bytes.into(), lease: None }
    }
}

impl Buf for Payload {
    fn remaining(&self) -> usize {
        self.pieces.remaining()
    }

    fn chunk(&self) -> &[u8] {
        self.pieces.chunk()
    }

    fn chunks_vectored<'a>(&'a self, slices: &mut [IoSlice<'a>]) -> usize {
        self.pieces.chunks_vectored(slices)
    }

    fn advance(&mut self, count: usize) {
        self.pieces.advance(count);
    }
}

impl Body for Payload {
    type Data = Self;
    type Error = Infallible;

    fn poll_frame(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Self>, Infallible>>> {
        Poll::Ready(self.has_remaining().then(|| Ok(Frame::data(std::mem::take(self.get_mut())))))
    }

    fn is_end_stream(&self) -> bool {
        self.chunk().is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.remaining() as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_comes_out_whole_and_counted_however_it_arrives() {
        let (budget, mut rng) = (Arc::<Budget>::default(), fastrand::Rng::with_seed(5));
        budget.set_limit(usize::MAX);
        let message: Bytes = (0..1_500_000).map(|_| rng.u8(..)).collect();
        let mut collector = Collector::new(message.len());
        for most in [100, 70_000, 900_000] {
            let mut rest = message.clone();
            while !rest.is_empty() {
                collector.push(rest.split_to(rng.usize(..most).min(rest.len())), &budget).unwrap();
            }
            let buffer = collector.take();
            assert!(buffer.bytes == message && budget.used() == message.len());
        }
        assert_eq!(budget.used(), 0);
    }
}
