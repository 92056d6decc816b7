//! One path, and the upstreams that are served on it.

use std::collections::HashMap;
use std::sync::Arc;

use super::member::Member;
use super::mount::Mount;
use crate::config::{self, Config, GuardedUpstream, Mode, PathConfig};
use crate::policy::{self, Caller, Denial, Inquiry, Ruling, Subject, SubjectKind};
use crate::store::Store;
use crate::ticket::Seal;

pub struct Endpoint {
    pub mount: Arc<Mount>,
    /// In file order, which is the order of routing.
    pub members: Vec<Member>,
    has_observers: bool,
}

impl Endpoint {
    /// One for each of `paths`. An upstream that is on several has one backend, and so one health,
    /// pool and set of processes. `previous` finds it as it was before a reload, by its name.
    pub fn for_paths<'a>(
        config: &Config,
        paths: &[PathConfig],
        seal: &Arc<Seal>,
        store: &Store,
        previous: impl Fn(&str) -> Option<&'a Member>,
    ) -> Vec<Arc<Self>> {
        let members: HashMap<_, _> = PathConfig::each_upstream(paths)
            .map(|new| (&new.name, Member::new(new.clone(), previous(&new.name))))
            .collect();
        let endpoint = |PathConfig { path, upstreams }: &PathConfig| {
            let resource = config.public_url.as_ref().map(|url| format!("{}{path}", url.origin));
            let mount = Mount {
                path: path.clone(),
                is_shared: upstreams.len() > 1,
                seal: seal.clone(),
                store: store.clone(),
                elicits: upstreams.iter().any(|it| it.elicits),
                approves: upstreams.iter().any(|it| !it.approve.blocks.is_empty()),
                resource: resource.unwrap_or_default(),
                passes_authorization: upstreams.iter().all(|it| it.forwarding.passes_authorization),
            };
            Arc::new(Self {
                mount: mount.into(),
                members: upstreams.iter().map(|it| members[&it.name].clone()).collect(),
                has_observers: upstreams.iter().any(|it| it.mode == Mode::Observe),
            })
        };
        paths.iter().map(endpoint).collect()
    }

    pub fn shown_path(&self) -> &str {
        if self.mount.path.is_empty() { "/" } else { &self.mount.path }
    }

    pub fn position(&self, upstream: &str) -> Option<usize> {
        self.members.iter().position(|member| *member.config.name == *upstream)
    }

    pub fn route<'n>(&'n self, kind: SubjectKind, name: &'n str) -> Option<(usize, Subject<'n>)> {
        config::route(self.upstreams(), kind, name)
    }

    /// Routes `name`, and has that upstream decide. Also returns whether a denial is only observed.
    pub fn decide<'e: 'r + 'n, 'r, 'n>(
        &'e self,
        inquiry: &mut Inquiry<'r>,
        caller: Option<&Caller>,
        kind: SubjectKind,
        name: &'n str,
    ) -> (Ruling<'e, 'n>, bool) {
        let ruling = inquiry.decide(self.members.iter().map(Member::policy), kind, name);
        if self.has_observers { self.observe(ruling, caller, kind, name) } else { (ruling, false) }
    }

    /// Whether the caller is shown `name` from `member`, which a call of it must then go to.
    pub fn shows<'e: 'r, 'r>(
        &'e self,
        inquiry: &mut Inquiry<'r>,
        caller: Option<&Caller>,
        member: usize,
        (kind, name): (SubjectKind, &str),
    ) -> bool {
        let (ruling, is_observed) = if self.has_observers {
            self.decide(inquiry, caller, kind, name)
        } else {
            (inquiry.decide(self.members[..=member].iter().map(Member::policy), kind, name), false)
        };
        ruling.member == Some(member) && (is_observed || ruling.is_listed())
    }

    /// Whether a read of `uri` would go through to `member`.
    pub fn may_read(&self, caller: Option<&Caller>, member: usize, uri: &str) -> bool {
        let (policies, kind) = (self.members.iter().map(Member::policy), SubjectKind::Resource);
        let ruling = policy::decide(policies, kind, uri, caller, None);
        let (ruling, is_observed) = self.observe(ruling, caller, kind, uri);
        ruling.member == Some(member) && (is_observed || ruling.outcome.is_ok())
    }

    fn observe<'e: 'n, 'n>(
        &'e self,
        mut ruling: Ruling<'e, 'n>,
        caller: Option<&Caller>,
        kind: SubjectKind,
        name: &'n str,
    ) -> (Ruling<'e, 'n>, bool) {
        if let Some(member) = config::observer(self.upstreams(), kind, name, ruling.member) {
            let upstream = &self.members[member].config;
            let subject = upstream.subject(kind, name);
            let denied = subject.as_ref().and_then(|it| upstream.policy.screen(it, caller).err());
            let outcome = Err(denied.unwrap_or(Denial::Unselected));
            ruling = Ruling { member: Some(member), subject, outcome };
        }
        let upstream = ruling.member.map(|member| &self.members[member].config);
        // A URI that has no subject cannot be shown to escape the common blocks.
        let is_observed = upstream.filter(|it| it.mode == Mode::Observe).is_some_and(|upstream| {
            upstream.policy.common.as_ref().is_none_or(|common| {
                ruling.subject.as_ref().is_some_and(|it| common.screen(it, caller).is_ok())
            })
        });
        (ruling, is_observed)
    }

    fn upstreams(&self) -> impl ExactSizeIterator<Item = &GuardedUpstream> + Clone {
        self.members.iter().map(|member| &*member.config)
    }
}
