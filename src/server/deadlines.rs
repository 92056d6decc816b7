//! The deadlines of a client connection: how long it may send no request, and how long it may leave
//! a reply unread. Requests only record times here, so a connection needs just one timer.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{AbortHandle, Aborted, abortable};
use smallvec::SmallVec;
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::Instant;

/// A connection that has sent nothing for this long gives way to others, as an idle one does.
const FIRST_REQUEST_GRACE: Duration = Duration::from_secs(5);
/// How long an HTTP/2 client has to hear that an idle connection is closing.
const GO_AWAY_TIMEOUT: Duration = Duration::from_secs(1);

tokio::task_local! {
    /// Ends the HTTP/2 stream that is being polled.
    static STREAM_TASK: AbortHandle;
}

pub struct Deadlines {
    read_timeout: Duration,
    idle_timeout: Duration,
    write_stall: Duration,
    /// One for each request in flight. Slots are reused, so this is empty only before the first.
    slots: RefCell<SmallVec<[RequestSlot; 1]>>,
    idle_since: Cell<Instant>,
    closing_since: Cell<Option<Instant>>,
    /// When the first bytes of the next HTTP/1.1 request came.
    head_since: Cell<Option<Instant>>,
    requests: Cell<usize>,
    /// The chunks that hyper has taken and not yet written.
    queued_chunks: Cell<usize>,
    began_request: Cell<bool>,
    is_http2: Cell<bool>,
    is_established: Cell<bool>,
    /// Its client has left a reply unread, so the connection is not worth keeping for long.
    has_stalled: Cell<bool>,
}

/// What a connection must do next.
#[derive(Debug, PartialEq)]
pub enum ConnectionAction {
    CheckAgainAt(Instant),
    /// Wait a moment before reading on.
    Pause,
    /// Finish what is being written, and then close.
    CloseGracefully,
    /// Tell the client, and close without waiting for it.
    SendGoAway,
    CloseNow,
}

/// Keeps its connection from counting as idle, until it is dropped.
pub struct RequestGuard {
    deadlines: Rc<Deadlines>,
    slot: usize,
}

/// Stands for a chunk for as long as hyper holds it, which may be after its request has ended.
pub struct ChunkGuard {
    deadlines: Rc<Deadlines>,
    slot: usize,
}

#[derive(Default)]
struct RequestSlot {
    phase: RequestPhase,
    /// The task that writes its reply. Only under HTTP/2, where each stream has one.
    stream_task: Option<AbortHandle>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum RequestPhase {
    #[default]
    Finished,
    /// Waiting for the client's body or the upstream's reply, which have deadlines of their own.
    Waiting,
    /// hyper has a chunk, and the client last made room for any of it at this time.
    Writing(Instant),
}

impl Deadlines {
    pub fn new(read_timeout: Duration, idle_timeout: Duration, write_stall: Duration) -> Rc<Self> {
        Rc::new(Self {
            read_timeout,
            idle_timeout,
            write_stall,
            slots: RefCell::default(),
            idle_since: Cell::new(Instant::now()),
            closing_since: Cell::default(),
            head_since: Cell::default(),
            requests: Cell::default(),
            queued_chunks: Cell::default(),
            began_request: Cell::default(),
            is_http2: Cell::default(),
            is_established: Cell::default(),
            has_stalled: Cell::default(),
        })
    }

    pub fn begin_request(self: &Rc<Self>) -> RequestGuard {
        let mut slots = self.slots.borrow_mut();
        let slot = slots.iter().position(RequestSlot::is_free).unwrap_or(slots.len());
        if slot == slots.len() {
            slots.push(RequestSlot::default());
        }
        slots[slot] = RequestSlot { phase: RequestPhase::Waiting, stream_task: None };
        self.requests.update(|count| count + 1);
        self.began_request.set(true);
        self.is_established.set(true);
        self.head_since.set(None);
        RequestGuard { deadlines: self.clone(), slot }
    }

    /// Runs an HTTP/2 stream in a task that is aborted if its reply stalls.
    pub fn spawn_stream(&self, stream: impl Future + 'static) -> JoinHandle<Result<(), Aborted>> {
        self.is_http2.set(true);
        let (stream, task) = abortable(stream.map(drop));
        spawn_local(STREAM_TASK.scope(task, stream))
    }

    pub fn is_http2(&self) -> bool {
        self.is_http2.get()
    }

    /// Whether one has begun since this was last asked.
    pub fn take_began_request(&self) -> bool {
        self.began_request.take()
    }

    pub fn is_idle(&self) -> bool {
        self.requests.get() == 0
    }

    pub fn has_never_asked(&self) -> bool {
        self.slots.borrow().is_empty()
    }

    /// Whether closing it would lose nothing.
    pub fn is_between_requests(&self) -> bool {
        self.is_idle() && self.queued_chunks.get() == 0 && self.is_established.get()
    }

