//! Looks like a modern server, and speaks to a legacy one.

mod call;
mod held_call;
mod link;
mod registry;
mod rounds;
mod session;
mod subscription;
mod upkeep;

use std::rc::Rc;
use std::sync::Arc;

use futures_util::FutureExt;
use http::StatusCode;

pub use self::registry::Registry;

use self::call::Call;
use self::rounds::{CallIdentity, FirstRound, Retry};
use self::subscription::Subscription;
use super::call_limit::CallLimit;
use super::error::TranslateError;
use super::hop::{Forwarder, Hop, Outbound, PendingAnswer};
use super::respond::{accepted, reply, respond, with_fate, with_modern_status};
use crate::buffer::Buffer;
use crate::config::Upstream;
use crate::mcp::code;
use crate::mcp::method::{Method, Topic};
use crate::mcp::translate::changes::Filter;
use crate::mcp::translate::{ClientProfile, Object, to_legacy, wire};
use crate::store::Letter;
use crate::ticket::{Subject, WaitingCall};
use crate::upstream::answer::{Answer, Fate};
use crate::upstream::downstream::Downstream;
use crate::upstream::instance::Instance;
use crate::upstream::obstacle::Obstacle;

pub struct ToLegacy {
    pub next: Arc<dyn Hop>,
    pub sessions: Arc<Registry>,
    pub call_limit: Arc<CallLimit>,
}

impl Hop for ToLegacy {
    fn config(&self) -> &Upstream {
        self.next.config()
    }

    fn send(self: Arc<Self>, downstream: Rc<Downstream>, request: Outbound) -> PendingAnswer {
        let forwarder = Forwarder::new(self.next.clone(), downstream, &request.headers);
        let Outbound { kind, body, .. } = request;
        async move {
            let (Some(method), Some(request)) = (kind.method(), Object::from_bytes(&body.bytes))
            else {
                return TranslateError::unreadable_request().into_answer();
            };
            match self.translate(&forwarder, method, &body, request).await {
                Ok(answer) => Ok(with_modern_status(answer)),
                // The client has no session to lose, and would take a 404 to mean something else.
                Err(error) if error.is_lost_session() => Err(error.into_failure()),
                Err(error) => error.into_answer(),
            }
        }
        .boxed_local()
    }

    fn abandon(&self, downstream: &Downstream, state: &str) {
        if let Some(call) = WaitingCall::parse(state) {
            downstream.store.relay.post(
                call.holder,
                &Letter::empty(Subject::Cancel),
                &downstream.seal,
            );
        }
    }

    fn end_session(&self, downstream: &Downstream) {
        downstream.session.inspect(|&session| self.sessions.release(session));
    }

    fn instance(&self) -> Option<Instance> {
        self.next.instance()
    }
}

impl ToLegacy {
    async fn translate(
        &self,
        forwarder: &Forwarder,
        method: &'static Method,
        body: &Buffer,
        request: Object<'_>,
    ) -> Result<Box<Answer>, TranslateError> {
        let Some(id) = request.get("id") else {
            return self.notify(forwarder, method, request).await;
        };
        let profile = match to_legacy::admit(&request) {
            Ok(profile) => profile,
            Err(refusal) => {
                let fate = Fate::Refused { is_unrecognized: false };
                return Ok(with_fate(reply(forwarder, refusal)?, fate, StatusCode::BAD_REQUEST));
            }
        };
        if request.view("params").get("requestState").is_some() {
            // Only on the methods that can ask has the pipeline checked its seal.
            if !wire::can_ask(method) {
                return Err(TranslateError::refusal(
                    Obstacle::BadTicket,
                    "this method takes no requestState",
                ));
            }
            return respond(forwarder, Retry::start(forwarder, body, &request).await?).await;
        }
        if method.topic == Topic::Task {
            return reply(
                forwarder,
                wire::error(id, code::METHOD_NOT_FOUND, "tasks are not translated between eras"),
            );
        }
        let usage = self.sessions.enter(forwarder, profile)?;
        match method.topic {
            Topic::Discovery => {
                let link = usage.session.open_link(forwarder).await?;
                reply(
                    forwarder,
                    to_legacy::discovery(id, &Object::parse(&link.handshake).unwrap_or_default()),
                )
            }
            Topic::Subscription => match Filter::of(&request) {
                Some(filter) => {
                    respond(
                        forwarder,
                        Subscription::open(forwarder, usage, body, id, filter).await?,
                    )
                    .await
                }
                None => reply(
                    forwarder,
                    wire::error(id, code::INVALID_PARAMS, "params.notifications is not a filter"),
                ),
            },
            _ => {
                let identity = CallIdentity::of(forwarder, body, &request);
                let call = Call::start(forwarder.clone(), usage, method, body, request).await?;
                respond(forwarder, FirstRound::new(call, self.call_limit.clone(), identity)).await
            }
        }
    }

    /// A modern client cancels by hanging up, so only an extension's notification goes on.
    async fn notify(
        &self,
        forwarder: &Forwarder,
        method: &Method,
        mut message: Object<'_>,
    ) -> Result<Box<Answer>, TranslateError> {
        if method.topic == Topic::Extension {
            let profile = ClientProfile::of_meta(&message.object("params").object("_meta"));
            let usage = self.sessions.enter(forwarder, profile.unwrap_or_default())?;
            message.edit("params", to_legacy::remove_modern);
            usage.session.open_link(forwarder).await?.tell(forwarder, message.to_string()).await?;
        }
        accepted(forwarder)
    }
}
