//! The kit that every area shares: the real binary, a client, and upstreams that misbehave on request.

mod answer;
mod ca;
mod client;
mod gateway;
mod log;
mod mock;
mod process;
mod reply;
mod request;

pub use answer::{Answer, Feed, Seen, event};
pub use ca::{Ca, Identity};
pub use client::Client;
pub use gateway::{Gateway, Outcome, Setup, mcpgate};
pub use log::{Log, eventually, within};
pub use mock::Mock;
pub use process::{Process, Signal};
pub use reply::{Reply, Stream};
pub use request::{LEGACY, MODERN, Request};
