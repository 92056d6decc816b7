//! Finds out whether a replica can serve, with as few requests as that takes.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, StatusCode, header};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::connect::connect;
use super::health::Symptom;
use super::probe_reply::{ProbeMemory, ProbeReply, ProbeStep};
use super::replica::Replica;
use super::replicas::Replicas;
use super::send::send;
use crate::config::Probe;
use crate::mcp::method::Method;
use crate::mcp::{LAST_LEGACY_VERSION, MODERN_VERSION, message, mirror, strip_bom};
use crate::net::SendError;
use crate::random::random;
use crate::sync::lock;
use crate::upstream::answer::{Answer, Content, ReplyHead};
use crate::upstream::failure::{Failure, Fault};
use crate::upstream::instance::Instance;
use crate::upstream::request::{Request, RequestKind, Sender};
use crate::upstream::transports::Transports;

const PROBE_NAME: &str = "mcpgate-health";
const MAX_MESSAGE: usize = 1 << 20;
/// How long a call waits for a sign that a hung upstream is back.
const RECHECK: Duration = Duration::from_millis(250);

struct Prober<'a> {
    replicas: &'a Replicas,
    replica: &'a Arc<Replica>,
    transports: &'a Transports,
    /// For each request.
    limit: Duration,
}

type Verdict = Result<(), (Symptom, String)>;

/// Probes `replica`, and records the result in its health.
pub async fn probe(replicas: &Replicas, replica: &Arc<Replica>) {
    let (upstream, began) = (&replicas.upstream, SystemTime::now());
    let mut memory = lock(&replica.probe_memory).clone();
    // A server that is slow, but in time for lists, must be able to come up and stay up.
    let allowance = if replica.is_up() { memory.latency * 2 } else { Duration::MAX };
    let usual = upstream.health.interval.0.clamp(Duration::from_secs(1), Duration::from_secs(5));
    let limit = usual.max(allowance.min(upstream.timeouts.list.0));
    let prober = Prober { replicas, replica, transports: &Transports::unpooled(), limit };
    let verdict = match upstream.health.probe {
        Probe::Connect => prober.connect().await.map(Ok),
        Probe::Request => prober.examine(&mut memory).await,
    };
    let (symptom, cause) = match verdict {
        Ok(Ok(())) => {
            let latency = began.elapsed().unwrap_or_default();
            *lock(&replica.probe_memory) = ProbeMemory { latency, ..memory };
            // Calls that have failed since it began know better.
            if replica
                .outage()
                .is_none_or(|outage| !(began..SystemTime::now()).contains(&outage.since))
            {
                replica.passed(false);
            }
            return;
        }
        _ if replica.health.has_served() => return,
        Ok(Err(failure)) => failure,
        Err(Fault::Connection(SendError::Exhausted(_))) => return,
        Err(Fault::Timeout(_)) => (Symptom::Silent, "it did not answer a probe in time".into()),
        Err(fault) => ((&fault).into(), fault.to_string()),
    };
    if symptom != Symptom::Silent {
        // What comes back may be another server.
        replica.moved_to.store(None);
        *lock(&replica.probe_memory) = ProbeMemory::default();
    }
    let failures = if replica.health.has_answered() { upstream.health.failures.get() } else { 1 };
    replica.count_failure(symptom, &cause, failures);
}

/// For a call to an upstream whose replicas all hang. Sent as it is, it would wait for
/// `timeouts.reply`; refused as it is, it would miss a recovery until the next probe.
pub async fn recheck(replicas: &Replicas, transports: &Transports) -> Result<(), Failure> {
    let Some(replica) = &replicas.next(&[]) else {
        return Ok(());
    };
    let prober = Prober { replicas, replica, transports, limit: RECHECK };
    let step = lock(&replica.probe_memory).first_step;
    let outcome = match replicas.upstream.health.probe {
        Probe::Connect => prober.connect().await,
        Probe::Request => prober.ask(step).await.map(drop),
    };
    match (outcome, replica.outage()) {
        (Ok(()), _) => replica.passed(false),
        (Err(fault), Some(outage)) if Symptom::from(&fault) == Symptom::Silent => {
            let what = format!("is down, and the request was not sent: {}", outage.cause);
            return Err(Failure { fault: Fault::Misbehaved(what), maybe_sent: false });
        }
        (Err(_), _) => {}
    }
    Ok(())
}

