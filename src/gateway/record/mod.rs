//! What is learned of a request, for its audit line, span and counts.
//!
//! Stages can only write to it, so nothing in it can steer a request.

mod entries;

use std::cell::RefCell;
use std::sync::Arc;

use serde_json::{Map, Value};

pub use self::entries::{Decision, EndedBy, Entries, MessageKind};

use super::refusal::{Reason, Refusal, Remedy};
use super::request::Verb;
use crate::mcp::method::Method;
use crate::mcp::tag::Tag;
use crate::policy::{Caller, Rule};
use crate::telemetry::clients::ClientInfo;
use crate::telemetry::metrics::Outcome;
use crate::telemetry::trace::Parent;
use crate::text::truncated;
use crate::upstream::Instance;

/// Empty if nobody would read it, and then every write is skipped.
pub struct Record(Option<Box<RefCell<Entries>>>);

impl Record {
    pub fn new(is_wanted: bool) -> Self {
        Self(is_wanted.then(Box::default))
    }

    pub fn is_wanted(&self) -> bool {
        self.0.is_some()
    }

    pub fn path(&self, path: &str) {
        self.write(|entries| entries.path = truncated(path));
    }

    pub fn verb(&self, verb: Verb) {
        self.write(|entries| match verb {
            Verb::Send => {}
            Verb::OpenStream => entries.kind = MessageKind::OpenStream,
            Verb::EndSession => entries.kind = MessageKind::EndSession,
        });
    }

    pub fn answer(&self) {
        self.write(|entries| entries.kind = MessageKind::Answer);
    }

    pub fn id(&self, id: &str) {
        self.write(|entries| entries.id = Some(id.into()));
    }

    pub fn caller(&self, caller: &Arc<Caller>) {
        self.write(|entries| entries.caller = Some(caller.clone()));
    }

    pub fn client(&self, client: ClientInfo) {
        self.write(|entries| entries.client = Some(client));
    }

    pub fn session(&self, tag: &Tag) {
        self.write(|entries| entries.session = Some(*tag));
    }

    pub fn protocol(&self, version: Option<&str>) {
        self.write(|entries| entries.protocol = version.map(truncated));
    }

    pub fn method(&self, method: &'static Method, name: &str) {
        self.write(|entries| {
            entries.method = Some(method);
            entries.extension = (method.name != name).then(|| truncated(name));
        });
    }

    pub fn name(&self, name: Option<&str>) {
        self.write(|entries| entries.name = name.map(truncated));
    }

    pub fn tool_label(&self, label: Option<Arc<str>>, unlisted: Option<&str>) {
        self.write(|entries| {
            (entries.tool, entries.unlisted_tool) = (label, unlisted.map(truncated))
        });
    }

    /// `of_path` is given the request's path, which decides what is redacted.
    pub fn arguments(&self, of_path: impl FnOnce(&str) -> Map<String, Value>) {
        self.write(|entries| {
            let arguments = of_path(&entries.path);
            entries.arguments = (!arguments.is_empty()).then(|| arguments.into());
        });
    }

    /// A further field of the audit line, for a feature that most requests do not meet.
    pub fn note(&self, field: &'static str, value: impl Into<Value>) {
        self.write(|entries| {
            entries.notes.retain(|(noted, _)| *noted != field);
            entries.notes.push((field, value.into()));
        });
    }

    /// Adds to the count under `name` in a further field that is a table of counts.
    pub fn note_count(&self, field: &'static str, name: &str, count: u64) {
        self.write(|Entries { notes, .. }| {
            let at = notes.iter().position(|(noted, _)| *noted == field).unwrap_or_else(|| {
                notes.push((field, Map::new().into()));
                notes.len() - 1
            });
            let sum = &mut notes[at].1[name];
            *sum = (sum.as_u64().unwrap_or_default() + count).into();
        });
    }

    pub fn upstream(&self, name: Option<Arc<str>>) {
        self.write(|entries| entries.upstream = name);
    }

    pub fn instance(&self, instance: &Instance) {
        self.write(|entries| entries.instance = Some(instance.clone()));
    }

    /// What was observed earlier in the same request stays on record.
    pub fn allowed_by(&self, rule: &Rule) {
        self.write(|entries| {
            if entries.decision != Decision::Observed {
                entries.rule = Some(rule.clone());
            }
        });
    }

    pub fn allowed(&self) {
        self.write(|entries| {
            if entries.decision == Decision::Refused {
                entries.decision = Decision::Allowed;
            }
        });
    }

