//! Where a message came from, and for which call.

use std::fmt::Display;
use std::rc::Rc;
use std::sync::Arc;

use crate::gateway::call::Call;
use crate::gateway::dispatch::word_fault;
use crate::gateway::endpoint::Endpoint;
use crate::gateway::refusal::{Reason, Refusal};
use crate::mcp::json::{Raw, quote};
use crate::ticket::TaskId;
use crate::upstream::{Backend, Instance};

pub struct Source {
    pub call: Rc<Call>,
    pub backend: Arc<Backend>,
    pub instance: Instance,
}

impl Source {
    /// The JSON text of the ticket for a task id.
    pub fn task_ticket(&self, id: Raw<'_>) -> String {
        match self.call.extras.as_ref().and_then(|extras| extras.tasks.get(id.text())) {
            Some(ticket) => ticket.clone(),
            None => quote(&self.call.context.seal(&[], &TaskId(self.instance.value(id.text())))),
        }
    }

    pub fn misbehaved(&self, topic: &'static str, what: impl Display) -> Refusal {
        word_fault(&self.call, &self.backend, self.instance.misbehaved(topic, &what))
    }

    pub fn unreadable(&self, why: impl Display) -> Refusal {
        self.misbehaved("unreadable", format_args!("sent a reply that cannot be passed on: {why}"))
    }

    /// Why this upstream's part in an endless stream must stop, after a reload. Calls get to finish.
    pub fn revocation(&self) -> Option<Refusal> {
        if !self.call.is_endless() {
            return None;
        }
        let context = &self.call.context;
        let now = self.call.worker().shared.snapshot.load();
        if Arc::ptr_eq(&now.config, &context.exchange.config) {
            return None;
        }
        if !now.still_admits(context.caller.as_ref(), &context.mount.resource) {
            let advice = "the credentials that opened this stream are no longer accepted";
            return Some(Reason::Unauthenticated.because(advice));
        }
        let is_allowed = self.with_current_policy(|current| {
            current.is_some_and(|(endpoint, member)| {
                let method = self.call.kind.method().map(|method| method.name);
                endpoint.members[member].config.lets_through(method, context.caller())
            })
        });
        (!is_allowed)
            .then(|| Reason::Denied.because("the gateway's policy no longer allows this stream"))
    }

    /// Gives the endpoint as it is now, so that a reload reaches open streams, and this upstream's
    /// place on it. There is none if a reload has removed either.
    pub fn with_current_policy<T>(&self, look: impl FnOnce(Option<(&Endpoint, usize)>) -> T) -> T {
        let snapshot = self.call.worker().shared.snapshot.load();
        let endpoint = snapshot.endpoint(&self.call.context.mount.path).map(Arc::as_ref);
        let upstream = self.instance.upstream();
        look(endpoint.and_then(|endpoint| Some((endpoint, endpoint.position(upstream)?))))
    }
}
