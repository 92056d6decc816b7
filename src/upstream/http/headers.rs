//! Which headers cross the gateway. A map belongs to one message, so none is shared or grows.

use http::{HeaderMap, HeaderName, HeaderValue, header};

use super::replica::Replica;
use crate::config::{Upstream, is_twin, stops_either_way, stops_request};
use crate::mcp::media::JSON;
use crate::mcp::method::Topic;
use crate::mcp::mirror::{self, REQUEST_ID};
use crate::net::USER_AGENT;
use crate::upstream::request::{Forwarded, RequestKind};

/// Of a list field's distinct lines, this many of the last are kept.
const MAX_LIST_LINES: usize = 16;
/// hyper reads the client connection's next request into the reply's map.
const MAX_REUSED_LINES: usize = 24;
const IDENTITY: HeaderValue = HeaderValue::from_static("identity");
/// Unlike `USER_AGENT`, so that a server can tell a client's request from the gateway's own.
const RELAY_AGENT: HeaderValue =
    HeaderValue::from_static(concat!("mcpgate-relay/", env!("CARGO_PKG_VERSION")));

/// Makes the client's `headers` into the upstream's, but for Host, which depends on the replica.
pub fn for_upstream(
    upstream: &Upstream,
    kind: RequestKind,
    forwarded: &Forwarded<'_>,
    headers: &mut HeaderMap,
) {
    let is_ours = |name: &str| {
        stops_request(name)
            || !upstream.forwarding.admits(name)
            || upstream.caller_header.as_ref().is_some_and(|ours| is_twin(ours.as_str(), name))
    };
    // CGI-style servers read `X_Caller` as `X-Caller`.
    let poses_as_ours = |name: &str| {
        let twin = name.replace('_', "-");
        stops_request(&twin)
            || upstream.headers.contains_key(&twin)
            || twin.starts_with("mcp-") && !name.starts_with("mcp-param-")
    };
    // With nothing in the body to hold it to, `Mcp-Name` would only mislead.
    let has_name =
        kind.method().is_some_and(|method| method.has_name() || method.topic == Topic::Extension);
    // One pass over a request's few headers is cheaper than a look-up for each.
    let [mut has_type, mut has_coding, mut has_agent, mut has_connection] = [false; 4];
    headers.retain(|name, value| {
        match name.as_str() {
            "mcp-protocol-version" | "mcp-method" | "accept" => {}
            // Replaced, which is cheaper than removed and added.
            "host" | "x-request-id" => {}
            "mcp-name" => return has_name,
            "content-length" => return false,
            "content-type" if kind.has_body() => (*value, has_type) = (JSON, true),
            "accept-encoding" => (*value, has_coding) = (IDENTITY, true),
            "connection" => has_connection = true,
            other if is_ours(other) || other.contains('_') && poses_as_ours(other) => return false,
            other => has_agent |= other == "user-agent",
        }
        true
    });
    if has_connection {
        let is_for_this_hop = |name: &HeaderName| {
            !matches!(
                name.as_str(),
                "mcp-protocol-version"
                    | "mcp-method"
                    | "mcp-name"
                    | "content-type"
                    | "accept-encoding"
            )
        };
        let mut stopped = nominated(headers);
        stopped.retain(is_for_this_hop);
        headers.retain(|name, _| name != header::CONNECTION && !stopped.contains(name));
        has_agent &= !stopped.contains(&header::USER_AGENT);
    }

    let route = forwarded.route;
    if let Some(name) = &route.edited_name
        && let Some(mirrored) = headers.get_mut(mirror::NAME)
    {
        *mirrored = mirror::encode(name);
    }
    headers.append(header::VIA, const { HeaderValue::from_static("1.1 mcpgate") });
    let mut set = |name: HeaderName, value: HeaderValue| drop(headers.insert(name, value));
    // Firewalls refuse a request that has none.
    if !has_agent {
        set(header::USER_AGENT, RELAY_AGENT);
    }
    if !has_coding {
        set(header::ACCEPT_ENCODING, IDENTITY);
    }
    set(REQUEST_ID, forwarded.request_id.to_header());
    if kind.has_body() && !has_type {
        set(header::CONTENT_TYPE, JSON);
    }
    if let Some(parent) = &forwarded.traceparent {
        set(HeaderName::from_static("traceparent"), parent.clone());
    }
    if let Some(Ok(session)) = route.session.as_deref().map(HeaderValue::from_str) {
        set(mirror::SESSION, session);
    }
    if let Some(Ok(id)) = route.last_event_id.as_deref().map(HeaderValue::from_bytes) {
        set(mirror::LAST_EVENT_ID, id);
    }
    for (name, value) in &upstream.headers {
        set(name.clone(), value.clone());
    }
    if let Some((name, caller)) = upstream.caller_header.as_ref().zip(forwarded.caller) {
        set(name.clone(), mirror::encode(caller));
    }
    if let Some(Ok(version)) = route.version.as_deref().map(HeaderValue::from_str) {
        set(mirror::VERSION, version);
    }
    if let Some(cookies) = &route.cookies {
        let own = upstream.headers.get(header::COOKIE).map(|own| [own.as_bytes(), b"; "].concat());
        let all = HeaderValue::from_bytes(&[&own.unwrap_or_default(), cookies.as_bytes()].concat());
        all.into_iter().for_each(|all| set(header::COOKIE, all));
    }
}

