//! One handshake with a legacy server, and the requests that the gateway itself sends under it.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::json;
use tokio::sync::{Mutex, watch};
use tokio::time::timeout;

use crate::buffer::Buffer;
use crate::mcp::translate::{ClientProfile, Level, Object, to_legacy, wire};
use crate::ticket::SessionMember;
use crate::upstream::request::{RequestKind, Route};
use crate::upstream::translate::error::TranslateError;
use crate::upstream::translate::hop::{Forwarder, Outbound, PendingAnswer, kind_of};
use crate::upstream::translate::inbound::Inbound;

/// For messages that a server only has to take in.
const JOB_TIMEOUT: Duration = Duration::from_secs(10);
/// Instructions are the only part of a handshake that can be long.
const MAX_HANDSHAKE: usize = 256 << 10;

pub struct Link {
    /// The JSON text of the result of `initialize`.
    pub handshake: String,
    /// Turns true when the session's stream is open, or is known not to be.
    pub is_ready: watch::Sender<bool>,
    route: Route,
    /// The most verbose that the server has been set to.
    level: Mutex<Option<Level>>,
    subscribed: Mutex<BTreeSet<String>>,
}

impl Link {
    pub async fn open(
        forwarder: &Forwarder,
        profile: &ClientProfile,
    ) -> Result<Self, TranslateError> {
        let id = forwarder.new_id();
        let request =
            Buffer::from(wire::request(&id, "initialize", &to_legacy::handshake(profile)));
        let request = forwarder.outbound(kind_of("initialize"), request, Route::default());
        let mut inbound = Inbound::new(forwarder.send(request), &id);
        let response = inbound.response().await?;
        let response = Object::from_bytes(&response.bytes).unwrap_or_default();
        let (Some(handshake), Some(answer)) = (response.get("result"), inbound.answer) else {
            let error = response.object("error");
            // This text reaches the audit line and the status page, and a message can repeat a token.
            let why = match forwarder.config().credential {
                Some(_) => {
                    let code = error.get("code").and_then(|code| code.parse::<i64>().ok());
                    code.map_or("no error code".to_owned(), |code| format!("error {code}"))
                }
                None => error.string("message").unwrap_or_default(),
            };
            return Err(TranslateError::misbehaved(format_args!(
                "refused `initialize` ({why:.200}); is its `era` right?"
            )));
        };
        if handshake.len() > MAX_HANDSHAKE {
            return Err(TranslateError::misbehaved("answered `initialize` with more than 256 KiB"));
        }
        let member = SessionMember {
            state: answer
                .session
                .as_ref()
                .map(|id| (id.to_string(), answer.instance.value("").replica)),
            version: response.object("result").string("protocolVersion"),
            cookies: answer.cookies.map(String::from),
            ..SessionMember::default()
        };
        let link = Self {
            handshake: handshake.into(),
            is_ready: watch::Sender::new(answer.session.is_none()),
            route: Route::in_session(&member),
            level: Mutex::default(),
            subscribed: Mutex::default(),
        };
        link.tell(forwarder, wire::notification("notifications/initialized", "{}")).await?;
        Ok(link)
    }

    pub fn has_session(&self) -> bool {
        self.route.session.is_some()
    }

    pub fn outbound(&self, forwarder: &Forwarder, kind: RequestKind, body: Buffer) -> Outbound {
        forwarder.outbound(kind, body, self.route.clone())
    }

    /// The session's own stream, or the rest of a call's.
    pub fn stream(&self, forwarder: &Forwarder, last_event_id: Option<Box<[u8]>>) -> PendingAnswer {
        let mut outbound = self.outbound(forwarder, RequestKind::OpenStream, Buffer::default());
        outbound.route.last_event_id = last_event_id;
        forwarder.send(outbound)
    }

    /// Sends a notification, or a response to the server's own request.
    pub async fn tell(&self, forwarder: &Forwarder, message: String) -> Result<(), TranslateError> {
        let method = Object::parse(&message).and_then(|message| message.string("method"));
        let kind = method.map_or(RequestKind::Response, |method| kind_of(&method));
        let outbound =
            Outbound { has_id: false, ..self.outbound(forwarder, kind, Buffer::from(message)) };
        let answer = soon(async { Ok(forwarder.send(outbound).await?) }).await?;
        if answer.fate.is_success() { Ok(()) } else { Err(TranslateError::Page(answer)) }
    }

    pub async fn close(&self, forwarder: &Forwarder) {
        if self.has_session() {
            let outbound = self.outbound(forwarder, RequestKind::EndSession, Buffer::default());
            let _the_server_expires_it_anyway =
                timeout(JOB_TIMEOUT, forwarder.send(outbound)).await;
        }
    }

    /// A session has one level and many calls, so it only ever gets more verbose.
    pub async fn log_from(&self, forwarder: &Forwarder, level: Level) {
        let mut set = self.level.lock().await;
        let logs = || {
            Object::parse(&self.handshake)
                .is_some_and(|it| it.object("capabilities").get("logging").is_some())
        };
        if set.is_none_or(|set| level < set) && logs() {
            let params = json!({ "level": level.name() }).to_string();
            if self.ask(forwarder, "logging/setLevel", &params).await.is_ok() {
                *set = Some(level);
            }
        }
    }

    /// Makes the server's subscriptions those that are `wanted`, and gives those that it took.
    pub async fn subscribe(
        &self,
        forwarder: &Forwarder,
        wanted: impl FnOnce() -> BTreeSet<String>,
    ) -> Result<BTreeSet<String>, TranslateError> {
        let mut subscribed = self.subscribed.lock().await;
        let (wanted, params) = (wanted(), |uri: &str| json!({ "uri": uri }).to_string());
        for uri in &*subscribed - &wanted {
            subscribed.remove(&uri);
            self.ask(forwarder, "resources/unsubscribe", &params(&uri)).await?;
        }
        for uri in &wanted - &*subscribed {
            if self.ask(forwarder, "resources/subscribe", &params(&uri)).await? {
                subscribed.insert(uri);
            }
        }
        Ok(subscribed.clone())
    }

    /// Returns whether the server agreed.
    pub async fn ask(
        &self,
        forwarder: &Forwarder,
        method: &str,
        params: &str,
    ) -> Result<bool, TranslateError> {
        let id = forwarder.new_id();
        let request = self.outbound(
            forwarder,
            kind_of(method),
            Buffer::from(wire::request(&id, method, params)),
        );
        let response = soon(Inbound::new(forwarder.send(request), &id).response()).await?;
        Ok(Object::from_bytes(&response.bytes)
            .is_some_and(|response| response.get("result").is_some()))
    }

    /// Whether a request under it never ran, because the session or its replica is gone.
    pub fn is_lost_by(&self, error: &TranslateError) -> bool {
        self.has_session() && error.is_lost_session()
    }
}

async fn soon<T>(
    job: impl Future<Output = Result<T, TranslateError>>,
) -> Result<T, TranslateError> {
    timeout(JOB_TIMEOUT, job)
        .await
        .map_err(|_| TranslateError::misbehaved("did not take a message within 10s"))?
}
