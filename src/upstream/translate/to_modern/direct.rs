//! A legacy client's call to a legacy server that has no session for it. Only ids change, so nothing
//! is lost to two translations. Answers and cancellations still find the call from any process.

use std::collections::VecDeque;
use std::sync::Arc;

use futures_util::future::OptionFuture;
use http::HeaderMap;
use serde_json::json;
use tokio::time::{Instant, sleep_until};

use super::call::{SHUTTING_DOWN, TOO_SLOW};
use super::client::LegacyClient;
use crate::buffer::Buffer;
use crate::mcp::code;
use crate::mcp::json::quote;
use crate::mcp::method::Method;
use crate::mcp::translate::to_modern::REQUEST_CANCELLED;
use crate::mcp::translate::{Level, Object, wire};
use crate::random::random;
use crate::store::{Letter, Mailbox};
use crate::ticket::{QuestionId, Subject};
use crate::upstream::answer::Answer;
use crate::upstream::request::{RequestKind, Route};
use crate::upstream::translate::call_limit::{CallLimit, CallSlot};
use crate::upstream::translate::error::TranslateError;
use crate::upstream::translate::hop::{Hop, Outbound, PendingAnswer, kind_of};
use crate::upstream::translate::inbound::{Arrival, Inbound};
use crate::upstream::translate::respond::{Output, Source};

/// The way past both translations.
#[derive(Clone)]
pub struct Shortcut {
    pub transport: Arc<dyn Hop>,
    pub call_limit: Arc<CallLimit>,
}

pub struct DirectCall {
    client: LegacyClient,
    shortcut: Shortcut,
    /// JSON text.
    client_id: String,
    level: Option<Level>,
    /// Where its answers and its cancellation come, and the digest of its id. Only in a session.
    mailbox: Option<(Mailbox, u128)>,
    inbound: Inbound,
    /// Oldest first.
    questions: Vec<Question>,
    slot: Option<CallSlot>,
    ready: VecDeque<Output>,
}

struct Question {
    alias: String,
    /// JSON text.
    id: String,
    deadline: Instant,
}

impl Shortcut {
    fn send(&self, client: &LegacyClient, kind: RequestKind, body: Buffer) -> PendingAnswer {
        // A session, of whatever name, is what marks a message as legacy.
        let route = Route { session: Some("".into()), ..Route::default() };
        let has_id = kind != RequestKind::Response;
        let request = Outbound { kind, has_id, body, headers: HeaderMap::new(), route };
        self.transport.clone().send(client.forwarder.downstream.clone(), request)
    }
}

impl DirectCall {
    pub async fn start(
        client: LegacyClient,
        shortcut: Shortcut,
        method: &'static Method,
        body: &Buffer,
        request: &Object<'_>,
        level: Option<Level>,
    ) -> Self {
        let (forwarder, client_id) = (&client.forwarder, request.get("id").unwrap_or("null"));
        let digest = client.call_digest(client_id);
        let mailbox = client.call_mailbox(digest).map(|it| (forwarder.open_mailbox(it), digest));
        if let Some(level) = level {
            let params = json!({ "level": level.name() }).to_string();
            let request =
                Buffer::from(wire::request(&forwarder.new_id(), "logging/setLevel", &params));
            let _the_call_goes_on_without =
                shortcut.send(&client, kind_of("logging/setLevel"), request).await;
        }
        let id = forwarder.new_id();
        let body = body.with_bytes(wire::with_id(request.clone(), &id).into());
        Self {
            inbound: Inbound::new(shortcut.send(&client, RequestKind::Method(method), body), &id),
            client_id: client_id.into(),
            questions: Vec::new(),
            slot: None,
            ready: VecDeque::new(),
            client,
            shortcut,
            level,
            mailbox,
        }
    }

