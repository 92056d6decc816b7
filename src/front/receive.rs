//! Reading a request's body, within its limits.

use std::pin::pin;
use std::time::Duration;

use bytesize::ByteSize;
use futures_util::FutureExt;
use http::{Method, Version};
use http_body::Body;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::time::timeout;

use super::head::{self, Head};
use super::peer::Peer;
use super::room::head_bytes;
use crate::buffer::{self, Buffer, Collector};
use crate::gateway::{EndedBy, Exchange, Ran, Reason, Refusal, Request, Requester, verify};

/// A refused request up to this size is still read, so that the answer can have its id.
pub const READ_WHEN_REFUSED: usize = 64 << 10;

/// How long the body of a refused request is waited for, and what that request takes meanwhile.
const WAIT_WHEN_REFUSED: Duration = Duration::from_secs(2);
const REFUSED_REQUEST_BYTES: usize = 16 << 10;

const LINGER: Duration = Duration::from_secs(5);

/// `first_refusal` stands if the body is too large or too late to be worth a second look.
pub async fn receive(
    exchange: &Exchange,
    peer: &Peer,
    head: &Head<'_>,
    mut body: Incoming,
    first_refusal: Option<Refusal>,
) -> Result<Buffer, Refusal> {
    let limits = &exchange.config.limits;
    let limit =
        limits.request_body.0.min(first_refusal.as_ref().map_or(usize::MAX, |_| READ_WHEN_REFUSED));
    let outcome = {
        let mut collector = Collector::for_request(limit);
        let refused_budget =
            first_refusal.as_ref().map(|_| &exchange.worker().shared.refused_budget);
        let mut read = pin!(collector.read(&mut body, refused_budget.unwrap_or(exchange.budget())));
        // Only a body that has to be waited for is timed, or charged for the wait.
        match read.as_mut().now_or_never() {
            Some(outcome) => Ok(outcome),
            None => 'waiting: {
                let held =
                    refused_budget.map(|all| all.charge(head_bytes(head) + REFUSED_REQUEST_BYTES));
                let limit = match held {
                    None => limits.read_timeout.0,
                    Some(Ok(_)) => limits.read_timeout.0.min(WAIT_WHEN_REFUSED),
                    Some(Err(no_room)) => break 'waiting Ok(Err(no_room.into())),
                };
                tokio::select! {
                    biased;
                    outcome = timeout(limit, read) => outcome,
                    () = peer.uploads.evicted.notified() => Ok(Err(buffer::Error::BudgetSpent)),
                }
            }
        }
    };
    let refusal = match outcome {
        Ok(Ok(body)) => return Ok(body),
        Ok(Err(buffer::Error::TooLarge)) => Reason::TooLarge.because(format_args!(
            "the body is larger than limits.request_body ({})",
            ByteSize(limit as u64)
        )),
        Ok(Err(buffer::Error::BudgetSpent)) => Refusal::budget_spent(limits, Ran::No),
        Ok(Err(buffer::Error::Broken(_))) => {
            exchange.record.ended_by(EndedBy::Client);
            Reason::Malformed.because("the body was cut short, or its framing is broken")
        }
        Err(_) => {
            let limit = humantime::format_duration(limits.read_timeout.0);
            let late = Reason::RequestTimeout
                .because(format_args!("the body took longer than limits.read_timeout ({limit})"));
            return Err(first_refusal.unwrap_or(late));
        }
    };
    linger(head, body);
    Err(first_refusal.unwrap_or(refusal))
}

/// Reads what it cheaply can of a request that was not admitted, so that `refusal` can have its id.
pub async fn skim(
    exchange: &Exchange,
    peer: &Peer,
    head: &Head<'_>,
    body: Incoming,
    refusal: &Refusal,
    requester: &mut Requester,
) {
    if let Ok(body) = receive(exchange, peer, head, body, Some(refusal.clone())).await
        && matches!(head.parts.method, Method::POST | Method::GET | Method::DELETE)
    {
        let verb = head::verb(&head.parts.method);
        let request = Request { verb, headers: head.parts.headers.clone(), body, round: None };
        let _already_refused = verify(exchange, &request, &mut Default::default(), requester).err();
    }
}

/// Discards the rest of a body for a moment. Closing a socket with unread bytes resets it, and a
/// client that is still sending would lose the refusal.
fn linger(head: &Head<'_>, mut body: Incoming) {
    if head.parts.version != Version::HTTP_2 && !body.is_end_stream() {
        tokio::task::spawn_local(timeout(LINGER, async move {
            while let Some(Ok(_)) = body.frame().await {}
        }));
    }
}
