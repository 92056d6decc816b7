//! Upstreams with their policies, grouped by the path that they are served on.

use std::collections::{BTreeMap, HashSet};
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::Arc;

use super::file::{Mode, UpstreamTable};
use super::hook::{self, Hook};
use super::loader::{Loader, Purpose};
use super::rules;
use super::store::{self, ApprovalTerms, ApproveBlocks, Approver, Limit, Once};
use super::tool;
use super::upstream::Upstream;
use super::values::{At, OneOrMany};
use crate::policy::{
    ArgumentKey, Arguments, Blocks, Caller, Pins, Policy, Rule, Selector, Subject, SubjectKind,
};

#[derive(Clone)]
pub struct PathConfig {
    /// Without a final slash, so the root is empty.
    pub path: String,
    /// In file order, which is the order of routing.
    pub upstreams: Vec<Arc<GuardedUpstream>>,
}

/// An upstream and all that restricts it. This can be large, so no call keeps it once it is decided.
pub struct GuardedUpstream {
    pub upstream: Arc<Upstream>,
    pub rule: Rule,
    /// Never empty.
    pub paths: Vec<String>,
    /// Whether `--no-secrets` left out one that it needs.
    pub lacks_secrets: bool,
    pub mode: Mode,
    pub policy: Policy,
    pub pins_file: Option<PathBuf>,
    pub limits: Blocks<Limit>,
    pub once: Blocks<Once>,
    pub approve: ApproveBlocks,
    /// One at most.
    pub hook: Blocks<Arc<Hook>>,
    /// Whether the gateway keeps small entries in the store for it.
    pub keeps_entries: bool,
    /// Whether the gateway may ask its clients by elicitation, and so must know which take that.
    pub elicits: bool,
}

/// What a block of any kind names of its server.
pub struct BlockOutline<'u> {
    pub selector: &'u Selector,
    pub rule: &'u Rule,
    pub arguments: Vec<&'u ArgumentKey>,
}

impl<'u> BlockOutline<'u> {
    pub fn new(selector: &'u Selector, rule: &'u Rule) -> Self {
        Self { selector, rule, arguments: Vec::new() }
    }

    fn testing(self, arguments: impl IntoIterator<Item = &'u ArgumentKey>) -> Self {
        Self { arguments: arguments.into_iter().collect(), ..self }
    }
}

/// In the order of routing: the main file, and then each included one, from top to bottom.
pub fn upstreams(
    loader: &mut Loader,
    tables: BTreeMap<At<String>, UpstreamTable>,
    common: Option<&Arc<Policy>>,
    has_callers: bool,
    has_store: bool,
) -> Vec<GuardedUpstream> {
    if tables.is_empty() {
        loader.error_at(
            0,
            "there is no upstream; add [upstream.NAME] with replicas = [\"http://...\"]",
        );
    }
    let mut tables: Vec<_> = tables.into_iter().collect();
    tables.sort_by_key(|(name, _)| name.offset());
    let build = |(name, table)| {
        loader.in_upstream(&name, |loader| {
            let unread = loader.unread_secrets();
            let upstream =
                GuardedUpstream::build(loader, &name, table, common, has_callers, has_store);
            GuardedUpstream { lacks_secrets: loader.unread_secrets() > unread, ..upstream }
        })
    };
    tables.into_iter().map(build).collect()
}

pub fn group(upstreams: Vec<GuardedUpstream>) -> Vec<PathConfig> {
    let mut endpoints = Vec::<PathConfig>::new();
    for upstream in upstreams.into_iter().map(Arc::new) {
        for path in upstream.paths.iter().cloned() {
            match endpoints.iter_mut().find(|endpoint| endpoint.path == path) {
                Some(shared) => shared.upstreams.push(upstream.clone()),
                None => endpoints.push(PathConfig { path, upstreams: vec![upstream.clone()] }),
            }
        }
    }
    endpoints
}

