//! What the gateway itself sends an upstream later in a call, and what it keeps for that.

use std::rc::Rc;
use std::sync::Arc;

use bytes::Buf;
use http::{HeaderMap, HeaderValue};
use tokio::time::timeout;

use super::send::send;
use crate::buffer::Payload;
use crate::gateway::authorize::{Leg, Legs};
use crate::gateway::call::{Call, CallExtras};
use crate::gateway::refusal::{Ran, Refusal};
use crate::gateway::shares;
use crate::mcp::mirror;
use crate::upstream::{Backend, RequestKind, Route};

/// This much is in the overhead that every request is counted for.
const BYTES_ALREADY_COUNTED: usize = 4 << 10;

/// Sends the gateway's own response to a server's request, as if the client had.
pub async fn respond(call: Rc<Call>, backend: Arc<Backend>, route: Route, body: Payload) {
    if shares::check_upstream(&call, &backend).is_err() {
        return;
    }
    let mut headers = kept_headers(&call);
    headers.remove(mirror::METHOD);
    headers.insert(
        http::header::ACCEPT,
        HeaderValue::from_static("application/json, text/event-stream"),
    );
    let (limit, mut leg) =
        (backend.config.timeouts.list.0, Leg { member: 0, backend, route, body });
    let sent = send(&call, RequestKind::Response, &mut leg, &mut headers, false);
    let _the_server_gives_up_in_its_own_time = timeout(limit, sent).await;
}

/// Keeps what a follow-up would need, and counts all that lasts as long as the call.
pub fn keep(
    call: &Call,
    extras: &CallExtras,
    legs: &Legs,
    headers: &HeaderMap,
) -> Result<(), Refusal> {
    const ENTRY: usize = 128;
    let mut bytes: usize =
        extras.tasks.iter().map(|(id, ticket)| id.len() + ticket.len() + ENTRY).sum();
    if extras.may_follow_up {
        // Deep copies, since the originals hold the whole buffer that the request was read into.
        let copy = |value: &HeaderValue| HeaderValue::from_bytes(value.as_bytes()).ok();
        let copies = headers.iter().filter(|(name, _)| **name != mirror::SESSION);
        let copies = copies.filter_map(|(name, value)| Some((name.clone(), copy(value)?)));
        let kept = extras.headers.get_or_init(|| copies.collect());
        bytes += kept.values().map(|value| value.len() + ENTRY).sum::<usize>();
    }
    if let (Legs::Each(legs), true) = (legs, call.may_be_rejoined()) {
        bytes += legs.iter().map(|leg| leg.body.remaining()).sum::<usize>();
    }
    if bytes > BYTES_ALREADY_COUNTED {
        let exchange = &call.context.exchange;
        let lease = exchange.budget().charge(bytes);
        extras
            .lease
            .set(Some(lease.map_err(|_| Refusal::budget_spent(&exchange.config.limits, Ran::No))?));
    }
    Ok(())
}

pub fn kept_headers(call: &Call) -> HeaderMap {
    call.extras.as_ref().and_then(|extras| extras.headers.get().cloned()).unwrap_or_default()
}
