//! Sends a request to a replica, and to another where that is safe.

use std::future::poll_fn;
use std::mem::{swap, take};
use std::pin::pin;
use std::sync::Arc;

use http::{HeaderMap, HeaderValue, Method, Response, StatusCode, Uri, header};
use tokio::time::timeout;

use super::events::BodyReader;
use super::gzip::{Gunzip, is_gzip};
use super::health::Symptom;
use super::pool::ReplyBody;
use super::replica::Replica;
use super::replicas::Replicas;
use super::{cookies, dns, headers, metadata, status};
use crate::buffer::{Collector, Payload};
use crate::mcp::media::is_sse;
use crate::mcp::method::Topic;
use crate::mcp::mirror;
use crate::net::SendError;
use crate::upstream::answer::{Answer, Content, Fate, Messages, ReplyHead};
use crate::upstream::credential::error::CredentialError;
use crate::upstream::failure::{Failure, Fault};
use crate::upstream::instance::Instance;
use crate::upstream::instance_state::InstanceState;
use crate::upstream::message::RawMessage;
use crate::upstream::request::{Affinity, Forwarded, Request, RequestKind, Sender};
use crate::upstream::transports::Transports;

/// With every replica looking down, a request waits for no more than this many of them.
const MAX_DOWN_REPLICA_TRIES: usize = 3;
const MAX_REDIRECTS: usize = 3;

/// One request's way from replica to replica.
struct Attempts<'a> {
    replicas: &'a Replicas,
    transports: &'a Transports,
    request: &'a Request<'a>,
    /// Gone once a replica may have it.
    unsent: Option<http::Request<Payload>>,
    was_sent_before: bool,
}

/// How one attempt went wrong.
enum AttemptError {
    OfReplica(Fault),
    /// Another replica would do no better.
    Final(Failure),
}

pub async fn send(
    replicas: &Replicas,
    transports: &Transports,
    request: &mut Request<'_>,
    token: Option<&HeaderValue>,
) -> Result<Box<Answer>, Failure> {
    let limit = replicas.upstream.timeouts.reply.0;
    let unsent = Some(to_http(replicas, request, token));
    let mut attempts = Attempts { replicas, transports, request, unsent, was_sent_before: false };
    let answer = match &request.sender {
        Sender::Client(forwarded) => timeout(limit, pin!(attempts.balance(forwarded))).await,
        Sender::Gateway(instance) => Box::pin(timeout(limit, attempts.examine(instance))).await,
    };
    answer.unwrap_or_else(|_| Err(attempts.failure(Fault::Timeout(limit))))
}

fn to_http(
    replicas: &Replicas,
    request: &mut Request<'_>,
    token: Option<&HeaderValue>,
) -> http::Request<Payload> {
    let (kind, body) = (request.kind, take(&mut request.body));
    let mut http = http::Request::new(if kind.has_body() { body } else { Payload::default() });
    *http.method_mut() = match kind {
        RequestKind::Method(_) | RequestKind::Response => Method::POST,
        RequestKind::OpenStream => Method::GET,
        RequestKind::EndSession => Method::DELETE,
    };
    let (upstream, headers) = (&*replicas.upstream, http.headers_mut());
    swap(headers, request.headers);
    match &request.sender {
        Sender::Client(forwarded) => headers::for_upstream(upstream, kind, forwarded, headers),
        Sender::Gateway(_) => headers::for_own_request(upstream, kind.has_body(), headers),
    }
    if let Some(token) = token {
        headers.insert(header::AUTHORIZATION, token.clone());
    }
    http
}

