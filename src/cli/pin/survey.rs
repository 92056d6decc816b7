//! Asks every replica of an upstream for the tools that policy allows.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use http::HeaderValue;
use http::header::AUTHORIZATION;
use serde_json::Value;

use super::definitions::Definitions;
use super::pinned::Pinned;
use super::variants;
use crate::cli::output::warn;
use crate::cli::remote::{self, Options, Progress};
use crate::client::{Error, Server};
use crate::config::Target;
use crate::policy::{Pins, SubjectKind};
use crate::text;
use crate::upstream::Credential;

/// What they all agree on. To pin less would approve a replica that nobody has seen.
pub async fn survey(pinned: &Pinned<'_>, options: &Options) -> Result<Definitions, String> {
    if let Some(server) = Server::without_url(&pinned.upstream.upstream) {
        let server = options.apply(server)?;
        let tools = tools(&server).await.map_err(|error| format!("{server}: {error}"))?;
        return Ok(pinned.allowed(&server, tools));
    }
    let mut answers = Vec::new();
    for target in &pinned.upstream.targets {
        answers.extend(ask_each_address(pinned, target, options).await?);
    }
    let mut answers = answers.into_iter();
    let (first, agreed) = answers.next().ok_or("none of its replicas has an address")?;
    match answers.find(|(_, definitions)| *definitions != agreed) {
        None => Ok(agreed),
        Some((second, other)) => {
            anstream::eprint!("{}", agreed.diff(&other, [&first, &second]));
            Err(format!(
                "its replicas disagree, so try again when they run the same version: {first} and {second}"
            ))
        }
    }
}

/// A name may have addresses that nothing listens on, as `localhost` often does.
async fn ask_each_address(
    pinned: &Pinned<'_>,
    target: &Target,
    options: &Options,
) -> Result<Vec<(String, Definitions)>, String> {
    let (mut answers, mut unreachable) = (Vec::new(), Vec::new());
    let token = own_token(pinned, options).await?;
    for address in addresses(target).await? {
        let mut server = options.apply(Server::replica(pinned.upstream, target, address))?;
        server.headers.extend(token.clone().map(|token| (AUTHORIZATION, token)));
        match tools(&server).await {
            Ok(tools) => answers.push((server.to_string(), pinned.allowed(&server, tools))),
            Err(error @ Error::Unreachable(_)) => unreachable.push(format!("{server}: {error}")),
            Err(error) => return Err(format!("{server}: {error}")),
        }
    }
    if answers.is_empty() {
        return Err(unreachable.join("\n"));
    }
    unreachable.iter().for_each(warn);
    Ok(answers)
}

/// The gateway's own, if its grant has one and no flag gives another.
async fn own_token(pinned: &Pinned<'_>, options: &Options) -> Result<Option<HeaderValue>, String> {
    let is_given = options.headers.iter().any(|(name, _)| name == AUTHORIZATION);
    match Credential::of(pinned.upstream, None).filter(|_| !is_given) {
        Some(credential) => credential.own_authorization().await.map_err(|why| why.to_string()),
        None => Ok(None),
    }
}

async fn tools(server: &Server) -> Result<Vec<Value>, Error> {
    let _progress = Progress::show(format_args!("asking {server}"));
    remote::with_cleanup(server, variants::tools(server)).await
}

async fn addresses(target: &Target) -> Result<BTreeSet<SocketAddr>, String> {
    let found = target.addresses().await;
    found
        .map(BTreeSet::from_iter)
        .map_err(|error| format!("cannot look up {}: {error}", target.shown_host()))
}

impl Pinned<'_> {
    fn allowed(&self, server: &Server, mut tools: Vec<Value>) -> Definitions {
        let mut faults = BTreeSet::new();
        tools.retain(|tool| {
            let Some(name) = tool["name"].as_str().filter(|name| self.allows(name)) else {
                return false;
            };
            // One definition that the gateway cannot load would cost it the whole file.
            let fault = Pins::parse(Pins::render(vec![tool.clone()]).as_bytes()).err();
            let is_sound = fault.is_none();
            faults.extend(fault.map(|fault| (text::literal(name), server.quote(&fault))));
            is_sound
        });
        for (name, fault) in faults {
            warn(format_args!("{server}: the tool {name} is left out, since {fault}"));
        }
        Definitions::new(tools)
    }

    /// Whether any caller could reach the tool on this upstream.
    fn allows(&self, tool: &str) -> bool {
        let policy = &self.upstream.policy;
        let Some(name) = policy.shown_name(SubjectKind::Tool, tool) else { return false };
        self.paths.iter().any(|path| {
            path.route(SubjectKind::Tool, &name).is_some_and(|(index, subject)| {
                path.upstreams[index].name == self.upstream.name
                    && policy.screen(&subject, None).is_ok()
            })
        })
    }
}
