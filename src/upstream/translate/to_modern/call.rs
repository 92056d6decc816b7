//! Drives a legacy client's call through its rounds with a modern server.

use std::collections::VecDeque;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::OptionFuture;
use tokio::time::{Instant, sleep, sleep_until};

use super::catalog::Catalog;
use super::client::{LegacyClient, mirrored_name};
use crate::buffer::Buffer;
use crate::mcp::translate::to_modern::{ModernCall, Step};
use crate::mcp::translate::{Level, Object, tools};
use crate::random::random;
use crate::store::{Letter, Mailbox};
use crate::ticket::{QuestionId, Subject};
use crate::upstream::answer::Answer;
use crate::upstream::request::{Affinity, Route};
use crate::upstream::translate::call_limit::{CallLimit, CallSlot};
use crate::upstream::translate::error::TranslateError;
use crate::upstream::translate::hop::kind_of;
use crate::upstream::translate::inbound::{Arrival, Inbound};
use crate::upstream::translate::respond::{Output, Source};

/// Before a round that the server wants although it has asked nothing.
const POLL_PAUSE: Duration = Duration::from_millis(250);
pub const TOO_SLOW: &str =
    "the client did not answer the server's question within translation.wait";
const LATE_MISMATCH: &str = "the server took the call and then gave error -32020; it may have run";
pub const SHUTTING_DOWN: &str = "the gateway shut down while the call waited for an answer";

pub struct Call {
    client: LegacyClient,
    catalog: Arc<Catalog>,
    call_limit: Arc<CallLimit>,
    machine: ModernCall,
    method: String,
    tool: Option<String>,
    request: Buffer,
    /// Where its answers and its cancellation come, and the digest of its id. Only in a session.
    mailbox: Option<(Mailbox, u128)>,
    inbound: Inbound,
    affinity: Affinity,
    waiting: Option<Waiting>,
    /// What the machine has copied from, kept so that it still counts as buffered.
    sources: Vec<Buffer>,
    ready: VecDeque<Output>,
    /// Whether the server has run a round.
    has_begun: bool,
}

struct Waiting {
    deadline: Instant,
    _slot: CallSlot,
}

impl Call {
    pub fn start(
        client: LegacyClient,
        catalog: Arc<Catalog>,
        call_limit: Arc<CallLimit>,
        body: &Buffer,
        request: &Object<'_>,
        level: Option<Level>,
    ) -> Self {
        let (id, method) =
            (request.get("id").unwrap_or("null"), request.string("method").unwrap_or_default());
        let known = kind_of(&method).method().expect("it was made from a method");
        let digest = client.call_digest(id);
        let mut call = Self {
            machine: ModernCall::new(known, id, client.profile.clone(), level),
            tool: request.view("params").string("name").filter(|_| method == "tools/call"),
            mailbox: client
                .call_mailbox(digest)
                .map(|number| (client.forwarder.open_mailbox(number), digest)),
            request: body.clone(),
            inbound: Inbound::new(pending().boxed_local(), id),
            affinity: Affinity::Any,
            waiting: None,
            sources: Vec::new(),
            ready: VecDeque::new(),
            has_begun: false,
            client,
            catalog,
            call_limit,
            method,
        };
        call.send_round(request.clone(), Duration::ZERO);
        call
    }

    fn next_round(&mut self, pause: Duration) {
        let bytes = self.request.bytes.clone();
        self.send_round(Object::from_bytes(&bytes).unwrap_or_default(), pause);
    }

    fn send_round(&mut self, request: Object<'_>, pause: Duration) {
        let (id, name) = (self.client.forwarder.new_id(), mirrored_name(&self.method, &request));
        let traits = self.tool.as_ref().and_then(|name| self.catalog.get(name));
        let mirrored = traits.map(|traits| traits.headers(request.view("params").get("arguments")));
        let body = self.request.with_bytes(self.machine.round(request, &id).into());
        let route = Route { affinity: self.affinity.clone(), ..Route::default() };
        let mut outbound = self.client.named_outbound(&self.method, name.as_deref(), body, route);
        outbound.headers.extend(mirrored.unwrap_or_default());
        let answer = self.client.forwarder.send(outbound);
        let answer =
            if pause.is_zero() { answer } else { sleep(pause).then(|()| answer).boxed_local() };
        (self.inbound, self.waiting) = (Inbound::new(answer, &id), None);
    }

    async fn receive(&mut self, message: Buffer) -> Result<(), TranslateError> {
        let process = self.client.forwarder.downstream.store.relay.process();
        let call = self.mailbox.as_ref().map_or(0, |(_, call)| *call);
        let new_id =
            || QuestionId { process, call, nonce: u64::from_be_bytes(random()) }.to_string();
        let step = Object::from_bytes(&message.bytes)
            .map_or(Step::Ignore, |it| self.machine.receive(it, new_id));
        // A real mismatch comes with a 400. Any other may be the error of a tool that has run.
        let is_refused = self.inbound.answer.as_ref().is_some_and(|it| it.fate.is_refusal());
        let step = match step {
            Step::Relist if !is_refused => self.machine.fail(LATE_MISMATCH),
            step => step,
        };
        self.take(step, message).await
    }

