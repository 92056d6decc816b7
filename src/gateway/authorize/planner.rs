//! The makings of a request's legs: one draft for each upstream that is to get it.

use arrayvec::ArrayVec;

use super::judge::Judge;
use crate::gateway::call::Call;
use crate::gateway::endpoint::Endpoint;
use crate::gateway::refusal::{Reason, Refusal};
use crate::gateway::verify::Verified;
use crate::mcp::edit::Edits;
use crate::mcp::json::Raw;
use crate::mcp::message::Params;
use crate::mcp::tag::IdSpace;
use crate::upstream::Route;

pub struct Planner<'a> {
    pub call: &'a mut Call,
    pub endpoint: &'a Endpoint,
    pub request: &'a Verified<'a>,
    /// The client's ids in the body, which each upstream gets in its own form.
    pub ids: ArrayVec<(Raw<'a>, IdSpace), 3>,
    /// A ticket in `_meta`, and the task id that it stands for.
    pub related_task: Option<(Raw<'a>, String)>,
}

/// A leg whose body is not yet built.
pub struct Draft {
    pub member: usize,
    pub route: Route,
    pub edits: Edits,
}

pub enum Plan {
    /// Its answer is relayed.
    One(Draft),
    /// Their answers are merged.
    Each(Vec<Draft>),
}

impl<'a> Planner<'a> {
    pub fn judge(&self) -> Judge<'_> {
        Judge { context: &self.call.context, endpoint: self.endpoint }
    }

    pub fn params(&self) -> &'a Params<'a> {
        &self.request.message.params
    }

    /// A leg to one upstream, inside the session if there is one.
    pub fn draft(&self, member: usize) -> Result<Draft, Refusal> {
        let mut draft = Draft { member, route: Route::default(), edits: Edits::default() };
        if let Some(open) = &self.call.session {
            let name = &self.endpoint.members[member].config.name;
            draft.route = Route::in_session(open.session.member(name).ok_or_else(|| {
                Reason::UpstreamFailed.because(format_args!(
                    "upstream `{name}` was not there when this session began; start a new session"
                ))
            })?);
        }
        Ok(draft)
    }

    /// A leg to each upstream on the path, or in the session.
    pub fn drafts(&self) -> Vec<Draft> {
        (0..self.endpoint.members.len()).filter_map(|member| self.draft(member).ok()).collect()
    }

    pub fn gather(&self, mut drafts: Vec<Draft>) -> Plan {
        match drafts.pop_if(|_| !self.endpoint.mount.is_shared) {
            Some(only) => Plan::One(only),
            None => Plan::Each(drafts),
        }
    }

    pub fn everyone(&self) -> Plan {
        self.gather(self.drafts())
    }

    /// The upstreams that hold a session for this client.
    pub fn with_sessions(&self, if_none: impl FnOnce() -> Refusal) -> Result<Plan, Refusal> {
        let mut drafts = self.drafts();
        drafts.retain(|draft| draft.route.session.is_some() || draft.route.client.is_some());
        if drafts.is_empty() { Err(if_none()) } else { Ok(self.gather(drafts)) }
    }
}
