//! Watches over one client connection for what hyper does not see: deadlines, a hang-up behind
//! unread bytes, a reader that is only slow, and eviction.

use std::sync::atomic::Ordering::Relaxed;
use std::task::Context;
use std::time::Duration;

use tokio::time::Instant;

use super::deadlines::{ConnectionAction, Deadlines};
use super::meter::{Activity, Meter};
use crate::budget::{Budget, Eviction};
use crate::front::Peer;
use crate::gateway::Shared;
use crate::net::{Signal, SocketWatch};

/// How often a connection is looked at while its socket would wake nobody.
const WATCH_INTERVAL: Duration = Duration::from_millis(200);

pub struct Supervisor<'a> {
    shared: &'a Shared,
    peer: &'a Peer,
    budget: &'a Budget,
    deadlines: &'a Deadlines,
    socket: SocketWatch,
    meter: Meter,
    /// The next check is no more than `WATCH_INTERVAL` away.
    is_watching: bool,
    /// A body was awaited after the last poll, so the next bytes are no new request's.
    had_uploads: bool,
    /// Its requests have been told to give up their memory, and have until then to do so.
    shedding_until: Option<Instant>,
}

impl<'a> Supervisor<'a> {
    pub fn new(
        shared: &'a Shared,
        peer: &'a Peer,
        deadlines: &'a Deadlines,
        socket: SocketWatch,
        meter: Meter,
    ) -> Self {
        let budget = &peer.transports.holder().budget;
        Self {
            shared,
            peer,
            budget,
            deadlines,
            socket,
            meter,
            is_watching: false,
            had_uploads: false,
            shedding_until: None,
        }
    }

    /// Thousands of connections may be ready ahead of those that were evicted, and each would read
    /// before any memory came back.
    pub fn must_pause(&self) -> bool {
        self.budget.connections().are_any_leaving()
            && self.budget.is_far_overdrawn()
            && self.budget.account.eviction().is_none()
    }

    /// Before a check, a blocked write gets to show that the client has read something.
    pub fn before_check(&self, traffic: &Signal) {
        if self.socket.is_write_blocked() {
            self.socket.retry_write();
            traffic.raise();
        }
    }

    /// hyper does not read while it serves an HTTP/1.1 request.
    pub fn listen_for_hang_up(&self, cx: &mut Context<'_>) {
        if !self.deadlines.is_idle() && !self.deadlines.is_http2() {
            self.socket.listen(cx);
        }
    }

    /// Returns whether a check is needed now.
    pub fn after_poll(&mut self) -> bool {
        let deadlines = self.deadlines;
        let activity = Activity {
            bytes_read: self.socket.take_bytes_read(),
            began_request: deadlines.take_began_request(),
            is_http2: deadlines.is_http2(),
            has_uploads: !self.peer.uploads.is_empty(),
            is_write_blocked: self.socket.is_write_blocked(),
        };
        self.meter.note(&activity);
        let was_body = std::mem::replace(&mut self.had_uploads, activity.has_uploads);
        if activity.bytes_read > 0 && !activity.began_request && !was_body {
            deadlines.note_bytes();
        }
        self.budget.connections().set_idle(&self.budget.account, deadlines.is_between_requests());
        !self.is_watching && self.needs_watching()
            || self.has_hung_up()
            || self.budget.account.eviction().is_some()
                && (self.shedding_until.is_none() || self.holds_only_buffers())
    }

    pub fn check(&mut self) -> ConnectionAction {
        if self.has_hung_up() {
            return ConnectionAction::CloseNow;
        }
        if let Some(action) = self.handle_eviction() {
            return action;
        }
        self.is_watching = self.needs_watching() || self.shedding_until.is_some();
        match self.deadlines.check() {
            ConnectionAction::CheckAgainAt(time) if self.is_watching => {
                ConnectionAction::CheckAgainAt(time.min(Instant::now() + WATCH_INTERVAL))
            }
            action => action,
        }
    }

    /// Unread bytes, or the hang-up itself, keep the socket readable, so it would wake nobody.
    fn needs_hang_up_poll(&self) -> bool {
        self.socket.has_stopped_reading() && !self.deadlines.is_idle()
    }

    fn has_hung_up(&self) -> bool {
        self.needs_hang_up_poll() && self.socket.has_hung_up()
    }

    /// Its requests have gone, and memory is still wanted.
    fn holds_only_buffers(&self) -> bool {
        self.deadlines.is_idle() && self.budget.is_overdrawn()
    }

    fn needs_watching(&self) -> bool {
        self.needs_hang_up_poll() || self.socket.is_write_blocked()
    }

    fn handle_eviction(&mut self) -> Option<ConnectionAction> {
        let (account, now) = (&self.budget.account, Instant::now());
        let eviction = account.eviction()?;
        if let Some(until) = self.shedding_until {
            if self.holds_only_buffers() {
                return Some(ConnectionAction::CloseNow);
            }
            if now >= until {
                self.shedding_until = None;
                self.budget.connections().clear_eviction(account, eviction);
            }
            return None;
        }
        if eviction == Eviction::IdleLongest {
            if !self.deadlines.is_between_requests() {
                self.budget.connections().clear_eviction(account, eviction);
                return None;
            }
            self.shared.metrics.evictions.fetch_add(1, Relaxed);
            return Some(ConnectionAction::SendGoAway);
        }
        // A balancer puts many clients on one connection, so only the requests that wait for their
        // clients go, if that frees anything.
        self.peer.uploads.evicted.notify_waiters();
        let has_shed = self.deadlines.abort_writing_streams() || !self.peer.uploads.is_empty();
        let must_close = self.socket.is_write_blocked()
            || self.deadlines.is_idle()
            || !has_shed && self.budget.is_overdrawn();
        if has_shed || must_close {
            self.note_eviction();
        }
        self.shedding_until = Some(now + WATCH_INTERVAL);
        must_close.then_some(ConnectionAction::CloseNow)
    }

    fn note_eviction(&self) {
        self.shared.metrics.evictions.fetch_add(1, Relaxed);
        if self.shared.warnings.admits("memory") {
            let (client, bytes) = (self.peer.address, self.budget.account.bytes());
            tracing::warn!(%client, bytes, "limits.buffered is spent; evicting the client that holds the most");
        }
    }
}
