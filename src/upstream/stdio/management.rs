//! A command and its processes, as the rest of the gateway sees any transport.

use std::fmt::Arguments;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::{LocalBoxFuture, join_all};
use tokio::time::timeout;

use super::deliver::Stdio;
use super::monitor::Monitor;
use super::pool::{Pool, ProcessCounts};
use crate::mcp::Era;
use crate::upstream::failure::Failure;
use crate::upstream::http::health::Outage;
use crate::upstream::instance::Instance;
use crate::upstream::instance_state::InstanceState;
use crate::upstream::management::Management;

/// Longer than it takes to get from the end of input to KILL.
const STOP_TIMEOUT: Duration = Duration::from_secs(5);
/// Three pipes, the socket to the launcher, and a handle on that.
const DESCRIPTORS_PER_PROCESS: usize = 5;

#[async_trait(?Send)]
impl Management for Stdio {
    /// Starts a new command, and waits about as long as a merged list would.
    async fn prepare(&self) {
        self.pool.set_limits(self.command.process);
        if self.pool.outage().is_none() {
            let _the_supervisor_reports =
                timeout(self.config.timeouts.list.0, self.greeting()).await;
        }
    }

    fn monitor(self: Arc<Self>) -> LocalBoxFuture<'static, ()> {
        Box::pin(Monitor::new(&self.pool).run(self.config.timeouts.list.0))
    }

    async fn start(&self) -> Result<(), Failure> {
        self.start_listing_process().await
    }

    /// Returns when no process is left.
    async fn stop(&self) {
        self.pool.close();
        let live = self.pool.live();
        let _the_launchers_go_on =
            timeout(STOP_TIMEOUT, join_all(live.iter().map(|it| it.ended()))).await;
    }

    fn era(&self) -> Option<Era> {
        self.pool.era()
    }

    fn descriptors(&self) -> usize {
        (self.pool.counts().max + 1) * DESCRIPTORS_PER_PROCESS
    }

    fn processes(&self) -> Option<ProcessCounts> {
        Some(self.pool.counts())
    }

    fn instances(&self) -> Vec<Instance> {
        vec![self.instance()]
    }

    fn outage(&self) -> Option<String> {
        self.pool.outage().map(|outage| outage.cause)
    }
}

impl InstanceState for Pool {
    fn upstream(&self) -> &Arc<str> {
        &self.upstream
    }

    fn name(&self) -> &str {
        "stdio"
    }

    fn shown_host(&self) -> String {
        self.command.name()
    }

    fn noun(&self) -> &'static str {
        "its process"
    }

    fn processes(&self) -> Option<ProcessCounts> {
        Some(self.counts())
    }

    fn is_dormant(&self) -> bool {
        !self.is_in_use()
    }

    fn is_up(&self) -> bool {
        self.outage().is_none()
    }

    fn outage(&self) -> Option<Outage> {
        Pool::outage(self)
    }

    fn log_warning(&self, topic: &'static str, message: Arguments<'_>) {
        self.warn(topic, message);
    }

    fn foreign_reply_counter(&self) -> &AtomicU64 {
        &self.foreign_replies
    }
}
