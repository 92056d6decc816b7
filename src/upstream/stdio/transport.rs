//! The ways into this transport: for a request, and for translation, whose last hop it is.

use std::rc::Rc;
use std::sync::Arc;

use futures_util::FutureExt;
use http::header::AUTHORIZATION;

use super::deliver::Stdio;
use super::exchange::RequestContext;
use super::tenant::{ClientMark, Tenant};
use crate::config::Upstream;
use crate::mcp::Era;
use crate::mcp::method::Topic;
use crate::store::Digest;
use crate::upstream::answer::Answer;
use crate::upstream::downstream::Downstream;
use crate::upstream::failure::Failure;
use crate::upstream::instance::Instance;
use crate::upstream::request::{Forwarded, Request, Sender};
use crate::upstream::translate::{Hop, Outbound, PendingAnswer, Translator};
use crate::upstream::transports::Transports;

/// A process has one handshake for all its clients, so the gateway speaks for each of them.
pub async fn send(
    stdio: &Arc<Stdio>,
    translator: &Translator,
    transports: &Transports,
    request: &mut Request<'_>,
) -> Result<Box<Answer>, Failure> {
    let Sender::Client(Forwarded { client: Some(client), .. }) = &request.sender else {
        return stdio.examine(transports, request).await;
    };
    let (client, server) = (client.era, stdio.greeting().await?.era);
    translator.speak_for(client, server, stdio.clone(), request).await
}

impl Hop for Stdio {
    fn config(&self) -> &Upstream {
        &self.config
    }

    fn send(self: Arc<Self>, downstream: Rc<Downstream>, request: Outbound) -> PendingAnswer {
        let Outbound { kind, body, route, headers, .. } = request;
        let authorization = headers.get(AUTHORIZATION).filter(|_| downstream.caller.is_none());
        let authorization = authorization.map(|value| Digest::of([value]));
        async move {
            (downstream.on_attempt)(&Stdio::instance(&self));
            let is_legacy = route.session.is_some() || kind.topic() == Some(Topic::Handshake);
            let context = RequestContext {
                client: Tenant::of(downstream.caller.as_deref(), downstream.address),
                mark: ClientMark { session: downstream.session, authorization },
                session: route.session.as_deref(),
                era: if is_legacy { Era::Legacy } else { Era::Modern },
                budget: &downstream.transports.budget,
                lasting_budget: &downstream.worker_transports.budget,
                max_message: downstream.max_message,
                reply_timeout: self.config.timeouts.reply.0,
            };
            self.deliver(context, kind, body).await
        }
        .boxed_local()
    }

    fn instance(&self) -> Option<Instance> {
        Some(Stdio::instance(self))
    }
}
