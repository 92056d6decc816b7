//! `check --live`: asks each upstream what it offers, and holds the config to that.

use std::collections::HashMap;

use futures_util::{StreamExt, stream};
use http::header::AUTHORIZATION;
use serde_json::{Value, json};

use crate::cli::output::warn;
use crate::cli::remote;
use crate::client::{Error, Server, Session};
use crate::config::{
    GuardedUpstream, Offer, PathConfig, Timeouts, find_possible_typos, find_typos,
};
use crate::mcp::json::Raw;
use crate::mcp::list::List;
use crate::policy::SubjectKind;
use crate::upstream::Credential;

const MAX_CONCURRENT: usize = 4;

/// The upstreams that cannot be asked, and what does not match on the others.
pub async fn problems(paths: &[PathConfig]) -> Vec<String> {
    let asked = PathConfig::each_upstream(paths).filter(|upstream| {
        let needs = match &upstream.credential {
            _ if upstream.lacks_secrets => "a secret",
            Some(credential) if credential.grant.is_per_caller() => "a caller's token",
            _ => return true,
        };
        warn(format_args!("upstream `{}` is not asked, since it needs {needs}", upstream.name));
        false
    });
    let answers = stream::iter(asked).map(async |upstream| (upstream, offer(upstream).await));
    let answers: Vec<_> = answers.buffered(MAX_CONCURRENT).collect().await;
    let (mut offers, mut problems) = (HashMap::new(), Vec::new());
    for (upstream, answer) in answers {
        match answer {
            Ok(offer) => drop(offers.insert(upstream.name.clone(), offer)),
            Err(error) => problems.push(format!(
                "{}: cannot ask upstream `{}`: {error}",
                upstream.rule, upstream.name
            )),
        }
    }
    find_possible_typos(paths, &offers).iter().for_each(warn);
    problems.extend(find_typos(paths, &offers));
    problems
}

/// From its command, or from the first replica that answers.
async fn offer(upstream: &GuardedUpstream) -> Result<Offer, String> {
    if let Some(mut server) = Server::without_url(&upstream.upstream) {
        server.timeout = server.timeout.max(Timeouts::default().list.0);
        let offer = remote::with_cleanup(&server, ask(upstream, &server)).await;
        return offer.map_err(|error| error.to_string());
    }
    let token = match Credential::of(upstream, None) {
        Some(credential) => credential.own_authorization().await.map_err(|why| why.to_string())?,
        None => None,
    };
    let mut failures = Vec::new();
    for target in &upstream.targets {
        let addresses = target.addresses().await.unwrap_or_else(|error| {
            failures.push(format!("cannot look up {}: {error}", target.shown_host()));
            Vec::new()
        });
        for address in addresses {
            let mut server = Server::replica(upstream, target, address);
            server.headers.extend(token.clone().map(|token| (AUTHORIZATION, token)));
            match remote::with_cleanup(&server, ask(upstream, &server)).await {
                Ok(offer) => return Ok(offer),
                Err(error) => failures.push(format!("{server}: {error}")),
            }
        }
    }
    Err(failures.join("\n"))
}

async fn ask(upstream: &GuardedUpstream, server: &Server) -> Result<Offer, Error> {
    let mut sessions = Session::open_each(server).await?;
    // Some servers list a tool only to the clients that could answer its questions.
    let capable = json!({ "roots": {}, "sampling": {}, "elicitation": { "form": {}, "url": {} } });
    if let Some(version) = sessions[0].version.clone().filter(|_| server.has_url()) {
        sessions.extend(Session::open_as(server, &version, capable).await.ok());
    }
    let (mut offer, mut room) = (Offer::default(), usize::MAX);
    for list in lists(upstream) {
        for (index, session) in sessions.iter().enumerate() {
            let items = match session.list(list).await {
                // Many servers that have resources do not know the method that lists templates.
                Err(Error::Unusable(_)) if index > 0 || list == List::Templates => Vec::new(),
                items => items?,
            };
            if let Ok(items) = Raw::parse(&Value::Array(items).to_string()) {
                offer.add(upstream, list, items, &mut room);
                offer.complete(list);
            }
        }
    }
    Ok(offer)
}

/// Tools, and the other lists that some block names an item of.
fn lists(upstream: &GuardedUpstream) -> Vec<List> {
    let entries = upstream.selectors().flat_map(|selector| selector.entries());
    let kinds: Vec<_> = entries.map(|(kind, _)| kind).collect();
    let optional = [
        (SubjectKind::Prompt, List::Prompts),
        (SubjectKind::Resource, List::Resources),
        (SubjectKind::Resource, List::Templates),
    ];
    let named = optional.into_iter().filter(|(kind, _)| kinds.contains(kind));
    [List::Tools].into_iter().chain(named.map(|(_, list)| list)).collect()
}
