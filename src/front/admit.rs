//! Whether a request may be read at all, and who sends it.

use std::rc::Rc;
use std::sync::Arc;

use bytesize::ByteSize;
use http::{HeaderMap, HeaderValue, Method, Response};

use super::head::Head;
use super::peer::Peer;
use super::response::Body;
use super::{challenge, connect, cors, metadata, room};
use crate::auth::{Authenticator, Credentials};
use crate::config::{WhenFull, is_twin};
use crate::gateway::{Context, Endpoint, Exchange, Reason, Refusal, Remedy, Snapshot};
use crate::mcp::media::is_media;
use crate::mcp::mirror::SingleHeader;
use crate::policy::Caller;

pub enum Admission {
    Call(Context, Arc<Endpoint>),
    /// It was not for an upstream's MCP endpoint.
    Answered(Box<Response<Body>>),
}

pub async fn admit(
    exchange: &Rc<Exchange>,
    mut snapshot: Arc<Snapshot>,
    peer: &Peer,
    head: &Head<'_>,
    has_allowed_origin: bool,
) -> Result<Admission, Refusal> {
    room::check(exchange, peer, head)?;
    let (worker, config) = (exchange.worker(), &exchange.config);
    if config.audit.when_full == WhenFull::Wait && worker.audit.is_full() {
        // The wait may outlast a reload.
        drop(snapshot);
        Box::pin(worker.audit.room()).await;
        snapshot = worker.shared.snapshot.load_full();
    }
    check_capacity(exchange, peer, head)?;
    check_host(exchange, peer, head)?;

    let Some(endpoint) = snapshot.endpoint(head.parts.uri.path()) else {
        if let Some(page) = Box::pin(connect::serve(&snapshot, head.parts)).await {
            return Ok(answered(exchange, page));
        }
        return Box::pin(metadata::serve(exchange, &snapshot, head.parts))
            .await
            .map(|response| answered(exchange, response));
    };
    cors::check_origin(head, has_allowed_origin)?;
    match head.parts.method {
        Method::POST | Method::GET | Method::DELETE => {}
        Method::OPTIONS => return Ok(answered(exchange, cors::preflight(&head.parts.headers))),
        _ => return Err(Reason::MethodNotAllowed.because("send MCP messages with POST")),
    }
    let caller = match &snapshot.authenticator {
        Some(authenticator) => Some(identify(authenticator, exchange, endpoint, peer, head).await?),
        None => None,
    };
    caller.iter().for_each(|caller| exchange.record.caller(caller));
    // After the challenge, which some clients fetch with a bare POST.
    if head.parts.method == Method::POST {
        check_media(head)?;
    }
    Ok(Admission::Call(
        Context { exchange: exchange.clone(), mount: endpoint.mount.clone(), caller },
        endpoint.clone(),
    ))
}

/// Any other X-API-Key is meant for an upstream.
pub fn withhold_own_keys(exchange: &Exchange, headers: &mut HeaderMap) {
    let snapshot = exchange.worker().shared.snapshot.load();
    let Some(authenticator) = &snapshot.authenticator else {
        return;
    };
    let own = headers.iter().filter(|(name, value)| {
        is_twin(name.as_str(), "x-api-key") && authenticator.is_api_key(value)
    });
    for name in own.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
        headers.remove(name);
    }
}

fn answered(exchange: &Exchange, response: Response<Body>) -> Admission {
    exchange.record.allowed();
    Admission::Answered(Box::new(response))
}

fn check_capacity(exchange: &Exchange, peer: &Peer, head: &Head<'_>) -> Result<(), Refusal> {
    if let Some(limit) = peer.beyond_limit {
        let refusal = Reason::Unavailable.because(format_args!(
            "the gateway is at limits.connections ({limit}); try again shortly"
        ));
        return Err(refusal.with_remedy(Remedy::NewConnection));
    }
    let limit = exchange.config.limits.header_size.0;
    if head.size > limit {
        let message = format_args!(
            "the headers are larger than limits.header_size ({})",
            ByteSize(limit as u64)
        );
        return Err(Reason::TooLarge.because(message).with_remedy(Remedy::SmallerHeaders));
    }
    Ok(())
}

/// Stops DNS rebinding, by which a web page reaches a loopback listener under the page's own name.
fn check_host(exchange: &Exchange, peer: &Peer, head: &Head<'_>) -> Result<(), Refusal> {
    head.check_host_syntax().map_err(|problem| Reason::Malformed.because(problem))?;
    if !peer.reached_loopback_listener
        || head.is_for_loopback()
        || head.is_for_public_url(&exchange.config)
    {
        return Ok(());
    }
    Err(Reason::BadOrigin.because(
        "this gateway listens on loopback and does not serve that Host; name it in `public_url`",
    ))
}

fn check_media(head: &Head<'_>) -> Result<(), Refusal> {
    let is_utf8 = |value: &HeaderValue| {
        let parameters = value
            .to_str()
            .unwrap_or_default()
            .split(';')
            .filter_map(|parameter| parameter.split_once('='));
        let mut charsets =
            parameters.filter(|(name, _)| name.trim().eq_ignore_ascii_case("charset"));
        charsets.all(|(_, charset)| {
            ["utf-8", "utf8"]
                .iter()
                .any(|utf8| charset.trim().trim_matches('"').eq_ignore_ascii_case(utf8))
        })
    };
    match head.content_type {
        _ if head.is_encoded => {
            Err(Reason::UnsupportedMedia.because("send the body without a Content-Encoding"))
        }
        SingleHeader::One(only) if is_media(only, "application/json") && is_utf8(only) => Ok(()),
        _ => Err(Reason::UnsupportedMedia
            .because("send the body as Content-Type: application/json, in UTF-8")),
    }
}

async fn identify(
    authenticator: &Authenticator,
    exchange: &Exchange,
    endpoint: &Endpoint,
    peer: &Peer,
    head: &Head<'_>,
) -> Result<Arc<Caller>, Refusal> {
    let authorization = only("Authorization", head.authorization)?;
    let api_key = match authenticator.takes_api_keys() {
        true => only("X-API-Key", head.api_key)?,
        false => None,
    };
    let sent = Credentials { authorization, api_key, certificate: peer.certificate.as_ref() };
    let seen = &exchange.worker().token_cache;
    let caller = authenticator.identify(sent, &endpoint.mount.resource, seen).await;
    caller.map_err(|rejection| challenge::unauthenticated(&exchange.config, endpoint, rejection))
}

fn only<'a>(name: &str, header: SingleHeader<'a>) -> Result<Option<&'a HeaderValue>, Refusal> {
    match header {
        SingleHeader::Absent => Ok(None),
        SingleHeader::One(value) => Ok(Some(value)),
        SingleHeader::Repeated => {
            Err(Reason::Malformed
                .because(format_args!("the {name} header is repeated; send it once")))
        }
    }
}