impl PathConfig {
    /// Every upstream once, however many paths it is on.
    pub fn each_upstream(paths: &[Self]) -> impl Iterator<Item = &Arc<GuardedUpstream>> {
        paths.iter().flat_map(|Self { path, upstreams }| {
            upstreams.iter().filter(move |upstream| upstream.paths[0] == *path)
        })
    }

    pub fn shown_path(&self) -> &str {
        if self.path.is_empty() { "/" } else { &self.path }
    }

    fn paths(loader: &mut Loader, written: Option<At<OneOrMany<String>>>) -> Vec<String> {
        let Some(written) = written else { return vec!["/mcp".into()] };
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/-._~%@:+".contains(&byte);
        let is_valid = |path: &String| {
            path.starts_with('/')
                && path.bytes().all(is_plain)
                && !path.starts_with("/.well-known/")
        };
        let (offset, mut paths) = (written.offset(), written.into_inner().into_vec());
        if paths.is_empty() || !paths.iter().all(is_valid) {
            loader.error_at(
                offset,
                "expected a path such as \"/mcp\", with no query and outside /.well-known/",
            );
        }
        paths.iter_mut().for_each(|path| path.truncate(path.trim_end_matches('/').len()));
        let mut seen = HashSet::new();
        paths.retain(|path| seen.insert(path.clone()));
        paths
    }
}

impl GuardedUpstream {
    /// The subject that this upstream's blocks match `name` as, which is its own name.
    pub fn subject<'a>(&'a self, kind: SubjectKind, name: &'a str) -> Option<Subject<'a>> {
        Subject::new(kind, self.policy.own_name(kind, name).unwrap_or(name))
    }

    /// The policy whose `deny` blocks hold. Observing lifts its own, but never the common ones.
    pub fn enforced(&self) -> Option<&Policy> {
        self.mode.enforced(&self.policy)
    }

    /// Whether no `deny` block stops a request of `method`, or without one a legacy GET.
    pub fn lets_through(&self, method: Option<&str>, caller: Option<&Caller>) -> bool {
        match method {
            Some(method) => {
                self.enforced().is_none_or(|it| it.screen_method(method, caller).is_ok())
            }
            None => self.policy.screen_ban(caller).is_ok(),
        }
    }

