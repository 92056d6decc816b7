//! One worker's idle connections. Workers share none, so taking one needs no lock.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use bytes::Bytes;
use foldhash::HashMap;
use http::{HeaderValue, Request, Response};
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;

use super::connect::connect;
use super::open::OpenConnection;
use super::replica::Replica;
use crate::budget::{Descriptors, Holder, Owner};
use crate::buffer::Payload;
use crate::config::Upstream;
use crate::net::{SendError, WriteBatcher};

const MAX_IDLE_PER_REPLICA: usize = 2048;
/// While descriptors or memory are short.
const MIN_IDLE_PER_REPLICA: usize = 2;
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

/// The pool as one holder uses it, who is charged for the connections that it takes.
pub struct Pool {
    pub holder: Rc<Holder>,
    /// Absent off the workers, where no connection is kept.
    worker: Option<Rc<WorkerPool>>,
}

struct WorkerPool {
    /// By replica. The most recently used goes first, so that a surplus expires.
    idle: RefCell<HashMap<u64, Vec<Idle>>>,
    /// Is charged for the idle ones.
    holder: Rc<Holder>,
    batcher: Rc<WriteBatcher>,
    descriptors: Arc<Descriptors>,
}

struct Idle {
    connection: Box<OpenConnection>,
    until: Instant,
}

/// Gives its connection back once it has been read to its end, and otherwise closes it.
pub struct ReplyBody {
    incoming: Incoming,
    connection: Option<Box<OpenConnection>>,
    pool: Rc<Pool>,
    replica: u64,
    idle: Duration,
}

impl Pool {
    pub fn for_worker(
        batcher: Rc<WriteBatcher>,
        holder: Rc<Holder>,
        descriptors: Arc<Descriptors>,
    ) -> Rc<Self> {
        let worker =
            WorkerPool { idle: RefCell::default(), holder: holder.clone(), batcher, descriptors };
        Rc::new(Self { holder, worker: Some(Rc::new(worker)) })
    }

    pub fn keeping_nothing(holder: Rc<Holder>) -> Rc<Self> {
        Rc::new(Self { holder, worker: None })
    }

    pub fn charging(&self, holder: Rc<Holder>) -> Rc<Self> {
        Rc::new(Self { holder, worker: self.worker.clone() })
    }

    /// Takes `request` when it may leave, so even a caller that stops waiting knows whether it has.
    pub async fn send(
        self: &Rc<Self>,
        upstream: &Upstream,
        replica: &Replica,
        request: &mut Option<Request<Payload>>,
    ) -> Result<Response<ReplyBody>, SendError> {
        loop {
            let pooled = self.take(replica.id);
            let is_fresh = pooled.is_none();
            let mut connection = match pooled {
                Some(connection) => connection,
                // Boxed, to keep the TLS handshake's state out of every request's future.
                None => Box::pin(self.open(upstream, replica)).await?,
            };
            connection.note_head(self.holder.largest_head.get());
            let mut read = 0;
            let outcome = {
                let mut sending = pin!(connection.http.send(request));
                poll_fn(|cx| self.measure(&mut read, || sending.as_mut().poll(cx))).await
            };
            match outcome {
                Ok(mut response) => {
                    connection.note_read(read);
                    if connection.is_worth_copying(read) {
                        response.headers_mut().values_mut().for_each(copy_out);
                    }
                    let is_kept = self.worker.is_some() && !replica.has_left;
                    let idle = if is_kept { upstream.timeouts.idle.0 } else { Duration::ZERO };
                    let (pool, replica) = (self.clone(), replica.id);
                    return Ok(response.map(|incoming| ReplyBody {
                        incoming,
                        connection: Some(connection),
                        pool,
                        replica,
                        idle,
                    }));
                }
                Err(error) if request.is_none() => return Err(SendError::MaybeSent(error)),
                Err(_) if is_fresh => {
                    return Err(SendError::NotSent(io::Error::other("it closed the connection")));
                }
                Err(_) => {}
            }
        }
    }

    /// Closes what has expired, what the replica has closed and what a shortage has no room for,
    /// for as long as it is polled.
    pub async fn sweep(&self) {
        let Some(worker) = &self.worker else {
            return std::future::pending().await;
        };
        loop {
            let shortage = worker.descriptors.shortage.notified();
            let _either_will_do = tokio::time::timeout(SWEEP_INTERVAL, shortage).await;
            let (now, most) = (Instant::now(), worker.most_idle());
            worker.idle.borrow_mut().retain(|_, idle| {
                idle.drain(..idle.len().saturating_sub(most));
                idle.retain_mut(|idle| idle.is_usable(now));
                !idle.is_empty()
            });
        }
    }

