//! The third stage: what may stop or answer a call that policy has allowed.

mod approve;
mod arguments;
mod connect;
mod fingerprint;
mod hook;
mod limit;
mod once;

use std::rc::Rc;

pub use self::approve::Waiting;
pub use self::once::{Ending, Recorder, StoredAnswer};

use self::approve::{ApproveGate, ApprovePassage, Continuation, Delivery};
use self::connect::ConnectGate;
use self::hook::HookGate;
use self::limit::LimitGate;
use self::once::{OnceGate, OncePassage};
use super::authorize::{Authorized, Legs};
use super::call::Call;
use super::endpoint::Endpoint;
use super::refusal::{Ran, Refusal};
use super::shares;
use super::verify::Verified;
use crate::mcp::method::Topic;
use crate::upstream::RequestKind;

/// A gate that applies to one call, holding all that it needs of the request.
pub enum Gate {
    Connect(ConnectGate),
    Hook(Box<HookGate>),
    Limit(LimitGate),
    Approve(Box<ApproveGate>),
    Once(Box<OnceGate>),
    Delivery(Box<Delivery>),
    /// No request passes it.
    Stop(Refusal),
}

/// Proof that a call has passed every gate. Only `pass` can make one, and nothing else can be sent.
pub struct Permit(Authorized);

pub enum Passage {
    Open(Permit),
    /// The call must run to its end even if its client leaves, and that end be recorded.
    Detached(Permit, Box<Recorder>),
    /// The call is not sent, since its answer is known.
    Answered(Box<StoredAnswer>),
    /// The call is not sent, and gets this response of the gateway's own.
    Own(String),
    /// The call is not sent yet.
    Waits(Box<Waiting>),
}

/// The gates that must see a call's response before its client does.
pub struct Review {
    pub call: Rc<Call>,
    pub hook: Option<Box<HookGate>>,
    pub continuation: Option<Continuation>,
}

/// In the order in which they are passed. It does no I/O, so a rehearsal can run it too.
pub fn select(endpoint: &Endpoint, authorized: &Authorized, request: &Verified<'_>) -> Vec<Gate> {
    let mut gates = Vec::new();
    if authorized.call().calls_connect() {
        return gates;
    }
    if let Some(gate) = ConnectGate::select(authorized, request) {
        gates.push(Gate::Connect(gate));
    }
    let call = authorized.call();
    let tool = match (authorized.legs(), call.topic(), &call.name) {
        ([leg], Some(Topic::Tool), Some(name)) => Some((&endpoint.members[leg.member], name)),
        _ => None,
    };
    if let Some(gate) = tool.and_then(|(member, name)| HookGate::select(member, name, request)) {
        gates.push(Gate::Hook(gate));
    }
    if let Some(gate) = LimitGate::select(endpoint, authorized, request) {
        gates.push(Gate::Limit(gate));
    }
    // An answer may be to a question from before a reload.
    if endpoint.mount.approves || call.kind == RequestKind::Response {
        let gate = tool.and_then(|(member, name)| ApproveGate::select(member, call, name, request));
        let stray = || request.round.and_then(ApproveGate::stray_round).map(Gate::Stop);
        let delivery = || Delivery::select(call, request).map(Gate::Delivery);
        gates.extend(gate.map(Gate::Approve).or_else(stray).or_else(delivery));
    }
    if let Some(gate) = OnceGate::select(endpoint, authorized, request) {
        gates.push(Gate::Once(gate));
    }
    gates
}

pub async fn pass(
    authorized: Authorized,
    gates: Vec<Gate>,
) -> Result<(Passage, Option<Box<Review>>), Refusal> {
    if gates.is_empty() {
        return Ok((Passage::Open(Permit(authorized)), None));
    }
    let call = authorized.call().clone();
    // Boxed, so that a call without gates carries none of their state.
    Box::pin(async move {
        let mut review = Review { call, hook: None, continuation: None };
        let passage = pass_each(authorized, gates, &mut review).await;
        let is_held = matches!(passage, Err(_) | Ok(Passage::Own(_) | Passage::Waits(_)));
        if is_held {
            review.call.record().refused_before_sending();
        }
        let is_needed = !is_held && (review.hook.is_some() || review.continuation.is_some());
        Ok((passage?, is_needed.then(|| review.into())))
    })
    .await
}

async fn pass_each(
    authorized: Authorized,
    mut gates: Vec<Gate>,
    review: &mut Review,
) -> Result<Passage, Refusal> {
    let mut record_id = None;
    for gate in &mut gates {
        if let Gate::Once(gate) = gate {
            gate.prepare().await;
            record_id = gate.record_id();
        }
    }
    let share = shares::wait_at_gates(&authorized)?;
    if let Some(objection) = gates.iter().find_map(Gate::objection) {
        return Err(objection.clone());
    }
    let (call, mut recorder) = (authorized.call(), None);
    let ran_earlier = || record_id.map_or(Ran::No, |id| once::ran_earlier(call, id));
    let mut is_charged = false;
    for gate in &mut gates {
        if let Gate::Approve(gate) = gate {
            is_charged = gate.look(call).await?;
        }
    }
    for gate in gates {
        match gate {
            Gate::Connect(gate) => gate.pass(call).await?,
            Gate::Hook(gate) => review.hook = gate.pass(call).await?,
            Gate::Limit(gate) => {
                if let Some(gate) = if is_charged { gate.without_rates() } else { Some(gate) } {
                    gate.pass(call, ran_earlier).await?;
                }
            }
            Gate::Approve(gate) => match gate.pass(call).await? {
                ApprovePassage::Passed(continuation) => review.continuation = continuation,
                ApprovePassage::Asked(response) => return Ok(Passage::Own(response)),
                ApprovePassage::Waits(mut waiting) => {
                    waiting.share = share;
                    return Ok(Passage::Waits(waiting));
                }
            },
            Gate::Delivery(delivery) => delivery.pass(call).await?,
            Gate::Stop(refusal) => return Err(refusal),
            Gate::Once(gate) => match gate.pass(call).await? {
                OncePassage::First(first) => recorder = Some(first),
                OncePassage::Duplicate(stored) => return Ok(Passage::Answered(stored)),
            },
        }
    }
    Ok(match recorder {
        Some(recorder) => Passage::Detached(Permit(authorized), recorder),
        None => Passage::Open(Permit(authorized)),
    })
}

impl Gate {
    /// A refusal that follows from the request alone, given early so that no gate before it is
    /// charged.
    pub fn objection(&self) -> Option<&Refusal> {
        match self {
            Self::Stop(refusal) => Some(refusal),
            Self::Hook(gate) => gate.objection(),
            Self::Approve(gate) => gate.objection(),
            Self::Once(gate) => gate.objection(),
            _ => None,
        }
    }
}

impl Permit {
    pub fn call(&self) -> &Rc<Call> {
        self.0.call()
    }

    pub fn into_parts(self) -> (Rc<Call>, Box<Legs>) {
        self.0.into_parts()
    }
}
