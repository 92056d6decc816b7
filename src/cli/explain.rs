use std::process::ExitCode;

use anstream::println;
use anstyle::Style;
use clap::{ArgGroup, Args};
use serde_json::{Map, Value, json};

use super::common::{CommandResult, ConfigFile, SecretsFlag};
use super::output::{BAD, DOUBTFUL, GOOD};
use crate::config::{Config, TrialCall, read_text};
use crate::gateway::{Endpoint, Gate, Rehearsal, Rehearser};
use crate::mcp::json::Raw;
use crate::policy::{Rule, SubjectKind};

const MAX_LINES_SHOWN: usize = 20;

/// Say what would happen to a call, and which lines decide. Exits 1 if it is refused
#[derive(Args)]
#[command(group = ArgGroup::new("subject").required(true), after_help = r#"Examples:
  mcpgate explain --tool search_docs
  mcpgate explain --tool place_order --arguments '{"quantity": 500}' --caller key:ci
  mcpgate explain --resource file:///docs/a.md --json"#)]
pub struct Explain {
    #[command(flatten)]
    config: ConfigFile,
    #[command(flatten)]
    secrets: SecretsFlag,
    /// A tool, as clients name it
    #[arg(long, group = "subject", value_name = "NAME")]
    tool: Option<String>,
    /// A prompt, as clients name it
    #[arg(long, group = "subject", value_name = "NAME")]
    prompt: Option<String>,
    /// A resource
    #[arg(long, group = "subject", value_name = "URI")]
    resource: Option<String>,
    /// The call's arguments
    #[arg(long, visible_alias = "args", value_name = "JSON", value_parser = json_text)]
    arguments: Option<String>,
    /// Who calls, such as corp:ada or key:ci
    #[arg(long, value_name = "NAME")]
    caller: Option<String>,
    /// The caller's claims
    #[arg(long, value_name = "JSON", value_parser = json_object)]
    claims: Option<Map<String, Value>>,
    /// The caller's scopes
    #[arg(long, visible_alias = "scope", value_name = "SCOPE,...", value_delimiter = ',')]
    scopes: Vec<String>,
    /// The path called [default: the first that routes the name]
    #[arg(long = "path", value_name = "PATH")]
    endpoint: Option<String>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

impl Explain {
    pub fn run(self) -> CommandResult {
        // This runs no `[[test]]`, since a failing one is what needs explaining.
        let rehearser =
            Rehearser::new(Config::load_for(self.secrets.purpose(), &self.config.path)?);
        let subjects = [
            (SubjectKind::Tool, self.tool),
            (SubjectKind::Prompt, self.prompt),
            (SubjectKind::Resource, self.resource),
        ];
        let (kind, name) = subjects
            .into_iter()
            .find_map(|(kind, name)| Some((kind, name?)))
            .ok_or("name a subject")?;
        let Self { arguments, caller, scopes, endpoint: path, .. } = self;
        let call = TrialCall {
            kind,
            name,
            arguments,
            caller,
            claims: self.claims.unwrap_or_default(),
            scopes,
            path,
        };
        let Rehearsal { endpoint, mut rule, mut denial, is_observed, gates } =
            rehearser.rehearse(&call)?;
        // Without arguments, a gate's objection would only be that they are missing.
        let objection = gates.iter().find_map(Gate::objection);
        if let Some(refusal) = objection.filter(|_| call.arguments.is_some()) {
            (rule, denial) = (refusal.rule.clone(), Some((refusal.reason, refusal.explanation())));
        }
        let (mut limits, mut once, mut approve, mut hook) = (Vec::new(), None, None, None);
        for gate in &gates {
            match gate {
                Gate::Limit(gate) => limits.extend(&gate.limits),
                Gate::Once(gate) => once = Some(gate),
                Gate::Approve(gate) => approve = Some(gate),
                Gate::Hook(gate) => hook = Some(gate),
                // Such as whether a caller has connected: that is in the store, which is not opened.
                _ => {}
            }
        }
        limits.sort_by_key(|limit| limit.rule.line());

        let (decision, style) = match &denial {
            None => ("allowed", GOOD),
            Some(_) if is_observed => ("observed", DOUBTFUL),
            Some(_) => ("refused", BAD),
        };
        let routed = endpoint.route(kind, &call.name);
        let renaming = renaming(endpoint, &call).filter(|_| routed.is_none());
        let why = match (&denial, &renaming) {
            (None, _) => "this block selects it, and its conditions hold".to_owned(),
            (Some(_), Some(renaming)) => renaming.clone(),
            (Some((_, why)), _) if why.is_about_arguments && call.arguments.is_none() => {
                format!("{}; give the call's arguments with --arguments", why.text)
            }
            (Some((_, why)), _) => why.text.clone(),
        };
        let (rule, reason) = (rule.as_ref(), denial.map(|(reason, _)| reason.as_str()));
        let is_unknown = rule.is_none() && renaming.is_none();
        let nearest = if is_unknown { nearest(endpoint, &call) } else { None };
        let upstream = routed.map(|(member, _)| &endpoint.members[member].config);
        let own_name = upstream.and_then(|it| it.policy.tools.renamed_to(&call.name));
        let own_name = own_name.filter(|_| kind == SubjectKind::Tool);
        let redact = upstream.and_then(|it| it.redact.as_ref()).filter(|_| decision != "refused");
        let pins = upstream.filter(|_| kind == SubjectKind::Tool && reason.is_none());
        let pins = pins.and_then(|upstream| Some(upstream.pins_file.as_ref()?.display()));
        let upstream = upstream.map(|upstream| &*upstream.name);
        if self.json {
            let (rule, nearest) =
                (rule.map(Rule::to_string), nearest.map(|(rule, _)| rule.to_string()));
            let answer = json!({
                "decision": decision, "reason": reason, "why": why,
                "path": endpoint.mount.path, "upstream": upstream, "rule": rule, "nearest_rule": nearest,
                "limits": Value::from_iter(limits.iter().map(|limit| limit.rule.to_string())),
                "once": once.map(|once| once.rule.to_string()),
                "own_name": own_name, "redact": redact.map(|it| &it.location),
                "approve": approve.map(|gate| gate.terms.rule.to_string()),
                "approval_by": approve.map(|gate| gate.terms.by.as_str()),
                "hook": hook.map(|gate| gate.hook.rule.to_string()),
                "pins": pins.map(|file| file.to_string()),
            });
            println!("{answer}");
        } else {
            let reason = reason.map_or(String::new(), |reason| format!(" ({reason})"));
            println!("{style}{decision}{style:#}{reason}: the {kind} {:?}", call.name);
            println!("  path      {}", endpoint.shown_path());
            println!("  upstream  {}", upstream.unwrap_or("none"));
            if let Some(name) = own_name {
                println!("  own name  {name:?}");
            }
            println!("  why       {why}");
            if let Some(rule) = rule {
                println!("  rule      {rule}");
            }
            if let Some((rule, name)) = &nearest {
                println!("  nearest   {name:?}, at {rule}");
            }
            if let Some(file) = pins {
                println!(
                    "  pinned    in {file}; refused if `mcpgate pin --check` finds it changed"
                );
            }
            let observed = |is: bool| if is { "; only observed" } else { "" };
            if let Some(gate) = hook {
                let phases = Vec::from_iter(gate.hook.on.iter().map(|phase| phase.as_str()));
                let (on, mode) = (phases.join(" and the "), observed(gate.only_observes));
                println!(
                    "  hook      must allow the {on}, at {} (not asked now){mode}",
                    gate.hook.rule
                );
            }
            for limit in limits {
                println!("  limit     {}, at {}", limit.quota, limit.rule);
            }
            if let Some(gate) = approve {
                let (by, mode) = (gate.terms.by.as_str(), observed(gate.only_observes));
                println!("  approve   needs approval by the {by}, at {}{mode}", gate.terms.rule);
            }
            if let Some(once) = once {
                let by = once.key.as_ref().map_or("all its arguments".into(), |key| {
                    format!("the argument `{key}`, which it needs")
                });
                println!("  once      by {by}, at {}", once.rule);
            }
            if let Some(redact) = redact {
                println!("  redact    {}, at {}", redact.names().join(", "), redact.location);
            }
            if let Some(rule) = rule.or(nearest.map(|(rule, _)| rule)) {
                show_block(&read_text(rule.file().as_ref())?, rule, own_name.unwrap_or(&call.name));
            }
        }
        Ok(if decision == "refused" { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}

/// Says what clients call the tool, if the call has its old name.
fn renaming(endpoint: &Endpoint, call: &TrialCall) -> Option<String> {
    let name = Some(call.name.as_str()).filter(|_| call.kind == SubjectKind::Tool)?;
    endpoint.members.iter().find_map(|member| {
        let policy = &member.config.policy;
        let tool = policy.tools.get(name.strip_prefix(&policy.prefix).unwrap_or(name))?;
        Some(format!("it is renamed to {:?}, at {}", tool.name.as_ref()?, tool.location))
    })
}

/// The `allow` entry that looks most like the name, as a client would write it.
fn nearest<'a>(endpoint: &'a Endpoint, call: &TrialCall) -> Option<(&'a Rule, String)> {
    let entries = endpoint.members.iter().flat_map(|member| {
        let upstream = &member.config;
        upstream.policy.allow.iter().flat_map(move |(selector, allow)| {
            let names = selector.entries().filter(|(kind, _)| *kind == call.kind);
            let shown = names.filter_map(|(kind, name)| upstream.policy.shown_name(kind, name));
            shown.map(move |name| (&allow.rule, name.into_owned()))
        })
    });
    let likeness = |name: &str| strsim::jaro_winkler(name, &call.name);
    entries.max_by(|(_, a), (_, b)| likeness(a).total_cmp(&likeness(b)))
}

/// Shows only a block with a header of its own: a line with an inline one may also hold a secret.
fn show_block(file: &str, rule: &Rule, name: &str) {
    let is_header = |line: &str| line.trim_start().starts_with('[');
    let mut lines = (1..).zip(file.lines()).skip(rule.line() - 1);
    let Some(header) = lines.next().filter(|(_, line)| is_header(line)) else {
        return;
    };
    let body = lines.take_while(|(_, line)| !is_header(line)).take(MAX_LINES_SHOWN);
    let dim = Style::new().dimmed();
    println!();
    for (number, line) in std::iter::once(header).chain(body) {
        // `init` leaves the tools that it does not allow as comments.
        if line.contains(name) || !line.trim().is_empty() && !line.trim_start().starts_with('#') {
            println!("{dim}{number:>6} |{dim:#} {line}");
        }
    }
}

/// Keeps the text, since the gateway also judges how arguments are written.
fn json_text(text: &str) -> Result<String, String> {
    let object = Raw::parse(text).map_err(|error| error.to_string())?;
    object.is_object().then(|| text.to_owned()).ok_or("expected a JSON object".into())
}

fn json_object(text: &str) -> serde_json::Result<Map<String, Value>> {
    serde_json::from_str(text)
}
