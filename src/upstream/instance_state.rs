//! What every transport tells of one running copy of an upstream.

use std::any::Any;
use std::fmt::{Arguments, Display};
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use super::failure::Fault;
use super::http::health::Outage;
use super::stdio::pool::ProcessCounts;
use crate::config::Target;
use crate::ticket::ReplicaAddress;

pub trait InstanceState: Any + Send + Sync {
    fn upstream(&self) -> &Arc<str>;

    /// As logs and metrics show it.
    fn name(&self) -> &str;

    /// Its host or its program, with nothing that could be a secret.
    fn shown_host(&self) -> String;

    /// What a warning calls it, such as "the replica".
    fn noun(&self) -> &'static str;

    /// Present if it is an HTTP replica, which the gateway's own client dials by itself.
    fn socket(&self) -> Option<(&Target, SocketAddr)> {
        None
    }

    /// What a ticket holds in order to find it again.
    fn ticket_address(&self) -> ReplicaAddress {
        ReplicaAddress { url: String::new(), address: ([0; 4], 0).into() }
    }

    /// Absent unless the gateway runs it.
    fn processes(&self) -> Option<ProcessCounts> {
        None
    }

    /// Whether nothing of it runs until a request comes.
    fn is_dormant(&self) -> bool {
        false
    }

    fn is_up(&self) -> bool;

    /// Why it is down, and since when.
    fn outage(&self) -> Option<Outage>;

    fn log_warning(&self, topic: &'static str, message: Arguments<'_>);

    /// Tells the operator which instance it was, since the client is told only the upstream.
    fn misbehaved(&self, topic: &'static str, what: &dyn Display) -> Fault {
        self.log_warning(topic, format_args!("{} {what}", self.noun()));
        Fault::Misbehaved(what.to_string())
    }

    fn foreign_reply_counter(&self) -> &AtomicU64;
}
