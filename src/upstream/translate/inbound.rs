//! One request's answer, a piece at a time.

use std::future::poll_fn;
use std::mem::replace;

use super::error::TranslateError;
use super::hop::PendingAnswer;
use crate::buffer::Buffer;
use crate::mcp::edit::Edits;
use crate::mcp::translate::{Object, wire};
use crate::mcp::{strip_bom, tag};
use crate::upstream::answer::{Answer, Content, Fate, ReplyHead};
use crate::upstream::failure::Fault;
use crate::upstream::message::RawMessage;

pub struct Inbound {
    /// Without its content. It is there once anything has arrived.
    pub answer: Option<Box<Answer>>,
    /// Where a legacy stream can be resumed.
    pub last_event_id: Option<Box<[u8]>>,
    /// The JSON text of the request's id.
    id: String,
    pending: Option<PendingAnswer>,
    content: Content,
}

pub enum Arrival {
    StreamBegan,
    Message(Buffer),
    End,
}

impl Inbound {
    pub fn new(pending: PendingAnswer, id: &str) -> Self {
        let (id, pending) = (id.into(), Some(pending));
        Self { answer: None, last_event_id: None, id, pending, content: Content::Empty }
    }

    /// The answer with its head, which only the first to ask gets.
    pub fn take_head(&mut self) -> Option<Box<Answer>> {
        let Answer { instance, fate, head, .. } = self.answer.as_deref_mut()?;
        let (instance, head) = (instance.clone(), head.take());
        Some(Box::new(Answer {
            instance,
            fate: *fate,
            session: None,
            cookies: None,
            head,
            content: Content::Empty,
        }))
    }

    /// Drops the request, which cancels it.
    pub fn close(&mut self) {
        (self.pending, self.content) = (None, Content::Empty);
    }

    /// Loses nothing if it is dropped before it is ready.
    pub async fn next(&mut self) -> Result<Arrival, TranslateError> {
        if let Some(pending) = &mut self.pending {
            let answer = pending.await;
            self.pending = None;
            return self.begin(answer?);
        }
        while let Content::Stream(messages) = &mut self.content {
            match poll_fn(|cx| messages.poll_next(cx)).await {
                Ok(Some(message)) => {
                    if let Some((id, _)) = message.event_id() {
                        self.last_event_id = Some(id.into());
                    }
                    if message.is_for_clients() && !message.content().trim_ascii().is_empty() {
                        return Ok(Arrival::Message(content_of(&message)));
                    }
                }
                Ok(None) | Err(Fault::BrokenReply(_)) => self.close(),
                Err(fault) => return Err(TranslateError::sent(fault)),
            }
        }
        Ok(Arrival::End)
    }

    /// Skips all but the response.
    pub async fn response(&mut self) -> Result<Buffer, TranslateError> {
        loop {
            match self.next().await? {
                Arrival::Message(message) if self.is_response(&message) => return Ok(message),
                Arrival::End => return Err(TranslateError::unanswered()),
                _ => {}
            }
        }
    }

    fn is_response(&self, message: &Buffer) -> bool {
        Object::from_bytes(&message.bytes).is_some_and(|message| {
            wire::is_response(&message)
                && message.get("id").is_some_and(|id| tag::same_id(id, &self.id))
        })
    }

    fn begin(&mut self, mut answer: Box<Answer>) -> Result<Arrival, TranslateError> {
        let whole = if let Content::One(message) = &answer.content {
            Some(content_of(message))
        } else {
            None
        };
        let error = whole.as_ref().and_then(|whole| wire::as_error(&whole.bytes));
        let is_usable =
            error.is_some() && answer.fate != Fate::SessionLost && !is_challenge(&answer);
        if !answer.fate.is_success() && !is_usable {
            return Err(TranslateError::Page(answer));
        }
        // A server that could not read the request cannot name it either.
        let unnamed = error.filter(|error| error.get("id").is_none() || !answer.fate.is_success());
        let named = unnamed.map(|error| wire::with_id(error, &self.id));
        let content = replace(&mut answer.content, Content::Empty);
        self.answer = Some(answer);
        Ok(match (content, whole, named) {
            (_, Some(whole), Some(named)) => Arrival::Message(whole.with_bytes(named.into())),
            (_, Some(whole), None) => Arrival::Message(whole),
            (content @ Content::Stream(_), ..) => {
                self.content = content;
                Arrival::StreamBegan
            }
            _ => Arrival::End,
        })
    }
}

pub fn is_challenge(answer: &Answer) -> bool {
    answer.head.as_ref().is_some_and(ReplyHead::is_challenge)
}

fn content_of(message: &RawMessage) -> Buffer {
    let content = message.to_content(Edits::default()).join();
    content.with_bytes(content.bytes.slice_ref(strip_bom(&content.bytes)))
}
