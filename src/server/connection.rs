//! One client connection: TLS, then HTTP/1.1 or HTTP/2, until either side or a deadline ends it.

use std::convert::Infallible;
use std::future::poll_fn;
use std::net::SocketAddr;
use std::pin::pin;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::FutureExt;
use hyper::service::service_fn;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::task::coop::has_budget_remaining;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::deadlines::{ConnectionAction, Deadlines};
use super::meter::Meter;
use super::protocol::Protocol;
use super::supervisor::Supervisor;
use super::timed_body::TimedBody;
use crate::auth::certificate_caller;
use crate::budget::{Budget, Descriptor, Owner};
use crate::config::{Config, Limits};
use crate::front::{self, Peer};
use crate::gateway::{Shared, Worker};
use crate::net::{Io, Signal, SocketWatch};
use crate::policy::Caller;

const TLS_HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a connection beyond the limit has to send its request, and to read the refusal.
const BEYOND_LIMIT_TIMEOUT: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(5);
/// hyper refuses a large head without saying why, so its limit is this far above `limits.header_size`.
const HEADER_SLACK: usize = 64 << 10;

/// A connection on its way from the acceptor to a worker.
pub struct Accepted {
    pub socket: std::net::TcpStream,
    pub address: SocketAddr,
    pub reached_loopback_listener: bool,
    /// The connection limit, if this connection exceeds it.
    pub beyond_limit: Option<usize>,
    /// The descriptor limit, if that has no room for it.
    pub beyond_descriptors: Option<usize>,
    pub slot: ConnectionSlot,
}

/// Counts as one open connection until it is dropped.
pub struct ConnectionSlot {
    shared: Arc<Shared>,
    budget: Arc<Budget>,
    number: u64,
    _descriptor: Descriptor,
    /// Counts it among those that are open only to be refused.
    refused: Option<Arc<()>>,
}

impl ConnectionSlot {
    pub fn take(shared: &Arc<Shared>, address: SocketAddr, refused: Option<Arc<()>>) -> Self {
        shared.metrics.open_connections.fetch_add(1, Relaxed);
        let budget = shared.budget.with_new_account();
        budget.account.set_owner(Owner::of(address.ip()));
        let number = budget.connections().add(budget.account.clone());
        Self {
            shared: shared.clone(),
            budget,
            number,
            _descriptor: shared.descriptors.open(),
            refused,
        }
    }
}

impl Drop for ConnectionSlot {
    fn drop(&mut self) {
        self.budget.connections().remove(self.number);
        self.shared.metrics.open_connections.fetch_sub(1, Relaxed);
    }
}

/// A connection that is ready for HTTP.
struct Opened {
    io: Box<dyn Io>,
    socket: SocketWatch,
    peer: Rc<Peer>,
    deadlines: Rc<Deadlines>,
    meter: Meter,
    max_head: usize,
    slot: ConnectionSlot,
    opened_under: Weak<Config>,
}

