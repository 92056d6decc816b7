//! The process around the request path.
//!
//! A control thread accepts connections, reloads the config, probes replicas and serves the admin
//! port. Each worker thread has a runtime of its own, and keeps a connection for all its life.

mod accept;
mod connection;
mod deadlines;
mod meter;
mod pin_check;
mod protocol;
mod reload;
mod summary;
mod supervisor;
mod timed_body;
mod worker;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::{Notify, oneshot};
use tokio::time::{sleep, timeout};

pub use summary::describe;

use crate::admin;
use crate::config::Config;
use crate::gateway::{Shared, Snapshot};
use crate::net::listener::Listener;
use crate::telemetry::audit::AuditWriter;
use crate::telemetry::trace::Tracer;
use accept::Acceptor;
use worker::Workers;

/// After the grace period, how long a blocked standard output may hold up the exit.
const AUDIT_FLUSH_TIMEOUT: Duration = Duration::from_secs(2);

/// A running gateway. It follows its config file, and writes audit lines to standard output.
/// Dropping it stops it.
#[derive(Debug)]
pub struct Gateway {
    address: SocketAddr,
    commands: Arc<Commands>,
    control: Option<JoinHandle<()>>,
}

/// What a `Gateway` can tell its control thread to do.
#[derive(Debug, Default)]
struct Commands {
    reload: Notify,
    stop: Notify,
}

/// What the control thread owns.
struct Control {
    shared: Arc<Shared>,
    listener: Listener,
    admin: Option<Listener>,
    workers: Workers,
    audit_writer: JoinHandle<()>,
}

impl Gateway {
    /// Returns once the gateway is serving, on threads of its own.
    pub fn start(config: Config) -> io::Result<Self> {
        let commands = Arc::<Commands>::default();
        let (report, outcome) = std::sync::mpsc::channel();
        let control = thread::Builder::new().name("control".into()).spawn({
            let commands = commands.clone();
            move || {
                let started = |address| drop(report.send(Ok(address)));
                let _starter_has_gone =
                    run(config, &commands, started).map_err(|error| report.send(Err(error)));
            }
        })?;
        let address = outcome.recv().map_err(io::Error::other)??;
        Ok(Self { address, commands, control: Some(control) })
    }

    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// Shuts down as `[shutdown]` says, and returns when that is done.
    pub fn stop(self) {}

    pub(crate) fn reload(&self) {
        self.commands.reload.notify_one();
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        self.commands.stop.notify_one();
        let _its_panic_is_already_reported = self.control.take().map(JoinHandle::join);
    }
}

fn run(config: Config, commands: &Commands, started: impl FnOnce(SocketAddr)) -> io::Result<()> {
    let (tracer, runtime) = (Tracer::from_env()?, worker::local_runtime()?);
    let control = runtime.block_on(Control::start(config, tracer))?;
    let shared = control.shared.clone();
    started(control.announce()?);
    runtime.block_on(control.serve(commands));
    // A DNS look-up cannot be interrupted, and must not hold up the exit.
    runtime.shutdown_background();
    shared.tracer.iter().for_each(Tracer::shutdown);
    Ok(())
}

impl Control {
    async fn start(config: Config, tracer: Option<Tracer>) -> io::Result<Self> {
        let process = config.process;
        let listener = Listener::bind(process.listen)?;
        let admin = process.admin.map(Listener::bind).transpose()?;
        let snapshot = Snapshot::new(config, None).await;
        let shared = Arc::new(Shared::new(snapshot.map_err(io::Error::other)?, tracer));
        let (audit, audit_writer) = AuditWriter::to_stdout(shared.metrics.audit_dropped.clone())?;
        let workers = Workers::start(Shared::worker_count(&shared.config()), &shared, audit)?;
        Ok(Self { shared, listener, admin, workers, audit_writer })
    }

    fn announce(&self) -> io::Result<SocketAddr> {
        let (config, address) = (self.shared.config(), self.listener.local_addr()?);
        summary::log(&self.shared.snapshot.load());
        if config.seal.is_none() {
            tracing::warn!(
                "no `seal_keys`, so the key is random: sessions, tasks and input_required exchanges \
                 will not survive a restart or work across gateways; `mcpgate key --seal` makes one"
            );
        }
        if let Some(admin) = &self.admin {
            tracing::info!("admin on http://{}", admin.local_addr()?);
        }
        let scheme = if config.tls.is_some() { "https" } else { "http" };
        tracing::info!("listening on {scheme}://{address}");
        Ok(address)
    }

    async fn serve(self, commands: &Commands) {
        let Self { shared, listener, admin, workers, audit_writer } = self;
        if let Some(admin) = admin {
            tokio::task::spawn_local(admin::serve(admin, shared.clone()));
        }
        let stopping = async {
            commands.stop.notified().await;
            shared.is_stopping.store(true, Relaxed);
            tracing::info!("shutting down");
            sleep(shared.config().shutdown.delay.0).await;
        };
        tokio::select! {
            () = Acceptor::new(&shared, &workers).run(listener) => {}
            () = reload::follow(&shared, &commands.reload) => {}
            () = pin_check::follow(&shared) => {}
            () = stopping => {}
        }

        // The writer ends when the last worker has handed over its lines.
        drop(workers);
        let (done, written) = oneshot::channel();
        thread::spawn(move || done.send(audit_writer.join()));
        if timeout(shared.config().shutdown.grace.0 + AUDIT_FLUSH_TIMEOUT, written).await.is_err() {
            tracing::warn!("standard output is not being read, so the last audit lines are lost");
        }
        join_all(shared.snapshot.load_full().members().map(|member| member.backend.stop())).await;
    }
}
