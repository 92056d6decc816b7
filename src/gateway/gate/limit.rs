//! Counts a call against the `limit` blocks that select it.

use crate::config::{Limit, Mode, Per, Quota};
use crate::gateway::authorize::Authorized;
use crate::gateway::call::Call;
use crate::gateway::context::Context;
use crate::gateway::endpoint::Endpoint;
use crate::gateway::refusal::{Ran, Reason, Refusal, Remedy};
use crate::gateway::verify::{Intent, Verified};
use crate::mcp::method::Topic;
use crate::net::client_network;
use crate::policy::{Rule, SubjectKind};
use crate::store::{Charge, Exceeded};

pub struct LimitGate {
    pub limits: Vec<SelectedLimit>,
}

pub struct SelectedLimit {
    pub quota: Quota,
    pub rule: Rule,
    only_observes: bool,
    charge: Charge,
}

impl LimitGate {
    /// The limits that select the request, on every upstream that it goes to.
    pub fn select(
        endpoint: &Endpoint,
        authorized: &Authorized,
        request: &Verified<'_>,
    ) -> Option<Self> {
        let Intent::Call { method, method_name, name, .. } = &request.intent else {
            return None;
        };
        let (call, mut selected) = (authorized.call(), Vec::<(Mode, &Limit)>::new());
        let legs = authorized.legs();
        for (index, leg) in legs.iter().enumerate() {
            let upstream = &endpoint.members[leg.member].config;
            // Holding back a cancellation would only keep a slot taken.
            if upstream.limits.is_empty()
                || method.is_notification()
                || legs[..index].iter().any(|earlier| earlier.member == leg.member)
            {
                continue;
            }
            // The call was charged when it was sent, and has kept its slots.
            let is_retry = matches!(request.message.params.request_state.given(), Ok(Some(_)));
            if is_retry && endpoint.members[leg.member].holds_calls_for(call.client_era) {
                continue;
            }
            let kind = match method.topic {
                Topic::Tool => Some(SubjectKind::Tool),
                Topic::Prompt => Some(SubjectKind::Prompt),
                Topic::Resource => Some(SubjectKind::Resource),
                _ => None,
            };
            let named = kind.zip(name.as_ref().map(|name| &*name.value));
            let limits = upstream.limits_on(&method_name.value, named);
            selected.extend(limits.map(|limit| (upstream.mode, limit)));
        }
        if selected.is_empty() {
            return None;
        }
        let payer = payer(&call.context);
        let limits = selected.into_iter().map(|(mode, limit)| {
            let payer = (limit.per == Per::Caller).then_some(&*payer);
            let charge = Charge::new(&limit.name, payer, limit.quota);
            SelectedLimit {
                quota: limit.quota,
                rule: limit.rule.clone(),
                only_observes: mode == Mode::Observe,
                charge,
            }
        });
        Some(Self { limits: limits.collect() })
    }

    /// For a call that an earlier request has paid the rates for.
    pub fn without_rates(mut self) -> Option<Self> {
        self.limits.retain(|limit| matches!(limit.quota, Quota::Concurrent(_)));
        (!self.limits.is_empty()).then_some(self)
    }

    /// Takes from all of the limits or from none. `ran_earlier` is about a call that this one repeats.
    pub async fn pass(self, call: &Call, ran_earlier: impl Fn() -> Ran) -> Result<(), Refusal> {
        let charges: Vec<_> = self.limits.iter().map(|limit| limit.charge).collect();
        match call.context.mount.store.counters.take(&charges).await {
            Ok(slots) => {
                call.slots.set(Some(Box::new(slots)));
                Ok(())
            }
            Err(exceeded) => {
                let limit = &self.limits[exceeded.index];
                let refusal = refusal(limit, &exceeded, ran_earlier());
                if !limit.only_observes {
                    return Err(refusal);
                }
                call.record().observed(&refusal);
                Ok(())
            }
        }
    }
}

/// The caller's name, or without one its address.
pub fn payer(context: &Context) -> String {
    match context.caller() {
        Some(caller) => caller.name.clone(),
        None => client_network(context.exchange.client_ip).to_string(),
    }
}

fn refusal(limit: &SelectedLimit, exceeded: &Exceeded, ran: Ran) -> Refusal {
    let seconds = (exceeded.retry_after.as_secs_f64().ceil() as u64).max(1);
    let quota = limit.quota;
    let advice = match ran {
        Ran::No => &format!("try again in {seconds} s"),
        Ran::Maybe => "an earlier, equal call may have run, so do not repeat it under a new key",
        Ran::Yes => "an earlier, equal call ran, so do not repeat it under a new key",
    };
    Reason::RateLimited
        .because(format_args!("calls like this one are limited to {quota}; {advice}"))
        .with_ran(ran)
        .with_remedy(Remedy::WaitSeconds(seconds))
        .with_data("retry_after", seconds.into())
        .with_rule(Some(&limit.rule))
}