/// Shutdown waits for `draining` to be dropped.
pub async fn serve(
    worker: Rc<Worker>,
    accepted: Box<Accepted>,
    mut draining: watch::Receiver<bool>,
) {
    // Boxed, since a connection's task keeps room for all that it has ever held.
    let Some(Opened { io, socket, peer, deadlines, meter, max_head, slot, opened_under }) =
        Box::pin(open(&worker, accepted)).await
    else {
        return;
    };
    let service = service_fn(|request| {
        let (guard, holder) = (deadlines.begin_request(), peer.transports.holder().clone());
        let response = front::handle(worker.clone(), peer.clone(), request);
        response.map(|response| {
            Ok::<_, Infallible>(response.map(|body| TimedBody::new(body, guard, holder)))
        })
    });
    let mut connection = Protocol::new(io, service, max_head, deadlines.clone());
    let mut supervisor = Supervisor::new(&worker.shared, &peer, &deadlines, socket, meter);
    // Raised when the connection needs polling.
    let traffic = Signal::raised();
    let mut drain = Box::pin(draining.wait_for(|&draining| draining).map(drop).fuse());
    let mut timer = pin!(sleep(Duration::ZERO));
    let mut is_last_poll = false;
    loop {
        let mut is_armed = false;
        let action = poll_fn(|cx| {
            if supervisor.must_pause() {
                return Poll::Ready(ConnectionAction::Pause);
            }
            let is_time = timer.is_elapsed();
            if is_time {
                supervisor.before_check(&traffic);
            }
            if !is_armed {
                slot.budget.account.wake_on_eviction(cx.waker());
            }
            // First, so that a request which has arrived is read before its connection counts as idle.
            let mut poll = |cx: &mut Context<'_>| {
                let outcome = connection.poll(cx);
                supervisor.listen_for_hang_up(cx);
                outcome
            };
            if traffic.poll(cx, &mut poll).is_ready()
                || std::mem::take(&mut is_last_poll) && deadlines.is_idle()
            {
                return Poll::Ready(ConnectionAction::CloseNow);
            }
            if supervisor.after_poll() {
                return Poll::Ready(supervisor.check());
            }
            // Once `drain` and `timer` have the task's waker, they need no polling until they are due.
            if is_armed && !is_time && !*worker.draining.borrow() {
                return Poll::Pending;
            }
            // A task that is out of budget polls neither, so it must come back to them.
            is_armed = has_budget_remaining();
            match drain.poll_unpin(cx) {
                Poll::Ready(()) => Poll::Ready(ConnectionAction::CloseGracefully),
                Poll::Pending => timer.poll_unpin(cx).map(|()| supervisor.check()),
            }
        });
        match action.await {
            ConnectionAction::CheckAgainAt(until) => {
                timer.as_mut().reset(until);
                // A reload may have withdrawn the certificate's authority, which only a new handshake shows.
                if peer.certificate.is_some()
                    && opened_under.as_ptr() != Arc::as_ptr(&worker.shared.config())
                {
                    connection.close_gracefully();
                }
            }
            ConnectionAction::Pause => Box::pin(sleep(PAUSE)).await,
            ConnectionAction::CloseGracefully => connection.close_gracefully(),
            ConnectionAction::SendGoAway => {
                connection.close_gracefully();
                is_last_poll = true;
            }
            ConnectionAction::CloseNow => return,
        }
        traffic.raise();
    }
}

/// `None` if the TLS handshake fails.
async fn open(worker: &Worker, accepted: Box<Accepted>) -> Option<Opened> {
    let Accepted {
        socket,
        address,
        reached_loopback_listener,
        beyond_limit,
        beyond_descriptors,
        slot,
    } = *accepted;
    let config = worker.shared.config();
    let (mut limits, opened_under) = (config.limits, Arc::downgrade(&config));
    let max_head = limits.header_size.0.saturating_add(HEADER_SLACK);
    let transports = Rc::new(worker.transports.for_connection(slot.budget.clone()));
    let meter = Meter::new(transports.holder(), config.tls.is_some(), max_head);
    drop(config);
    if slot.refused.is_some() {
        [limits.read_timeout.0, limits.idle_timeout.0, limits.write_stall.0] =
            [BEYOND_LIMIT_TIMEOUT; 3];
    }
    let handshake =
        timeout(limits.read_timeout.0.min(TLS_HANDSHAKE_TIMEOUT), accept_tls(worker, socket));
    let (io, socket, certificate) = handshake.await.ok()?.ok()?;
    let peer = Rc::new(Peer {
        address,
        certificate,
        reached_loopback_listener,
        beyond_limit,
        beyond_descriptors,
        transports,
        uploads: Rc::default(),
    });
    let deadlines =
        Deadlines::new(limits.read_timeout.0, idle_timeout(&limits), limits.write_stall.0);
    Some(Opened { io, socket, peer, deadlines, meter, max_head, slot, opened_under })
}

/// While `idle_timeout` is at its default, a longer `read_timeout` bounds idleness too.
fn idle_timeout(limits: &Limits) -> Duration {
    let is_default = limits.idle_timeout.0 == Limits::default().idle_timeout.0;
    limits.idle_timeout.0.max(if is_default { limits.read_timeout.0 } else { Duration::ZERO })
}

async fn accept_tls(
    worker: &Worker,
    socket: std::net::TcpStream,
) -> std::io::Result<(Box<dyn Io>, SocketWatch, Option<Arc<Caller>>)> {
    let tcp = TcpStream::from_std(socket)?;
    tcp.set_nodelay(true)?;
    let tcp = worker.write_batcher.socket(tcp);
    let watch = tcp.watch();
    let Some(tls) = worker.shared.config().tls.clone() else {
        return Ok((Box::new(tcp), watch, None));
    };
    let stream = Box::pin(TlsAcceptor::from(tls).accept(tcp)).await?;
    let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
    let caller = certificate.and_then(|certificate| certificate_caller(certificate)).map(Arc::new);
    Ok((Box::new(stream), watch, caller))
}
