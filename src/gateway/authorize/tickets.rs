//! Opens the tickets in a request, puts the upstream's own values back, and binds legs to replicas.

use std::time::SystemTime;

use http::{HeaderMap, HeaderValue};

use super::planner::{Draft, Plan, Planner};
use crate::gateway::call::OpenSession;
use crate::gateway::context::Context;
use crate::gateway::endpoint::Endpoint;
use crate::gateway::questions;
use crate::gateway::refusal::{Reason, Refusal};
use crate::mcp::json::{Field, Raw, Text};
use crate::mcp::mirror;
use crate::ticket::{
    self, Cursor, EventId, ReplicaValue, RequestState, ServerRequestId, Session, TaskId, Ticket,
};
use crate::upstream::Affinity;

pub fn session(
    context: &Context,
    endpoint: &Endpoint,
    headers: &HeaderMap,
) -> Result<Option<Box<OpenSession>>, Refusal> {
    let Some(ticket) = headers.get(mirror::SESSION) else {
        return Ok(None);
    };
    let text = mirror::text(headers, &mirror::SESSION).ok().flatten().unwrap_or_default();
    let is_served = |session: &Session| {
        session.members.iter().any(|member| endpoint.position(&member.upstream).is_some())
    };
    let configured = endpoint.members.iter().flat_map(|member| {
        let upstream = &member.config;
        upstream.ticket_urls().map(|url| (&*upstream.name, url))
    });
    let session = (context.mount.seal)
        .open_session(context.binding(&[]), text, configured)
        .filter(is_served)
        .ok_or_else(|| Refusal::session_over("is not one of this gateway's"))?;
    // Copied, so that a long stream does not hold the buffer that the request was read into.
    let ticket = HeaderValue::from_str(text).unwrap_or_else(|_| ticket.clone());
    Ok(Some(Box::new(OpenSession { session, ticket, resume: EventId::default() })))
}

impl<'a> Planner<'a> {
    /// `requestState` follows the route that policy chose, and only picks the replica.
    pub fn continuation(&self, draft: &mut Draft) -> Result<(), Refusal> {
        let Some(ticket) = self.params().request_state.given()? else {
            return Ok(());
        };
        let RequestState { state: own, expires } = self.open(&self.call.state_binding(), ticket)?;
        // A call that the gateway holds open expires there, and must never be sent again.
        let is_held = self.endpoint.members[draft.member].holds_calls_for(self.call.client_era);
        if !is_held
            && SystemTime::UNIX_EPOCH.elapsed().is_ok_and(|now| now.as_secs_f64() > expires as f64)
        {
            return Err(Reason::BadTicket
                .because("this requestState has expired; send the request again without it"));
        }
        if self.member_of::<RequestState>(&own)? != draft.member {
            return Err(bad::<RequestState>());
        }
        draft.prefer(ticket, own);
        Ok(())
    }

    pub fn task(&mut self, ticket: &Text<'_>) -> Result<Draft, Refusal> {
        let own = self.open_task(ticket.raw)?;
        let mut draft = self.back_to_task(&own)?;
        let own_id = Raw::parse(&own.value).ok().and_then(Raw::as_str);
        draft.route.edited_name = Some(own_id.as_deref().unwrap_or(&own.value).into());
        draft.edits.replace(ticket.raw, own.value);
        Ok(draft)
    }

    /// Remembers the ticket, so that the answer repeats it even if the keys have rotated.
    pub fn open_task(&mut self, ticket: Raw<'_>) -> Result<ReplicaValue, Refusal> {
        let TaskId(own) = self.open(&[], ticket)?;
        self.call.extras_mut().tasks.insert(own.value.clone(), ticket.text().to_owned());
        Ok(own)
    }

    /// The ticket in `_meta` and its value. Any other id there is of a task that the client runs.
    pub fn open_related_task(&mut self) -> Result<Option<(Raw<'a>, String)>, Refusal> {
        let ticket =
            self.request.message.meta.related_task_id()?.filter(|id| resembles_ticket(*id));
        ticket.map(|ticket| Ok((ticket, self.open_task(ticket)?.value))).transpose()
    }

    /// A client's response or progress, which `reference` links to a server's own request.
    pub fn answer(&self, reference: Field<'_>) -> Result<Plan, Refusal> {
        let denied = questions::denied(&self.endpoint.members[0], self.call.context.caller());
        let needs_ticket = self.call.seals_server_ids(!denied.is_empty());
        match reference.given()? {
            Some(ticket) if needs_ticket || resembles_ticket(ticket) => {
                let ServerRequestId(own) = self.open(&self.call.session_binding(), ticket)?;
                let mut draft = self.back_to::<ServerRequestId>(&own)?;
                draft.edits.replace(ticket, own.value);
                Ok(Plan::One(draft))
            }
            None if needs_ticket => Err(bad::<ServerRequestId>()),
            _ => Ok(self.everyone()),
        }
    }