    /// What `mode = "observe"` let through.
    pub fn observed(&self, refusal: &Refusal) {
        self.write(|entries| {
            (entries.decision, entries.reason) = (Decision::Observed, Some(refusal.reason));
            entries.rule.clone_from(&refusal.rule);
            entries.explanation = Some(refusal.explanation().into());
        });
    }

    /// Overrides whatever an earlier check of the same request allowed or observed.
    pub fn refused_before_sending(&self) {
        self.write(|entries| {
            if std::mem::take(&mut entries.decision) == Decision::Observed {
                entries.rule = None;
            }
        });
    }

    pub fn replayed(&self, rule: &Rule) {
        self.write(|entries| {
            (entries.decision, entries.ended_by) = (Decision::Replayed, Some(EndedBy::Gateway));
            entries.rule = Some(rule.clone());
        });
    }

    pub fn resumes_call(&self) {
        self.write(|entries| entries.resumes_call = true);
    }

    /// The client has ended the call, so what came of it is nobody's failure.
    pub fn cancelled(&self) {
        self.write(|entries| {
            (entries.is_refusal, entries.response, entries.error_code) = (false, None, None);
            if std::mem::take(&mut entries.is_failure) {
                entries.reason = None;
            }
            (entries.ended_by, entries.is_whole) = (Some(EndedBy::Client), false);
        });
    }

    /// The request ends with `refusal`.
    pub fn refused(&self, refusal: &Refusal) {
        self.write(|entries| {
            (entries.reason, entries.error_code) = (Some(refusal.reason), Some(refusal.code));
            entries.rule = refusal.rule.clone().or(entries.rule.take());
            let mut explanation = refusal.explanation();
            // The client is only told what to send.
            if refusal.reason == Reason::Unauthenticated
                && matches!(refusal.remedy, Some(Remedy::Token { problem: None, .. }))
            {
                explanation.text = "no credentials were sent".into();
            }
            (entries.explanation, entries.is_refusal) = (Some(explanation.into()), true);
            entries.is_failure = refusal.is_failure();
            entries.ended_by.get_or_insert(EndedBy::Gateway);
        });
    }

    /// The request failed after its client had gone.
    pub fn failed_unheard(&self, reason: Reason) {
        self.write(|entries| {
            (entries.reason, entries.is_refusal) = (Some(reason), true);
            entries.is_failure = reason.is_failure();
        });
    }

    pub fn upstream_result(&self, is_tool_error: bool) {
        let outcome = if is_tool_error { Outcome::ToolError } else { Outcome::Ok };
        self.write(|entries| entries.response = Some(outcome));
    }

    pub fn upstream_error(&self, code: Option<i32>) {
        self.write(|entries| (entries.response, entries.error_code) = (Some(Outcome::Error), code));
    }

    /// An HTTP upstream has answered with a status that is no success.
    pub fn upstream_status(&self, status: Option<u16>) {
        self.write(|entries| entries.upstream_status = status);
    }

    pub fn left_out(&self, upstream: &Arc<str>, cause: impl FnOnce() -> String) {
        self.write(|entries| entries.left_out.push((upstream.clone(), cause())));
    }

    pub fn span_link(&self, transport: Parent) {
        self.write(|entries| entries.span_link = Some(Box::new(transport)));
    }

    pub fn ended_by(&self, ended_by: EndedBy) {
        self.write(|entries| entries.ended_by = Some(ended_by));
    }

    /// Unless it is already known who ended it.
    pub fn interrupted(&self) {
        self.write(|entries| _ = entries.ended_by.get_or_insert(EndedBy::Gateway));
    }

    /// A response that `is_whole` is also the request's end.
    pub fn responded(&self, status: u16, is_whole: bool) {
        self.write(|entries| {
            (entries.status, entries.is_whole) = (Some(status), is_whole);
            if is_whole {
                let ender =
                    if entries.upstream.is_some() { EndedBy::Upstream } else { EndedBy::Gateway };
                entries.ended_by.get_or_insert(ender);
            }
        });
    }

    /// Needs sole ownership, which nobody has until the request is over.
    pub fn read(&mut self) -> &mut Entries {
        self.0.get_or_insert_default().get_mut()
    }

    fn write(&self, change: impl FnOnce(&mut Entries)) {
        if let Some(entries) = &self.0 {
            change(&mut entries.borrow_mut());
        }
    }
}

impl Default for Record {
    fn default() -> Self {
        Self::new(true)
    }
}
