//! The ways into this transport: for a request, and for translation, whose last hop it is.

use std::rc::Rc;
use std::sync::Arc;

use futures_util::FutureExt;

use super::deliver::deliver;
use super::replicas::Replicas;
use crate::config::Upstream;
use crate::upstream::answer::Answer;
use crate::upstream::downstream::Downstream;
use crate::upstream::failure::Failure;
use crate::upstream::instance::Instance;
use crate::upstream::request::{Forwarded, Request, Sender};
use crate::upstream::translate::{Hop, Outbound, PendingAnswer, Translator};
use crate::upstream::transports::Transports;

pub async fn send(
    replicas: &Arc<Replicas>,
    translator: &Translator,
    transports: &Transports,
    request: &mut Request<'_>,
) -> Result<Box<Answer>, Failure> {
    let Some(direction) = Translator::direction(&replicas.upstream, request) else {
        return deliver(replicas, transports, request).await;
    };
    let as_it_is = async |request: &mut Request<'_>| deliver(replicas, transports, request).await;
    Box::pin(translator.send(direction, replicas.clone(), request, as_it_is)).await
}

impl Hop for Replicas {
    fn config(&self) -> &Upstream {
        &self.upstream
    }

    fn send(self: Arc<Self>, downstream: Rc<Downstream>, request: Outbound) -> PendingAnswer {
        let Outbound { kind, has_id, body, mut headers, route } = request;
        async move {
            let sender = Sender::Client(Forwarded {
                route: &route,
                request_id: &downstream.request_id,
                traceparent: downstream.traceparent.clone(),
                caller: downstream.caller.as_deref(),
                passes_authorization: downstream.passes_authorization,
                on_attempt: &*downstream.on_attempt,
                client: None,
            });
            let (body, max_message) = (body.into(), downstream.max_message);
            let headers = &mut headers;
            let mut request = Request { kind, has_id, body, headers, max_message, sender };
            deliver(&self, &downstream.transports, &mut request).await
        }
        .boxed_local()
    }

    fn instance(&self) -> Option<Instance> {
        let all = self.all();
        all.iter().find(|replica| replica.is_up()).or(all.first()).cloned().map(Instance::from)
    }
}
