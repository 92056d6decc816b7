//! Words a refusal or a failure for the status page. Anyone who reaches the admin port reads it, so
//! it repeats no argument, no text of an upstream's and no value from a rule.

use std::sync::Arc;

use http::StatusCode;

use super::record::{Decision, Entries};
use super::refusal::{Explanation, Reason};
use crate::mcp::method::Topic;
use crate::telemetry::history::{Incident, IncidentKind};
use crate::telemetry::metrics::Outcome;
use crate::text::{public_uri, truncated};

/// What the gateway refused, or would have if it were not only observing.
pub fn refusal(entries: &Entries) -> Option<Incident> {
    let reason = entries.reason.filter(|_| !entries.is_stream_declined())?;
    let kind = match (entries.decision, entries.is_refusal) {
        (_, true) if entries.outcome().is_some() => return None,
        (Decision::Observed, _) => IncidentKind::Observed,
        _ => IncidentKind::Refused,
    };
    Some(Incident {
        rule: entries.rule.as_ref().map(|rule| rule.0.to_string()),
        // Their wording has a wait, an id or a link in it.
        is_detail_unique: matches!(
            reason,
            Reason::RateLimited
                | Reason::KeyReused
                | Reason::OutcomeUnknown
                | Reason::ApprovalPending
                | Reason::SignInRequired
        ),
        ..about(entries, kind, reason.as_str(), explained(entries))
    })
}

pub fn failure(entries: &Entries, outcome: Outcome) -> Option<Incident> {
    let status = entries.upstream_status.and_then(|status| StatusCode::from_u16(status).ok());
    let (reason, detail) = match (outcome, entries.reason.filter(|_| entries.is_refusal)) {
        (Outcome::Ok, _) => return None,
        (Outcome::ToolError, _) => {
            (outcome.as_str(), "the tool ran, and reported an error (`isError`)".into())
        }
        (Outcome::Error, Some(reason)) => match status {
            Some(status) => (reason.as_str(), format!("HTTP {status}: {}", explained(entries))),
            None => (reason.as_str(), explained(entries)),
        },
        (Outcome::Error, None) => {
            let answer = match (status, entries.error_code) {
                (Some(status), Some(code)) => format!("HTTP {status}, with JSON-RPC error {code}"),
                (Some(status), None) => format!("HTTP {status}"),
                (None, Some(code)) => format!("JSON-RPC error {code}"),
                (None, None) => "with an error".into(),
            };
            (outcome.as_str(), format!("the upstream answered {answer}"))
        }
    };
    Some(about(entries, IncidentKind::Failed, reason, detail))
}

pub fn left_out(entries: &Entries, upstream: &Arc<str>, cause: &str) -> Incident {
    let detail = format!("the other upstreams answered without it: {cause}");
    let upstream = Some(upstream.to_string());
    Incident { upstream, ..about(entries, IncidentKind::Failed, "left_out", detail) }
}

fn about(entries: &Entries, kind: IncidentKind, reason: &'static str, detail: String) -> Incident {
    let is_uri = !matches!(entries.topic(), Some(Topic::Tool | Topic::Prompt));
    let name = |name: &str| if is_uri { public_uri(name) } else { name.into() };
    Incident {
        kind,
        path: entries.path.to_string(),
        method: entries.shown_method().map(String::from),
        name: entries.name.as_deref().map(name),
        upstream: entries.upstream.as_deref().map(String::from),
        reason,
        detail: truncated(&detail).into(),
        ..Incident::default()
    }
}

fn explained(entries: &Entries) -> String {
    match entries.explanation.as_deref() {
        None => "it ended while no client was waiting for it".into(),
        Some(Explanation { text, is_about_arguments: true }) => {
            without_span(text, ['[', ']'], "the rule's values")
        }
        // It quotes both, and a name may be a task's ticket or a URI with a password.
        Some(Explanation { text, .. }) if entries.reason == Some(Reason::HeaderMismatch) => {
            without_span(text, ['"', '"'], "something else")
        }
        Some(Explanation { text, .. }) => text.clone(),
    }
}

/// Puts `instead` for all from the first `open` to the last `close`.
fn without_span(text: &str, [open, close]: [char; 2], instead: &str) -> String {
    match text.split_once(open).and_then(|(head, rest)| Some((head, rest.rsplit_once(close)?.1))) {
        Some((head, tail)) => format!("{head}{instead}{tail}"),
        None => text.into(),
    }
}