impl Attempts<'_> {
    async fn balance(&mut self, forwarded: &Forwarded<'_>) -> Result<Box<Answer>, Failure> {
        let (replicas, affinity) = (self.replicas, &forwarded.route.affinity);
        // A read is retried once: a request that crashes a server must not crash every replica.
        let only_reads = self.request.kind.only_reads();
        let mut spare = self.unsent.as_ref().filter(|_| only_reads).cloned().map(Box::new);
        let mut next = match affinity {
            Affinity::Any => replicas.next(&[]),
            Affinity::Prefers(address) => replicas.find(address).or_else(|| replicas.next(&[])),
            Affinity::Only(address) => match replicas.find(address) {
                None => Box::pin(dns::find_afresh(replicas, address)).await,
                found => found,
            },
        };
        let (mut tried, mut tried_while_down, mut fault) = (Vec::new(), 0, Fault::NoInstance);
        while let Some(replica) = next.take() {
            tried_while_down += usize::from(!replica.is_up());
            fault = match self.attempt(&replica, forwarded).await {
                Ok(answer) => return Ok(answer),
                Err(AttemptError::Final(failure)) => return Err(failure),
                Err(AttemptError::OfReplica(fault)) => fault,
            };
            replica.failed(&replicas.upstream, &fault);
            if self.unsent.is_none() {
                (self.was_sent_before, self.unsent) = (true, spare.take().map(|spare| *spare));
            }
            if self.unsent.is_some() && tried_while_down < MAX_DOWN_REPLICA_TRIES {
                // A pooled connection may have closed just then, so the same replica is worth a second try.
                let again = (self.was_sent_before && tried.is_empty()).then(|| replica.clone());
                tried.push(replica);
                next = match affinity {
                    Affinity::Only(_) => again,
                    _ => replicas.next(&tried).or(again),
                };
            }
        }
        Err(self.failure(fault))
    }

    async fn attempt(
        &mut self,
        replica: &Arc<Replica>,
        forwarded: &Forwarded<'_>,
    ) -> Result<Box<Answer>, AttemptError> {
        let (request, budget) = (self.request, &self.transports.budget);
        let instance = Instance::from(replica.clone());
        (forwarded.on_attempt)(&instance);
        let (http::response::Parts { status, headers, .. }, mut body) =
            self.exchange(replica).await?.into_parts();
        let turned_away = matches!(status.as_u16(), 301 | 307 | 308 | 401 | 403..=405 | 407);
        let sent = |fault| AttemptError::Final(Failure { fault, maybe_sent: !turned_away });
        replica.answered(&self.replicas.upstream, status, &headers);
        check_head(request.kind, replica, status).map_err(sent)?;
        check_encoding(replica, status, &headers).map_err(sent)?;

        let has_session = forwarded.route.session.is_some();
        let mut fate = status::fate(status, request.has_id, has_session);
        let gunzip = Gunzip::for_reply(&headers);
        let content = if is_sse(&headers) {
            let reader = BodyReader::new(body, true, request.max_message, budget)
                .unpacking(gunzip)
                .crediting(status.is_success().then(|| replica.clone()));
            Content::Stream(Messages::Http(reader.into()))
        } else {
            let whole = match gunzip.filter(|_| fate != Fate::Accepted) {
                None => {
                    let mut collector = Collector::new(request.max_message).believing_length();
                    collector.read(&mut body, budget).await.map_err(Fault::from)
                }
                gunzip => {
                    let mut reader = Box::new(
                        BodyReader::new(body, false, request.max_message, budget).unpacking(gunzip),
                    );
                    let message = poll_fn(|cx| reader.poll_next(cx)).await;
                    message.map(|message| message.map(RawMessage::into_bytes).unwrap_or_default())
                }
            };
            match whole {
                // Nothing is owed to a notification, so nothing in such a body can be this client's.
                Ok(_) if fate == Fate::Accepted => Content::Empty,
                Ok(whole) => {
                    if has_session {
                        fate = status::fate_in_session(fate, status, &headers, &whole.bytes);
                    }
                    Content::One(RawMessage::bare(whole))
                }
                Err(fault @ Fault::BrokenReply(_)) => return Err(AttemptError::OfReplica(fault)),
                Err(fault) => return Err(sent(instance.report(fault, request.max_message))),
            }
        };
        // One SDK answers 401 to a session that it does not know.
        if status == StatusCode::UNAUTHORIZED && fate != Fate::SessionLost {
            if self.replicas.credential.is_some() {
                return Err(sent(Fault::Credential(CredentialError::Rejected)));
            }
            if !forwarded.passes_authorization {
                let fix = "refused the gateway's credentials; check its `headers`";
                return Err(sent(replica.misbehaved("credentials", &fix)));
            }
            metadata::check_challenge(replica, &headers);
        }
        let is_handshake = request.kind.topic() == Some(Topic::Handshake);
        let cookies = if is_handshake { cookies::set_by(&headers) } else { None };
        let session = if has_session || is_handshake { session_id(&headers) } else { None };
        let headers = headers::for_client(replica, forwarded.passes_authorization, headers);
        Ok(Box::new(Answer {
            instance,
            fate,
            session,
            cookies,
            head: Some(ReplyHead::new(status, headers)),
            content,
        }))
    }

    /// Leaves the body unread, for the caller to bound.
    async fn examine(&mut self, instance: &Instance) -> Result<Box<Answer>, Failure> {
        let replica = instance.downcast().ok_or_else(|| self.failure(Fault::NoInstance))?;
        let has_session =
            self.unsent.as_ref().is_some_and(|http| http.headers().contains_key(mirror::SESSION));
        let response = self.follow_redirects(&replica).await;
        let (http::response::Parts { status, headers, .. }, body) =
            response.map_err(|error| self.failure(error.into()))?.into_parts();
        let Request { has_id, max_message, .. } = *self.request;
        let reader = BodyReader::new(body, is_sse(&headers), max_message, &self.transports.budget)
            .unpacking(Gunzip::for_reply(&headers));
        Ok(Box::new(Answer {
            instance: instance.clone(),
            fate: status::fate(status, has_id, has_session),
            session: session_id(&headers),
            cookies: None,
            head: Some(ReplyHead::new(status, headers)),
            content: Content::Stream(Messages::Http(reader.into())),
        }))
    }

    /// As the official clients do, within the origin. Clients' requests then go straight to the new
    /// path, so none has to be kept, or sent twice.
    async fn follow_redirects(
        &mut self,
        replica: &Replica,
    ) -> Result<Response<ReplyBody>, SendError> {
        for _ in 0..MAX_REDIRECTS {
            let spare = self.unsent.clone();
            let response = self.exchange(replica).await?;
            let Some(path) = redirected_path(replica, &response) else {
                return Ok(response);
            };
            replica.moved_to.store(Some(path.into()));
            self.unsent = spare;
        }
        self.exchange(replica).await
    }

    async fn exchange(&mut self, replica: &Replica) -> Result<Response<ReplyBody>, SendError> {
        self.address_to(replica);
        self.transports.pool.send(&self.replicas.upstream, replica, &mut self.unsent).await
    }

    fn address_to(&mut self, replica: &Replica) {
        let upstream = &self.replicas.upstream;
        if let Some(http) = &mut self.unsent {
            replica.target.address(http, replica.moved_to.load().as_deref().cloned());
            let has_own_host = match self.request.sender {
                Sender::Client(_) => upstream.headers.contains_key(header::HOST),
                Sender::Gateway(_) => http.headers().contains_key(header::HOST),
            };
            if !has_own_host {
                http.headers_mut().insert(header::HOST, replica.target.authority.clone());
            }
        }
    }

    fn failure(&self, fault: Fault) -> Failure {
        Failure { fault, maybe_sent: self.was_sent_before || self.unsent.is_none() }
    }
}

