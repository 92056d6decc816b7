//! A time limit that is set again and again and seldom reached.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::Poll;
use std::time::Duration;

use tokio::time::{Instant, Sleep, sleep};

/// Keeps its place in the runtime's timer wheel between uses: putting a deadline off costs far
/// less than entering a new one.
#[derive(Default)]
pub struct Timer(Cell<Option<Pin<Box<Sleep>>>>);

impl Timer {
    /// `None` if `limit` passes first.
    pub async fn timeout<T>(
        &self,
        limit: Duration,
        mut work: Pin<&mut impl Future<Output = T>>,
    ) -> Option<T> {
        let mut alarm = match (self.0.take(), Instant::now().checked_add(limit)) {
            (Some(mut spare), Some(deadline)) => {
                spare.as_mut().reset(deadline);
                spare
            }
            _ => Box::pin(sleep(limit)),
        };
        let outcome = poll_fn(|cx| match work.as_mut().poll(cx) {
            Poll::Ready(outcome) => Poll::Ready(Some(outcome)),
            Poll::Pending => alarm.as_mut().poll(cx).map(|()| None),
        })
        .await;
        self.0.set(Some(alarm));
        outcome
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn each_use_has_its_own_limit_whatever_became_of_the_last() {
        let timer = Timer::default();
        for (limit, work) in [(5, 1), (5, 9), (60, 30), (1, 2), (3, 2)] {
            let (began, seconds) = (Instant::now(), Duration::from_secs);
            let outcome = timer.timeout(seconds(limit), pin!(sleep(seconds(work)))).await;
            assert_eq!(outcome.is_some(), work < limit);
            assert_eq!(began.elapsed().as_secs(), limit.min(work));
        }
    }
}
