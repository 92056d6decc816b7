//! One JSON line a request. Each worker batches its own lines, and one thread writes the batches.

use std::cell::RefCell;
use std::io::{self, Write};
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::{Duration, SystemTime};

use serde::{Serialize, Serializer};
use serde_json::{Map, Value};
use tokio::sync::{Notify, mpsc};

use super::clients::ClientInfo;
use crate::budget::Overhead;
use crate::config::WhenFull;
use crate::policy::Caller;
use crate::throttle::Throttle;

const BATCH_DELAY: Duration = Duration::from_millis(10);
const QUEUED_BATCHES: usize = 4;
/// Beyond this a worker's backlog is full.
const FULL_BACKLOG: usize = 1 << 20;
/// The hard cap under `when_full = "wait"`. A full backlog holds up new requests, but those already
/// admitted, or that give up waiting, still add their lines.
const MAX_BACKLOG: usize = 64 << 20;

pub struct AuditLine<'a> {
    pub time: SystemTime,
    pub request_id: &'a str,
    pub kind: Option<&'static str>,
    pub caller: Option<&'a str>,
    pub claims: Option<Claims<'a>>,
    pub client_ip: IpAddr,
    pub client: Option<&'a ClientInfo>,
    pub session: Option<&'a str>,
    pub path: &'a str,
    pub protocol: Option<&'a str>,
    pub method: Option<&'a str>,
    pub name: Option<&'a str>,
    pub arguments: Option<&'a Map<String, Value>>,
    pub upstream: Option<&'a str>,
    pub replica: Option<&'a str>,
    pub left_out: Option<Value>,
    pub decision: &'static str,
    pub reason: Option<&'static str>,
    pub outcome: Option<&'static str>,
    pub upstream_status: Option<u16>,
    pub error_code: Option<i32>,
    pub rule: Option<&'a str>,
    pub config: &'a str,
    pub status: Option<u16>,
    pub ended_by: Option<&'static str>,
    pub duration_ms: Option<f64>,
    pub notes: &'a [(&'static str, Value)],
}

/// Those of a caller's claims that `audit.claims` names.
#[derive(Clone, Copy)]
pub struct Claims<'a> {
    caller: &'a Caller,
    keys: &'a [String],
}

/// A handle to the thread that writes to standard output. The thread ends with the last clone.
#[derive(Clone)]
pub struct AuditWriter {
    batches: mpsc::Sender<Vec<u8>>,
    dropped: Arc<AtomicU64>,
}

/// One worker's lines that the writing thread has not yet taken.
pub struct AuditBacklog {
    writer: AuditWriter,
    lines: RefCell<Vec<u8>>,
    /// What a backlog holds once it is full.
    overhead: RefCell<Overhead>,
    filled: Notify,
    emptied: Notify,
}

impl AuditWriter {
    pub fn to_stdout(dropped: Arc<AtomicU64>) -> io::Result<(Self, JoinHandle<()>)> {
        let (batches, mut receiver) = mpsc::channel::<Vec<u8>>(QUEUED_BATCHES);
        let writer = Self { batches, dropped: dropped.clone() };
        let warnings = Throttle::default();
        let thread = std::thread::Builder::new().name("audit".into()).spawn(move || {
            while let Some(batch) = receiver.blocking_recv() {
                let Err(error) = io::stdout().write_all(&batch) else {
                    continue;
                };
                dropped.fetch_add(memchr::memchr_iter(b'\n', &batch).count() as u64, Relaxed);
                if warnings.admits("write") {
                    tracing::warn!("audit lines are being lost: {error}");
                }
            }
        })?;
        Ok((writer, thread))
    }
}

impl AuditBacklog {
    pub fn new(writer: AuditWriter, overhead: Overhead) -> Self {
        Self {
            writer,
            overhead: overhead.into(),
            lines: RefCell::default(),
            filled: Notify::new(),
            emptied: Notify::new(),
        }
    }

    pub fn is_full(&self) -> bool {
        self.lines.borrow().len() >= FULL_BACKLOG
    }

