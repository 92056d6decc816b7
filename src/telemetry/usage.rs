//! Who calls which tool, for the status page. Callers never become labels of a metric.

use std::fmt;
use std::hash::BuildHasher;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use compact_str::CompactString;
use foldhash::HashMap;

use crate::policy::Caller;

/// For each worker. When they are full, the half that was used longest ago is forgotten.
const MAX_PAIRS: usize = 4096;

#[derive(Clone, Copy, Hash)]
pub enum User<'a> {
    Named(&'a str),
    Anonymous(IpAddr),
}

/// One caller's calls of one tool.
#[derive(Clone)]
pub struct Use {
    pub caller: CompactString,
    pub upstream: Option<Arc<str>>,
    pub tool: Option<CompactString>,
    pub calls: u64,
    pub refused: u64,
    pub failed: u64,
    pub last: Instant,
}

/// Keyed by a hash with a random seed, so that counting a call copies no name.
#[derive(Default)]
pub struct UsageTable(HashMap<u64, Use>);

impl<'a> User<'a> {
    pub fn of(caller: Option<&'a Caller>, address: IpAddr) -> Self {
        caller.map_or(Self::Anonymous(address), |caller| Self::Named(&caller.name))
    }
}

impl UsageTable {
    pub fn all(&self) -> impl Iterator<Item = &Use> {
        self.0.values()
    }

    /// Counts one call.
    pub fn add(
        &mut self,
        user: User<'_>,
        upstream: Option<&Arc<str>>,
        tool: Option<&str>,
        now: Instant,
    ) -> &mut Use {
        if self.0.len() >= MAX_PAIRS {
            self.forget_older_half();
        }
        let key = self.0.hasher().hash_one((user, upstream, tool));
        let found = self.0.entry(key).or_insert_with(|| Use {
            caller: crate::text::truncated(&user.to_string()),
            upstream: upstream.cloned(),
            tool: tool.map(Into::into),
            calls: 0,
            refused: 0,
            failed: 0,
            last: now,
        });
        (found.calls, found.last) = (found.calls + 1, now);
        found
    }

    fn forget_older_half(&mut self) {
        let mut times: Vec<_> = self.all().map(|found| found.last).collect();
        let median = *times.select_nth_unstable(MAX_PAIRS / 2).1;
        self.0.retain(|_, found| found.last > median);
    }
}

impl fmt::Display for User<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(name) => name.fmt(f),
            Self::Anonymous(address) => address.fmt(f),
        }
    }
}
