//! One address of one upstream.

use std::fmt::Display;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use arc_swap::ArcSwapOption;
use http::{HeaderMap, StatusCode, Uri, header};

use super::health::{Outage, ReplicaHealth, Symptom};
use super::probe_reply::ProbeMemory;
use crate::config::{Target, Upstream};
use crate::mcp::media::{is_media, is_sse};
use crate::throttle::Throttle;
use crate::ticket::ReplicaAddress;
use crate::upstream::failure::Fault;

pub const NO_ADDRESS: &str = "its name has no address";

pub struct Replica {
    pub upstream: Arc<str>,
    pub target: Arc<Target>,
    pub address: SocketAddr,
    /// The address, as logs and metrics show it.
    pub name: String,
    pub foreign_replies: AtomicU64,
    /// It stands for a name with no address, so that metrics and alerts show that as down.
    pub is_unresolved: bool,
    /// Never used again, so a pool cannot mistake one replica's connections for another's.
    pub(super) id: u64,
    /// It has left DNS, and stands for one request only, so its connection is not kept.
    pub(super) has_left: bool,
    /// The path to which it redirected the gateway's own request.
    pub(super) moved_to: ArcSwapOption<Uri>,
    pub(in crate::upstream) health: ReplicaHealth,
    pub(super) probe_memory: Mutex<ProbeMemory>,
    warnings: Throttle,
}

impl Replica {
    pub fn new(upstream: &Upstream, target: &Arc<Target>, address: SocketAddr) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self {
            upstream: upstream.name.clone(),
            target: target.clone(),
            address,
            name: if target.proxy.is_some() { target.shown_host() } else { address.to_string() },
            foreign_replies: AtomicU64::new(0),
            is_unresolved: false,
            id: NEXT_ID.fetch_add(1, Relaxed),
            has_left: false,
            moved_to: ArcSwapOption::empty(),
            health: ReplicaHealth::default(),
            probe_memory: Mutex::default(),
            warnings: Throttle::default(),
        }
    }

    pub(super) fn unresolved(upstream: &Upstream, target: &Arc<Target>) -> Self {
        let replica = Self::new(upstream, target, target.placeholder());
        replica.health.fail(Symptom::Unreachable, NO_ADDRESS, 1);
        Self { name: target.shown_host(), is_unresolved: true, ..replica }
    }

    /// With its connections and counts, but as if it had never been probed.
    pub(super) fn renewed(&self, upstream: &Upstream) -> Self {
        let foreign_replies = self.foreign_replies.load(Relaxed).into();
        let moved_to = self.moved_to.load_full().into();
        let fresh = Self::new(upstream, &self.target, self.address);
        Self { id: self.id, foreign_replies, moved_to, ..fresh }
    }

    pub fn is_at(&self, named: &ReplicaAddress) -> bool {
        self.address == named.address && self.target.url.as_str() == named.url
    }

    pub fn is_up(&self) -> bool {
        self.health.is_up()
    }

    pub fn outage(&self) -> Option<Outage> {
        self.health.outage()
    }

    /// Takes note of its answer to a client. Only 502, 503 and 504 count against it, since any
    /// other failure may be that client's doing.
    pub fn answered(&self, upstream: &Upstream, status: StatusCode, headers: &HeaderMap) {
        if status.is_success() && self.health.has_served() {
            return;
        }
        // A wrong path often leads to a web page.
        let is_page = headers.get(header::CONTENT_TYPE).is_some_and(|it| is_media(it, "text/html"));
        if status.is_success() && is_sse(headers) {
            // A server can hang after a stream's head, so it is the first message that counts.
        } else if status.is_success() && !is_page {
            self.served();
        } else if matches!(status.as_u16(), 502..=504) {
            let cause = format!("it answered {status}");
            self.count_failure(Symptom::Broken, &cause, upstream.health.failures.get());
        } else if self.health.symptom().is_some_and(|symptom| symptom != Symptom::Unfit) {
            self.passed(false);
        }
    }

    pub(super) fn served(&self) {
        if !self.health.has_served() {
            self.passed(true);
        }
    }

    pub fn failed(&self, upstream: &Upstream, fault: &Fault) {
        self.count_failure(fault.into(), &fault.to_string(), upstream.health.failures.get());
    }

    pub(super) fn passed(&self, has_served: bool) {
        if self.health.pass(has_served) {
            tracing::info!(upstream = %self.upstream, replica = %self.name, "replica is up again");
        }
    }

    pub(super) fn count_failure(&self, symptom: Symptom, cause: &str, limit: u32) {
        if self.health.fail(symptom, cause, limit) {
            tracing::warn!(upstream = %self.upstream, replica = %self.name, "replica is down: {cause}");
        } else if self.is_up() {
            self.warn("failure", cause);
        }
    }

    /// Says it now and then for each `topic`, since a fault usually recurs with every request.
    pub fn warn(&self, topic: &'static str, message: impl Display) {
        if self.warnings.admits(topic) {
            tracing::warn!(upstream = %self.upstream, replica = %self.name, "{message}");
        }
    }
}
