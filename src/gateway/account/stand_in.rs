//! Answers in an upstream's place for a caller who has not connected, so that their client can
//! start, list `connect`, and hear when the real lists are there. The answers pass through the
//! reply stage like the upstream's own.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, stream};
use serde_json::{Map, Value, json};

use super::{sign_in, tool};
use crate::gateway::call::Call;
use crate::gateway::list_changes::LISTS;
use crate::mcp::json::Raw;
use crate::mcp::list::List;
use crate::mcp::method::Topic;
use crate::mcp::translate::{ClientProfile, Object};
use crate::mcp::{Era, MODERN_VERSION, merge, message};
use crate::upstream::{
    Answer, Backend, Content, Credential, CredentialError, Failure, Fate, Fault, Messages,
    RawMessage, Request, RequestKind,
};

struct StandIn<'a> {
    call: &'a Call,
    backend: &'a Backend,
    credential: &'a Arc<Credential>,
    caller: &'a str,
}

/// [`Backend::send`], for an upstream that connects accounts.
pub async fn send(
    call: &Call,
    backend: &Backend,
    request: &mut Request<'_>,
) -> Result<Box<Answer>, Failure> {
    let unsent = |error| Failure { fault: Fault::Credential(error), maybe_sent: false };
    let (Some(credential), Some(caller)) = (backend.credential(), call.context.caller()) else {
        return Err(unsent(CredentialError::NotConnected));
    };
    let stand_in = StandIn { call, backend, credential, caller: &caller.name };
    let (kind, body) = (request.kind, request.body.clone());
    let is_connected = match credential.check_connection(&caller.name).await {
        Err(CredentialError::NotConnected) => false,
        outcome => outcome.map(|()| true).map_err(unsent)?,
    };
    if is_connected && !call.calls_connect() {
        match backend.send(call.context.exchange.transports(), request).await {
            Err(Failure {
                fault: Fault::Credential(CredentialError::NotConnected),
                maybe_sent: false,
            }) => {}
            outcome => return outcome,
        }
    }
    let body = body.join();
    let content =
        stand_in.content(kind, &Object::from_bytes(&body.bytes).unwrap_or_default(), is_connected);
    let content = content.ok_or(unsent(CredentialError::NotConnected))?;
    let instance = backend.instances().into_iter().next();
    Ok(Box::new(Answer {
        instance: instance.ok_or(Failure { fault: Fault::NoInstance, maybe_sent: false })?,
        fate: if matches!(content, Content::Empty) { Fate::Accepted } else { Fate::Answered },
        session: None,
        cookies: None,
        head: None,
        content,
    }))
}

impl StandIn<'_> {
    /// `None` for a request that only the upstream can answer.
    fn content(
        &self,
        kind: RequestKind,
        request: &Object<'_>,
        is_connected: bool,
    ) -> Option<Content> {
        let (method, id) = match (kind, request.get("id")) {
            (RequestKind::OpenStream, _) => return Some(self.stream(None, request)),
            (RequestKind::Method(method), Some(id)) => (method, id),
            (RequestKind::Method(method), None) if !method.is_notification() => return None,
            _ => return Some(Content::Empty),
        };
        let changing = json!({ "listChanged": true });
        let capabilities =
            Map::from_iter(LISTS.map(|(_, list, _)| (list.into(), changing.clone())));
        let mut result = match method.topic {
            Topic::Tool if self.call.calls_connect() => {
                json!({ "content": [{ "type": "text", "text": self.connect(is_connected)? }] })
            }
            Topic::Handshake => json!({
                "protocolVersion": ClientProfile::of_handshake(request).version,
                "capabilities": capabilities,
                "serverInfo": { "name": "mcpgate", "version": env!("CARGO_PKG_VERSION") },
            }),
            Topic::Discovery => {
                json!({ "supportedVersions": [MODERN_VERSION], "capabilities": capabilities })
            }
            Topic::List(list) => json!({ list.key(): Vec::from_iter(self.listed(list)) }),
            Topic::Connection | Topic::Unsubscribe => json!({}),
            Topic::Subscription => return Some(self.stream(Some(id), request)),
            _ => return None,
        };
        if self.call.client_era == Era::Modern {
            result["resultType"] = "complete".into();
            if method.is_cacheable() {
                (result["ttlMs"], result["cacheScope"]) = (0.into(), "private".into());
            }
        }
        Some(Content::One(bare(message::success(id, &result.to_string()))))
    }

    fn connect(&self, is_connected: bool) -> Option<String> {
        let upstream = &self.backend.config.name;
        Some(match is_connected {
            true => format!(
                "the user's account at `{upstream}` is connected; list the tools again to use it"
            ),
            false => sign_in::instructions(upstream, &sign_in::link(self.call, upstream).ok()?.1),
        })
    }

    /// The reply stage hides it from a caller to whom policy does not offer it.
    fn listed(&self, list: List) -> Option<Value> {
        let upstream = &self.backend.config.name;
        let can_connect = list == List::Tools && sign_in::link(self.call, upstream).is_ok();
        serde_json::from_str(&tool::definition(upstream)).ok().filter(|_| can_connect)
    }

    /// Ends once the caller has connected, so that the client opens the upstream's own.
    /// `subscription` is the JSON text of a modern one's id.
    fn stream(&self, subscription: Option<&str>, request: &Object<'_>) -> Content {
        let params = request.object("params");
        let is_wanted =
            |key| subscription.is_none() || params.object("notifications").get(key) == Some("true");
        let wanted = || LISTS.into_iter().filter(|(.., key)| is_wanted(key));
        let agreed = Value::from_iter(wanted().map(|(.., key)| (key, true))).to_string();
        let opening = subscription
            .and_then(|id| merge::acknowledgement(id, &[Raw::parse(&agreed).ok()?]).ok());
        let changes = wanted().map(|(_, list, _)| message::list_changed(list, subscription));
        let closing: Vec<_> =
            changes.chain(subscription.map(message::subscription_closed)).collect();
        let (credential, caller) = (self.credential.clone(), self.caller.to_owned());
        let connected = async move {
            let _the_next_request_is_told = credential.until_connected(&caller).await;
            stream::iter(closing)
        };
        let messages = stream::iter(opening).chain(connected.flatten_stream());
        Content::Stream(Messages::Local(messages.map(|it| Ok(bare(it))).boxed_local()))
    }
}

fn bare(message: String) -> RawMessage {
    RawMessage::bare(Bytes::from(message).into())
}