    pub async fn room(&self) {
        while self.is_full() {
            self.emptied.notified().await;
        }
    }

    pub fn add(&self, line: &AuditLine<'_>, when_full: WhenFull) {
        let limit = if when_full == WhenFull::Drop { FULL_BACKLOG } else { MAX_BACKLOG };
        if self.lines.borrow().len() >= limit {
            self.writer.dropped.fetch_add(1, Relaxed);
            return;
        }
        let mut lines = self.lines.borrow_mut();
        if lines.is_empty() {
            self.filled.notify_one();
        }
        line.write(&mut lines);
        if lines.len() > FULL_BACKLOG {
            self.overhead.borrow_mut().resize(lines.len());
        }
    }

    /// Sends batches to the writing thread for as long as it is polled. Cancelling it loses no
    /// line.
    pub async fn forward(&self) {
        loop {
            self.filled.notified().await;
            tokio::time::sleep(BATCH_DELAY).await;
            let Ok(slot) = self.writer.batches.reserve().await else {
                return;
            };
            let capacity = self.lines.borrow().len().min(FULL_BACKLOG);
            slot.send(self.lines.replace(Vec::with_capacity(capacity)));
            self.overhead.borrow_mut().resize(0);
            self.emptied.notify_waiters();
        }
    }

    /// Sends the remaining lines when a worker stops. It blocks, so call it outside the runtime.
    pub fn flush(&self) {
        let _gone_only_if_it_panicked = self.writer.batches.blocking_send(self.lines.take());
    }
}

impl AuditLine<'_> {
    /// By hand, since a derived `Serialize` spends most of its time escaping the keys.
    fn write(&self, out: &mut Vec<u8>) {
        let time = humantime::format_rfc3339_millis(self.time);
        let _to_memory = write!(out, r#"{{"time":"{time}""#);
        field(out, "request_id", Some(self.request_id));
        field(out, "kind", self.kind);
        field(out, "caller", self.caller);
        field(out, "claims", self.claims);
        field(out, "client_ip", Some(self.client_ip));
        field(out, "client", self.client.map(|client| client.name.as_str()));
        field(out, "client_version", self.client.and_then(|client| client.version.as_deref()));
        field(out, "session", self.session);
        field(out, "path", Some(if self.path.is_empty() { "/" } else { self.path }));
        field(out, "protocol", self.protocol);
        field(out, "method", self.method);
        field(out, "name", self.name);
        field(out, "arguments", self.arguments);
        field(out, "upstream", self.upstream);
        field(out, "replica", self.replica);
        field(out, "left_out", self.left_out.as_ref());
        field(out, "decision", Some(self.decision));
        field(out, "reason", self.reason);
        field(out, "outcome", self.outcome);
        field(out, "upstream_status", self.upstream_status);
        field(out, "error_code", self.error_code);
        field(out, "rule", self.rule);
        field(out, "config", Some(self.config));
        field(out, "status", self.status);
        field(out, "ended_by", self.ended_by);
        field(out, "duration_ms", self.duration_ms);
        self.notes.iter().for_each(|(key, value)| field(out, key, Some(value)));
        out.extend_from_slice(b"}\n");
    }
}

impl<'a> Claims<'a> {
    /// `None` if the caller has none of them.
    pub fn of(caller: &'a Caller, keys: &'a [String]) -> Option<Self> {
        Some(Self { caller, keys }).filter(|claims| claims.entries().next().is_some())
    }

    fn entries(self) -> impl Iterator<Item = (&'a String, &'a Value)> {
        self.keys.iter().filter_map(|key| Some((key, self.caller.whole_claim(key)?)))
    }
}

impl Serialize for Claims<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.entries())
    }
}

fn field(out: &mut Vec<u8>, key: &str, value: Option<impl Serialize>) {
    if let Some(value) = value {
        [",\"", key, "\":"].iter().for_each(|text| out.extend_from_slice(text.as_bytes()));
        serde_json::to_writer(out, &value).expect("plain data, written to memory");
    }
}
