//! A process's standard output, a line at a time.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use memchr::memmem;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::net::unix::pipe;

use crate::buffer::{Budget, Buffer, Collector};
use crate::mcp::json::Raw;
use crate::upstream::failure::Fault;

const READ_SIZE: usize = 32 << 10;
/// SDKs write a response's id either first or last.
const EDGE: usize = 512;

pub struct Output<R = pipe::Receiver> {
    pipe: R,
    buffer: Box<[u8]>,
    unread: Range<usize>,
    partial: Option<Partial>,
}

/// What a line that spans reads counts against, and its largest size.
pub type Bounds = (Arc<Budget>, usize);

pub enum Line {
    Whole(Buffer),
    /// It could not be held. Its beginning and its end may still tell whose it was.
    Skipped {
        edges: Vec<u8>,
        fault: Fault,
    },
}

struct Partial {
    collected: Result<Collector, Fault>,
    budget: Arc<Budget>,
    edges: Vec<u8>,
}

impl<R: AsyncRead + Unpin> Output<R> {
    pub fn new(pipe: R) -> Self {
        Self { pipe, buffer: vec![0; READ_SIZE].into(), unread: 0..0, partial: None }
    }

    /// `None` at the end. Loses nothing if it is dropped before it is ready.
    pub async fn next(&mut self, bounds: impl Fn() -> Bounds) -> Option<Line> {
        loop {
            if self.unread.is_empty() {
                if self.unread.end == READ_SIZE {
                    // A flood must leave the other processes their turn.
                    tokio::task::yield_now().await;
                }
                match self.pipe.read(&mut self.buffer).await {
                    Ok(0) | Err(_) => return self.partial.take().map(Partial::finish),
                    Ok(length) => self.unread = 0..length,
                }
            }
            let unread = &self.buffer[self.unread.clone()];
            let end = memchr::memchr(b'\n', unread);
            let piece = Bytes::copy_from_slice(&unread[..end.unwrap_or(unread.len())]);
            self.unread.start += piece.len() + usize::from(end.is_some());
            if end.is_some() && self.partial.is_none() {
                return Some(Line::Whole(piece.into()));
            }
            self.partial.get_or_insert_with(|| Partial::new(bounds())).push(piece);
            if end.is_some() {
                return self.partial.take().map(Partial::finish);
            }
        }
    }

    /// Keeps a process that is ending from blocking on a write.
    pub async fn discard(mut self) {
        let _either_way = tokio::io::copy(&mut self.pipe, &mut tokio::io::sink()).await;
    }
}

/// Whatever in the `edges` of a skipped line could be its id.
pub fn ids_in(edges: &[u8]) -> impl Iterator<Item = Raw<'_>> {
    const KEY: &str = r#""id""#;
    memmem::find_iter(edges, KEY).filter_map(|at| {
        let value = edges[at + KEY.len()..].trim_ascii_start().strip_prefix(b":")?;
        let end = value.iter().position(|byte| b",}".contains(byte))?;
        Raw::parse(str::from_utf8(&value[..end]).ok()?).ok()
    })
}

impl Partial {
    fn new((budget, limit): Bounds) -> Self {
        Self { collected: Ok(Collector::new(limit)), budget, edges: Vec::new() }
    }

    fn push(&mut self, piece: Bytes) {
        self.edges.extend_from_slice(&piece);
        if self.edges.len() > 2 * EDGE {
            self.edges.drain(EDGE..self.edges.len() - EDGE);
        }
        if let Ok(Err(error)) = self.collected.as_mut().map(|it| it.push(piece, &self.budget)) {
            self.collected = Err(error.into());
        }
    }

    fn finish(self) -> Line {
        match self.collected {
            Ok(mut collector) => Line::Whole(collector.take()),
            Err(fault) => Line::Skipped { edges: self.edges, fault },
        }
    }
}
