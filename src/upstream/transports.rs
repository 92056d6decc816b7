//! What one thread keeps between requests in order to reach upstreams.

use std::rc::Rc;
use std::sync::Arc;

use super::http::pool::Pool;
use crate::budget::{Budget, Descriptors, Holder};
use crate::net::WriteBatcher;

#[derive(Clone)]
pub struct Transports {
    pub(super) pool: Rc<Pool>,
    /// What replies count against.
    pub(super) budget: Arc<Budget>,
}

impl Transports {
    pub fn for_worker(
        batcher: Rc<WriteBatcher>,
        budget: &Budget,
        descriptors: Arc<Descriptors>,
    ) -> Self {
        Self::over(Pool::for_worker(batcher, Holder::for_worker(budget), descriptors))
    }

    /// The same connections, with what is held put down to one client connection's `budget`.
    pub fn for_connection(&self, budget: Arc<Budget>) -> Self {
        Self::over(self.pool.charging(self.holder().for_connection(budget)))
    }

    /// For the gateway's own requests, which keep no connection and bound their own replies.
    pub fn unpooled() -> Self {
        Self::over(Pool::keeping_nothing(Holder::for_worker(&Budget::unlimited())))
    }

    pub fn holder(&self) -> &Rc<Holder> {
        &self.pool.holder
    }

    pub fn close_idle(&self) {
        self.pool.close_idle();
    }

    /// Closes idle connections, for as long as it is polled.
    pub async fn sweep(&self) {
        self.pool.sweep().await;
    }

    fn over(pool: Rc<Pool>) -> Self {
        Self { budget: pool.holder.budget.clone(), pool }
    }
}
