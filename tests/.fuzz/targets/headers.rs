//! Headers that have a grammar of their own: a challenge, cookies and `traceparent`.

#![no_main]
#![allow(dead_code)]

#[path = "../../../src/upstream/challenge.rs"]
mod challenge;
#[path = "../../../src/upstream/http/cookies.rs"]
mod cookies;
#[path = "../../../src/telemetry/trace/parent.rs"]
mod parent;

use http::{HeaderMap, HeaderName, HeaderValue, header};
use mcpgate_fuzz::mcp;
use opentelemetry::trace::SpanContext;

libfuzzer_sys::fuzz_target!(|text: &str| {
    check_challenge(text);
    check_cookies(text);
    check_parent(text);
});

fn check_challenge(text: &str) {
    challenge::parameters(&lines(header::WWW_AUTHENTICATE, text), "scope").for_each(drop);

    // Nothing inside a quoted value passes for a parameter.
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        let realm = text.replace('\\', r"\\").replace('"', r#"\""#);
        let sent = lines(header::WWW_AUTHENTICATE, &format!(r#"Bearer realm="{realm}", scope=a"#));
        assert!(challenge::parameters(&sent, "scope").eq(["a"]));
    }
}

fn check_cookies(text: &str) {
    let Some(kept) = cookies::set_by(&lines(header::SET_COOKIE, text)) else { return };
    assert!(kept.len() <= 2048 && HeaderValue::from_str(&kept).is_ok());
    let mut names: Vec<_> = kept.split("; ").map(|pair| pair.split_once('=').unwrap().0).collect();
    names.sort_unstable();
    assert!(names.windows(2).all(|pair| pair[0] != pair[1]));
}

fn check_parent(text: &str) {
    let (sent, state) = text.split_once('\n').map_or((text, None), |it| (it.0, Some(it.1)));
    let Some(parent) = parent::Parent::parse(sent, state) else { return };
    assert!(parent.tracestate().is_none_or(|state| state.len() <= 512));
    let context = SpanContext::from(parent);
    let ids = format!("-{}-{}-", context.trace_id(), context.span_id());
    assert!(sent.trim_ascii()[2..].starts_with(&ids));
}

fn lines(name: HeaderName, text: &str) -> HeaderMap {
    let values = text.split('\n').take(2048).filter_map(|line| line.parse().ok());
    values.map(|value| (name.clone(), value)).collect()
}
