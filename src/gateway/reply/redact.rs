//! `redact`, on a message that is about to leave.

use std::collections::BTreeMap;
use std::ops::Range;

use bytes::Bytes;

use super::role::MessageRole;
use crate::config::Mode;
use crate::gateway::call::Call;
use crate::gateway::member::Member;
use crate::gateway::refusal::Refusal;
use crate::mcp::edit::Edits;
use crate::mcp::method::Topic;
use crate::mcp::strip_bom;
use crate::policy::SubjectKind;
use crate::policy::redact::{self, MAX_MATCHES, Match, Redactor, Scope, Search, TooManyMatches};
use crate::telemetry::counter::REDACTIONS;
use crate::upstream::{Backend, RawMessage};

/// What an edit takes while its message waits, and what its marker may add to that.
const EDIT_BYTES: usize = 96;

/// One message, with whose it is.
pub struct Redaction<'a> {
    pub call: &'a Call,
    pub backend: &'a Backend,
    pub message: &'a RawMessage,
    pub role: MessageRole,
}

impl Redaction<'_> {
    pub fn redact(&self, edits: &mut Edits) -> Result<(), Refusal> {
        let own = &self.backend.config.redact;
        if !self.call.is_endless() {
            return own.as_ref().map_or(Ok(()), |redactor| self.apply(redactor, edits));
        }
        // A reload reaches a stream that would otherwise keep its old patterns for ever.
        self.with_member(|member| match member.map_or(own, |member| &member.config.redact) {
            Some(redactor) => self.apply(redactor, edits),
            None => Ok(()),
        })
    }

    fn apply(&self, redactor: &Redactor, edits: &mut Edits) -> Result<(), Refusal> {
        let (message, tokens) = (self.message, self.tokens(redactor));
        let too_many = |TooManyMatches| {
            Refusal::result_withheld(format_args!(
                "it has over {MAX_MATCHES} matches to redact, or too many of a pattern that reads far past each"
            ))
        };
        let search = redactor.search(&tokens);
        let is_message = !matches!(self.role, MessageRole::Error(None) | MessageRole::Unknown);
        let findings = search.in_content(message.content(), is_message).map_err(too_many)?;
        let in_fields = in_other_fields(search, message).map_err(too_many)?;
        if findings.matches.is_empty() && in_fields.is_empty() {
            return Ok(());
        }
        if let Some(structured) = findings.structured {
            self.check_schema(structured, &findings.matches)?;
        }
        let mut matches: Vec<_> =
            findings.matches.into_iter().map(|one| one.moved(message.offset())).collect();
        drop_replaced(&mut matches, edits);
        self.count(matches.iter().chain(&in_fields));
        if self.role.is_response() {
            self.call.context.exchange.hold(matches.len() * EDIT_BYTES);
        }
        matches.iter().for_each(|one| edits.splice(one.range.clone(), one.marker()));
        // Between two lines of data, a marker would end up inside the JSON when they are joined.
        let data = message.offset()..message.offset() + message.content().len();
        for one in in_fields {
            let marker = if data.contains(&one.range.start) { String::new() } else { one.marker() };
            edits.splice(one.range, marker);
        }
        Ok(())
    }

    /// Asked for each message, since a stream may outlive a token.
    fn tokens(&self, redactor: &Redactor) -> Vec<String> {
        let caller = self.call.context.caller().map(|caller| caller.name.as_str());
        let credential = self.backend.credential().filter(|_| redactor.wants_secrets);
        credential.map(|credential| credential.tokens_of(caller)).unwrap_or_default()
    }

    /// A client refuses structured content that breaks its schema, and never says that the call ran.
    fn check_schema(&self, structured: Range<usize>, matches: &[Match<'_>]) -> Result<(), Refusal> {
        let call = self.call;
        let is_tools_result = self.role == MessageRole::Result && call.topic() == Some(Topic::Tool);
        let known = self.with_member(|member| {
            let (member, name) = member.zip(call.name.as_deref()).filter(|_| is_tools_result)?;
            let tool = member.config.policy.own_name(SubjectKind::Tool, name).unwrap_or(name);
            Some((
                member.output_schema(call.client_era, call.context.caller(), tool)?,
                member.config.mode,
            ))
        });
        let Some((schema, mode)) = known else { return Ok(()) };
        let mut edits = Edits::default();
        matches.iter().for_each(|one| edits.splice(one.range.clone(), one.marker()));
        let original = Bytes::copy_from_slice(&self.message.content()[structured.clone()]);
        if redact::accepts(&schema, &edits.within(structured).apply(&original).into_bytes()) {
            return Ok(());
        }
        let refusal = Refusal::result_withheld(
            "it holds text that must be redacted, and would then break the tool's output schema",
        );
        if mode == Mode::Observe {
            call.record().observed(&refusal);
            return Ok(());
        }
        self.count(matches.iter());
        Err(refusal)
    }

    fn count<'m>(&self, matches: impl Iterator<Item = &'m Match<'m>>) {
        let mut counts = BTreeMap::<_, u64>::new();
        matches.for_each(|one| *counts.entry(one.name).or_default() += 1);
        for (name, count) in counts {
            self.call.record().note_count("redacted", name, count);
            let counters = &self.call.worker().shared.metrics.counters;
            counters.add_many(&REDACTIONS, &self.backend.config.name, &[name], count);
        }
    }

    /// The upstream as the config now has it, unless a reload has removed it.
    fn with_member<T>(&self, look: impl FnOnce(Option<&Member>) -> T) -> T {
        let snapshot = self.call.worker().shared.snapshot.load();
        look(snapshot.member_on(&self.call.context.mount.path, &self.backend.config.name))
    }
}

/// In all of an event but its data: comments, its type and its id.
fn in_other_fields<'r>(
    search: Search<'r>,
    message: &RawMessage,
) -> Result<Vec<Match<'r>>, TooManyMatches> {
    let bytes = if message.is_event() { message.bytes() } else { &[] };
    let (mut found, mut start) = (Vec::new(), bytes.len() - strip_bom(bytes).len());
    for end in memchr::memchr2_iter(b'\n', b'\r', bytes) {
        let line = &bytes[std::mem::replace(&mut start, end + 1)..end];
        let name = line.split(|&byte| byte == b':').next().unwrap_or_default();
        let value = line.get(name.len() + 1..).unwrap_or_default();
        let (text, scope) = match (name, value.trim_ascii()) {
            (b"data", _) | (b"", b"") | (b"event", b"message") => continue,
            (b"id" | b"retry", _) => (value, Scope::Credentials),
            (b"" | b"event", _) => (value, Scope::All),
            _ => (line, Scope::All),
        };
        found.extend(search.in_text(text, scope)?.into_iter().map(|it| it.moved(end - text.len())));
        if found.len() > MAX_MATCHES {
            return Err(TooManyMatches);
        }
    }
    Ok(found)
}

/// Leaves out what the client would not get anyway, such as a hidden tool or a tagged id.
fn drop_replaced(matches: &mut Vec<Match<'_>>, edits: &Edits) {
    let mut replaced: Vec<_> = edits.ranges().collect();
    replaced.sort_by_key(|range| range.start);
    let mut replaced = replaced.into_iter().peekable();
    matches.retain(|Match { range, .. }| {
        while replaced.next_if(|gone| gone.end <= range.start).is_some() {}
        replaced.peek().is_none_or(|gone| range.start < gone.start || gone.end < range.end)
    });
}
