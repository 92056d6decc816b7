//! The first stage: parse the body once, and hold the headers to it.

use http::HeaderMap;
use serde_json::json;

use super::audited;
use super::exchange::Exchange;
use super::refusal::{Reason, Refusal};
use super::request::{Request, Requester, Verb};
use super::round::Round;
use crate::buffer::Buffer;
use crate::mcp::json::{Error, Raw, Text};
use crate::mcp::message::{self, Message, Shape, VERSION_KEY};
use crate::mcp::method::{Method, Topic};
use crate::mcp::mirror::{self, Mirror};
use crate::mcp::{Era, MODERN_VERSION, code};
use crate::telemetry::trace::Parent;
use crate::text::truncated;

/// A request that every parser reads one way, and whose headers say the same.
pub struct Verified<'a> {
    pub era: Era,
    pub intent: Intent<'a>,
    pub message: &'a Message<'a>,
    pub body: &'a Buffer,
    pub headers: &'a HeaderMap,
    pub round: Option<&'a Round>,
    _only_made_here: (),
}

pub enum Intent<'a> {
    /// A request, or with no id a notification.
    Call {
        method: &'static Method,
        method_name: Text<'a>,
        id: Option<Raw<'a>>,
        name: Option<Text<'a>>,
    },
    /// A legacy client's answer to a server's own request.
    Response,
    OpenStream,
    EndSession,
}

/// `message` is empty room to read the body into.
pub fn verify<'a>(
    exchange: &Exchange,
    Request { verb, headers, body, round }: &'a Request,
    message: &'a mut Message<'a>,
    requester: &mut Requester,
) -> Result<Verified<'a>, Refusal> {
    let read = if *verb == Verb::Send { message.read(&body.bytes, 0) } else { Ok(()) };
    exchange.trace(|| trace_parent(read.is_ok().then_some(message), headers));
    exchange.record.verb(*verb);
    read?;
    let (era, intent) = match verb {
        Verb::Send => read_message(exchange, message, headers, requester)?,
        Verb::OpenStream => (session_era(exchange, headers)?, Intent::OpenStream),
        Verb::EndSession => (session_era(exchange, headers)?, Intent::EndSession),
    };
    Ok(Verified {
        era,
        intent,
        message,
        body,
        headers,
        round: round.as_deref(),
        _only_made_here: (),
    })
}

pub fn check_era(method: &Method, era: Era) -> Result<(), Refusal> {
    if method.exists_in(era) {
        return Ok(());
    }
    Err(Reason::UnknownMethod.because(format_args!(
        "{} is not a method of the protocol version that this request uses",
        method.name
    )))
}

fn read_message<'a>(
    exchange: &Exchange,
    message: &Message<'a>,
    headers: &HeaderMap,
    requester: &mut Requester,
) -> Result<(Era, Intent<'a>), Refusal> {
    let shape = message.shape();
    let is_response = matches!(shape, Ok(Shape::Success { .. } | Shape::Failure { .. }));
    let own_id =
        message.envelope.id.get().ok().flatten().filter(|id| !is_response && message::is_id(*id));
    requester.id = own_id.map(|id| id.text().into());
    own_id.into_iter().for_each(|id| exchange.record.id(id.text()));

    let call = match shape? {
        Shape::Request { method, id } => Some((method, Some(id))),
        Shape::Notification { method } => Some((method, None)),
        Shape::Success { .. } | Shape::Failure { .. } => None,
        Shape::Other => return Err(Error::Expected("method", "present").into()),
    };
    require(message.is_json_rpc_2()?, "jsonrpc", "\"2.0\"")?;
    let Some((method_name, id)) = call else {
        exchange.record.answer();
        return Ok((response_era(exchange, headers)?, Intent::Response));
    };
    let method = Method::named(&method_name.value);
    exchange.record.method(method, &method_name.value);
    require(id.is_none() || own_id.is_some(), "id", "a string or a number, of 4 KiB at most")?;
    require(id.is_none() || !method.is_notification(), "id", "absent from a notification")?;
    require(message.envelope.params.given()?.is_none_or(Raw::is_object), "params", "an object")?;
    require(message.params.meta.given()?.is_none_or(Raw::is_object), "params._meta", "an object")?;
    let token = message.meta.progress_token.given()?;
    require(
        token.is_none_or(message::is_id),
        "params._meta.progressToken",
        "a string or a number",
    )?;

    let mirror = Mirror::of(headers)?;
    let era = call_era(exchange, message, &mirror, method, id.is_some())?;
    (requester.era, requester.calls_tool) = (Some(era), method.topic == Topic::Tool);
    let is_required = era == Era::Modern && id.is_some();
    compare("Mcp-Method", mirror.method, &method_name.value, is_required)?;
    check_era(method, era)?;

    let name = match method.topic {
        Topic::Tool | Topic::Prompt => Some(message.params.name.string("params.name")?),
        Topic::Resource | Topic::Unsubscribe => Some(message.params.uri.string("params.uri")?),
        Topic::Task => Some(message.params.task_id.string("params.taskId")?),
        _ => None,
    };
    // A task's ticket is a credential.
    let shown = name.as_ref().filter(|_| method.topic != Topic::Task);
    exchange.record.name(shown.map(|name| &*name.value));
    if matches!(method.topic, Topic::Tool | Topic::Prompt) {
        message.params.arguments.get()?;
    }
    audited::note(exchange, message, method.topic);

    if let Some(name) = &name {
        compare("Mcp-Name", mirror.name.as_deref(), &name.value, is_required)?;
    } else if let (Topic::Extension, Some(header)) = (method.topic, &mirror.name) {
        compare_extension_name(message, header)?;
    }
    Ok((era, Intent::Call { method, method_name, id, name }))
}

