//! The file as it is written. Doc comments here are what editors show, through the JSON Schema.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use super::auth::AuthTable;
use super::auth::grant::CredentialTable;
use super::command::{ProcessTable, SandboxTable};
use super::hook::HookTable;
use super::redact::RedactTable;
use super::rules::{AllowBlock, DenyBlock};
use super::store::{ApproveBlock, LimitBlock, OnceBlock, StoreTable};
use super::test::TestBlock;
use super::tool::ToolTable;
use super::translation::Translation;
use super::values::{Address, At, Network, OneOrMany, Pause, Secret, Size, Timeout};
use crate::mcp::Era;

/// mcpgate's configuration. Everything that is not allowed is refused.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "mcpgate.toml")]
pub struct File {
    /// The address that clients connect to.
    pub listen: Address,
    /// The URL that clients use, without a path.
    pub public_url: Option<At<String>>,
    /// The browser origins that may call.
    pub origins: Vec<At<String>>,
    /// Whether clients of revisions before 2026-07-28 are served.
    pub legacy_clients: bool,
    /// How a tool call that is refused, or that fails, is answered.
    pub refusals: Refusals,
    /// Keys for tickets. The first seals, and all open.
    pub seal_keys: Vec<At<Secret>>,
    /// How long a client has to continue after `input_required`.
    pub request_state_ttl: Timeout,
    /// Whose X-Forwarded-For is believed.
    pub trusted_proxies: Vec<Network>,
    /// Threads that serve requests. By default, one for each CPU.
    pub workers: Option<NonZero<u8>>,
    pub tls: Option<Tls>,
    pub admin: Option<Admin>,
    pub audit: Audit,
    pub shutdown: Shutdown,
    pub limits: Option<At<Limits>>,
    pub store: Option<At<StoreTable>>,
    pub auth: Option<At<AuthTable>>,
    /// Files of more upstreams and tests, such as "teams/*.toml". They follow this one, by name.
    pub include: Vec<At<String>>,
    /// Blocks for every upstream. One with no selector refuses everything.
    pub deny: Vec<At<DenyBlock>>,
    /// The servers behind the gateway, by name.
    pub upstream: BTreeMap<At<String>, UpstreamTable>,
    pub test: Vec<At<TestBlock>>,
}

/// TLS towards clients.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    /// The certificate chain, as PEM.
    pub cert: At<PathBuf>,
    /// The private key, as PEM.
    pub key: At<PathBuf>,
    /// The authorities whose client certificates name a caller.
    pub client_ca: Option<At<PathBuf>>,
}

/// Health checks, metrics and the status page.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Admin {
    pub listen: At<Address>,
}

/// One JSON line a request, on standard output.
#[derive(Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Audit {
    pub enabled: bool,
    /// The caller's claims that are logged, by name or JSON Pointer.
    pub claims: Vec<String>,
    /// The only arguments whose values are logged, or "*" for all.
    pub arguments: Vec<String>,
    /// What to do when standard output is not read fast enough.
    pub when_full: WhenFull,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum WhenFull {
    Wait,
    Drop,
}

/// What follows SIGTERM.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Shutdown {
    /// How long to be not ready, but still serve.
    pub delay: Pause,
    /// How long calls in flight may then take.
    pub grace: Pause,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub request_body: Size,
    /// One JSON reply, or one SSE event.
    pub reply_message: Size,
    /// All messages held at once, and what connections take beside them.
    pub buffered: Size,
    /// A request's path and headers together.
    pub header_size: Size,
    /// Open client connections. By default, as many as the descriptor limit has room for.
    pub connections: Option<NonZero<usize>>,
    /// For a request's head, and again for its body.
    pub read_timeout: Timeout,
    /// How long a client's connection stays open between requests. Keep it above the balancer's.
    pub idle_timeout: Timeout,
    /// How long a client may stop reading.
    pub write_stall: Timeout,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(extend("oneOf" = [{ "required": ["replicas"] }, { "required": ["command"] }]))]
