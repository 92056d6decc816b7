//! Turns one leg into a request to its upstream's backend.

use std::mem::take;
use std::rc::Rc;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use http::HeaderMap;

use super::failure::word_failure;
use crate::gateway::account::stand_in;
use crate::gateway::authorize::Leg;
use crate::gateway::call::Call;
use crate::gateway::refusal::Refusal;
use crate::gateway::{shares, translation};
use crate::upstream::{
    Answer, ClientSide, Failure, Forwarded, Instance, Request, RequestKind, Sender,
};

pub type PendingAnswer = LocalBoxFuture<'static, Result<Box<Answer>, Refusal>>;

/// Sends nothing until it is polled.
pub fn pending(call: Rc<Call>, mut leg: Leg, mut headers: HeaderMap) -> PendingAnswer {
    async move {
        shares::check_upstream(&call, &leg.backend)?;
        let answer = send(&call, call.kind, &mut leg, &mut headers, false).await;
        answer.map_err(|failure| word_failure(&call, &leg, failure))
    }
    .boxed_local()
}

/// `is_relayed` if this leg is the whole request, so that its replica belongs in the audit line.
pub async fn send(
    call: &Rc<Call>,
    kind: RequestKind,
    leg: &mut Leg,
    headers: &mut HeaderMap,
    is_relayed: bool,
) -> Result<Box<Answer>, Failure> {
    let (context, exchange) = (&call.context, &call.context.exchange);
    let on_attempt = &|instance: &Instance| {
        if is_relayed {
            call.record().instance(instance);
        }
    };
    let downstream = &|| translation::downstream(call, is_relayed);
    let request = &mut Request {
        kind,
        has_id: call.id.is_some() && kind == call.kind,
        body: take(&mut leg.body),
        headers,
        max_message: exchange.config.limits.reply_message.0,
        sender: Sender::Client(Forwarded {
            route: &leg.route,
            request_id: &exchange.id,
            traceparent: exchange.traceparent(),
            caller: context.caller().map(|caller| caller.name.as_str()),
            passes_authorization: context.mount.passes_authorization,
            on_attempt,
            client: Some(ClientSide { era: call.client_era, downstream }),
        }),
    };
    if leg.backend.config.connects_accounts() {
        return Box::pin(stand_in::send(call, &leg.backend, request)).await;
    }
    leg.backend.send(exchange.transports(), request).await
}