fn session_id(headers: &HeaderMap) -> Option<compact_str::CompactString> {
    Some(headers.get_all(mirror::SESSION).iter().next_back()?.to_str().ok()?.into())
}

fn redirected_path(replica: &Replica, response: &Response<ReplyBody>) -> Option<Uri> {
    let keeps_method = matches!(response.status().as_u16(), 307 | 308);
    let location = response.headers().get(header::LOCATION).filter(|_| keeps_method)?;
    let from = replica.target.full_url();
    let to = from.join(location.to_str().ok()?).ok().filter(|to| to.origin() == from.origin())?;
    to[url::Position::BeforePath..url::Position::AfterQuery].parse().ok()
}

/// Clients ignore a coding that they do not know, such as a misplaced `utf-8`.
fn is_compression(content_encoding: &HeaderValue) -> bool {
    let known = ["gzip", "x-gzip", "deflate", "br", "zstd", "compress"];
    let mut codings = content_encoding.to_str().unwrap_or_default().split(',');
    codings.any(|coding| known.iter().any(|known| coding.trim().eq_ignore_ascii_case(known)))
}

fn check_head(kind: RequestKind, replica: &Replica, status: StatusCode) -> Result<(), Fault> {
    if status == StatusCode::NOT_FOUND && kind.topic() == Some(Topic::Handshake) {
        replica.warn(
            "path",
            "the replica answered a handshake with 404; does its URL lack a path, such as /mcp?",
        );
    }
    if status.is_redirection() {
        let fix = "answered with a redirect; put the URL that it redirects to in `replicas` (often only a final slash differs)";
        return Err(replica.misbehaved("redirect", &fix));
    }
    if status == StatusCode::PROXY_AUTHENTICATION_REQUIRED {
        let fix = "is behind a proxy that answered 407; check the credentials in `proxy`";
        return Err(replica.misbehaved("proxy", &fix));
    }
    // Probes get the same, so it is no answer to this request.
    if matches!(status.as_u16(), 403..=405)
        && replica.health.is_down_with(Symptom::Unfit)
        && let Some(outage) = replica.outage()
    {
        return Err(Fault::Misbehaved(format!("is down: {}", outage.cause)));
    }
    if status.is_informational() {
        return Err(replica.misbehaved("upgrade", &"switched to another protocol"));
    }
    Ok(())
}

fn check_encoding(replica: &Replica, status: StatusCode, headers: &HeaderMap) -> Result<(), Fault> {
    let is_read = !matches!(status, StatusCode::ACCEPTED | StatusCode::NO_CONTENT);
    let mut codings = headers.get_all(header::CONTENT_ENCODING).iter().enumerate();
    if is_read
        && codings.any(|(nth, coding)| is_compression(coding) && (nth > 0 || !is_gzip(coding)))
    {
        let what = "sent an encoded reply, although the gateway asks for none";
        return Err(replica.misbehaved("encoding", &what));
    }
    Ok(())
}

impl From<SendError> for AttemptError {
    fn from(error: SendError) -> Self {
        match error {
            SendError::NotSent(_) | SendError::MaybeSent(_) => Self::OfReplica(error.into()),
            SendError::Exhausted(_) => {
                Self::Final(Failure { fault: error.into(), maybe_sent: false })
            }
        }
    }
}