    /// Bytes have come that complete no request. Under HTTP/2 they may be a mere ping.
    pub fn note_bytes(&self) {
        if self.is_idle() && !self.is_http2() && self.head_since.get().is_none() {
            self.head_since.set(Some(Instant::now()));
        }
    }

    /// Aborts the HTTP/2 streams that are waiting for their client to read. Returns whether any was.
    pub fn abort_writing_streams(&self) -> bool {
        let slots = self.slots.borrow();
        let writing = slots.iter().filter(|slot| matches!(slot.phase, RequestPhase::Writing(_)));
        writing.filter_map(|slot| slot.stream_task.as_ref()).map(AbortHandle::abort).count() > 0
    }

    /// Aborts the HTTP/2 streams that have stalled, and decides for the connection as a whole.
    pub fn check(&self) -> ConnectionAction {
        let (now, is_idle) = (Instant::now(), self.is_idle());
        let deadline =
            if is_idle { Some(self.idle_deadline(now)) } else { self.abort_stalled_streams(now) };
        // No deadline that is set from now on can fall before this, so requests never reset the timer.
        let mut next_check = now + self.read_timeout.min(self.write_stall).min(self.idle_timeout);
        if !self.is_established.get() {
            let grace_ends = self.idle_since.get() + FIRST_REQUEST_GRACE;
            self.is_established.set(grace_ends <= now);
            next_check = if grace_ends > now { next_check.min(grace_ends) } else { next_check };
        }
        match deadline.unwrap_or(next_check) {
            deadline if deadline > now => ConnectionAction::CheckAgainAt(deadline.min(next_check)),
            _ if is_idle && self.closing_since.get().is_none() => {
                self.closing_since.set(Some(now));
                ConnectionAction::CloseGracefully
            }
            _ => ConnectionAction::CloseNow,
        }
    }

    fn idle_deadline(&self, now: Instant) -> Instant {
        let (since, has_never_asked) = (self.idle_since.get(), self.has_never_asked());
        match (self.closing_since.get(), self.head_since.get()) {
            (Some(_), _) if has_never_asked => now,
            (None, _) if has_never_asked => since + self.read_timeout,
            // The end of the last reply is still in hyper's buffer.
            (Some(_), _) if self.queued_chunks.get() > 0 => since + self.write_stall,
            (None, _) if self.queued_chunks.get() > 0 => {
                since + self.write_stall.min(self.idle_timeout)
            }
            (Some(_), Some(_)) => now,
            (Some(closing), None) => (since + self.write_stall).max(closing + GO_AWAY_TIMEOUT),
            (None, Some(head)) => head + self.read_timeout,
            (None, None) if self.has_stalled.get() => {
                since + self.read_timeout.min(self.idle_timeout)
            }
            (None, None) => since + self.idle_timeout,
        }
    }

    /// Returns the earliest write deadline of the requests that remain.
    fn abort_stalled_streams(&self, now: Instant) -> Option<Instant> {
        let slots = self.slots.borrow();
        let deadlines = slots.iter().filter_map(|slot| {
            let RequestPhase::Writing(since) = slot.phase else {
                return None;
            };
            let deadline = since + self.write_stall;
            match &slot.stream_task {
                // Only that stream ends, since a balancer puts many clients on one connection.
                Some(task) if deadline <= now => {
                    task.abort();
                    self.has_stalled.set(true);
                    None
                }
                _ => Some(deadline),
            }
        });
        deadlines.min()
    }
}

impl RequestGuard {
    /// The client has `write_stall` from now to make room for the next chunk.
    pub fn start_write_timer(&self) {
        self.deadlines.slots.borrow_mut()[self.slot] = RequestSlot {
            phase: RequestPhase::Writing(Instant::now()),
            stream_task: STREAM_TASK.try_with(AbortHandle::clone).ok(),
        };
    }

    /// Also returns how many chunks were already queued on the connection.
    pub fn queue_chunk(&self) -> (ChunkGuard, usize) {
        let queued = &self.deadlines.queued_chunks;
        let guard = ChunkGuard { deadlines: self.deadlines.clone(), slot: self.slot };
        (guard, queued.replace(queued.get() + 1))
    }