impl Prober<'_> {
    async fn connect(&self) -> Result<(), Fault> {
        let connection = connect(&self.replicas.upstream, self.replica, None);
        self.in_time(async { Ok(connection.await.map(drop)?) }).await
    }

    /// Takes the two steps that open no session, and a handshake only if neither settles it.
    async fn examine(&self, memory: &mut ProbeMemory) -> Result<Verdict, Fault> {
        let (upstream, step) = (&self.replicas.upstream, memory.first_step);
        let other = if step == ProbeStep::Ping { ProbeStep::Discover } else { ProbeStep::Ping };
        let shows_life = |reply: &Result<ProbeReply, Fault>, step| {
            reply.as_ref().is_ok_and(|reply| reply.shows_life(step, upstream))
        };

        // Some servers never answer a method that they do not know.
        let instead = async {
            tokio::time::sleep(self.limit / 2).await;
            shows_life(&self.ask(other).await, other)
        };
        let first = tokio::select! {
            reply = self.ask(step) => reply,
            true = instead => {
                *memory = ProbeMemory { first_step: other, ..ProbeMemory::default() };
                return Ok(Ok(()));
            }
        };
        match first {
            _ if shows_life(&first, step) => return Ok(Ok(())),
            Ok(reply) if memory.usual_refusal == Some(reply.shape()) => return Ok(Ok(())),
            // More tries with a bad credential could get its account locked.
            Ok(reply) if reply.status == StatusCode::UNAUTHORIZED => return Ok(unfit(&reply)),
            Ok(_) | Err(Fault::Connection(SendError::MaybeSent(_))) => {}
            Err(fault) => return Err(fault),
        }

        let second = self.ask(other).await;
        if shows_life(&second, other) {
            *memory = ProbeMemory { first_step: other, ..ProbeMemory::default() };
            return Ok(Ok(()));
        }
        let handshake = self.ask(ProbeStep::Initialize).await?;
        if !handshake.shows_life(ProbeStep::Initialize, upstream) {
            return Ok(unfit(&handshake));
        }
        // A 5xx is also what it would say once broken, so it must be confirmed each time, unless
        // that would fill the server with sessions.
        let refusal = [(step, first), (other, second)].into_iter().find_map(|(step, reply)| {
            let is_telling = |it: &ProbeReply| !it.status.is_server_error();
            let reply = reply.ok().filter(|it| is_telling(it) || handshake.left_session_open)?;
            Some((step, Some(reply.shape())))
        });
        (memory.first_step, memory.usual_refusal) = refusal.unwrap_or_default();
        Ok(Ok(()))
    }

    /// Ends any session that the reply names, since some servers open one even for a refusal.
    async fn ask(&self, step: ProbeStep) -> Result<ProbeReply, Fault> {
        let mut session = None;
        let reply = self.in_time(async {
            let (method, body, headers) = request(step);
            let kind = RequestKind::Method(Method::named(method));
            let mut answer = self.send(kind, body, headers).await?;
            session = answer.session.take().filter(|id| id != PROBE_NAME);
            Ok(read(*answer).await)
        });
        let mut reply = reply.await;
        if let Some(Ok(id)) = session.as_deref().map(HeaderValue::from_str) {
            let agreed = reply.as_ref().ok().map(|it| &it.response["result"]["protocolVersion"]);
            let version = agreed.and_then(|version| Some(mirror::encode(version.as_str()?)));
            let mut headers = HeaderMap::from_iter([(mirror::SESSION, id)]);
            headers.extend(version.map(|version| (mirror::VERSION, version)));
            let ending = self.in_time(self.send(RequestKind::EndSession, String::new(), headers));
            let has_ended = ending.await.is_ok_and(|answer| answer.fate.is_success());
            reply.iter_mut().for_each(|reply| reply.left_session_open = !has_ended);
        }
        reply
    }

    async fn send(
        &self,
        kind: RequestKind,
        body: String,
        mut headers: HeaderMap,
    ) -> Result<Box<Answer>, Fault> {
        if !self.replicas.upstream.headers.contains_key(header::USER_AGENT) {
            headers.insert(header::USER_AGENT, HeaderValue::from_static(PROBE_NAME));
        }
        let request = &mut Request {
            kind,
            has_id: kind.has_body(),
            body: Bytes::from(body).into(),
            headers: &mut headers,
            max_message: MAX_MESSAGE,
            sender: Sender::Gateway(&Instance::from(self.replica.clone())),
        };
        send(self.replicas, self.transports, request, None).await.map_err(|failure| failure.fault)
    }

    async fn in_time<T>(&self, work: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
        timeout(self.limit, pin!(work)).await.unwrap_or(Err(Fault::Timeout(self.limit)))
    }
}

