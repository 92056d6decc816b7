//! Whether the process has room for another request from this connection.

use http::Version;

use super::head::Head;
use super::peer::Peer;
use crate::gateway::{Exchange, Ran, Reason, Refusal, Remedy};

/// What a header takes in a map, beyond its text.
const LINE_BYTES: usize = 128;
/// A head up to this size is part of what every request is charged.
const USUAL_HEAD: usize = 4 << 10;

/// Counts the head, which has already been read, and refuses a connection that holds too much.
pub fn check(exchange: &Exchange, peer: &Peer, head: &Head<'_>) -> Result<(), Refusal> {
    let bytes = head_bytes(head);
    if bytes > USUAL_HEAD {
        exchange.hold(bytes);
        peer.transports.holder().largest_head.update(|largest| largest.max(head.size));
    }
    if let Some(limit) = peer.beyond_descriptors {
        let refusal = Reason::Unavailable.because(format_args!(
            "the gateway is at its limit of file descriptors ({limit}); try again shortly"
        ));
        return Err(refusal.with_remedy(Remedy::NewConnection));
    }
    if !exchange.budget().admits_request() {
        return Err(Refusal::budget_spent(&exchange.config.limits, Ran::No));
    }
    Ok(())
}

pub fn head_bytes(head: &Head<'_>) -> usize {
    // h2 unpacks a header into room for the worst case, which can be twice its size.
    let text = if head.parts.version == Version::HTTP_2 { 2 * head.size } else { head.size };
    text + LINE_BYTES * head.parts.headers.len()
}
