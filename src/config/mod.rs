//! TOML to a validated, immutable snapshot.

pub mod auth;
mod command;
mod credentials;
mod decode;
mod error;
mod file;
mod forwarding;
mod hook;
mod include;
mod input_schema;
mod inputs;
mod lint;
mod loader;
mod neighbours;
mod offer;
mod paths;
mod redact;
mod routing;
mod rules;
mod service;
mod snapshot;
mod source;
mod store;
mod target;
mod test;
mod tls;
mod tool;
mod translation;
mod typos;
mod upstream;
mod values;

pub use auth::Auth;
pub use command::{Command, ProcessTable};
pub use credentials::{SHORTEST_SECRET, hide_secrets, holds_key, looks_like_key};
pub use error::ConfigError;
pub use file::{Ids, Limits, Mode, Probe, Refusals, Timeouts, WhenFull, schema};
pub use forwarding::{is_twin, stops_either_way, stops_request};
pub use hook::{Hook, HookFormat, Phase};
pub use inputs::{Inputs, read_file, read_text};
pub use loader::Purpose;
pub use offer::Offer;
pub use paths::{GuardedUpstream, PathConfig};
pub use routing::{observer, route};
pub use snapshot::{Config, Process};
pub use store::{
    ApprovalTerms, Approver, Limit, Once, Per, Quota, RedisServer, Storage, StoreLocation,
};
pub use target::Target;
pub use test::{ExpectedApproval, Test, TrialCall};
pub use typos::{find_possible_typos, find_typos};
pub use upstream::Upstream;
pub use values::{Address, check_name, http_url, is_reserved_header};
