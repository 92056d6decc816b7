//! How a request continues a call that `approve` has held back.
//!
//! A modern client carries that in its `requestState`: `mga1.q.KEY` while it is asked to confirm,
//! and `mga1.c.KEY` or `mga1.c.KEY.STATE` once the server asks, where STATE is the server's own as
//! the client would have got it. The store's entry under KEY says what it is good for.

use bytes::Bytes;
use memchr::memmem;
use tokio::time::Instant;

use crate::buffer::Buffer;
use crate::mcp::json::{Field, quote};
use crate::mcp::message::Message;
use crate::mcp::tag::Tag;
use crate::mcp::translate::Object;
use crate::ticket::QuestionId;

const PREFIX: &str = "mga1.";
/// Of the gateway's question, in `inputRequests`.
pub const QUESTION_KEY: &str = "mcpgate-approval";
const MAX_KEY: usize = 64;

#[derive(Clone)]
pub enum Round {
    /// A modern client's retry after the gateway's question. `is_yes` is absent if it gave no answer.
    Answer { key: String, is_yes: Option<bool> },
    /// Its retry after the server's question.
    Continuation { key: String },
    /// The same request again, after its legacy client has said yes.
    Confirmed,
    /// The same request again, after something has become of the approval that it waited for.
    Waited { deadline: Instant },
}

impl Round {
    /// Takes the gateway's part out of a call, so that every stage and the server see it as it would
    /// be without `approve`. Any other body is left for those stages to judge.
    pub fn take_from(body: &mut Buffer) -> Option<Box<Self>> {
        memmem::find(&body.bytes, PREFIX.as_bytes())?;
        let (round, params, range) = {
            let message = Message::parse(&body.bytes).ok()?;
            let state = message.params.request_state.given().ok()??.as_str()?;
            let mut parts = state.strip_prefix(PREFIX)?.splitn(3, '.');
            let (kind, key) = (parts.next()?, parts.next().filter(|key| key.len() <= MAX_KEY)?);
            let written = message.envelope.params.given().ok()??;
            let mut params = Object::parse(written.text())?;
            params.remove("requestState");
            let round = match (kind, parts.next()) {
                ("q", None) => {
                    let answers = message.params.input_responses.given().ok()?;
                    let answer = answers.and_then(|answers| answers.get(QUESTION_KEY).ok()?);
                    params.remove("inputResponses");
                    Self::Answer { key: key.into(), is_yes: answer.map(|it| is_yes(it.text())) }
                }
                ("c", own) => {
                    own.into_iter().for_each(|own| params.set("requestState", quote(own)));
                    Self::Continuation { key: key.into() }
                }
                _ => return None,
            };
            (round, params.to_string(), written.range())
        };
        let parts = [&body.bytes[..range.start], params.as_bytes(), &body.bytes[range.end..]];
        *body = body.with_bytes(Bytes::from(parts.concat()));
        Some(round.into())
    }
}

pub fn question_state(key: &str) -> String {
    format!("{PREFIX}q.{key}")
}

pub fn continuation_state(key: &str, own: Option<&str>) -> String {
    format!("{PREFIX}c.{key}{}", own.map(|own| format!(".{own}")).unwrap_or_default())
}

/// `answer` is the JSON text of an elicitation's result.
pub fn is_yes(answer: &str) -> bool {
    Object::parse(answer).and_then(|answer| answer.string("action")).as_deref() == Some("accept")
}

/// The id of the gateway's question to a legacy client. With the session's tag in it, it differs
/// from those of an upstream that is a gateway too.
pub fn question_id(session: Tag, question: QuestionId) -> String {
    format!("{PREFIX}{}.{question}", session.as_str())
}

/// The question that a response with this `id` answers, if it is the gateway's.
pub fn answered_question(session: Tag, id: Field<'_>) -> Option<QuestionId> {
    let id = id.get().ok()??.as_str()?;
    QuestionId::parse(id.strip_prefix(PREFIX)?.strip_prefix(session.as_str())?.strip_prefix('.')?)
}
