//! Sending a message to an upstream, whatever carries it, and reading what comes back.

mod answer;
mod backend;
mod challenge;
mod credential;
mod downstream;
mod failure;
mod http;
mod instance;
mod instance_state;
mod management;
mod message;
mod obstacle;
mod request;
mod stdio;
mod translate;
mod transports;

pub use self::answer::{Answer, Content, Fate, Messages, ReplyHead};
pub use self::backend::Backend;
pub use self::credential::account::changes::POLL_INTERVAL as REVOCATION_POLL;
pub use self::credential::account::connections::ConnectionSummary;
pub use self::credential::connect::flow::{Consent, Flow};
pub use self::credential::connect::link::{ConnectLink, LONGEST_LIFE as LONGEST_VISIT, Visit};
pub use self::credential::connect::pages::ConnectPage;
pub use self::credential::connect::registration::client_document;
pub use self::credential::connect::stop::Stop;
pub use self::credential::error::CredentialError;
pub use self::credential::oauth::authorization::Callback;
pub use self::credential::source::Credential;
pub use self::downstream::{CallEnd, Downstream, Origin};
pub use self::failure::{Failure, Fault};
pub use self::http::health::Outage;
pub use self::http::metadata::{RESOURCE_METADATA, WellKnown};
pub use self::http::open::CONNECTION_BYTES;
pub use self::http::replica::Replica;
pub use self::instance::Instance;
pub use self::message::RawMessage;
pub use self::obstacle::Obstacle;
pub use self::request::{
    Affinity, ClientSide, Forwarded, LazyRoute, Request, RequestKind, Route, Sender,
};
pub use self::stdio::pool::ProcessCounts;
pub use self::transports::Transports;
