//! Turns a finished request's record into its audit line, span and counts.

use std::net::IpAddr;
use std::time::{Duration, Instant, SystemTime};

use serde_json::Value;

use super::attribution;
use super::incident;
use super::record::{Decision, EndedBy, Entries, MessageKind};
use super::refusal::Reason;
use super::worker::Worker;
use crate::config::{Config, WhenFull};
use crate::mcp::method::Topic;
use crate::mcp::tag::Tag;
use crate::telemetry::audit::{AuditLine, Claims};
use crate::telemetry::counter::LEFT_OUT;
use crate::telemetry::history::Incident;
use crate::telemetry::metrics::{Ended, Labels, Outcome, Shard};
use crate::telemetry::trace::{Span, SpanFields};
use crate::telemetry::usage::User;

pub struct Report<'a> {
    pub worker: &'a Worker,
    pub config: &'a Config,
    pub id: &'a Tag,
    pub client_ip: IpAddr,
    pub ended: Instant,
    pub duration: Duration,
    pub entries: &'a mut Entries,
}

impl Report<'_> {
    pub fn send(mut self, span: Option<Box<Span>>) {
        if self.entries.upstream.is_none() {
            attribution::complete(self.entries, self.worker);
        }
        if let Some(span) = span {
            span.end(&self.span_fields());
        }
        let Entries { resumes_call, reason, notes, .. } = &*self.entries;
        if *resumes_call && reason.is_none() && notes.is_empty() {
            return;
        }
        let outcome = self.entries.outcome();
        if self.config.audit.enabled {
            self.audit(outcome, self.config.audit.when_full);
        }
        // A later round that only has something to note is not another call.
        let is_call = !self.entries.resumes_call || self.entries.reason.is_some();
        if let Some(shard) = self.worker.calls.as_ref().filter(|_| is_call) {
            self.count(shard, outcome);
        }
    }

    /// For a server's own request. Its line never waits for room, since a server could otherwise
    /// hold up every client by asking without end.
    pub fn send_for_server(mut self) {
        if self.config.audit.enabled {
            self.audit(None, WhenFull::Drop);
        }
        if let Some(shard) = &self.worker.calls {
            incident::refusal(self.entries).into_iter().for_each(|it| self.remember(shard, it));
        }
    }

    fn audit(&mut self, outcome: Option<Outcome>, when_full: WhenFull) {
        self.share_client_with_session();
        let entries = &*self.entries;
        let otherwise =
            if self.worker.is_cutting_off.get() { EndedBy::Gateway } else { EndedBy::Client };
        let is_exchange = entries.kind != MessageKind::ServerRequest;
        let is_upstreams_error = outcome == Some(Outcome::Error);
        let keys = &self.config.audit.claims;
        let line = AuditLine {
            time: SystemTime::now() - self.duration,
            request_id: self.id.as_str(),
            kind: entries.kind.as_str().filter(|_| entries.reason != Some(Reason::NotFound)),
            caller: entries.caller.as_ref().map(|caller| caller.name.as_str()),
            claims: entries.caller.as_deref().and_then(|caller| Claims::of(caller, keys)),
            client_ip: self.client_ip,
            client: entries.client.as_ref(),
            session: entries.session.as_ref().map(Tag::as_str),
            path: &entries.path,
            protocol: entries.protocol.as_deref(),
            method: entries.shown_method(),
            name: entries.name.as_deref(),
            arguments: entries.arguments.as_deref(),
            upstream: entries.upstream.as_deref(),
            replica: entries.instance.as_ref().map(|it| it.name()),
            left_out: (!entries.left_out.is_empty())
                .then(|| Value::from_iter(entries.left_out.iter().map(|(name, _)| &**name))),
            decision: entries.decision.as_str(),
            reason: entries.reason.map(Reason::as_str),
            outcome: outcome.map(Outcome::as_str),
            upstream_status: entries.upstream_status.filter(|_| is_upstreams_error),
            error_code: entries.error_code.filter(|_| is_upstreams_error && !entries.is_refusal),
            rule: entries.rule.as_ref().map(|rule| &*rule.0),
            config: &self.config.hash,
            status: entries.status,
            ended_by: is_exchange.then(|| entries.ended_by.unwrap_or(otherwise).as_str()),
            duration_ms: is_exchange.then(|| self.duration.as_micros() as f64 / 1000.0),
            notes: &entries.notes,
        };
        self.worker.audit.add(&line, when_full);
    }

    /// A legacy client names itself only in its handshake.
    fn share_client_with_session(&mut self) {
        let (entries, clients) = (&mut *self.entries, &self.worker.shared.session_clients);
        if let (Some(session), None) = (&entries.session, &entries.client) {
            entries.client = clients.get(session);
        }
    }

    fn count(self, shard: &Shard, outcome: Option<Outcome>) {
        let entries = &*self.entries;
        let mut cause = None;
        if entries.reason.is_some() || outcome != Some(Outcome::Ok) {
            incident::refusal(entries).into_iter().for_each(|it| self.remember(shard, it));
            if let Some(failure) = outcome.and_then(|outcome| incident::failure(entries, outcome)) {
                cause = Some(failure.detail.clone());
                self.remember(shard, failure);
            }
        }
        for (upstream, cause) in &entries.left_out {
            self.worker.shared.metrics.count(&LEFT_OUT, upstream, &[]);
            self.remember(shard, incident::left_out(entries, upstream, cause));
        }
        // Anybody can send a call without credentials, so those would crowd real callers out.
        let is_use =
            entries.topic() == Some(Topic::Tool) && entries.reason != Some(Reason::Unauthenticated);
        let entries = self.entries;
        let labels = Labels {
            upstream: entries.upstream.take(),
            method: entries.method.map(|it| it.name).or(entries.kind.method()).unwrap_or_default(),
            tool: entries.tool.take(),
            decision: entries.decision.as_str(),
            reason: entries.reason.map_or("", Reason::as_str),
            outcome,
            unlisted_tool: entries.unlisted_tool.take(),
        };
        let user = is_use.then(|| User::of(entries.caller.as_deref(), self.client_ip));
        shard.add(labels, Ended { at: self.ended, duration: self.duration, user, cause });
    }

    fn remember(&self, shard: &Shard, incident: Incident) {
        let user = User::of(self.entries.caller.as_deref(), self.client_ip).to_string();
        let incident = Incident { caller: user, config: self.config.hash.clone(), ..incident };
        shard.remember(incident, self.id.as_str(), self.client_ip);
    }

    fn span_fields(&self) -> SpanFields<'_> {
        let entries = &*self.entries;
        let refused_for = entries.reason.filter(|_| entries.decision != Decision::Observed);
        SpanFields {
            method: entries.method_name(),
            name: entries.name.as_deref(),
            protocol: entries.protocol.as_deref(),
            id: entries.id.as_deref(),
            upstream: entries.upstream.as_deref(),
            replica: entries.instance.as_ref().map(|it| it.name()),
            reason: refused_for.map(Reason::as_str),
            client: Some(self.client_ip),
            status: entries.status,
            error_code: entries.error_code.map(i64::from),
            link: entries.span_link.as_deref(),
        }
    }
}