fn unfit(reply: &ProbeReply) -> Verdict {
    let is_from_proxy = matches!(reply.status.as_u16(), 502..=504);
    Err((if is_from_proxy { Symptom::Broken } else { Symptom::Unfit }, reply.cause()))
}

fn request(step: ProbeStep) -> (&'static str, String, HeaderMap) {
    let (method, params, headers) = match step {
        ProbeStep::Discover => {
            let meta = json!({
                message::VERSION_KEY: MODERN_VERSION,
                "io.modelcontextprotocol/clientCapabilities": {},
            });
            // The made-up session is there because Python 1.x opens a real one for any request without.
            let headers = vec![(mirror::VERSION, MODERN_VERSION), (mirror::SESSION, PROBE_NAME)];
            ("server/discover", json!({ "_meta": meta }), headers)
        }
        ProbeStep::Ping => ("ping", json!({}), Vec::new()),
        ProbeStep::Initialize => {
            let params = json!({
                "protocolVersion": LAST_LEGACY_VERSION,
                "capabilities": {},
                "clientInfo": { "name": PROBE_NAME, "version": env!("CARGO_PKG_VERSION") },
            });
            ("initialize", params, Vec::new())
        }
    };
    let headers = headers.into_iter().chain([(mirror::METHOD, method)]);
    let headers = headers.map(|(name, value)| (name, HeaderValue::from_static(value))).collect();
    // Every server can echo a number. It is random for the servers that route replies by id.
    let id = u32::from_le_bytes(random()) >> 1;
    let body = json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params });
    (method, body.to_string(), headers)
}

/// Reads up to the response. A body that breaks off leaves what the status says.
async fn read(Answer { head, content, .. }: Answer) -> ProbeReply {
    let (status, headers) = head.map(ReplyHead::into_parts).unwrap_or_default();
    let (mut response, mut mentions_session) = (Value::Null, false);
    if let Content::Stream(mut messages) = content {
        while let Ok(Some(raw)) = poll_fn(|cx| messages.poll_next(cx)).await {
            let parsed: Value =
                serde_json::from_slice(strip_bom(raw.content())).unwrap_or_default();
            let is_response = !(parsed["result"].is_null() && parsed["error"].is_null());
            // A web page may say anything, and a refusal is short.
            if is_response || !status.is_success() && raw.size() < 256 {
                let text = String::from_utf8_lossy(raw.content()).to_ascii_lowercase();
                mentions_session = text.contains("session");
            }
            if is_response {
                response = parsed;
                break;
            }
        }
    }
    ProbeReply { status, headers, response, mentions_session, left_session_open: false }
}