fn call_era(
    exchange: &Exchange,
    message: &Message<'_>,
    mirror: &Mirror<'_>,
    method: &Method,
    has_id: bool,
) -> Result<Era, Refusal> {
    let in_body = message.meta.version.optional_string("params._meta's protocol version")?;
    let in_body = in_body.as_ref().map(|version| &*version.value);
    if method.topic == Topic::Handshake && Era::of(in_body) == Era::Legacy {
        let asked = message
            .envelope
            .params
            .get()?
            .map(|params| params.get("protocolVersion"))
            .transpose()?;
        return accept_era(exchange, Era::Legacy, asked.flatten().and_then(Raw::as_str).as_deref());
    }
    let era = if Era::of(in_body) == Era::Modern { Era::Modern } else { Era::of(mirror.version) };
    accept_era(exchange, era, in_body.or(mirror.version))?;
    let is_required = era == Era::Modern && has_id;
    match in_body {
        Some(version) => compare("MCP-Protocol-Version", mirror.version, version, is_required)?,
        None if is_required => {
            let message = format_args!("a modern request needs \"{VERSION_KEY}\" in params._meta");
            return Err(Reason::Malformed.because(message).with_code(code::INVALID_PARAMS));
        }
        None => {}
    }
    Ok(era)
}

fn response_era(exchange: &Exchange, headers: &HeaderMap) -> Result<Era, Refusal> {
    let mirror = Mirror::of(headers)?;
    if mirror.method.is_some() || mirror.name.is_some() {
        return Err(Reason::HeaderMismatch
            .because("the body is a response, which has no Mcp-Method or Mcp-Name"));
    }
    match accept_era(exchange, Era::of(mirror.version), mirror.version)? {
        Era::Legacy => Ok(Era::Legacy),
        Era::Modern => {
            Err(Reason::Malformed.because("a modern client sends only requests and notifications"))
        }
    }
}

fn session_era(exchange: &Exchange, headers: &HeaderMap) -> Result<Era, Refusal> {
    let version = mirror::text(headers, &mirror::VERSION)?;
    if !exchange.config.legacy_clients
        || Era::of(version) == Era::Modern
        || !headers.contains_key(mirror::SESSION)
    {
        return Err(Reason::MethodNotAllowed
            .because("GET and DELETE belong to a legacy session; send MCP messages with POST"));
    }
    accept_era(exchange, Era::Legacy, version)
}

fn accept_era(exchange: &Exchange, era: Era, version: Option<&str>) -> Result<Era, Refusal> {
    exchange.record.protocol(version);
    if era == Era::Modern || exchange.config.legacy_clients || exchange.is_rehearsal() {
        return Ok(era);
    }
    // The specification reads a missing version as the one from before the header.
    let requested = truncated(version.unwrap_or("2025-03-26"));
    let refusal = Reason::UnsupportedVersion
        .because(format_args!("this gateway serves only protocol {MODERN_VERSION} and later"));
    Err(refusal
        .with_data("supported", json!([MODERN_VERSION]))
        .with_data("requested", requested.as_str().into()))
}

fn compare(
    header: &str,
    sent: Option<&str>,
    in_body: &str,
    is_required: bool,
) -> Result<(), Refusal> {
    let agrees = sent.map_or(!is_required, |sent| sent == in_body);
    if agrees { Ok(()) } else { Err(mismatch(header, sent, in_body)) }
}

fn mismatch(header: &str, sent: Option<&str>, in_body: &str) -> Refusal {
    let problem = sent.map_or("is missing".into(), |sent| format!("says {:?}", truncated(sent)));
    let message = format_args!(
        "the {header} header {problem}, but the body says {:?}; they must agree",
        truncated(in_body)
    );
    Reason::HeaderMismatch.because(message)
}

/// An extension says for itself what its `Mcp-Name` mirrors. By custom that is `name` or `uri`.
fn compare_extension_name(message: &Message<'_>, header: &str) -> Result<(), Refusal> {
    let candidates = [message.params.name.get()?, message.params.uri.get()?];
    let candidates: Vec<_> = candidates.into_iter().flatten().filter_map(Raw::as_str).collect();
    match candidates.iter().find(|candidate| *candidate == header).or(candidates.first()) {
        Some(in_body) => compare("Mcp-Name", Some(header), in_body, false),
        None => Ok(()),
    }
}

fn require(holds: bool, path: &'static str, expected: &'static str) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(Error::Expected(path, expected)) }
}

/// `_meta` comes first: it names the MCP operation, and the header only the HTTP request.
fn trace_parent(message: Option<&Message<'_>>, headers: &HeaderMap) -> Option<Parent> {
    message.and_then(Parent::in_meta).or_else(|| Parent::in_headers(headers))
}
