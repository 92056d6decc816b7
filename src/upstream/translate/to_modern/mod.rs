//! Looks like a legacy server, and speaks to a modern one.

mod call;
mod catalog;
mod client;
mod direct;
mod session;
mod stream;

use std::rc::Rc;
use std::sync::Arc;

use futures_util::FutureExt;
use http::StatusCode;

pub use self::catalog::Catalog;
pub use self::direct::Shortcut;
pub use self::session::changes_session;

use self::call::Call;
use self::client::LegacyClient;
use self::direct::DirectCall;
use self::stream::SessionStream;
use super::call_limit::CallLimit;
use super::error::TranslateError;
use super::hop::{Forwarder, Hop, Outbound, PendingAnswer};
use super::inbound::is_challenge;
use super::respond::{accepted, reply, respond, whole, with_fate, with_status};
use crate::buffer::Buffer;
use crate::config::Upstream;
use crate::mcp::method::{Method, Topic};
use crate::mcp::translate::{ClientProfile, Object, to_modern, wire};
use crate::mcp::{code, message};
use crate::ticket::QuestionId;
use crate::upstream::answer::{Answer, Fate};
use crate::upstream::downstream::Downstream;
use crate::upstream::instance::Instance;
use crate::upstream::obstacle::Obstacle;
use crate::upstream::request::{RequestKind, Route};

pub struct ToModern {
    pub next: Arc<dyn Hop>,
    pub catalog: Arc<Catalog>,
    pub call_limit: Arc<CallLimit>,
    /// Present if `next` only translates back, for a legacy server that takes calls from anyone.
    pub shortcut: Option<Shortcut>,
}

impl Hop for ToModern {
    fn config(&self) -> &Upstream {
        self.next.config()
    }

    fn send(self: Arc<Self>, downstream: Rc<Downstream>, request: Outbound) -> PendingAnswer {
        async move {
            let has_id = request.has_id;
            match self.translate(self.client(&downstream, &request), request).await {
                // Any other status ends the Python 1.x client's whole connection.
                Ok(answer) if has_id && answer.head.is_some() => {
                    Ok(with_status(answer, StatusCode::OK))
                }
                Ok(answer) => Ok(answer),
                Err(TranslateError::Page(page)) if is_challenge(&page) => Ok(page),
                Err(error) => Err(error.into_failure()),
            }
        }
        .boxed_local()
    }

    fn instance(&self) -> Option<Instance> {
        self.next.instance()
    }
}

impl ToModern {
    /// Notes a change that the server has made to the client's own session, in case it loses that.
    pub async fn remember(&self, downstream: &Downstream, request: Outbound) {
        let _only_a_precaution = self.translate(self.client(downstream, &request), request).await;
    }

    fn client(&self, downstream: &Downstream, request: &Outbound) -> LegacyClient {
        // The client's request stays open through every round, and so keeps its own slots and record.
        let downstream = Downstream { origin: None, ..downstream.clone() };
        let forwarder = Forwarder::new(self.next.clone(), downstream.into(), &request.headers);
        let session = forwarder
            .downstream
            .session
            .map(|tag| forwarder.digest(&[b"session", tag.as_str().as_bytes()]));
        let profile = request.route.client.as_deref().and_then(ClientProfile::decode);
        LegacyClient { forwarder, profile: profile.unwrap_or_default().into(), session }
    }

