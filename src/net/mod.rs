//! What connections share: whom to trust, how they write, and the HTTP client.

mod abrupt_close;
mod connect;
mod fetch;
mod http;
pub mod listener;
mod pinned;
mod proxy;
mod service;
mod signal;
mod socket;
mod tls;
mod write_batcher;

pub use self::abrupt_close::AllowAbruptClose;
pub use self::fetch::fetch;
pub use self::http::{HeadLimits, HttpConnection, SendError, USER_AGENT};
pub use self::proxy::Proxy;
pub use self::service::{Service, ServicePool};
pub use self::signal::Signal;
pub use self::socket::{Io, client_network, dial, explain, is_loopback};
pub use self::tls::{authorities, certificates, crypto, secure, trust};
pub use self::write_batcher::{SocketWatch, WriteBatcher};
