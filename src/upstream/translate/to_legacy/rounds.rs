//! A modern client's requests for one call: the first, which sends it, and each retry, which never does.

use std::sync::Arc;
use std::time::Duration;

use http::header;
use serde_json::Value;
use tokio::time::timeout;

use super::call::{Call, Event};
use super::held_call::HeldCall;
use crate::buffer::Buffer;
use crate::mcp::translate::Object;
use crate::store::{Letter, Mailbox, Undelivered};
use crate::ticket::{MailAddress, Subject, WaitingCall};
use crate::upstream::answer::Answer;
use crate::upstream::obstacle::Obstacle;
use crate::upstream::translate::call_limit::CallLimit;
use crate::upstream::translate::error::TranslateError;
use crate::upstream::translate::hop::Forwarder;
use crate::upstream::translate::inbound::Inbound;
use crate::upstream::translate::respond::{Output, Source};

/// The modern era gives some errors a status, which cannot be sent once a stream has begun.
const HEAD_WAIT: Duration = Duration::from_secs(1);
const PING_INTERVAL: Duration = Duration::from_secs(1);
/// Redis takes a machine that has vanished for a subscriber long after.
const MAX_UNANSWERED_PINGS: usize = 30;
/// A tree takes many times the room of its text. Larger arguments must come back as they were.
const MAX_TO_SORT: usize = 64 << 10;

pub struct FirstRound {
    /// Gone once a holder has it.
    call: Option<Box<Call>>,
    call_limit: Arc<CallLimit>,
    identity: CallIdentity,
}

/// What a retry must repeat. Few calls ask anything, so a small one is kept, and read only then.
pub enum CallIdentity {
    Request(Buffer),
    Digest(u128),
}

pub struct Retry {
    forwarder: Forwarder,
    holder: MailAddress,
    replies: Mailbox,
    is_over: bool,
}

impl FirstRound {
    pub fn new(call: Box<Call>, call_limit: Arc<CallLimit>, identity: CallIdentity) -> Self {
        Self { call: Some(call), call_limit, identity }
    }
}

impl CallIdentity {
    /// `request` is what `body` holds.
    pub fn of(forwarder: &Forwarder, body: &Buffer, request: &Object<'_>) -> Self {
        match body.bytes.len() {
            ..=MAX_TO_SORT => Self::Request(body.clone()),
            _ => Self::Digest(digest(forwarder, request)),
        }
    }

    fn digest(&self, forwarder: &Forwarder) -> u128 {
        match self {
            Self::Request(body) => {
                digest(forwarder, &Object::from_bytes(&body.bytes).unwrap_or_default())
            }
            Self::Digest(digest) => *digest,
        }
    }
}

impl Source for FirstRound {
    const HEAD_WAIT: Option<Duration> = Some(HEAD_WAIT);

    async fn next(&mut self) -> Result<Output, TranslateError> {
        let Some(mut call) = self.call.take() else {
            return Ok(Output::End);
        };
        let output = match call.next().await? {
            Event::StreamBegan => Output::StreamBegan,
            Event::Notification(message) => Output::Message(message),
            Event::Response(response) => Output::Last(response),
            Event::Question => {
                let slot =
                    self.call_limit.take(call.forwarder.config(), call.forwarder.client())?;
                let request = self.identity.digest(&call.forwarder);
                return Ok(Output::Last(HeldCall::start(call, request, slot).await));
            }
        };
        self.call = Some(call);
        Ok(output)
    }

    fn take_answer(&mut self) -> Option<Box<Answer>> {
        self.call.as_mut().map(|call| &mut call.inbound).and_then(Inbound::take_head)
    }
}

