//! Words an upstream's failure for the client, with whether the call may have run.

use crate::gateway::account::sign_in;
use crate::gateway::authorize::Leg;
use crate::gateway::call::Call;
use crate::gateway::refusal::{Ran, Reason, Refusal};
use crate::gateway::translation;
use crate::net::SendError;
use crate::upstream::{Backend, Failure, Fault};

/// Words a leg's failure to get any answer.
pub fn word_failure(call: &Call, leg: &Leg, Failure { fault, maybe_sent }: Failure) -> Refusal {
    let name = &leg.backend.config.name;
    let refusal = match fault {
        Fault::Timeout(limit) => {
            let limit = humantime::format_duration(limit);
            let fate =
                if maybe_sent { "the call may still run" } else { "the request was not sent" };
            Reason::UpstreamTimeout.because(format_args!(
                "upstream `{name}` did not answer within timeouts.reply ({limit}); {fate}"
            ))
        }
        // A whole reply had begun, which a server sends only when it is done.
        Fault::BudgetSpent => {
            let ran = if maybe_sent { Ran::Yes } else { Ran::No };
            return Refusal::budget_spent(&call.context.exchange.config.limits, ran);
        }
        Fault::Connection(error @ SendError::Exhausted(_)) => Reason::Unavailable.because(error),
        Fault::Connection(_) | Fault::NoInstance
            if !maybe_sent && leg.route.session.is_some() && leg.route.client.is_none() =>
        {
            Refusal::session_lost("has lost its server")
        }
        Fault::Connection(cause) if !maybe_sent => Reason::UpstreamFailed.because(format_args!(
            "upstream `{name}` cannot be reached, and the request was not sent: {cause}"
        )),
        Fault::Credential(error) => sign_in::refusal(call, name, &error, !maybe_sent),
        Fault::NoInstance => Reason::UpstreamFailed
            .because(format_args!("upstream `{name}` has no replica that can take this request")),
        fault => word_fault(call, &leg.backend, fault),
    };
    refusal.with_ran(if maybe_sent { Ran::Maybe } else { Ran::No })
}

/// Words a fault that came after the upstream had the request.
pub fn word_fault(call: &Call, backend: &Backend, mut fault: Fault) -> Refusal {
    let name = &backend.config.name;
    // These may quote what the upstream said.
    if let (Fault::Misbehaved(text) | Fault::OfGateway(_, text), Some(redactor)) =
        (&mut fault, &backend.config.redact)
    {
        *text = redactor.text(text).into_owned();
    }
    let refusal = match fault {
        Fault::BudgetSpent => {
            Refusal::budget_spent(&call.context.exchange.config.limits, Ran::Maybe)
        }
        Fault::Misbehaved(what) => {
            Reason::UpstreamFailed.because(format_args!("upstream `{name}` {what}"))
        }
        Fault::Credential(error) => sign_in::refusal(call, name, &error, false),
        Fault::OfGateway(obstacle, message) => translation::refusal(obstacle, &message),
        cause => Reason::UpstreamFailed.because(format_args!(
            "upstream `{name}` failed, and may have run the request: {cause}"
        )),
    };
    refusal.with_ran(Ran::Maybe)
}
