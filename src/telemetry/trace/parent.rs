//! The caller's place in a trace, in the W3C Trace Context format.

use http::{HeaderMap, HeaderValue};
use opentelemetry::trace::{SpanContext, SpanId, TraceFlags, TraceId};

use crate::mcp::message::Message;

/// The length that W3C asks every vendor to carry. A longer `tracestate` is left out of the span.
const LONGEST_STATE: usize = 512;

#[derive(Clone)]
pub struct Parent(SpanContext);

impl Parent {
    pub fn in_meta(message: &Message<'_>) -> Option<Self> {
        let text = |key| message.params.meta.get().ok()??.get(key).ok()??.as_str();
        Self::parse(&text("traceparent")?, text("tracestate").as_deref())
    }

    pub fn in_headers(headers: &HeaderMap) -> Option<Self> {
        let text = |name| headers.get(name)?.to_str().ok();
        Self::parse(text("traceparent")?, text("tracestate"))
    }

    /// `None` if `traceparent` is invalid: the request then starts a trace of its own.
    // The SDK's propagator would take ids of any length, and join traces that others reject.
    pub fn parse(traceparent: &str, tracestate: Option<&str>) -> Option<Self> {
        let mut fields = traceparent.trim_ascii().split('-');
        let [version] = unhex(fields.next()?)?;
        let trace = TraceId::from_bytes(unhex(fields.next()?)?);
        let span = SpanId::from_bytes(unhex(fields.next()?)?);
        let [flags] = unhex(fields.next()?)?;
        // Only later versions may add fields.
        if version == 0xff || (version == 0 && fields.next().is_some()) {
            return None;
        }
        let state = tracestate
            .filter(|state| state.len() <= LONGEST_STATE)
            .and_then(|state| state.parse().ok());
        let flags = TraceFlags::new(flags) & TraceFlags::SAMPLED;
        let context = SpanContext::new(trace, span, flags, true, state.unwrap_or_default());
        context.is_valid().then_some(Self(context))
    }

    pub fn shares_trace_with(&self, other: &Self) -> bool {
        self.0.trace_id() == other.0.trace_id()
    }

    pub fn is_same_span(&self, other: &Self) -> bool {
        self.shares_trace_with(other) && self.0.span_id() == other.0.span_id()
    }

    /// `None` if there is no state, or a header cannot hold it.
    pub fn tracestate(&self) -> Option<HeaderValue> {
        let state = self.0.trace_state().header();
        (!state.is_empty() && state.is_ascii()).then_some(state)?.try_into().ok()
    }
}

impl From<Parent> for SpanContext {
    fn from(parent: Parent) -> Self {
        parent.0
    }
}

/// Exactly `N` bytes, in lower case.
fn unhex<const N: usize>(field: &str) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    hex::decode_to_slice(field, &mut bytes).ok()?;
    // The decoder also takes capitals, and a `0x` in front.
    field.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f')).then_some(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    const TRACE: &str = "5d1c0ffee0ddba11ca11ab1e0f1e1d00";
    const SPAN: &str = "00c0ffee00c0ffee";

    #[test]
    fn a_later_version_may_add_fields_and_flags() {
        let text = format!("01-{TRACE}-{SPAN}-09-more");
        let Parent(context) = Parent::parse(&text, None).unwrap();
        assert_eq!(context.trace_id().to_string(), TRACE);
        assert_eq!(context.span_id().to_string(), SPAN);
        assert_eq!(context.trace_flags(), TraceFlags::SAMPLED);
    }

    #[test]
    fn an_invalid_traceparent_is_no_parent() {
        for text in [
            String::new(),
            format!("00-{TRACE}-{SPAN}"),
            format!("00-{TRACE}-{SPAN}-01-more"),
            format!("ff-{TRACE}-{SPAN}-01"),
            format!("00-{}-{SPAN}-01", &TRACE[2..]),
            format!("00-{}-{SPAN}-01", TRACE.to_uppercase()),
            format!("0x00-{TRACE}-{SPAN}-01"),
            format!("00-0x{TRACE}-{SPAN}-01"),
            format!("00-{:032}-{SPAN}-01", 0),
            format!("00-{TRACE}-{:016}-01", 0),
            format!("00-{TRACE}-{SPAN}-é"),
        ] {
            assert!(Parent::parse(&text, None).is_none(), "{text}");
        }
    }

    #[test]
    fn a_bad_tracestate_is_dropped_and_the_parent_kept() {
        let kept = |state: &str| {
            let parent = Parent::parse(&format!("00-{TRACE}-{SPAN}-01"), Some(state));
            parent.unwrap().0.trace_state().header()
        };
        assert_eq!(kept("a=1, b=2"), "a=1,b=2");
        assert_eq!(kept("no pair"), "");
        assert_eq!(kept(&format!("a={0},b={0},c={0}", "x".repeat(200))), "");
    }
}
