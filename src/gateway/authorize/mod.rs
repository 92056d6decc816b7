//! The second stage: decide on the body, and say exactly what each upstream is to receive.

mod judge;
mod leg_edits;
mod parameters;
mod plan;
mod planner;
mod subscription;
mod tickets;

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

pub use self::judge::Judge;

use self::planner::{Draft, Plan, Planner};
use super::call::Call;
use super::context::Context;
use super::endpoint::Endpoint;
use super::refusal::Refusal;
use super::verify::{Intent, Verified};
use crate::buffer::Payload;
use crate::mcp::message::CAPABILITIES_KEY;
use crate::mcp::method::Topic;
use crate::mcp::{Elicitation, Era};
use crate::upstream::{Affinity, Backend, RequestKind, Route};

/// Proof that a request passed policy. Only `authorize` can make one, and nothing can change it.
pub struct Authorized {
    call: Rc<Call>,
    legs: Box<Legs>,
}

pub enum Legs {
    /// Its answer is relayed.
    One(Leg),
    /// Their answers are merged. There are none for what is accepted and goes no further.
    Each(Vec<Leg>),
}

/// The request as one upstream gets it.
#[derive(Clone)]
pub struct Leg {
    /// Its upstream's place on the path.
    pub member: usize,
    pub backend: Arc<Backend>,
    pub route: Route,
    pub body: Payload,
}

pub fn authorize(
    context: Context,
    endpoint: &Endpoint,
    request: &Verified<'_>,
) -> Result<Authorized, Refusal> {
    let mut call = new_call(context, endpoint, request)?;
    let (ids, related_task) = Default::default();
    let legs = legs(&mut Planner { call: &mut call, endpoint, request, ids, related_task });
    let legs = legs.inspect_err(|_| call.record().refused_before_sending())?;
    let authorized = Authorized { call: Rc::new(call), legs: legs.into() };
    let call = &authorized.call;
    let names = authorized.legs().iter().map(|leg| leg.backend.config.name.clone());
    call.record().upstream(names.reduce(|all, next| if all == next { all } else { "*".into() }));
    call.record().allowed();
    Ok(authorized)
}

impl Authorized {
    pub fn call(&self) -> &Rc<Call> {
        &self.call
    }

    pub fn legs(&self) -> &[Leg] {
        match &*self.legs {
            Legs::One(leg) => std::slice::from_ref(leg),
            Legs::Each(legs) => legs,
        }
    }

    pub fn into_parts(self) -> (Rc<Call>, Box<Legs>) {
        (self.call, self.legs)
    }
}

impl Leg {
    /// Whether it would go only to instances that are known to be down.
    pub fn is_down(&self) -> bool {
        let can_move = self.route.client.is_some();
        self.backend.is_down_for(if can_move { &Affinity::Any } else { &self.route.affinity })
    }
}

fn legs(planner: &mut Planner<'_>) -> Result<Legs, Refusal> {
    let plan = planner.plan()?;
    if matches!(plan, Plan::Each(_)) && planner.call.may_be_rejoined() {
        planner.call.extras_mut().may_follow_up = true;
    }
    let mut leg = |mut draft: Draft| -> Result<Leg, Refusal> {
        planner.finish(&mut draft)?;
        let Draft { member, route, edits } = draft;
        let backend = planner.endpoint.members[member].backend.clone();
        let body = planner.request.body.edited(edits);
        planner.note_profile(&backend.config, &body);
        Ok(Leg { member, backend, route, body })
    };
    Ok(match plan {
        Plan::One(draft) => Legs::One(leg(draft)?),
        Plan::Each(drafts) => Legs::Each(drafts.into_iter().map(leg).collect::<Result<_, _>>()?),
    })
}

fn new_call(
    context: Context,
    endpoint: &Endpoint,
    request: &Verified<'_>,
) -> Result<Call, Refusal> {
    let (kind, id, name) = match &request.intent {
        Intent::Call { method, method_name, id, name } => {
            let extension = (method.topic == Topic::Extension).then_some(method_name);
            (RequestKind::Method(method), *id, name.as_ref().or(extension))
        }
        Intent::Response => (RequestKind::Response, None, None),
        Intent::OpenStream => (RequestKind::OpenStream, None, None),
        Intent::EndSession => (RequestKind::EndSession, None, None),
    };
    let may_be_in_session = request.era == Era::Legacy && kind.topic() != Some(Topic::Handshake);
    let session = if may_be_in_session {
        tickets::session(&context, endpoint, request.headers)?
    } else {
        None
    };
    session.iter().for_each(|open| context.exchange.record.session(&open.session.tag));
    Ok(Call {
        client_era: request.era,
        elicitation: match &session {
            Some(open) => open.session.elicitation,
            None if context.mount.elicits => {
                declared_elicitation(request, kind).unwrap_or_default()
            }
            None => Elicitation::default(),
        },
        kind,
        id: id.map(|id| id.text().into()),
        name: name.map(|name| (*name.value).into()),
        tag: session.as_ref().map_or(context.exchange.id, |open| open.session.tag),
        session,
        extras: None,
        slots: Cell::default(),
        is_answered: Cell::default(),
        detached: Cell::default(),
        context,
    })
}

/// A legacy client says it only in its handshake.
fn declared_elicitation(request: &Verified<'_>, kind: RequestKind) -> Option<Elicitation> {
    let (holder, key) = match (request.era, kind.topic()) {
        (Era::Modern, _) => (request.message.params.meta, CAPABILITIES_KEY),
        (Era::Legacy, Some(Topic::Handshake)) => (request.message.envelope.params, "capabilities"),
        (Era::Legacy, _) => return None,
    };
    holder.given().ok()??.get(key).ok()?.map(Elicitation::declared_in)
}
