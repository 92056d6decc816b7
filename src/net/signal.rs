//! A waker of its own for one of a task's futures, which records whether that future was woken.
//!
//! The future is then polled only when it has itself been woken, and when it wakes itself, as the
//! halves of a hyper connection do all the time, it is polled again without a trip through the runtime.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};

use crate::sync::lock;

/// The future was woken, and has not been polled since.
const RAISED: u8 = 0;
/// The task will check the signal before it sleeps, so raising it need not wake the task.
const TASK_RUNNING: u8 = 1;
/// The task is asleep, and raising the signal wakes it.
const TASK_ASLEEP: u8 = 2;

pub struct Signal {
    inner: Arc<SignalWaker>,
    waker: Waker,
}

struct SignalWaker {
    state: AtomicU8,
    task: Mutex<Waker>,
}

impl Signal {
    pub fn raised() -> Self {
        let inner =
            Arc::new(SignalWaker { state: RAISED.into(), task: Waker::noop().clone().into() });
        Self { waker: inner.clone().into(), inner }
    }

    pub fn raise(&self) {
        self.inner.wake_by_ref();
    }

    /// Clears the signal. If it was raised, returns the context to poll the future with.
    pub fn take(&self) -> Option<Context<'_>> {
        (self.inner.state.swap(TASK_RUNNING, AcqRel) == RAISED)
            .then(|| Context::from_waker(&self.waker))
    }

    /// Wakes the task of `cx` when the signal is raised, or at once if it already is.
    pub fn wait<T>(&self, cx: &Context<'_>) -> Poll<T> {
        lock(&self.inner.task).clone_from(cx.waker());
        if self.inner.state.compare_exchange(TASK_RUNNING, TASK_ASLEEP, AcqRel, Acquire)
            == Err(RAISED)
        {
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    }

    /// Calls `poll` if the signal is raised, and once more if that raised it again. After that it
    /// yields, so that a future which keeps waking itself cannot starve other tasks.
    pub fn poll<T>(
        &self,
        cx: &Context<'_>,
        mut poll: impl FnMut(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        for mut own in std::iter::from_fn(|| self.take()).take(2) {
            if let Poll::Ready(value) = poll(&mut own) {
                self.raise();
                return Poll::Ready(value);
            }
        }
        self.wait(cx)
    }
}

impl Wake for SignalWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.state.swap(RAISED, AcqRel) == TASK_ASLEEP {
            lock(&self.task).wake_by_ref();
        }
    }
}
