//! Finds an upstream's authorization server as an MCP client does (RFC 9728).

use bytes::Bytes;
use http::{Request, StatusCode, header};
use serde::{Deserialize, Serialize};
use url::{Position, Url};

use super::pages::ConnectPage;
use super::registration::Registrar;
use crate::config::auth::ClientAuth;
use crate::config::{Target, holds_key};
use crate::mcp::media::JSON;
use crate::upstream::challenge;
use crate::upstream::credential::account::accounts::Accounts;
use crate::upstream::credential::oauth::agent::Agent;
use crate::upstream::credential::oauth::authorization::Authorization;
use crate::upstream::credential::oauth::metadata::{ServerMetadata, UrlRule};
use crate::upstream::credential::oauth::token_endpoint::ClientIdentity;

pub const OFFLINE_ACCESS: &str = "offline_access";
const WELL_KNOWN: &str = "/.well-known/oauth-protected-resource";
const PING: &str = r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#;

/// Where a person is sent to grant access, and to what.
#[derive(Clone, Deserialize, Serialize)]
pub struct Provider {
    pub server: Authorization,
    pub resource: String,
}

#[derive(Default, Deserialize)]
struct ResourceMetadata {
    resource: Option<String>,
    authorization_servers: Option<Vec<String>>,
    scopes_supported: Option<Vec<String>>,
}

/// `origin` is the gateway's `public_url`.
pub async fn discover(
    accounts: &Accounts,
    upstream: &str,
    origin: &str,
) -> Result<Provider, String> {
    let (settings, redirect_uri) =
        (&accounts.settings, ConnectPage::Callback(upstream.into()).url(origin));
    let first = accounts.targets.first().ok_or("the upstream has no URL")?.full_url();
    if let (Some(authorize_url), Some(token_url)) = (&settings.authorize_url, &settings.token_url) {
        let id = settings.client_id.clone().unwrap_or_default();
        let server = Authorization {
            issuer: settings.issuer.clone(),
            always_names_issuer: false,
            authorize_url: authorize_url.clone(),
            token_url: token_url.clone(),
            redirect_uri,
            client: ClientIdentity { id, secret: None, auth: ClientAuth::Basic },
            scopes: settings.scopes.clone(),
        };
        return Ok(Provider {
            server,
            resource: settings.resource.clone().unwrap_or_else(|| canonical(first)),
        });
    }

    let urls = accounts.targets.iter().map(|target| target.full_url().clone());
    let rule = UrlRule::new(urls.chain(settings.issuer.iter().filter_map(|url| url.parse().ok())));
    let mut described = Err(String::new());
    for target in &accounts.targets {
        if described.is_err() {
            described = describe(accounts, target, &rule).await;
        }
    }
    let ResourceMetadata { resource, authorization_servers, scopes_supported } = described?;
    let resource = settings.resource.clone().or(resource).unwrap_or_else(|| canonical(first));
    if !accounts.is_own_resource(&resource) {
        return Err("the upstream's metadata is about another URL than its own; if that is its public one, set `resource` to it".into());
    }
    // A server from before resource metadata is its own issuer.
    let named = authorization_servers.into_iter().flatten().next();
    let issuer =
        settings.issuer.clone().or(named).unwrap_or_else(|| first.origin().ascii_serialization());
    rule.check("authorization_servers", &issuer)?;
    let agent = Agent::of(settings);
    let metadata = ServerMetadata::fetch(&agent, &issuer).await?;
    if !metadata.takes_pkce() {
        return Err("the issuer's metadata does not offer PKCE with S256".into());
    }

    let mut scopes = settings.scopes.clone();
    if scopes.is_empty() {
        scopes = scopes_supported.unwrap_or_default();
        let is_missing = !scopes.is_empty() && scopes.iter().all(|scope| scope != OFFLINE_ACCESS);
        scopes.extend(
            (is_missing && metadata.has_scope(OFFLINE_ACCESS)).then(|| OFFLINE_ACCESS.into()),
        );
    }
    let registrar =
        Registrar { accounts, agent: &agent, metadata: &metadata, rule: &rule, upstream, origin };
    let client = registrar.client(&scopes).await?;
    Ok(Provider { server: metadata.authorization(&rule, redirect_uri, client, scopes)?, resource })
}

/// The metadata that its challenge names, or else its well-known one. A server that names none need have none.
async fn describe(
    accounts: &Accounts,
    target: &Target,
    rule: &UrlRule,
) -> Result<ResourceMetadata, String> {
    let (url, issuers) = (target.full_url(), Agent::of(&accounts.settings));
    let own = Agent {
        tls: target.tls.clone().unwrap_or(issuers.tls.clone()),
        proxy: target.proxy.clone(),
        headers: accounts.headers.clone(),
    };
    let request = Request::post(url.as_str())
        .header(header::CONTENT_TYPE, JSON)
        .header(header::ACCEPT, "application/json, text/event-stream")
        .body(Bytes::from_static(PING.as_bytes()));
    let answer = own.send(request.map_err(|_| "the upstream has no usable URL")?).await;
    // The cause may name the host, which may be a secret.
    let answer = answer.map_err(|_| "the upstream cannot be reached")?;
    let is_challenge = answer.status() == StatusCode::UNAUTHORIZED;
    let parameter =
        |name| challenge::parameters(answer.headers(), name).next().filter(|_| is_challenge);

    // An operator who names the issuer lets the server choose no other host to be fetched from.
    let has_issuer = accounts.settings.issuer.is_some();
    let is_followed =
        |text: &&str| !has_issuer || Url::parse(text).is_ok_and(|it| it.origin() == url.origin());
    let named = parameter("resource_metadata").filter(is_followed);
    let named = named.map(|it| rule.check("resource_metadata", it)).transpose()?;
    let is_needed = named.is_some() && !has_issuer;
    let well_known = [url.path().trim_end_matches('/'), ""]
        .map(|path| Url::parse(&format!("{}{WELL_KNOWN}{path}", &url[..Position::BeforePath])));
    let mut metadata = None;
    for candidate in named.into_iter().chain(well_known.into_iter().flatten()) {
        let agent = if candidate.origin() == url.origin() { &own } else { &issuers };
        if let Ok(found) = agent.get(candidate.as_str()).await {
            metadata = Some(found);
            break;
        }
    }
    let metadata: ResourceMetadata = match metadata {
        Some(found) => found,
        // To go on would take the server for its own issuer, and bind `client_id` to that for good.
        None if is_needed => {
            return Err("the resource metadata that the upstream names cannot be read".into());
        }
        None => ResourceMetadata::default(),
    };
    let wanted = parameter("scope").map(|it| it.split_whitespace().map(Into::into).collect());
    Ok(ResourceMetadata { scopes_supported: wanted.or(metadata.scopes_supported), ..metadata })
}

/// Browsers see it, so it has no key in it.
fn canonical(url: &Url) -> String {
    let end = if holds_key(url) { Position::BeforePath } else { Position::AfterPath };
    url[..end].trim_end_matches('/').into()
}
