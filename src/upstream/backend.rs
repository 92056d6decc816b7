//! The way to one upstream, whatever its transport.

use std::any::Any;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use futures_util::future::LocalBoxFuture;

use super::answer::Answer;
use super::failure::Failure;
use super::http::replicas::Replicas;
use super::management::Management;
use super::request::Request;
use super::stdio::deliver::Stdio;
use super::translate::Translator;
use super::transports::Transports;
use super::{http, stdio};
use crate::config::Upstream;
use crate::throttle::Throttle;

pub struct Backend {
    pub config: Arc<Upstream>,
    transport: Transport,
    /// The same transport, for all but sending.
    management: Arc<dyn Management>,
    pub translator: Translator,
    pub warnings: Throttle,
    /// Set when it is left out for being down, so that even a short outage is noticed to end.
    pub was_skipped: AtomicBool,
}

/// An enum, so that sending a plain call allocates no future.
enum Transport {
    Http(Arc<Replicas>),
    Stdio(Arc<Stdio>),
}

impl Backend {
    /// Takes health, connections, processes and held sessions over from `previous`.
    pub fn new(config: Arc<Upstream>, previous: Option<&Self>) -> Self {
        if let Some(command) = config.command.clone() {
            let make = |config, previous: Option<&_>| Stdio::new(config, command, previous);
            return Self::over(Transport::Stdio, make, config, previous);
        }
        Self::over(Transport::Http, Replicas::new, config, previous)
    }

    /// The one way to an upstream. It waits for the answer's beginning, up to `timeouts.reply`, and
    /// takes the body and headers out of `request` so that they are not held meanwhile.
    pub async fn send(
        &self,
        transports: &Transports,
        request: &mut Request<'_>,
    ) -> Result<Box<Answer>, Failure> {
        let translator = &self.translator;
        match &self.transport {
            Transport::Http(replicas) => {
                http::transport::send(replicas, translator, transports, request).await
            }
            Transport::Stdio(stdio) => {
                Box::pin(stdio::transport::send(stdio, translator, transports, request)).await
            }
        }
    }

    /// Its background work, which runs until it is dropped.
    pub fn monitor(&self) -> LocalBoxFuture<'static, ()> {
        self.management.clone().monitor()
    }

    /// `make` gets the transport from before a reload, if that was of the same kind.
    fn over<T: Management>(
        variant: fn(Arc<T>) -> Transport,
        make: impl FnOnce(Arc<Upstream>, Option<&T>) -> T,
        config: Arc<Upstream>,
        previous: Option<&Self>,
    ) -> Self {
        let same_kind = previous.and_then(|it| (&*it.management as &dyn Any).downcast_ref());
        let made = Arc::new(make(config.clone(), same_kind));
        Self {
            transport: variant(made.clone()),
            management: made,
            translator: previous.map(|previous| previous.translator.clone()).unwrap_or_default(),
            warnings: Throttle::default(),
            was_skipped: AtomicBool::new(false),
            config,
        }
    }
}

impl Deref for Backend {
    type Target = dyn Management;

    fn deref(&self) -> &Self::Target {
        &*self.management
    }
}