    async fn read(&mut self, letter: Letter) -> Result<(), TranslateError> {
        let step = match (letter.subject, Object::from_bytes(&letter.body.bytes)) {
            (Subject::Cancel, _) => self.machine.cancel(),
            (Subject::Answer, Some(response)) => self.machine.answer(&response),
            _ => Step::Ignore,
        };
        self.take(step, letter.body).await
    }

    /// `cause` is the message that led to the step.
    async fn take(&mut self, step: Step, cause: Buffer) -> Result<(), TranslateError> {
        let made = |message: String| cause.with_bytes(message.into());
        match step {
            Step::Ignore => {}
            Step::Pass => self.ready.push_back(Output::Message(cause)),
            Step::Keep => self.sources.push(cause),
            Step::CallAgain => {
                self.sources.push(cause);
                self.next_round(Duration::ZERO);
            }
            Step::Relist => {
                self.catalog.look_up(&self.client, self.tool.as_deref().unwrap_or_default()).await;
                self.next_round(Duration::ZERO);
            }
            Step::Ask(questions) => {
                self.ready.extend(questions.into_iter().map(|it| Output::Message(made(it))));
                (self.sources, self.has_begun) = (vec![cause], true);
                self.await_answers().await?;
            }
            Step::Finish(mut messages) => {
                self.inbound.close();
                let response = self.fit_tools(messages.pop().unwrap_or_default()).await;
                self.ready.extend(messages.into_iter().map(|it| Output::Message(Buffer::from(it))));
                self.ready.push_back(Output::Last(made(response)));
            }
        }
        Ok(())
    }

    async fn await_answers(&mut self) -> Result<(), TranslateError> {
        self.inbound.close();
        if let Some(answer) = &self.inbound.answer {
            self.affinity = Affinity::Prefers(answer.instance.value("").replica.into());
        }
        if self.ready.is_empty() {
            self.next_round(POLL_PAUSE);
            return Ok(());
        }
        let (forwarder, config) = (&self.client.forwarder, self.client.forwarder.config());
        let _slot = self.call_limit.take(config, forwarder.client())?;
        self.waiting =
            Some(Waiting { deadline: Instant::now() + config.translation.wait.0, _slot });
        forwarder.downstream.store.relay.reachable().await;
        Ok(())
    }

    async fn fit_tools(&self, response: String) -> String {
        let is_list = self.method == "tools/list";
        let may_change = is_list || self.tool.is_some() && response.contains("structuredContent");
        let Some(mut object) = may_change.then(|| Object::parse(&response)).flatten() else {
            return response;
        };
        if let Some(name) = &self.tool {
            let mut traits = self.catalog.get(name);
            if traits.is_none() && tools::depends_on_schema(&object) {
                traits = self.catalog.look_up(&self.client, name).await;
            }
            tools::result_to_legacy(&mut object, traits.is_some_and(|traits| traits.is_wrapped));
        } else {
            self.catalog.translate_list(&mut object);
        }
        object.to_string()
    }
}

impl Source for Call {
    async fn next(&mut self) -> Result<Output, TranslateError> {
        loop {
            if let Some(output) = self.ready.pop_front() {
                return Ok(output);
            }
            let mut draining = self.client.forwarder.downstream.draining.subscribe();
            let Self { mailbox, inbound, waiting, .. } = self;
            let letter = async { mailbox.as_mut()?.0.next().await };
            let deadline = OptionFuture::from(waiting.as_ref().map(|it| sleep_until(it.deadline)));
            tokio::select! {
                Some(letter) = letter => self.read(letter).await?,
                Some(()) = deadline => {
                    let step = self.machine.fail(TOO_SLOW);
                    self.take(step, Buffer::default()).await?;
                }
                _ = async { draining.wait_for(|&is| is).await.is_ok() }, if waiting.is_some() => {
                    let step = self.machine.fail(SHUTTING_DOWN);
                    self.take(step, Buffer::default()).await?;
                }
                arrival = inbound.next(), if waiting.is_none() => {
                    match arrival.map_err(|error| after(error, self.has_begun))? {
                        Arrival::StreamBegan => return Ok(Output::StreamBegan),
                        Arrival::Message(message) => self.receive(message).await?,
                        Arrival::End => return Err(TranslateError::unanswered()),
                    }
                }
            }
        }
    }

    fn take_answer(&mut self) -> Option<Box<Answer>> {
        self.inbound.take_head()
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        if let Some(state) = self.waiting.as_ref().and_then(|_| self.machine.state()) {
            let forwarder = &self.client.forwarder;
            forwarder.hop.abandon(&forwarder.downstream, &state);
        }
    }
}

/// A round that was not sent says nothing of the rounds before it.
fn after(error: TranslateError, has_begun: bool) -> TranslateError {
    if has_begun { TranslateError::sent(error.into_failure().fault) } else { error }
}
