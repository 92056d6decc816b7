//! `limits.buffered`. A message asks before it is held. Overhead, which is what connections and
//! requests take by existing, is counted after the fact, and too much of it evicts the heaviest.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicUsize};

use super::account::Account;
use super::registry::{Registry, Victims};

/// This much overhead is part of the process's fixed cost, and only the rest counts.
const OVERHEAD_ALLOWANCE: isize = 32 << 20;
/// While evicted connections are closing, small requests are admitted this far past the limit.
const MAX_OVERDRAFT: usize = 24 << 20;
const EVICTION_STEP: usize = 1 << 20;
const PURGE_STEP: usize = 8 << 20;
/// Larger messages leave an eighth of the budget free, so that they cannot starve ordinary calls.
const ORDINARY: usize = 64 << 10;
/// What a connection with one ordinary call may hold, its buffers included.
const ORDINARY_CONNECTION: usize = 256 << 10;

/// The process's one budget, and the account that charges through this handle are put down to.
#[derive(Default)]
pub struct Budget {
    totals: Arc<Totals>,
    pub account: Arc<Account>,
}

#[derive(Default)]
struct Totals {
    limit: AtomicUsize,
    messages: AtomicUsize,
    overhead: AtomicIsize,
    /// The last evictions were chosen at this total, and suffice until it has grown by a step.
    evicted_at: AtomicUsize,
    /// What large messages have freed since the allocator last gave memory back.
    unpurged: AtomicUsize,
    /// See [`Lease::try_to_finish_first`].
    has_finisher: AtomicBool,
    connections: Registry,
}

/// Bytes that count until this is dropped.
pub struct Lease {
    budget: Arc<Budget>,
    bytes: usize,
    is_finisher: bool,
}

#[derive(Debug)]
pub struct NoRoom;

impl Budget {
    /// For work that bounds its own messages.
    pub fn unlimited() -> Self {
        let budget = Self::default();
        budget.set_limit(usize::MAX);
        budget
    }

    pub fn set_limit(&self, bytes: usize) {
        self.totals.limit.store(bytes, Relaxed);
    }

    pub fn limit(&self) -> usize {
        self.totals.limit.load(Relaxed)
    }

    pub fn used(&self) -> usize {
        self.totals.messages.load(Relaxed) + self.counted_overhead()
    }

    /// All of it, whether or not it counts.
    pub fn overhead(&self) -> usize {
        self.totals.overhead.load(Relaxed).try_into().unwrap_or(0)
    }

    /// Counts `bytes`, or fails at once. [`Budget::charge_or_wait`] waits for room.
    pub fn charge(self: &Arc<Self>, bytes: usize) -> Result<Lease, NoRoom> {
        let mut lease = Lease::empty(self);
        lease.grow_to(bytes, bytes)?;
        Ok(lease)
    }

    /// The same budget, with an account of its own.
    pub fn with_new_account(&self) -> Arc<Self> {
        Arc::new(Self { totals: self.totals.clone(), account: Arc::default() })
    }

    pub fn connections(&self) -> &Registry {
        &self.totals.connections
    }

    /// Whether only the reserve for ordinary calls is left.
    pub fn is_short(&self) -> bool {
        self.used() > self.ceiling(false)
    }

    /// Whether memory is short, and connections and requests are part of the cause.
    pub fn is_crowded(&self) -> bool {
        self.counted_overhead() > 0 && self.is_short()
    }

    pub fn is_overdrawn(&self) -> bool {
        self.counted_overhead() > 0 && self.used() > self.limit()
    }

    pub fn is_far_overdrawn(&self) -> bool {
        self.counted_overhead() > 0 && self.used().saturating_sub(self.limit()) > MAX_OVERDRAFT / 4
    }

    /// Whether this account may start another request.
    pub fn admits_request(&self) -> bool {
        !self.is_crowded() || self.admits_request_in_crowd()
    }

    /// Idle connections would otherwise keep a busy one refused for as long as they stay.
    fn admits_request_in_crowd(&self) -> bool {
        let (used, connections) = (self.used(), self.connections());
        let admits = self.is_modest(0) && used.saturating_sub(self.limit()) <= MAX_OVERDRAFT;
        if !admits && self.is_mostly_overhead() {
            let needed = (used + self.reserve() / 2).saturating_sub(self.ceiling(false));
            connections.evict(connections.heaviest(needed, usize::MAX, Some(&self.account), true));
        }
        admits
    }

    pub(super) fn add_overhead(&self, change: isize) {
        self.totals.overhead.fetch_add(change, Relaxed);
        let (used, evicted_at) = (self.used(), &self.totals.evicted_at);
        if !self.is_overdrawn() {
            evicted_at.store(0, Relaxed);
        } else if used >= evicted_at.fetch_min(used, Relaxed) + EVICTION_STEP {
            evicted_at.store(used, Relaxed);
            let needed = (used + self.reserve() / 2).saturating_sub(self.limit());
            self.connections().evict(self.connections().heaviest(needed, ORDINARY, None, false));
        }
    }

