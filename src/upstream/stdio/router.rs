//! Reads a process's output, and hands each message to whoever it is for.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;

use super::calls::{CallKind, IdKey, OpenCall, OpenQuestion};
use super::output::{Line, Output, ids_in};
use super::pool::Pool;
use super::process::Process;
use super::{roots, stderr};
use crate::buffer::Buffer;
use crate::mcp::edit::Edits;
use crate::mcp::json::{Error, Field, Raw};
use crate::mcp::message::{self, Message, Shape};
use crate::mcp::question::Question;
use crate::mcp::translate::{changes, wire};
use crate::mcp::{Era, code, lenient, strip_bom};
use crate::sync::lock;
use crate::upstream::failure::Fault;

/// After this many lines that are no messages, the other processes get the thread for a while.
const RUBBISH_IN_A_TURN: u64 = 256;
const RUBBISH_PAUSE: Duration = Duration::from_millis(5);

pub struct Router<'a> {
    pub pool: &'a Pool,
    pub process: &'a Process,
    pub output: Output,
    /// How many lines were no messages.
    pub rubbish: u64,
    pub has_given_roots: bool,
}

/// What a line was.
pub enum Routed {
    /// A response that no client waits for, so perhaps to the gateway's own request.
    Unclaimed(Buffer),
    Rubbish,
    Done,
}

