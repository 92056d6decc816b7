//! All that is asked of a transport apart from sending: starting, stopping, and how it fares.

use std::any::Any;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::future::LocalBoxFuture;
use http::StatusCode;

use super::credential::source::Credential;
use super::failure::Failure;
use super::http::metadata::WellKnown;
use super::instance::Instance;
use super::request::Affinity;
use super::stdio::pool::ProcessCounts;
use super::transports::Transports;
use crate::buffer::Buffer;
use crate::mcp::Era;

#[async_trait(?Send)]
pub trait Management: Any + Send + Sync {
    /// Does what must be done before it can take requests, without waiting long.
    async fn prepare(&self);

    /// Its background work, which runs until it is dropped.
    fn monitor(self: Arc<Self>) -> LocalBoxFuture<'static, ()>;

    /// Waits for whatever must run before a request's time can begin to count.
    async fn start(&self) -> Result<(), Failure> {
        Ok(())
    }

    /// Ends all that it runs, once no request is using that.
    async fn stop(&self) {}

    /// The era that clients of the other are translated to, if that is known.
    fn era(&self) -> Option<Era>;

    /// Its own copy of an OAuth metadata document. `_is_bare` asks for the host's.
    async fn metadata(
        &self,
        _document: WellKnown,
        _transports: &Transports,
        _is_bare: bool,
    ) -> Option<(StatusCode, Buffer)> {
        Some((StatusCode::NOT_FOUND, Bytes::from_static(b"{}").into()))
    }

    fn credential(&self) -> Option<&Arc<Credential>> {
        None
    }

    /// How many descriptors it may hold besides those of requests.
    fn descriptors(&self) -> usize;

    /// Absent unless the gateway runs it.
    fn processes(&self) -> Option<ProcessCounts> {
        None
    }

    fn instances(&self) -> Vec<Instance>;

    /// Why it cannot serve, if every instance is known to be down.
    fn outage(&self) -> Option<String>;

    /// Whether a request would go only to instances that are known to be down.
    fn is_down_for(&self, _affinity: &Affinity) -> bool {
        self.outage().is_some()
    }
}