    async fn translate(
        &self,
        client: LegacyClient,
        request: Outbound,
    ) -> Result<Box<Answer>, TranslateError> {
        let Outbound { kind, body, .. } = request;
        let (forwarder, message) = (client.forwarder.clone(), Object::from_bytes(&body.bytes));
        match (kind, client.session, message) {
            (RequestKind::Method(method), _, Some(message)) if message.get("id").is_some() => {
                self.request(client, method, &body, &message).await
            }
            (RequestKind::Method(method), _, Some(message)) => {
                notify(&client, method, &body, message).await
            }
            (RequestKind::Response, _, Some(response)) => {
                if let Some(question) = response.string("id").and_then(|id| QuestionId::parse(&id))
                {
                    session::answer(&client, question, body.clone()).await?;
                }
                accepted(&forwarder)
            }
            (RequestKind::OpenStream, Some(session), _) => {
                match SessionStream::open(client, session).await? {
                    Some(stream) => respond(&forwarder, stream).await,
                    None => {
                        let refusal = wire::error(
                            "null",
                            code::METHOD_NOT_FOUND,
                            "this server offers no stream",
                        );
                        let refusal = reply(&forwarder, refusal)?;
                        Ok(with_fate(refusal, Fate::MethodUnknown, StatusCode::METHOD_NOT_ALLOWED))
                    }
                }
            }
            (RequestKind::EndSession, Some(session), _) => {
                self.next.end_session(&forwarder.downstream);
                session::end(&client, session).await?;
                Ok(with_status(accepted(&forwarder)?, StatusCode::OK))
            }
            _ => Err(TranslateError::unreadable_request()),
        }
    }

    async fn request(
        &self,
        client: LegacyClient,
        method: &'static Method,
        body: &Buffer,
        request: &Object<'_>,
    ) -> Result<Box<Answer>, TranslateError> {
        let (forwarder, id) = (client.forwarder.clone(), request.get("id").unwrap_or("null"));
        if method.topic == Topic::Handshake {
            return handshake(client, request, id).await;
        }
        let state = async { forwarder.downstream.store.sessions.read(client.session?).await };
        let state = state.await.unwrap_or_default();
        match method.name {
            _ if state.has_ended => {
                Err(TranslateError::refusal(Obstacle::SessionOver, "has been ended"))
            }
            "ping" => reply(&forwarder, message::success(id, "{}")),
            _ if changes_session(RequestKind::Method(method)) => {
                reply(&forwarder, session::change(&client, request).await?)
            }
            name if name.starts_with("tasks/") => reply(
                &forwarder,
                wire::error(id, code::METHOD_NOT_FOUND, "tasks are not translated between eras"),
            ),
            _ if let Some(shortcut) = &self.shortcut
                && wire::can_ask(method)
                && request.view("params").get("task").is_none() =>
            {
                let call =
                    DirectCall::start(client, shortcut.clone(), method, body, request, state.level);
                respond(&forwarder, call.await).await
            }
            _ => {
                let (catalog, call_limit) =
                    (self.catalog.seen_by(&forwarder), self.call_limit.clone());
                respond(
                    &forwarder,
                    Call::start(client, catalog, call_limit, body, request, state.level),
                )
                .await
            }
        }
    }
}

async fn handshake(
    client: LegacyClient,
    request: &Object<'_>,
    id: &str,
) -> Result<Box<Answer>, TranslateError> {
    let client = LegacyClient { profile: ClientProfile::of_handshake(request).into(), ..client };
    let (mut inbound, _) = client.request("server/discover", "{}");
    let discovery = inbound.response().await?;
    let discovery = Object::from_bytes(&discovery.bytes).unwrap_or_default();
    let response =
        to_modern::handshake(id, &client.profile, discovery, &client.forwarder.config().name);
    let answer = inbound.take_head().ok_or_else(TranslateError::unanswered)?;
    Ok(whole(answer, Buffer::from(response)))
}

/// Of the core notifications, none has a modern form over HTTP.
async fn notify(
    client: &LegacyClient,
    method: &Method,
    body: &Buffer,
    mut message: Object<'_>,
) -> Result<Box<Answer>, TranslateError> {
    match method.topic {
        Topic::Cancellation => session::cancel(client, &message),
        Topic::Extension => {
            let name = message.string("method").unwrap_or_default();
            message.edit("params", |params| to_modern::add_meta(params, &client.profile, None));
            let body = body.with_bytes(message.to_string().into());
            client.forwarder.send(client.outbound(&name, body, Route::default())).await?;
        }
        _ => {}
    }
    accepted(&client.forwarder)
}