impl Router<'_> {
    /// `None` at the end of the output. Loses nothing if it is dropped before it is ready.
    pub async fn next(&mut self) -> Option<Routed> {
        let process = self.process;
        let routed = match self.output.next(|| lock(&process.bounds).clone()).await? {
            Line::Whole(line) => self.line(line),
            Line::Skipped { edges, fault } => self.skipped(&edges, fault),
        };
        process.lines_read.fetch_add(1, Relaxed);
        if let Routed::Rubbish = routed {
            self.rubbish += 1;
            if self.rubbish.is_multiple_of(RUBBISH_IN_A_TURN) {
                tokio::time::sleep(RUBBISH_PAUSE).await;
            }
        }
        Some(routed)
    }

    fn line(&mut self, line: Buffer) -> Routed {
        let (bytes, mut line) = (line.bytes.clone(), Some(line));
        if let Ok(routed) = self.message(&bytes, &mut line) {
            return routed;
        }
        // Translation reads only strict JSON, so it gets the text as JavaScript would decode it.
        let text = Bytes::from(String::from_utf8_lossy(strip_bom(&bytes)).into_owned());
        let mut line = line.map(|line| line.with_bytes(text.clone()));
        if let Ok(routed) =
            self.message(lenient::as_json(&text).as_deref().unwrap_or(&text), &mut line)
        {
            return routed;
        }
        if !bytes.trim_ascii().is_empty() {
            let shown = LoggedLine(self.pool, &bytes);
            self.pool.warn("rubbish", format_args!("skipped a line that is not JSON-RPC: {shown}"));
        }
        Routed::Rubbish
    }

    /// Takes `line`, which reads as `json`, unless it fails.
    fn message(&mut self, json: &[u8], line: &mut Option<Buffer>) -> Result<Routed, Error> {
        let mut message = Message::default();
        message.read(json, 0)?;
        let (shape, id) = (message.reply_shape()?, message.envelope.id.given()?);
        let mut take = || line.take().unwrap_or_default();
        match shape {
            Shape::Failure { error } if id.is_none() => self.unnamed_error(error, take()),
            Shape::Success { .. } | Shape::Failure { .. } => return Ok(self.response(id, take())),
            Shape::Request { method, id } => self.question(&method.value, id, &take()),
            Shape::Notification { method } => self.notification(&method.value, &message, take()),
            Shape::Other => return Err(Error::Expected("the line", "a message")),
        }
        Ok(Routed::Done)
    }

    fn response(&self, id: Option<Raw<'_>>, line: Buffer) -> Routed {
        let call = id.and_then(IdKey::of).and_then(|id| lock(&self.process.calls).finish(&id));
        match call {
            Some(call) => self.finish(&call, Ok(line)),
            None => return Routed::Unclaimed(line),
        }
        Routed::Done
    }

    /// A server that could not read a request cannot name it either.
    fn unnamed_error(&self, error: Raw<'_>, line: Buffer) {
        let code = message::error_code(error);
        let mut calls = lock(&self.process.calls);
        let is_unread = matches!(code, Some(code::PARSE_ERROR | code::INVALID_REQUEST));
        if let Some(call) = calls.only_id().filter(|_| is_unread).and_then(|id| calls.remove(&id)) {
            let code = code.unwrap_or_default();
            let what = format!("could not read a request, and said so with error {code}");
            self.finish(&call, Err(Fault::Misbehaved(what)));
        }
        let shown = LoggedLine(self.pool, &line.bytes);
        self.pool.warn("unnamed", format_args!("it sent an error that names no request: {shown}"));
    }

    fn skipped(&self, edges: &[u8], fault: Fault) -> Routed {
        let mut calls = lock(&self.process.calls);
        let mut ids = ids_in(edges).filter_map(IdKey::of);
        match ids.find_map(|id| calls.remove(&id)) {
            Some(call) => self.finish(&call, Err(fault)),
            None => self.pool.warn("size", format_args!("skipped a line: {fault}")),
        }
        Routed::Done
    }

    fn finish(&self, call: &OpenCall, outcome: Result<Buffer, Fault>) {
        self.process.refuse_questions(call);
        call.inbox.finish(outcome);
    }

    fn question(&mut self, method: &str, id: Raw<'_>, line: &Buffer) {
        let (roots, own) = (&self.pool.command.roots, id.text());
        let Some(key) = IdKey::of(id).filter(|_| message::is_id(id)) else {
            return;
        };
        let asks_for_roots = method == Question::Roots.method();
        let response = if method == "ping" {
            message::success(own, "{}")
        } else if asks_for_roots && !roots.is_empty() {
            self.has_given_roots = true;
            message::success(own, &roots::list(roots))
        } else if asks_for_roots || self.process.era() == Some(Era::Modern) {
            wire::error(own, code::METHOD_NOT_FOUND, "the client lacks this capability")
        } else if self.pass_question(key, id, line) {
            return;
        } else {
            let problem = format_args!(
                "refused its {method:.64}, which names no call and may be for another client or a cancelled call; with [auth] and process.per = \"caller\" there is no such doubt"
            );
            self.pool.warn("question", problem);
            wire::error(own, code::INVALID_REQUEST, "the gateway cannot tell which client to ask")
        };
        self.process.input.tell(response);
    }

    /// It gets an id that no other process uses, so that a late answer cannot reach the wrong one.
    fn pass_question(&self, key: IdKey, id: Raw<'_>, line: &Buffer) -> bool {
        static NEXT_ALIAS: AtomicU64 = AtomicU64::new(0);
        let (alias, mut calls) = (NEXT_ALIAS.fetch_add(1, Relaxed), lock(&self.process.calls));
        let call = calls.addressee().filter(|call| call.inbox.offer(renamed(line, id, alias)));
        call.map(|call| call.questions.push(OpenQuestion { alias, key, id: id.text().into() }))
            .is_some()
    }

    fn notification(&self, method: &str, message: &Message<'_>, line: Buffer) {
        let key = |field: Field<'_>| IdKey::of(field.given().ok()??);
        let mut calls = lock(&self.process.calls);
        let call = match (method, key(message.meta.subscription_id)) {
            (wire::PROGRESS, _) => {
                key(message.params.progress_token).and_then(|it| calls.with_token(&it))
            }
            (wire::CANCELLED, _) => {
                let Ok(Some(id)) = message.params.request_id.given() else { return };
                let Some(key) = IdKey::of(id) else { return };
                if let Some((question, inbox)) = calls.take_question(|it| it.key == key) {
                    inbox.offer(renamed(&line, id, question.alias));
                } else if calls.get(&key).is_some_and(|call| call.kind == CallKind::Subscription) {
                    let ended = Fault::Misbehaved("ended the subscription".into());
                    calls.remove(&key).inspect(|call| call.inbox.finish(Err(ended)));
                }
                return;
            }
            (_, Some(subscription)) if calls.get(&subscription).is_some() => {
                calls.get(&subscription)
            }
            (_, subscription) if changes::is_change(method) => {
                drop(calls);
                // An update for a subscription that has just ended is nobody else's business.
                if subscription.is_none() || method != changes::RESOURCE_UPDATED {
                    self.announce(method, &line);
                }
                return;
            }
            (_, Some(_)) => None,
            (_, None) => calls.addressee().map(|call| &*call),
        };
        call.map(|call| call.inbox.offer(line));
    }

    fn announce(&self, method: &str, change: &Buffer) {
        self.process.has_changed.fetch_or(method != changes::RESOURCE_UPDATED, Relaxed);
        self.pool.interests.announce(change, self.pool.audience_of(&self.process.tenant));
    }
}

/// Is worked out only if it is logged.
struct LoggedLine<'a>(&'a Pool, &'a [u8]);

impl std::fmt::Display for LoggedLine<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&stderr::shown(&self.0.command, self.1))
    }
}

fn renamed(line: &Buffer, id: Raw<'_>, alias: u64) -> Buffer {
    let mut edits = Edits::default();
    edits.replace(id, alias.to_string());
    line.edited(edits).join()
}
