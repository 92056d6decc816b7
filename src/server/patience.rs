//! The deadlines of a client connection: how long it may ask nothing, and how long it may read
//! nothing. Requests only note times here, and one timer a connection looks at them.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Buf;
use http_body::{Body, Frame, SizeHint};
use smallvec::SmallVec;
use tokio::task::AbortHandle;
use tokio::time::Instant;

use crate::buffer::Payload;
use crate::config::Limits;
use crate::gateway;

/// A large message goes out in parts of this size, so that a slow reader can be told from a stalled one.
const PART: usize = 256 << 10;

pub struct Patience {
    read_timeout: Duration,
    write_stall: Duration,
    places: RefCell<SmallVec<[Place; 1]>>,
    newest: Cell<usize>,
    idle_since: Cell<Instant>,
    is_closing: Cell<bool>,
}

pub enum Verdict {
    Wait(Instant),
    /// Finish what is being written, and then close.
    Close,
    Cut,
}

/// One request's place on its connection.
pub struct Turn {
    patience: Rc<Patience>,
    index: usize,
}

#[derive(Default)]
struct Place {
    state: State,
    /// Under HTTP/2, the task of this request's stream.
    task: Option<AbortHandle>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Free,
    /// Waiting for the client's body or the upstream's reply, which have deadlines of their own.
    Busy,
    /// hyper has taken a part, and asks for the next when the client makes room.
    Writing(Instant),
}

pub struct Paced {
    body: gateway::Body,
    rest: Payload,
    turn: Turn,
}

impl Patience {
    pub fn new(limits: &Limits) -> Rc<Self> {
        Rc::new(Self {
            read_timeout: limits.read_timeout.0,
            write_stall: limits.write_stall.0,
            places: RefCell::default(),
            newest: Cell::new(0),
            idle_since: Cell::new(Instant::now()),
            is_closing: Cell::new(false),
        })
    }

    pub fn is_idle(&self) -> bool {
        self.places.borrow().iter().all(|place| place.state == State::Free)
    }

    pub fn begin(self: &Rc<Self>) -> Turn {
        let mut places = self.places.borrow_mut();
        let index =
            places.iter().position(|place| place.state == State::Free).unwrap_or(places.len());
        if index == places.len() {
            places.push(Place::default());
        }
        places[index] = Place { state: State::Busy, task: None };
        self.newest.set(index);
        Turn { patience: self.clone(), index }
    }

    /// hyper spawns an HTTP/2 stream's task right after it begins the request.
    pub fn adopt(&self, task: AbortHandle) {
        if let Some(place) = self.places.borrow_mut().get_mut(self.newest.get()) {
            place.task = Some(task);
        }
    }

    pub fn review(&self) -> Verdict {
        let (now, mut places) = (Instant::now(), self.places.borrow_mut());
        let stalls = places.iter_mut().filter_map(|place| {
            let State::Writing(since) = place.state else {
                return None;
            };
            let deadline = since + self.write_stall;
            // Only that stream ends, since a balancer puts many clients on one connection.
            let stream = place.task.as_ref().filter(|_| deadline <= now);
            stream.map(AbortHandle::abort).is_none().then_some(deadline)
        });
        let first_stall = stalls.min();
        let is_idle = places.iter().all(|place| place.state == State::Free);
        let deadline = match (is_idle, self.is_closing.get()) {
            (false, _) => first_stall,
            (true, false) => Some(self.idle_since.get() + self.read_timeout),
            // Only the end of the last reply can still be on its way, if there was a request at all.
            (true, true) if places.is_empty() => Some(now),
            (true, true) => Some(self.idle_since.get() + self.read_timeout.max(self.write_stall)),
        };
        // No deadline that is set from now on can fall before this.
        let next_review = now + self.read_timeout.min(self.write_stall);
        match deadline {
            Some(deadline) if deadline <= now && is_idle && !self.is_closing.replace(true) => {
                Verdict::Close
            }
            Some(deadline) if deadline <= now => Verdict::Cut,
            deadline => {
                Verdict::Wait(deadline.map_or(next_review, |deadline| deadline.min(next_review)))
            }
        }
    }
}

impl Turn {
    pub fn pace(self, body: gateway::Body) -> Paced {
        Paced { body, rest: Payload::default(), turn: self }
    }

    fn set(&self, state: State) {
        self.patience.places.borrow_mut()[self.index].state = state;
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.patience.places.borrow_mut()[self.index] = Place::default();
        self.patience.idle_since.set(Instant::now());
    }
}

impl Body for Paced {
    type Data = Payload;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Payload>, Infallible>>> {
        if self.rest.is_end_stream() {
            self.turn.set(State::Busy);
            let Some(Ok(frame)) = ready!(Pin::new(&mut self.body).poll_frame(cx)) else {
                return Poll::Ready(None);
            };
            self.rest = frame.into_data().unwrap_or_default();
        }
        // HTTP/2 takes a whole part for one byte of window. Holding the last byte back keeps the
        // stream in sight until the memory that it counts for can really be freed.
        let length = self.rest.remaining();
        let part = match self.rest.is_counted() && length > 1 || length > PART {
            true => self.rest.split_to(PART.min(length - 1)),
            false => std::mem::take(&mut self.rest),
        };
        self.turn.set(State::Writing(Instant::now()));
        Poll::Ready(Some(Ok(Frame::data(part))))
    }

    fn is_end_stream(&self) -> bool {
        self.rest.is_end_stream() && self.body.is_end_stream()
    }

    /// hyper asks before the first part.
    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