impl Retry {
    pub async fn start(
        forwarder: &Forwarder,
        body: &Buffer,
        request: &Object<'_>,
    ) -> Result<Self, TranslateError> {
        let ticket = request
            .object("params")
            .string("requestState")
            .and_then(|state| WaitingCall::parse(&state));
        let Some(ticket) = ticket.filter(|ticket| ticket.request == digest(forwarder, request))
        else {
            let message = "this requestState was given out for another call; repeat that call's name, arguments and Authorization";
            return Err(TranslateError::refusal(Obstacle::BadTicket, message));
        };
        let (replies, downstream) = (forwarder.open_private_mailbox(), &forwarder.downstream);
        let letter = Letter::new(Subject::Retry(ticket.round), body.clone()).from(&replies);
        let retry =
            Self { forwarder: forwarder.clone(), holder: ticket.holder, replies, is_over: false };
        downstream.store.relay.reachable().await;
        downstream.store.relay.send(ticket.holder, letter, &downstream.seal).await?;
        downstream.origin().inspect(|origin| origin.resumes_call());
        Ok(retry)
    }

    /// A holder that dies says nothing, so a quiet one is asked.
    async fn letter(&mut self) -> Result<Letter, Undelivered> {
        let downstream = &self.forwarder.downstream;
        let is_local = self.holder.process == downstream.store.relay.process();
        let mut unanswered = 0;
        while unanswered < MAX_UNANSWERED_PINGS {
            if let Ok(letter) = timeout(PING_INTERVAL, self.replies.next()).await {
                return letter.ok_or(Undelivered::Closed);
            }
            unanswered += usize::from(!is_local);
            let ping = Letter::empty(Subject::Ping).from(&self.replies);
            match downstream.store.relay.send(self.holder, ping, &downstream.seal).await {
                Ok(()) | Err(Undelivered::Store) => {}
                // Its last word may have come just before it went.
                Err(gone) => {
                    return timeout(Duration::ZERO, self.replies.next())
                        .await
                        .ok()
                        .flatten()
                        .ok_or(gone);
                }
            }
        }
        Err(Undelivered::ProcessGone)
    }
}

impl Source for Retry {
    const HEAD_WAIT: Option<Duration> = Some(HEAD_WAIT);

    async fn next(&mut self) -> Result<Output, TranslateError> {
        let Letter { subject, body, .. } = self.letter().await?;
        self.is_over = matches!(subject, Subject::Response | Subject::Failure);
        match subject {
            Subject::Notification => Ok(Output::Message(body)),
            Subject::Response => Ok(Output::Last(body)),
            Subject::Failure => {
                Err(TranslateError::outcome_unknown(String::from_utf8_lossy(&body.bytes)))
            }
            _ => Ok(Output::StreamBegan),
        }
    }
}

impl Drop for Retry {
    fn drop(&mut self) {
        if !self.is_over {
            let (downstream, letter) =
                (&self.forwarder.downstream, Letter::empty(Subject::Cancel).from(&self.replies));
            downstream.store.relay.post(self.holder, &letter, &downstream.seal);
        }
    }
}

/// Of the method, the name and the arguments, however a client orders their keys. A ticket is
/// bound to its caller, so without one this also covers the client's Authorization.
fn digest(forwarder: &Forwarder, request: &Object<'_>) -> u128 {
    let params = request.object("params");
    let parts =
        [request.get("method"), params.get("name"), params.get("uri"), params.get("arguments")];
    let parts = parts.map(|part| canonical(part.unwrap_or("{}")));
    let credentials = forwarder.headers.get_all(header::AUTHORIZATION).iter();
    let credentials =
        credentials.filter(|_| forwarder.downstream.caller.is_none()).map(AsRef::as_ref);
    forwarder.digest(&parts.iter().map(String::as_bytes).chain(credentials).collect::<Vec<_>>())
}

fn canonical(json: &str) -> String {
    let value = (json.len() <= MAX_TO_SORT).then(|| serde_json::from_str::<Value>(json).ok());
    value.flatten().map_or_else(
        || json.into(),
        |mut value| {
            value.sort_all_objects();
            value.to_string()
        },
    )
}
