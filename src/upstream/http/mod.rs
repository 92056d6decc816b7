//! Streamable HTTP: replicas, connections to them, and what their statuses and headers mean.

pub mod connect;
pub mod cookies;
pub mod deliver;
pub mod dns;
pub mod events;
pub mod gzip;
pub mod headers;
pub mod health;
mod management;
pub mod metadata;
mod monitor;
pub mod open;
pub mod pool;
pub mod probe;
pub mod probe_reply;
pub mod replica;
pub mod replicas;
pub mod send;
pub mod status;
pub mod transport;
pub mod with_token;
