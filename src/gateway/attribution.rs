//! Which upstream a request was meant for, when it was refused before it had been routed.

use super::endpoint::Endpoint;
use super::member::Member;
use super::record::Entries;
use super::worker::Worker;
use crate::mcp::method::Topic;
use crate::policy::{Subject, SubjectKind};
use crate::telemetry::metrics::Metrics;

/// Names the upstream in `entries`, if the path or the name tells it.
pub fn complete(entries: &mut Entries, worker: &Worker) {
    let (snapshot, metrics) = (worker.shared.snapshot.load(), &worker.shared.metrics);
    let Some(endpoint) = snapshot.endpoint(&entries.path) else {
        return;
    };
    let Some(member) = upstream_of(endpoint, metrics, entries.topic(), entries.name.as_deref())
    else {
        return;
    };
    entries.upstream = Some(member.config.name.clone());
    // A tool is counted under its upstream's own name for it.
    if let (Some(name), Some(_)) = (&entries.name, &entries.unlisted_tool) {
        let own = member.config.policy.own_name(SubjectKind::Tool, name).unwrap_or(name);
        entries.tool = metrics.listed_tool(own);
        entries.unlisted_tool = entries.tool.is_none().then(|| own.into());
    }
}

pub fn upstream_of<'e>(
    endpoint: &'e Endpoint,
    metrics: &Metrics,
    topic: Option<Topic>,
    name: Option<&str>,
) -> Option<&'e Member> {
    let members = &endpoint.members;
    if let [only] = &members[..] {
        return Some(only);
    }
    let (name, kind) = match (name?, topic?) {
        (name, Topic::Tool) => (name, SubjectKind::Tool),
        (name, Topic::Prompt) => (name, SubjectKind::Prompt),
        (uri, Topic::Resource | Topic::Unsubscribe) => (uri, SubjectKind::Resource),
        _ => return None,
    };
    if let Some((routed, _)) = endpoint.route(kind, name) {
        return members.get(routed);
    }
    let candidates = members
        .iter()
        .filter_map(|member| Some((member, member.config.policy.own_name(kind, name)?)));
    let has_listed = |&(member, own): &(&Member, &str)| {
        kind == SubjectKind::Tool && metrics.has_listed(&member.config.name, own)
    };
    let denies = |&(member, own): &(&Member, &str)| {
        let subject = Subject::new(kind, own);
        subject.is_some_and(|subject| member.config.policy.screen(&subject, None).is_err())
    };
    let has_prefix = |&(_, own): &(&Member, &str)| own.len() < name.len();
    let shortest = candidates.clone().filter(has_prefix).map(|(_, own)| own.len()).min();
    let found = only(candidates.clone().filter(has_listed))
        .or_else(|| only(candidates.clone().filter(|(_, own)| Some(own.len()) == shortest)))
        .or_else(|| only(candidates.filter(denies)));
    found.map(|(member, _)| member)
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}
