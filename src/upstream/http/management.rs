//! An upstream's replicas, as the rest of the gateway sees any transport.

use std::fmt::Arguments;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use async_trait::async_trait;
use futures_util::future::LocalBoxFuture;
use http::StatusCode;

use super::health::Outage;
use super::metadata::WellKnown;
use super::replica::Replica;
use super::replicas::Replicas;
use super::{dns, monitor};
use crate::buffer::Buffer;
use crate::config::Target;
use crate::mcp::Era;
use crate::ticket::ReplicaAddress;
use crate::upstream::credential::source::Credential;
use crate::upstream::instance::Instance;
use crate::upstream::instance_state::InstanceState;
use crate::upstream::management::Management;
use crate::upstream::request::Affinity;
use crate::upstream::transports::Transports;

#[async_trait(?Send)]
impl Management for Replicas {
    async fn prepare(&self) {
        dns::resolve_new(self).await;
    }

    fn monitor(self: Arc<Self>) -> LocalBoxFuture<'static, ()> {
        Box::pin(monitor::follow(self))
    }

    fn era(&self) -> Option<Era> {
        self.upstream.era
    }

    async fn metadata(
        &self,
        document: WellKnown,
        transports: &Transports,
        is_bare: bool,
    ) -> Option<(StatusCode, Buffer)> {
        document.fetch(self, transports, is_bare).await
    }

    fn credential(&self) -> Option<&Arc<Credential>> {
        self.credential.as_ref()
    }

    fn descriptors(&self) -> usize {
        self.all().len()
    }

    fn instances(&self) -> Vec<Instance> {
        self.all().iter().cloned().map(Instance::from).collect()
    }

    fn outage(&self) -> Option<String> {
        Replicas::outage(self)
    }

    fn is_down_for(&self, affinity: &Affinity) -> bool {
        match affinity {
            // A probe has none of a client's headers, and a refusal comes at once.
            _ if self.may_admit_clients() => false,
            Affinity::Only(address) => {
                self.all().iter().any(|replica| replica.is_at(address) && !replica.is_up())
            }
            _ => self.outage().is_some(),
        }
    }
}

impl InstanceState for Replica {
    fn upstream(&self) -> &Arc<str> {
        &self.upstream
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn shown_host(&self) -> String {
        self.target.shown_host()
    }

    fn noun(&self) -> &'static str {
        "the replica"
    }

    fn socket(&self) -> Option<(&Target, SocketAddr)> {
        Some((&self.target, self.address))
    }

    fn ticket_address(&self) -> ReplicaAddress {
        ReplicaAddress { url: self.target.url.to_string(), address: self.address }
    }

    fn is_up(&self) -> bool {
        self.health.is_up()
    }

    fn outage(&self) -> Option<Outage> {
        self.health.outage()
    }

    fn log_warning(&self, topic: &'static str, message: Arguments<'_>) {
        self.warn(topic, message);
    }

    fn foreign_reply_counter(&self) -> &AtomicU64 {
        &self.foreign_replies
    }
}