    /// Whether a message of this size could be held if nothing else were.
    pub(super) fn could_hold(&self, size: usize) -> bool {
        size <= self.ceiling(size <= ORDINARY)
    }

    /// Those who give way to `size` more bytes on this account: the idle, and the far heavier.
    pub(super) fn heavier_than(&self, size: usize) -> Victims {
        let needed = (self.used() + size).saturating_sub(self.ceiling(false));
        let floor = (self.account.bytes() + size).saturating_mul(2);
        let idle_first = self.is_mostly_overhead();
        self.connections().heaviest(needed, floor, Some(&self.account), idle_first)
    }

    /// The allocator keeps freed memory for seconds, and messages of other sizes do not reuse it.
    /// Near the limit, that would come on top of those that take the room.
    fn note_freed(&self, bytes: usize) {
        let unpurged = &self.totals.unpurged;
        if self.used() > self.limit() / 2
            && unpurged.fetch_add(bytes, Relaxed) + bytes >= PURGE_STEP
        {
            unpurged.store(0, Relaxed);
            mimalloc::collect(true);
        }
    }

    /// Only then is it worth closing idle connections, whose next request may be on its way.
    fn is_mostly_overhead(&self) -> bool {
        self.counted_overhead() > self.totals.messages.load(Relaxed)
    }

    /// Whether this account, with `more` bytes, is still small enough to use the reserve.
    fn is_modest(&self, more: usize) -> bool {
        self.account.bytes() + more <= ORDINARY_CONNECTION.max(self.reserve() / 16)
    }

    fn ceiling(&self, may_use_reserve: bool) -> usize {
        self.limit().saturating_sub(if may_use_reserve { 0 } else { self.reserve() })
    }

    fn reserve(&self) -> usize {
        self.limit() / 8
    }

    fn counted_overhead(&self) -> usize {
        (self.totals.overhead.load(Relaxed) - OVERHEAD_ALLOWANCE).try_into().unwrap_or(0)
    }
}

impl Lease {
    pub fn empty(budget: &Arc<Budget>) -> Self {
        Self { budget: budget.clone(), bytes: 0, is_finisher: false }
    }

    /// `size` is that of the whole message, as far as it is known.
    pub fn grow_to(&mut self, bytes: usize, size: usize) -> Result<(), NoRoom> {
        let (budget, more) = (&self.budget, bytes.saturating_sub(self.bytes));
        if more == 0 {
            return Ok(());
        }
        let ceiling = match size <= ORDINARY && budget.is_modest(more) {
            false if self.is_finisher => budget.ceiling(false) + budget.reserve() / 2,
            is_ordinary => budget.ceiling(is_ordinary),
        };
        let ceiling = ceiling.saturating_sub(budget.counted_overhead());
        let take = |used: usize| used.checked_add(more).filter(|&used| used <= ceiling);
        budget.totals.messages.try_update(Relaxed, Relaxed, take).map_err(|_| NoRoom)?;
        budget.account.messages.fetch_add(more, Relaxed);
        self.bytes += more;
        Ok(())
    }

    /// Replies of unknown length can each hold a part of the budget and wait for the others'. So one
    /// at a time may use half the reserve, to finish and give its part back.
    pub fn try_to_finish_first(&mut self) {
        if self.bytes > 0 && !self.is_finisher {
            self.is_finisher = !self.budget.totals.has_finisher.swap(true, Relaxed);
        }
    }

    /// Takes over what `other` counts.
    pub fn absorb(&mut self, mut other: Self) {
        let bytes = std::mem::take(&mut other.bytes);
        other.budget.account.messages.fetch_sub(bytes, Relaxed);
        self.budget.account.messages.fetch_add(bytes, Relaxed);
        self.bytes += bytes;
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if self.is_finisher {
            self.budget.totals.has_finisher.store(false, Relaxed);
        }
        if self.bytes > ORDINARY {
            self.budget.note_freed(self.bytes);
        }
        self.budget.totals.messages.fetch_sub(self.bytes, Relaxed);
        self.budget.account.messages.fetch_sub(self.bytes, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn of_replies_that_wait_for_each_other_one_at_a_time_can_finish() {
        const MIB: usize = 1 << 20;
        let budget = Arc::new(Budget::default());
        budget.set_limit(64 * MIB);
        let mut replies: Vec<_> = (0..28).map(|_| budget.charge(2 * MIB).unwrap()).collect();
        let finishes = |reply: &mut Lease| reply.grow_to(5 * MIB, 5 * MIB).is_ok();
        assert!(!replies.iter_mut().any(finishes));
        for _ in 0..2 {
            replies.iter_mut().for_each(Lease::try_to_finish_first);
            assert!(finishes(&mut replies[0]) && !finishes(&mut replies[1]));
            assert!(budget.with_new_account().charge(ORDINARY).is_ok());
            replies.remove(0);
        }
    }
}
