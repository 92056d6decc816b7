//! Lets a few new requests in at a time, so that a busy worker finishes calls before it starts more.
//!
//! A crowd then waits in its sockets, where it takes no memory and no upstream connection, and the
//! calls under way stay in the processor's caches. Nobody waits for a timer, or for a call to end.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::task::{Context, Poll, Waker};

use tokio::sync::Notify;

/// How many pass before the runtime has another look at all its sockets.
const GROUP: usize = 64;

/// The connection limit bounds the queue.
#[derive(Default)]
pub struct Turnstile {
    passed: Cell<usize>,
    waiting: RefCell<VecDeque<Waker>>,
    crowded: Notify,
}

impl Turnstile {
    /// `has_waited` is the caller's to keep. Any wake ends its wait.
    pub fn poll_pass(&self, cx: &Context<'_>, has_waited: &mut bool) -> Poll<()> {
        if std::mem::take(has_waited) {
            return Poll::Ready(());
        }
        if self.passed.get() < GROUP {
            self.passed.update(|passed| passed + 1);
            return Poll::Ready(());
        }
        *has_waited = true;
        self.waiting.borrow_mut().push_back(cx.waker().clone());
        self.crowded.notify_one();
        Poll::Pending
    }

    /// Turns for as long as it is polled.
    pub async fn run(&self) {
        loop {
            while self.waiting.borrow().is_empty() {
                self.crowded.notified().await;
            }
            tokio::task::yield_now().await;
            let mut waiting = self.waiting.borrow_mut();
            self.passed.set(waiting.len().min(GROUP));
            waiting.drain(..self.passed.get()).for_each(Waker::wake);
        }
    }
}