pub struct UpstreamTable {
    /// URLs of servers that are copies of each other. One that holds a key can be a secret.
    pub replicas: Option<At<Vec<At<Secret>>>>,
    /// In place of `replicas`: a program that speaks stdio, and its arguments. No shell reads it.
    pub command: Option<At<Vec<At<Secret>>>>,
    /// The command's environment, besides HOME, LOGNAME, PATH, SHELL, TERM, USER and the locale.
    pub env: Option<At<BTreeMap<At<String>, At<Secret>>>>,
    /// The command's working directory. By default, this file's.
    pub cwd: Option<At<PathBuf>>,
    /// The `file://` URIs that the command gets when it asks for roots. It never gets a client's.
    pub roots: Option<At<Vec<At<String>>>>,
    pub process: Option<At<ProcessTable>>,
    pub sandbox: Option<At<SandboxTable>>,
    /// Where clients find it: a path, or several. Upstreams that share a path are one endpoint.
    pub path: Option<At<OneOrMany<String>>>,
    /// Put before the names of its tools and prompts.
    #[serde(default)]
    pub prefix: String,
    /// Sent with every request.
    #[serde(default)]
    pub headers: BTreeMap<At<String>, At<Secret>>,
    /// Where its OAuth tokens come from.
    pub credential: Option<At<CredentialTable>>,
    /// The client's headers that it gets, besides the protocol's and the trace's. By default all,
    /// except those that another upstream on the path lists.
    pub forward_headers: Option<Vec<At<String>>>,
    /// A header that tells the upstream who is calling.
    pub caller_header: Option<At<String>>,
    /// The authorities to trust in place of the system's, or the server's own certificate, as PEM.
    pub ca: Option<At<PathBuf>>,
    /// The URL of an HTTP proxy through which it is reached.
    pub proxy: Option<At<Secret>>,
    #[serde(default)]
    pub timeouts: Timeouts,
    #[serde(default)]
    pub health: Health,
    /// The era that it speaks. Clients of the other are translated. Without this, only a `command`'s are.
    pub era: Option<Era>,
    #[serde(default)]
    pub translation: Translation,
    /// The type of the request ids that it gets.
    #[serde(default)]
    pub ids: Ids,
    pub mode: Option<At<Mode>>,
    /// The file in which `mcpgate pin` records its tools' definitions.
    pub pins: Option<At<PathBuf>>,
    pub redact: Option<At<RedactTable>>,
    /// Other names and descriptions for its tools, by their own names.
    #[serde(default)]
    pub tool: BTreeMap<At<String>, ToolTable>,
    #[serde(default)]
    pub allow: Vec<At<AllowBlock>>,
    #[serde(default)]
    pub deny: Vec<At<DenyBlock>>,
    #[serde(default)]
    pub limit: Vec<At<LimitBlock>>,
    #[serde(default)]
    pub once: Vec<At<OnceBlock>>,
    #[serde(default)]
    pub approve: Vec<At<ApproveBlock>>,
    pub hook: Option<At<HookTable>>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Timeouts {
    /// For TCP and TLS together.
    pub connect: Timeout,
    /// For the head of a reply, and the whole of a JSON one. Streams have no total limit.
    pub reply: Timeout,
    /// For this upstream's part of a merged answer.
    pub list: Timeout,
    /// For a pooled connection. Keep it under the server's own.
    pub idle: Pause,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Health {
    /// Between probes, and between DNS look-ups.
    pub interval: Timeout,
    /// Failures in a row that take a replica out of rotation.
    pub failures: NonZero<u32>,
    /// How a replica is probed.
    pub probe: Probe,
    /// Between looks at the pinned tools. By default, `interval`.
    pins: Option<Timeout>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Probe {
    /// Send it an MCP request.
    Request,
    /// Only open a connection, for a server to which every request is costly.
    Connect,
}

impl Health {
    /// The time between looks at the pinned tools.
    pub fn pins(&self) -> Timeout {
        self.pins.unwrap_or(self.interval)
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Refuse what policy does not allow.
    Enforce,
    /// Let it through, and log it as observed.
    Observe,
}

/// The JSON Schema of the file. It is draft 7, which is what editors' TOML plug-ins read.
pub fn schema() -> serde_json::Value {
    let generator = schemars::generate::SchemaSettings::draft07().into_generator();
    generator.into_root_schema_for::<File>().into()
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Refusals {
    /// A JSON-RPC error.
    Error,
    /// A result with `isError`, which agent frameworks show to the model.
    Result,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Ids {
    #[default]
    String,
    /// For a server that cannot echo a string.
    Integer,
}

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

impl Default for File {
    fn default() -> Self {
        Self {
            listen: Address(([127, 0, 0, 1], 8080).into()),
            public_url: None,
            origins: Vec::new(),
            legacy_clients: true,
            refusals: Refusals::Error,
            seal_keys: Vec::new(),
            request_state_ttl: Timeout::seconds(3600),
            trusted_proxies: Vec::new(),
            workers: None,
            tls: None,
            admin: None,
            audit: Audit::default(),
            shutdown: Shutdown::default(),
            limits: None,
            store: None,
            auth: None,
            include: Vec::new(),
            deny: Vec::new(),
            upstream: BTreeMap::new(),
            test: Vec::new(),
        }
    }
}

impl Default for Audit {
    fn default() -> Self {
        Self { enabled: true, claims: Vec::new(), arguments: Vec::new(), when_full: WhenFull::Wait }
    }
}

impl Default for Shutdown {
    fn default() -> Self {
        Self { delay: Pause::seconds(0), grace: Pause::seconds(20) }
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            request_body: Size(8 * MIB),
            reply_message: Size(32 * MIB),
            buffered: Size(512 * MIB),
            header_size: Size(64 * KIB),
            connections: None,
            read_timeout: Timeout::seconds(30),
            idle_timeout: Timeout::seconds(620),
            write_stall: Timeout::seconds(60),
        }
    }
}

impl Default for Timeouts {
    fn default() -> Self {
        Self {
            connect: Timeout::seconds(3),
            reply: Timeout::seconds(600),
            list: Timeout::seconds(5),
            // uvicorn and Node close idle connections after 5 s.
            idle: Pause::seconds(4),
        }
    }
}

impl Default for Health {
    fn default() -> Self {
        Self {
            interval: Timeout::seconds(5),
            failures: const { NonZero::new(3).unwrap() },
            probe: Probe::Request,
            pins: None,
        }
    }
}