    /// Its own blocks, of every kind.
    pub fn blocks(&self) -> impl Iterator<Item = BlockOutline<'_>> {
        let allows = self.policy.allow.iter().map(|(names, allow)| {
            BlockOutline::new(names, &allow.rule).testing(allow.arguments.iter().map(|it| &it.key))
        });
        let denies = self.policy.deny.iter().map(|(names, it)| BlockOutline::new(names, &it.rule));
        let limits = self.limits.iter().map(|(names, it)| BlockOutline::new(names, &it.rule));
        let onces =
            self.once.iter().map(|(names, it)| BlockOutline::new(names, &it.rule).testing(&it.key));
        let approves = self.approve.blocks.iter().map(|(names, it)| {
            BlockOutline::new(names, &it.terms.rule).testing(it.unless.iter().map(|it| &it.key))
        });
        let hooks = self.hook.iter().map(|(names, it)| BlockOutline::new(names, &it.rule));
        allows.chain(denies).chain(limits).chain(onces).chain(approves).chain(hooks)
    }

    /// The selectors of its own blocks, and of the common `deny`.
    pub fn selectors(&self) -> impl Iterator<Item = &Selector> {
        let common = self.policy.common.iter().flat_map(|common| common.deny.iter());
        self.blocks().map(|block| block.selector).chain(common.map(|(selector, _)| selector))
    }

    /// Whether a `deny`, `limit`, `once` or `approve` block selects `subject`.
    pub(super) fn restricts(&self, subject: &Subject<'_>) -> bool {
        self.policy.deny.first_touching(subject).is_some()
            || self.limits.first_touching(subject).is_some()
            || self.once.first_touching(subject).is_some()
            || self.approve.blocks.first_touching(subject).is_some()
    }

    /// The limits that count a request, by its `method` or by the tool, prompt or resource that it
    /// names.
    pub fn limits_on<'s: 'n, 'n>(
        &'s self,
        method: &'n str,
        named: Option<(SubjectKind, &'n str)>,
    ) -> impl Iterator<Item = &'s Limit> {
        let named = named.and_then(|(kind, name)| self.subject(kind, name));
        self.limits.touching_any(named.into_iter().chain(Subject::new(SubjectKind::Method, method)))
    }

    /// The tool's own name, and the `once` block that applies to it.
    pub fn once_on<'n>(&'n self, tool: &'n str) -> Option<(&'n str, &'n Once)> {
        if self.once.is_empty() {
            return None;
        }
        let subject = self.subject(SubjectKind::Tool, tool)?;
        Some((subject.name, self.once.first_touching(&subject)?))
    }

    /// The tool's own name, and the terms on which this call of it needs approval.
    pub fn approval_for<'n>(
        &'n self,
        tool: &'n str,
        arguments: Arguments<'_>,
        caller: Option<&Caller>,
    ) -> Option<(&'n str, &'n ApprovalTerms)> {
        if self.approve.blocks.is_empty() {
            return None;
        }
        let subject = self.subject(SubjectKind::Tool, tool)?;
        Some((subject.name, self.approve.terms_for(subject, arguments, caller)?))
    }

    /// The tool's own name, and the hook that is asked about it.
    pub fn hook_on<'n>(&'n self, tool: &'n str) -> Option<(&'n str, &'n Arc<Hook>)> {
        if self.hook.is_empty() {
            return None;
        }
        let subject = self.subject(SubjectKind::Tool, tool)?;
        Some((subject.name, self.hook.first_touching(&subject)?))
    }

    fn build(
        loader: &mut Loader,
        name: &At<String>,
        table: UpstreamTable,
        common: Option<&Arc<Policy>>,
        has_callers: bool,
        has_store: bool,
    ) -> Self {
        let pins = table.pins.as_ref().map(|file| Self::pins(loader, file).unwrap_or_default());
        let mut upstream = Upstream::build(loader, name, &table, has_callers);
        let mut policy =
            rules::policy(loader, pins.is_some(), table.allow, table.deny, has_callers);
        (policy.prefix, policy.pins) = (table.prefix, pins);
        policy.tools = tool::overrides(loader, table.tool);
        policy.common = common.cloned();
        let mode = table.mode.map_or(Mode::Enforce, At::into_inner);
        if let Some(policy) = mode.enforced(&policy) {
            upstream.withhold_questions(|it| policy.screen_method(it.method(), None).is_err());
        }
        let approve = ApproveBlocks::build(loader, table.approve, has_store);
        Self {
            keeps_entries: upstream.connects_accounts() || !approve.blocks.is_empty(),
            elicits: upstream.connects_accounts() || approve.has(Approver::Caller),
            upstream: upstream.into(),
            rule: loader.rule(name),
            paths: PathConfig::paths(loader, table.path),
            lacks_secrets: false,
            mode,
            pins_file: table.pins.map(|file| loader.resolve(&file)),
            policy,
            approve,
            hook: hook::hook(loader, table.hook, Upstream::header),
            limits: store::limits(loader, name, table.limit),
            once: store::onces(loader, table.once, has_store),
        }
    }

    fn pins(loader: &mut Loader, file: &At<PathBuf>) -> Option<Pins> {
        if loader.purpose == Purpose::Pin {
            return None;
        }
        let approved = loader.resolve(file).metadata().and_then(|file| file.modified()).ok();
        let pins = loader
            .read(file, |bytes| Pins::parse(&bytes))
            .map_err(|error| format!("{error}; `mcpgate pin` writes it"));
        let mut pins = loader.accept(file, pins)?;
        pins.approved = approved;
        Some(pins)
    }
}

impl Mode {
    fn enforced(self, policy: &Policy) -> Option<&Policy> {
        match self {
            Self::Enforce => Some(policy),
            Self::Observe => policy.common.as_deref(),
        }
    }
}

impl Deref for GuardedUpstream {
    type Target = Upstream;

    fn deref(&self) -> &Upstream {
        &self.upstream
    }
}