    /// Narrows a merged list to the upstreams that have more pages.
    pub fn page(&mut self, plan: Plan) -> Result<Plan, Refusal> {
        let (Plan::Each(drafts), Some(ticket)) = (&plan, self.params().cursor.given()?) else {
            return Ok(plan);
        };
        let Cursor(positions) = self.open(&self.call.state_binding(), ticket)?;
        self.call.extras_mut().continues_list = true;
        let mut next = Vec::new();
        for own in positions {
            let member = self.member_of::<Cursor>(&own)?;
            if drafts.iter().any(|draft| draft.member == member) {
                let mut draft = self.draft(member)?;
                draft.prefer(ticket, own);
                next.push(draft);
            }
        }
        if next.is_empty() { Err(bad::<Cursor>()) } else { Ok(Plan::Each(next)) }
    }

    /// GET: the session's standing stream, or the rest of a stream that broke.
    pub fn stream(&mut self) -> Result<Plan, Refusal> {
        let no_stream =
            || Reason::MethodNotAllowed.because("no upstream in this session offers a stream");
        let last_event_id = self.request.headers.get(mirror::LAST_EVENT_ID);
        let mut drafts = match self.with_sessions(no_stream)? {
            Plan::One(mut draft) => {
                draft.route.last_event_id = last_event_id.map(|id| id.as_bytes().into());
                return Ok(Plan::One(draft));
            }
            Plan::Each(drafts) => drafts,
        };
        let resume = match last_event_id.map(|id| id.to_str().unwrap_or_default()) {
            Some(ticket) => self
                .call
                .context
                .open(&self.call.session_binding(), ticket)
                .ok_or_else(bad::<EventId>)?,
            None => EventId { is_get_stream: true, positions: Vec::new() },
        };
        drafts.retain_mut(|draft| {
            let position = resume.positions.iter().find(|(upstream, _)| {
                **upstream == *self.endpoint.members[draft.member].config.name
            });
            draft.route.last_event_id = position.map(|(_, id)| id.as_bytes().into());
            resume.is_get_stream || position.is_some()
        });
        if let Some(open) = &mut self.call.session {
            open.resume = resume;
        }
        if drafts.is_empty() { Err(no_stream()) } else { Ok(Plan::Each(drafts)) }
    }

    /// Replicas may keep tasks in a store that they share, so outside a session another is asked
    /// if the task's own is gone.
    pub fn back_to_task(&self, task: &ReplicaValue) -> Result<Draft, Refusal> {
        let mut draft = self.back_to::<TaskId>(task)?;
        if draft.route.session.is_none() {
            draft.route.affinity = Affinity::Prefers(task.replica.clone().into());
        }
        Ok(draft)
    }

    /// A leg to the very replica that `own` came from. Another might use that value for someone else.
    fn back_to<T: Ticket>(&self, own: &ReplicaValue) -> Result<Draft, Refusal> {
        let mut draft = self.draft(self.member_of::<T>(own)?)?;
        // A session that the gateway may have moved finds its own way.
        if draft.route.client.is_some() {
            return Ok(draft);
        }
        let affinity = Affinity::Only(own.replica.clone().into());
        if ![&Affinity::Any, &affinity].contains(&&draft.route.affinity) {
            return Err(bad::<T>());
        }
        draft.route.affinity = affinity;
        Ok(draft)
    }

    fn member_of<T: Ticket>(&self, own: &ReplicaValue) -> Result<usize, Refusal> {
        self.endpoint.position(&own.upstream).ok_or_else(bad::<T>)
    }

    fn open<T: Ticket>(&self, binding: &[&str], ticket: Raw<'_>) -> Result<T, Refusal> {
        ticket
            .as_str()
            .and_then(|ticket| self.call.context.open(binding, &ticket))
            .ok_or_else(bad::<T>)
    }
}

impl Draft {
    fn prefer(&mut self, ticket: Raw<'_>, own: ReplicaValue) {
        self.edits.replace(ticket, own.value);
        if self.route.affinity == Affinity::Any {
            self.route.affinity = Affinity::Prefers(own.replica.into());
        }
    }
}

fn resembles_ticket(raw: Raw<'_>) -> bool {
    raw.as_str().is_some_and(|text| ticket::has_prefix(&text))
}

fn bad<T: Ticket>() -> Refusal {
    let message = format_args!(
        "this {} was not given out for this request; send back exactly what was received, or start again",
        T::KIND
    );
    Reason::BadTicket.because(message)
}