    pub fn stop_write_timer(&self) {
        self.deadlines.slots.borrow_mut()[self.slot].phase = RequestPhase::Waiting;
    }
}

impl Drop for RequestGuard {
    fn drop(&mut self) {
        self.deadlines.slots.borrow_mut()[self.slot] = RequestSlot::default();
        self.deadlines.idle_since.set(Instant::now());
        self.deadlines.requests.update(|count| count - 1);
    }
}

impl ChunkGuard {
    /// Some of it has been written.
    pub fn note_progress(&self) {
        let now = Instant::now();
        match &mut self.deadlines.slots.borrow_mut()[self.slot].phase {
            RequestPhase::Writing(since) => *since = now,
            _ => self.deadlines.idle_since.set(now),
        }
    }
}

impl Drop for ChunkGuard {
    fn drop(&mut self) {
        self.deadlines.queued_chunks.update(|count| count - 1);
    }
}

impl RequestSlot {
    fn is_free(&self) -> bool {
        self.phase == RequestPhase::Finished
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::{advance, sleep_until, timeout};

    use super::ConnectionAction::{CheckAgainAt, CloseGracefully, CloseNow};
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn deadlines(read_timeout: u32, write_stall: u32) -> Rc<Deadlines> {
        Deadlines::new(read_timeout * SECOND, read_timeout * SECOND, write_stall * SECOND)
    }

    /// Checks as a connection does. Returns how it closes and after how many seconds, if it does
    /// within an hour.
    async fn closing(deadlines: &Deadlines) -> Option<(ConnectionAction, u64)> {
        let start = Instant::now();
        let checks = async {
            loop {
                match deadlines.check() {
                    CheckAgainAt(time) => sleep_until(time).await,
                    action => return (action, start.elapsed().as_secs()),
                }
            }
        };
        timeout(3600 * SECOND, checks).await.ok()
    }

    #[tokio::test(start_paused = true)]
    async fn a_connection_that_never_asks_is_closed_at_the_read_timeout() {
        let deadlines = deadlines(10, 30);
        assert_eq!(closing(&deadlines).await, Some((CloseGracefully, 10)));
        assert_eq!(closing(&deadlines).await, Some((CloseNow, 0)));
    }

    #[tokio::test(start_paused = true)]
    async fn idle_time_counts_from_the_last_reply_which_gets_the_write_stall_to_leave() {
        let deadlines = deadlines(10, 30);
        let request = deadlines.begin_request();
        advance(7 * SECOND).await;
        drop(request);
        assert_eq!(closing(&deadlines).await, Some((CloseGracefully, 10)));
        assert_eq!(closing(&deadlines).await, Some((CloseNow, 20)));
    }

    #[tokio::test(start_paused = true)]
    async fn between_requests_the_idle_timeout_holds_until_a_head_begins() {
        for (begins_head, seconds) in [(false, 620), (true, 10)] {
            let deadlines = Deadlines::new(10 * SECOND, 620 * SECOND, 30 * SECOND);
            drop(deadlines.begin_request());
            if begins_head {
                advance(100 * SECOND).await;
                deadlines.note_bytes();
            }
            assert_eq!(closing(&deadlines).await, Some((CloseGracefully, seconds)));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_connection_that_never_asks_gives_way_only_after_a_grace() {
        let deadlines = deadlines(30, 30);
        assert_eq!(deadlines.check(), CheckAgainAt(Instant::now() + FIRST_REQUEST_GRACE));
        assert!(!deadlines.is_between_requests());
        advance(FIRST_REQUEST_GRACE).await;
        deadlines.check();
        assert!(deadlines.is_between_requests());
    }

    #[tokio::test(start_paused = true)]
    async fn a_request_that_waits_for_its_upstream_has_no_deadline_here() {
        let deadlines = deadlines(10, 30);
        let request = deadlines.begin_request();
        assert_eq!(closing(&deadlines).await, None);
        request.start_write_timer();
        request.stop_write_timer();
        assert_eq!(closing(&deadlines).await, None);
    }

    #[tokio::test(start_paused = true)]
    async fn an_http1_connection_is_cut_a_write_stall_after_its_last_progress() {
        let deadlines = deadlines(7, 30);
        let request = deadlines.begin_request();
        request.start_write_timer();
        advance(29 * SECOND).await;
        request.start_write_timer();
        assert_eq!(closing(&deadlines).await, Some((CloseNow, 30)));
    }

    #[tokio::test(start_paused = true)]
    async fn the_next_check_is_never_later_than_a_deadline_that_could_be_set_meanwhile() {
        for (read_timeout, write_stall) in [(10, 30), (30, 10)] {
            let deadlines = deadlines(read_timeout, write_stall);
            drop(deadlines.begin_request());
            let expected = CheckAgainAt(Instant::now() + 10 * SECOND);
            assert_eq!(deadlines.check(), expected);
            let _request = deadlines.begin_request();
            assert_eq!(deadlines.check(), expected);
        }
    }

    #[tokio::test(flavor = "local", start_paused = true)]
    async fn a_stalled_http2_stream_is_aborted_and_the_others_go_on() {
        let deadlines = deadlines(10, 30);
        let requests = [true, false].map(|stalls| (deadlines.begin_request(), stalls));
        let [stalled_task, other_task] = requests.map(|(request, stalls)| {
            deadlines.spawn_stream(async move {
                request.start_write_timer();
                if !stalls {
                    request.stop_write_timer();
                }
                std::future::pending::<()>().await;
            })
        });
        let start = Instant::now();
        tokio::select! {
            closed = closing(&deadlines) => panic!("the stream outlived the checks: {closed:?}"),
            ended = stalled_task => assert_eq!(ended.unwrap(), Err(Aborted)),
        }
        assert_eq!(start.elapsed(), 30 * SECOND);
        assert_eq!(closing(&deadlines).await, None);
        assert!(!other_task.is_finished());
    }
}
