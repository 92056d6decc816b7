//! Fair shares of upstream connections. With room to spare nobody is capped; in a shortage the
//! client that holds the most is refused first, and after it the upstream that does.

use std::sync::atomic::Ordering::Relaxed;

use super::authorize::Authorized;
use super::call::Call;
use super::refusal::{Ran, Reason, Refusal};
use crate::budget::{Owner, Share};
use crate::upstream::{Backend, CONNECTION_BYTES};

/// Puts `count` connections down to the call's caller, or without one to its client's connection.
pub fn claim(call: &Call, count: usize) -> Result<(), Refusal> {
    let caller = call.context.caller().map(|caller| Owner::of(&caller.name));
    if call.worker().shared.descriptors.is_short() {
        check_client(call, caller, count)?;
    }
    call.context.exchange.use_upstream_connections(count, caller);
    Ok(())
}

/// A call that waits at a gate holds its client's connection. So a slow store must not let one
/// upstream's calls take all the connections that the descriptor limit has room for.
pub fn wait_at_gates(authorized: &Authorized) -> Result<Option<Share>, Refusal> {
    let (call, [leg]) = (authorized.call(), authorized.legs()) else {
        return Ok(None);
    };
    let (shared, name) = (&call.worker().shared, &leg.backend.config.name);
    let (descriptors, waiting) = (&shared.descriptors, Owner::of((name, "waiting")));
    let places = descriptors.default_connections();
    if shared.metrics.open_connections.load(Relaxed) > places - places / 8 {
        refuse_unless_closing_idle_helps(call, || {
            let held = descriptors.held_by(waiting) + descriptors.held_by(Owner::of(name));
            (held > places - places / 4).then(|| format!("upstream `{name}` holds {held}"))
        })?;
    }
    Ok(Some(descriptors.share(waiting, 1)))
}

pub fn check_upstream(call: &Call, backend: &Backend) -> Result<(), Refusal> {
    let shared = &call.worker().shared;
    let is_short = shared.descriptors.is_short() || shared.budget.is_overdrawn();
    if is_short { check_upstream_in_shortage(call, backend) } else { Ok(()) }
}

fn check_client(call: &Call, caller: Option<Owner>, count: usize) -> Result<(), Refusal> {
    let (descriptors, transports) =
        (&call.worker().shared.descriptors, call.context.exchange.transports());
    let (who, held) = match caller {
        Some(caller) => ("caller", descriptors.held_by(caller)),
        None => ("connection", transports.holder().upstream_connections.get()),
    };
    refuse_unless_closing_idle_helps(call, || {
        if descriptors.refuses_client(held, count) {
            return Some(format!("this {who} holds {held} and asks for {count} more"));
        }
        (call.is_endless() && descriptors.refuses_endless_streams())
            .then(|| "what is left is kept for calls".into())
    })
}

fn check_upstream_in_shortage(call: &Call, backend: &Backend) -> Result<(), Refusal> {
    let (shared, name) = (&call.worker().shared, &backend.config.name);
    let (descriptors, upstream) = (&shared.descriptors, Owner::of(name));
    let held = || descriptors.held_by(upstream);
    if shared.budget.is_overdrawn() && held() * CONNECTION_BYTES > shared.budget.overhead() / 4 {
        return Err(Refusal::budget_spent(&call.context.exchange.config.limits, Ran::No));
    }
    refuse_unless_closing_idle_helps(call, || {
        descriptors
            .refuses_upstream(upstream)
            .then(|| format!("upstream `{name}` holds {}", held()))
    })
}

fn refuse_unless_closing_idle_helps(
    call: &Call,
    objection: impl Fn() -> Option<String>,
) -> Result<(), Refusal> {
    let objection = objection().and_then(|_| {
        call.context.exchange.transports().close_idle();
        objection()
    });
    let (Some(objection), shared) = (objection, &call.worker().shared) else {
        return Ok(());
    };
    let limit = shared.descriptors.limit;
    let shortage = format!("the gateway is near its limit of file descriptors ({limit})");
    if shared.warnings.admits("descriptors") {
        let client = call.context.exchange.client_ip;
        tracing::warn!(%client, "refusing a request: {shortage}, and {objection}");
    }
    Err(Reason::Unavailable.because(format_args!("{shortage}, and {objection}; try again shortly")))
}