    /// `None` for a message that the client is not to get.
    async fn receive(&mut self, bytes: Buffer) -> Result<Option<Output>, TranslateError> {
        let Some(mut message) = Object::from_bytes(&bytes.bytes) else {
            return Ok(Some(Output::Message(bytes)));
        };
        let made = |message: String| bytes.with_bytes(message.into());
        let (method, params) = (message.string("method"), message.object("params"));
        match (method.as_deref(), message.get("id")) {
            (None, _) => {
                self.withdraw_questions();
                self.ready.push_back(Output::Last(made(wire::with_id(message, &self.client_id))));
                Ok(None)
            }
            (Some(method), Some(id)) if self.client.profile.answers(method, &params) => {
                let alias = self.add_question(id).await?;
                Ok(Some(Output::Message(made(wire::with_id(message, &alias)))))
            }
            (Some(_), Some(id)) => {
                let why = "the client lacks this capability";
                self.respond(Buffer::from(wire::error(id, code::METHOD_NOT_FOUND, why))).await;
                Ok(None)
            }
            (Some(wire::CANCELLED), None) => {
                let question = self.take_question(|it| Some(&*it.id) == params.get("requestId"));
                Ok(question.map(|question| {
                    message
                        .edit("params", |params| params.set("requestId", quote(&question.alias)));
                    Output::Message(made(message.to_string()))
                }))
            }
            (Some(wire::LOG), None)
                if params.string("level").and_then(|name| Level::named(&name)) < self.level =>
            {
                Ok(None)
            }
            (Some(_), None) => Ok(Some(Output::Message(bytes.clone()))),
        }
    }

    /// Gives the JSON text of the id under which the client is asked.
    async fn add_question(&mut self, id: &str) -> Result<String, TranslateError> {
        let forwarder = &self.client.forwarder;
        if self.slot.is_none() {
            self.slot =
                Some(self.shortcut.call_limit.take(forwarder.config(), forwarder.client())?);
        }
        let (relay, call) =
            (&forwarder.downstream.store.relay, self.mailbox.as_ref().map_or(0, |it| it.1));
        relay.reachable().await;
        let alias =
            QuestionId { process: relay.process(), call, nonce: u64::from_be_bytes(random()) }
                .to_string();
        let (quoted, deadline) =
            (quote(&alias), Instant::now() + forwarder.config().translation.wait.0);
        self.questions.push(Question { alias, id: id.into(), deadline });
        Ok(quoted)
    }

    fn take_question(&mut self, is_it: impl Fn(&Question) -> bool) -> Option<Question> {
        let question = self.questions.remove(self.questions.iter().position(is_it)?);
        self.slot.take_if(|_| self.questions.is_empty());
        Some(question)
    }

    async fn read(&mut self, Letter { subject, body, .. }: Letter) {
        match (subject, Object::from_bytes(&body.bytes)) {
            (Subject::Cancel, _) => self.end(REQUEST_CANCELLED, "the request was cancelled"),
            (Subject::Answer, Some(response)) => {
                let alias = response.string("id").unwrap_or_default();
                if let Some(question) = self.take_question(|it| it.alias == alias) {
                    self.respond(body.with_bytes(wire::with_id(response, &question.id).into()))
                        .await;
                }
            }
            _ => {}
        }
    }

    async fn respond(&self, response: Buffer) {
        let _the_call_then_fails_too =
            self.shortcut.send(&self.client, RequestKind::Response, response).await;
    }

    fn end(&mut self, code: i32, why: &str) {
        self.inbound.close();
        self.withdraw_questions();
        self.ready.push_back(Output::Last(Buffer::from(wire::error(&self.client_id, code, why))));
    }

    /// So that no user is left looking at one.
    fn withdraw_questions(&mut self) {
        let withdrawals = self.questions.drain(..).map(|it| wire::cancellation(&quote(&it.alias)));
        self.ready.extend(withdrawals.map(|message| Output::Message(Buffer::from(message))));
    }
}

impl Source for DirectCall {
    async fn next(&mut self) -> Result<Output, TranslateError> {
        loop {
            if let Some(output) = self.ready.pop_front() {
                return Ok(output);
            }
            let Self { client, mailbox, inbound, questions, .. } = self;
            let letter = async { mailbox.as_mut()?.0.next().await };
            let giving_up = OptionFuture::from(questions.first().map(async |oldest| {
                let mut draining = client.forwarder.downstream.draining.subscribe();
                tokio::select! {
                    () = sleep_until(oldest.deadline) => TOO_SLOW,
                    _ = draining.wait_for(|&is| is) => SHUTTING_DOWN,
                }
            }));
            tokio::select! {
                Some(letter) = letter => self.read(letter).await,
                Some(why) = giving_up => self.end(code::INTERNAL_ERROR, why),
                arrival = inbound.next() => match arrival? {
                    Arrival::StreamBegan => return Ok(Output::StreamBegan),
                    Arrival::Message(message) => {
                        if let Some(output) = self.receive(message).await? {
                            return Ok(output);
                        }
                    }
                    Arrival::End => return Err(TranslateError::unanswered()),
                },
            }
        }
    }

    fn take_answer(&mut self) -> Option<Box<Answer>> {
        self.inbound.take_head()
    }
}
