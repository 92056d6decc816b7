//! Protected resource metadata (RFC 9728): the gateway's own, or that of an upstream which does its
//! own authentication.

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderValue, Method, Request, StatusCode, header};
use serde_json::json;

use super::cors;
use super::exchange::Exchange;
use super::refusal::{Reason, Refusal};
use super::reply::{JSON, Reply};
use super::state::{Site, Snapshot};
use crate::buffer::{Collector, Payload};
use crate::config::Auth;

pub const WELL_KNOWN: &str = "/.well-known/oauth-protected-resource";

const MAX_DOCUMENT: usize = 256 << 10;

/// Answers any path that is not an endpoint's.
pub async fn serve(
    exchange: &Exchange,
    snapshot: &Snapshot,
    head: &Parts,
) -> Result<Reply, Refusal> {
    let not_found =
        || Reason::NotFound.because("no MCP endpoint is at this path; check the upstream's `path`");
    let path = head.uri.path().strip_prefix(WELL_KNOWN).ok_or_else(not_found)?;
    let site = match &snapshot.sites[..] {
        // Clients fall back to the bare well-known path.
        [only] if path.is_empty() => only,
        _ => snapshot.site(path).ok_or_else(not_found)?,
    };
    let auth = snapshot.config.auth.as_ref().filter(|auth| !auth.settings.issuers.is_empty());
    let mut reply = match (&head.method, auth) {
        (&Method::OPTIONS, _) => cors::preflight(&head.headers),
        (&Method::GET, Some(auth)) => own(site, auth),
        (&Method::GET, None) if site.passes_authorization => {
            upstreams(exchange, site, path.is_empty()).await?
        }
        _ => return Err(not_found()),
    };
    // It is public, and a page needs it before it has any standing.
    reply.headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, HeaderValue::from_static("*"));
    Ok(reply)
}

fn own(site: &Site, auth: &Auth) -> Reply {
    let mut issuers = Vec::new();
    for settings in &auth.settings.issuers {
        if !issuers.contains(&&settings.issuer) {
            issuers.push(&settings.issuer);
        }
    }
    let mut document = json!({
        "resource": site.resource,
        "authorization_servers": issuers,
        "bearer_methods_supported": ["header"],
    });
    if !auth.scopes_supported.is_empty() {
        document["scopes_supported"] = json!(auth.scopes_supported);
    }
    Reply::json(StatusCode::OK, Bytes::from(document.to_string()).into())
}

async fn upstreams(exchange: &Exchange, site: &Site, is_bare: bool) -> Result<Reply, Refusal> {
    let (replicas, worker) = (&site.members[0], &exchange.worker);
    let upstream = &replicas.upstream;
    let fetch = async {
        let mut tried = Vec::new();
        loop {
            let replica = replicas.next(&tried)?;
            let own_path =
                if is_bare { "" } else { replica.target.url.path().trim_end_matches('/') };
            let mut request = Request::get(format!("{WELL_KNOWN}{own_path}"))
                .header(header::HOST, &replica.target.authority)
                .header(header::ACCEPT, JSON)
                .body(Payload::default())
                .ok()?;
            request.headers_mut().extend(upstream.headers.clone());
            if let Ok(mut response) = worker.pool.send(upstream, &replica, &mut Some(request)).await
            {
                let body = Collector::new(MAX_DOCUMENT)
                    .read(response.body_mut(), &worker.shared.budget)
                    .await;
                return Some(Reply::json(response.status(), body.ok()?.into()));
            }
            tried.push(replica);
        }
    };
    exchange.facts().upstream = Some(upstream.name.clone());
    let reply = tokio::time::timeout(upstream.timeouts.list.0, fetch).await.ok().flatten();
    reply.ok_or_else(|| {
        Reason::UpstreamFailed.because(format_args!(
            "upstream `{}` did not give its resource metadata",
            upstream.name
        ))
    })
}
