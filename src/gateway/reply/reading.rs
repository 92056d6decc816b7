//! Finds the message in what an upstream sent, and decides what becomes of anything else: error
//! pages, batches and broken JSON.

use memchr::memmem;

use super::editor::Editor;
use super::role::MessageRole;
use crate::config::Refusals;
use crate::gateway::refusal::{Ran, Reason, Refusal};
use crate::mcp::edit::Edits;
use crate::mcp::json::{Error, Raw};
use crate::mcp::method::Topic;
use crate::mcp::{lenient, strip_bom};
use crate::upstream::{Fate, RawMessage, RequestKind};

impl Editor {
    /// For an answer that is not a stream.
    pub fn whole(&self, message: &RawMessage, edits: &mut Edits) -> Result<MessageRole, Refusal> {
        let content = message.content();
        let mentions = |key: &str| memmem::find(content, key.as_bytes()).is_some();
        let is_broken = self.fate == Fate::Failed { is_server_fault: true } && self.wants_result();
        if is_broken
            || !self.fate.is_success()
                && !(could_be_message(content) && (mentions("jsonrpc") || mentions("\"result\"")))
        {
            return self.error_page();
        }
        match self.read_leniently(content, message.offset(), edits) {
            Ok(role) if role.is_response() => Ok(role),
            Ok(MessageRole::Foreign { .. } | MessageRole::Withheld) => {
                Err(self.source.foreign_reply())
            }
            Ok(MessageRole::DeniedQuestion) => Err(self.source.denied_question()),
            Ok(_) => Err(self.source.unreadable("it is not the response to the request")),
            Err(error) => Err(self.source.unreadable(error)),
        }
    }

    /// Like a client, it passes over what it cannot use, unless the response may have been in that.
    pub fn streamed(
        &self,
        message: &RawMessage,
        edits: &mut Edits,
    ) -> Result<MessageRole, Refusal> {
        let (call, content) = (&self.source.call, message.content());
        if content.trim_ascii().is_empty() {
            return Ok(MessageRole::Other);
        }
        let wants_list = matches!(call.topic(), Some(Topic::List(_)));
        let mentions = |key: &str| memmem::find(content, key.as_bytes()).is_some();
        let refusal = match self.read_leniently(content, message.offset(), edits) {
            Ok(MessageRole::Foreign { is_tagged: true }) => self.source.foreign_reply(),
            Ok(MessageRole::Foreign { .. }) => {
                self.saw_stray_response.set(true);
                return Ok(MessageRole::Withheld);
            }
            Ok(MessageRole::DeniedQuestion) => self.source.denied_question(),
            Ok(MessageRole::Unknown) if wants_list => return Ok(MessageRole::Withheld),
            Ok(role) => return Ok(role),
            Err(_) if !wants_list && !could_be_message(content) => return Ok(MessageRole::Other),
            Err(error) => {
                let refusal = self.source.unreadable(error);
                if !message.is_for_clients() || !(mentions("\"result\"") || mentions("\"error\"")) {
                    return Ok(MessageRole::Withheld);
                }
                refusal
            }
        };
        // No request is waiting on a session's own stream, and what comes next may be sound.
        if call.kind == RequestKind::OpenStream { Ok(MessageRole::Withheld) } else { Err(refusal) }
    }

    /// It keeps its content, because clients choose their era by it. But a model would never learn
    /// from it that its call has failed.
    fn error_page(&self) -> Result<MessageRole, Refusal> {
        let is_hidden = match self.fate {
            Fate::Failed { .. } => true,
            Fate::Refused { is_unrecognized } => !is_unrecognized && !self.is_challenge,
            _ => false,
        };
        if is_hidden && self.wants_result() {
            let name = self.source.instance.upstream();
            let message = format_args!(
                "upstream `{name}` answered with an error page; the call may have run"
            );
            return Err(Reason::UpstreamFailed.because(message).with_ran(Ran::Maybe));
        }
        Ok(MessageRole::Error(None))
    }

    fn wants_result(&self) -> bool {
        let call = &self.source.call;
        call.context.exchange.config.refusals == Refusals::Result
            && call.topic() == Some(Topic::Tool)
    }

    /// `content` stands at `offset` in the bytes that `edits` will be applied to.
    fn read_leniently(
        &self,
        content: &[u8],
        offset: usize,
        edits: &mut Edits,
    ) -> Result<MessageRole, Error> {
        self.message(content, offset, edits).or_else(|error| {
            *edits = Edits::default();
            match lenient::as_json(content) {
                Some(json) => self.message(&json, offset, edits),
                None => self.batch(content, offset, edits).ok_or(error),
            }
        })
    }

    /// Keeps only this request's response, as most clients take no batch. A list is never looked
    /// for in one.
    fn batch(&self, content: &[u8], offset: usize, edits: &mut Edits) -> Option<MessageRole> {
        let text = str::from_utf8(content).ok()?;
        let batch = Raw::parse(text).ok().filter(|batch| batch.is_array())?;
        if matches!(self.source.call.topic(), Some(Topic::List(_))) {
            return None;
        }
        let mut found = None;
        let look = |item: Raw<'_>| {
            if found.is_none() {
                let (at, mut own) = (item.range(), Edits::default());
                let role = self.message(item.text().as_bytes(), offset + at.start, &mut own)?;
                found = role.is_response().then_some((role, at, own));
            }
            Ok(())
        };
        batch.items(look).ok()?;
        let (role, at, own) = found?;
        edits.splice(offset..offset + at.start, "");
        edits.append(own);
        edits.splice(offset + at.end..offset + content.len(), "");
        Some(role)
    }
}

/// Whether a parser more lenient than the gateway's might find a JSON-RPC message in it.
fn could_be_message(bytes: &[u8]) -> bool {
    matches!(strip_bom(bytes).trim_ascii_start(), [b'{' | b'[', ..])
}
