//! Drives the state machines of `mcp::translate`, so that an upstream looks to the pipeline like one
//! of the client's era. Each direction is a [`Hop`] over another, so they compose.

mod backoff;
mod call_limit;
mod error;
mod hop;
mod inbound;
mod respond;
mod to_legacy;
mod to_modern;
mod translator;

pub use self::hop::{Hop, Outbound, PendingAnswer};
pub use self::translator::Translator;