    pub fn close_idle(&self) {
        self.worker.iter().for_each(|worker| worker.idle.borrow_mut().clear());
    }

    async fn open(
        &self,
        upstream: &Upstream,
        replica: &Replica,
    ) -> Result<Box<OpenConnection>, SendError> {
        let worker = self.worker.as_deref();
        let descriptors = worker.map(|worker| &worker.descriptors);
        if let Some(descriptors) = descriptors.filter(|descriptors| descriptors.free() == 0) {
            self.close_idle();
            if descriptors.free() == 0 {
                let cause = format!("its limit ({}) has no room for more", descriptors.limit);
                return Err(SendError::Exhausted(io::Error::other(cause)));
            }
        }
        let counted = descriptors.map(|all| (all.open(), all.share(Owner::of(&upstream.name), 1)));
        let overhead = OpenConnection::overhead(replica, &self.holder);
        let http = connect(upstream, replica, worker.map(|worker| &worker.batcher)).await;
        if let Err(SendError::Exhausted(_)) = http {
            self.close_idle();
        }
        Ok(OpenConnection::new(http?, overhead, counted))
    }

    fn take(&self, replica: u64) -> Option<Box<OpenConnection>> {
        let mut all = self.worker.as_ref()?.idle.borrow_mut();
        let (idle, now) = (all.get_mut(&replica)?, Instant::now());
        loop {
            let mut newest = idle.pop()?;
            if newest.is_usable(now) {
                newest.connection.charge_to(&self.holder);
                return Some(newest.connection);
            }
        }
    }

    /// Adds to `read` what `poll` reads from sockets.
    fn measure<T>(&self, read: &mut usize, poll: impl FnOnce() -> T) -> T {
        let count = || self.worker.as_ref().map_or(0, |worker| worker.batcher.bytes_read());
        let before = count();
        let outcome = poll();
        *read += count().wrapping_sub(before);
        outcome
    }
}

impl Idle {
    /// The replica may have closed it since, or sent bytes that answer no request.
    fn is_usable(&mut self, now: Instant) -> bool {
        self.connection.http.drive();
        self.until > now && self.connection.http.is_reusable()
    }
}

impl WorkerPool {
    fn most_idle(&self) -> usize {
        let is_short = self.descriptors.is_short() || self.holder.budget.is_crowded();
        if is_short { MIN_IDLE_PER_REPLICA } else { MAX_IDLE_PER_REPLICA }
    }
}

/// Parts a value from the buffer that it was read into.
fn copy_out(value: &mut HeaderValue) {
    if let Ok(copy) = HeaderValue::from_bytes(value.as_bytes()) {
        *value = copy;
    }
}

impl ReplyBody {
    fn release(&mut self) {
        let (Some(mut connection), Some(worker)) = (self.connection.take(), &self.pool.worker)
        else {
            return;
        };
        let mut pool = worker.idle.borrow_mut();
        let idle = pool.entry(self.replica).or_default();
        if idle.len() < worker.most_idle() && !self.idle.is_zero() && connection.http.is_reusable()
        {
            connection.charge_to(&worker.holder);
            idle.push(Idle { connection, until: Instant::now() + self.idle });
        }
    }
}

impl Body for ReplyBody {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let this = self.get_mut();
        let Some(connection) = &mut this.connection else {
            return Poll::Ready(None);
        };
        let mut read = 0;
        let polled =
            this.pool.measure(&mut read, || connection.http.poll_body(cx, &mut this.incoming));
        connection.note_read(read);
        let mut frame = ready!(polled);
        if let Some(Ok(frame)) = &mut frame
            && let Some(data) = frame.data_mut()
        {
            connection.note_read(data.len());
            if connection.is_worth_copying(data.len()) {
                *data = Bytes::copy_from_slice(data);
            }
        }
        if frame.is_none() {
            this.release();
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.incoming.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.incoming.size_hint()
    }
}

impl Drop for ReplyBody {
    fn drop(&mut self) {
        if self.is_end_stream() {
            self.release();
        }
    }
}