/// Adds what any client would send, and the upstream's `headers`, to those that are already set.
pub fn for_own_request(upstream: &Upstream, has_body: bool, headers: &mut HeaderMap) {
    let usual = [
        (header::USER_AGENT, HeaderValue::from_static(USER_AGENT)),
        (header::ACCEPT_ENCODING, IDENTITY),
        (header::ACCEPT, HeaderValue::from_static("application/json, text/event-stream")),
    ];
    let own = std::mem::replace(headers, HeaderMap::from_iter(usual));
    headers.extend(has_body.then_some((header::CONTENT_TYPE, JSON)));
    headers.extend(upstream.headers.clone());
    headers.extend(own);
}

pub fn for_client(replica: &Replica, passes_authorization: bool, mut sent: HeaderMap) -> HeaderMap {
    let nominated = nominated(&sent);
    let passes = |name: &HeaderName| match name.as_str() {
        "content-type" => true,
        "content-length" => false,
        "www-authenticate" if !passes_authorization => false,
        text => !stops_reply(text) && !nominated.contains(name),
    };
    // Editing the map is cheaper than building another, but a large one must not be kept.
    if sent.len() == sent.keys_len() && sent.len() <= MAX_REUSED_LINES {
        sent.retain(|name, _| passes(name));
        return sent;
    }
    let mut headers = HeaderMap::new();
    for (name, value) in sent.iter().filter(|(name, _)| passes(name) && !is_list(name.as_str())) {
        headers.insert(name, value.clone());
    }
    for name in sent.keys().filter(|name| **name != header::SET_COOKIE) {
        let lines = sent.get_all(name);
        let count = lines.iter().count();
        if count > if is_list(name.as_str()) { MAX_LIST_LINES } else { 1 } {
            let problem =
                "only the last is passed on, since the others may be from earlier clients' replies";
            replica.warn(
                "headers",
                format_args!("the replica sent {count} lines of the header {name}; {problem}"),
            );
        }
        if is_list(name.as_str()) && passes(name) {
            append_distinct(
                &mut headers,
                name,
                lines.iter().skip(count.saturating_sub(MAX_LIST_LINES)),
            );
        }
    }
    headers
}

fn append_distinct<'a>(
    headers: &mut HeaderMap,
    name: &HeaderName,
    lines: impl Iterator<Item = &'a HeaderValue>,
) {
    for line in lines {
        if !headers.get_all(name).iter().any(|kept| kept == line) {
            headers.append(name, line.clone());
        }
    }
}

/// The headers that `Connection` marks as being for one hop.
fn nominated(headers: &HeaderMap) -> Vec<HeaderName> {
    let lines = headers.get_all(header::CONNECTION).iter().filter_map(|line| line.to_str().ok());
    let names = lines.flat_map(|line| line.split(',')).map(str::trim);
    let names = names.filter(|name| !name.eq_ignore_ascii_case("keep-alive"));
    names.take(MAX_LIST_LINES * 4).filter_map(|name| name.parse().ok()).collect()
}

fn stops_reply(name: &str) -> bool {
    stops_either_way(name)
        || name.starts_with("access-control-")
        || matches!(
            name,
            "etag"
            // A browser would apply these to the gateway's origin, and so to every other upstream.
            | "set-cookie" | "set-cookie2" | "alt-svc" | "strict-transport-security" | "public-key-pins" | "public-key-pins-report-only"
            | "expect-ct" | "clear-site-data" | "nel" | "report-to" | "reporting-endpoints" | "accept-ch"
            | "critical-ch" | "origin-agent-cluster" | "origin-trial" | "service-worker-allowed"
            | "set-login" | "use-as-dictionary" | "timing-allow-origin" | "refresh"
        )
}

/// The reply fields that HTTP defines as lists.
fn is_list(name: &str) -> bool {
    matches!(
        name,
        "accept"
            | "accept-encoding"
            | "accept-ranges"
            | "allow"
            | "authentication-info"
            | "cache-control"
            | "content-language"
            | "content-security-policy"
            | "link"
            | "pragma"
            | "vary"
            | "via"
            | "warning"
            | "www-authenticate"
    )
}
