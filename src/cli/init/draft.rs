//! The text of the config that `init` prints.

use std::collections::HashMap;
use std::fmt::{self, Display, Formatter};
use std::path::PathBuf;

use http::HeaderName;

use super::catalog::{Catalog, CatalogItem};
use super::connection::Connection;
use crate::config::holds_key;
use crate::text::{line, literal};

/// Where a config with no `listen` and no `path` serves.
pub const GATEWAY: &str = "http://127.0.0.1:8080/mcp";
/// Caps the resources that are written out, since a server may list every file that it has.
const MAX_RESOURCES: usize = 25;
const LONGEST_NAME: usize = 24;
/// What a server may not ask of clients.
const QUESTIONS: &str = r#"["roots/list", "sampling/createMessage"]"#;

pub struct Draft {
    pub upstreams: Vec<DraftUpstream>,
    pub left_out: Vec<LeftOut>,
    pub headers: Vec<DraftHeader>,
    pub ca: Option<PathBuf>,
    pub proxy_variable: Option<String>,
}

pub struct DraftUpstream {
    pub name: String,
    pub catalog: Catalog,
    /// Absent for URLs from the command line, which the catalog has.
    pub connection: Option<Connection>,
    prefix: String,
}

/// A server of a client's list that is written as a comment.
pub struct LeftOut {
    pub name: String,
    pub reason: String,
    pub connection: Option<Connection>,
}

/// A `--header`, whose value the config takes from the environment.
pub struct DraftHeader {
    pub name: HeaderName,
    pub variable: String,
    /// Whether the variable is set. If not, the line is commented out so that the config still
    /// loads.
    pub is_set: bool,
}

impl DraftUpstream {
    /// `name` is from [`unique_name`].
    pub fn new(name: String, catalog: Catalog, connection: Option<Connection>) -> Self {
        Self { name, catalog, connection, prefix: String::new() }
    }

    /// Gives a prefix to all that share the name of a tool or a prompt.
    pub fn with_prefixes(mut upstreams: Vec<Self>) -> Vec<Self> {
        // A prefixed name can meet an unprefixed one in turn, but never another prefixed one,
        // since upstreams' names differ and have no `_`.
        loop {
            let colliding = Self::colliding(&upstreams);
            if colliding.is_empty() {
                return upstreams;
            }
            for index in colliding {
                upstreams[index].prefix = format!("{}_", upstreams[index].name);
            }
        }
    }

    /// For each URL that holds a key, the variable that the config takes it from.
    pub fn url_variables(&self) -> impl Iterator<Item = Option<String>> {
        let stem = format!("MCPGATE_URL_{}", self.name.replace('-', "_").to_ascii_uppercase());
        self.catalog.urls.iter().enumerate().map(move |(index, url)| {
            holds_key(url)
                .then(|| if index == 0 { stem.clone() } else { format!("{stem}_{}", index + 1) })
        })
    }

    fn colliding(upstreams: &[Self]) -> Vec<usize> {
        let mut owners = HashMap::<_, Vec<usize>>::new();
        for (index, Self { catalog, prefix, .. }) in upstreams.iter().enumerate() {
            for (kind, items) in [("tool", &catalog.tools), ("prompt", &catalog.prompts)] {
                for item in items {
                    let name = format!("{prefix}{}", item.name);
                    owners.entry((kind, name)).or_default().push(index);
                }
            }
        }
        owners.into_values().filter(|owners| owners.len() > 1).flatten().collect()
    }
}

impl DraftHeader {
    pub fn new(name: &HeaderName) -> Self {
        let tail = name.as_str().replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
        let variable = format!("MCPGATE_HEADER_{}", tail.to_ascii_uppercase());
        Self {
            name: name.clone(),
            is_set: std::env::var(&variable).is_ok_and(|value| !value.trim().is_empty()),
            variable,
        }
    }
}

impl Display for Draft {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "# Whatever is not allowed here is refused. Uncomment a line to allow it: a running gateway\n\
             # follows this file. The tools allowed so far are those that the client's list names, or else\n\
             # those that are read-only by their server's own word.\n\n\
             # listen = \"127.0.0.1:8080\"\n\
             refusals = \"result\" # The model is told why a call was refused."
        )?;
        self.upstreams.iter().try_for_each(|upstream| self.upstream(f, upstream))?;
        self.left_out.iter().try_for_each(|server| server.fmt(f))
    }
}

impl Display for LeftOut {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { name, reason, connection } = self;
        writeln!(f, "\n# {name} is left out:")?;
        reason.lines().try_for_each(|reason| writeln!(f, "#   {}", line(reason)))?;
        let Some(connection) = connection else { return Ok(()) };
        let table = format!(
            "[upstream.{name}]\n{connection}allow = [{{ tools = [] }}]\ndeny = [{{ methods = {QUESTIONS} }}]"
        );
        table.lines().try_for_each(|line| writeln!(f, "# {line}"))
    }
}

impl Draft {
    fn upstream(&self, f: &mut Formatter<'_>, upstream: &DraftUpstream) -> fmt::Result {
        let DraftUpstream { name, catalog, connection, prefix } = upstream;
        writeln!(f, "\n[upstream.{name}]")?;
        if let Some(connection) = connection {
            connection.fmt(f)?;
        } else {
            let urls = catalog.urls.iter().zip(upstream.url_variables()).map(|entry| match entry {
                (_, Some(variable)) => format!("{{ env = \"{variable}\" }}"),
                (url, None) => literal(url.as_str()),
            });
            writeln!(f, "replicas = [{}]", urls.collect::<Vec<_>>().join(", "))?;
        }
        if !prefix.is_empty() {
            writeln!(f, "prefix = \"{prefix}\" # Another upstream has some of the same names.")?;
        }
        let is_command = matches!(connection, Some(Connection::Command { .. }));
        if let Some(era) = catalog.only_era {
            let why = match is_command {
                true => "Without this, each gateway starts it once more to find out.",
                false => "It speaks no other, so the other's clients are translated.",
            };
            writeln!(f, "era = \"{era}\" # {why}")?;
        }
        if !is_command {
            self.http_keys(f, catalog)?;
        }
        blocks(f, name, catalog)
    }

    fn http_keys(&self, f: &mut Formatter<'_>, catalog: &Catalog) -> fmt::Result {
        writeln!(f, "forward_headers = [] # The client's own headers that this server needs.")?;
        if catalog.needs_integer_ids {
            writeln!(f, "ids = \"integer\" # It does not answer under a string id.")?;
        }
        if let Some(variable) = &self.proxy_variable {
            writeln!(f, "proxy = {{ env = {} }}", literal(variable))?;
        }
        if let Some(ca) = &self.ca {
            writeln!(f, "ca = {}", literal(&ca.to_string_lossy()))?;
        }
        if !self.headers.is_empty() {
            writeln!(f, "# Every client of the gateway gets the use of these credentials.")?;
        }
        for DraftHeader { name, variable, is_set } in &self.headers {
            let (off, name) = (if *is_set { "" } else { "# " }, literal(name.as_str()));
            writeln!(f, "{off}headers.{name} = {{ env = \"{variable}\" }}")?;
        }
        Ok(())
    }
}

fn blocks(f: &mut Formatter<'_>, name: &str, catalog: &Catalog) -> fmt::Result {
    writeln!(f, "\n[[upstream.{name}.allow]]")?;
    if catalog.is_chosen {
        writeln!(f, "# These are the tools that the client's list chose, read-only or not.")?;
    }
    selector(f, "tools", &catalog.tools, usize::MAX)?;
    if !catalog.prompts.is_empty() {
        selector(f, "prompts", &catalog.prompts, usize::MAX)?;
    }
    if !catalog.resources.is_empty() {
        selector(f, "resources", &catalog.resources, MAX_RESOURCES)?;
    }
    if !catalog.excluded.is_empty() {
        let tools: Vec<_> = catalog.excluded.iter().map(|tool| literal(tool)).collect();
        writeln!(f, "\n# The client's list had these switched off.")?;
        writeln!(f, "[[upstream.{name}.deny]]\ntools = [{}]", tools.join(", "))?;
    }
    writeln!(
        f,
        "\n# A client's roots can replace the folders that a server was given, and sampling lets a\n\
         # server use the client's model.\n\
         [[upstream.{name}.deny]]\n\
         methods = {QUESTIONS}"
    )
}

fn selector(f: &mut Formatter<'_>, key: &str, items: &[CatalogItem], most: usize) -> fmt::Result {
    let is_allowed = |item: &CatalogItem| key != "prompts" && item.is_allowed();
    let most = most.max(items.iter().filter(|item| is_allowed(item)).count());
    let mut shown: Vec<_> = items.iter().take(most).collect();
    shown.sort_by_key(|item| !is_allowed(item));
    writeln!(f, "{key} = [")?;
    for item in shown {
        let Some(selector) = &item.selector else {
            writeln!(
                f,
                "  # No selector matches only {}, so it is left out.",
                literal(&item.name)
            )?;
            continue;
        };
        let off = if is_allowed(item) { "" } else { "# " };
        match item.description.as_str() {
            "" => writeln!(f, "  {off}{},", literal(selector)),
            description => writeln!(f, "  {off}{}, # {description}", literal(selector)),
        }?;
    }
    if items.len() > most {
        writeln!(
            f,
            "  # ... and {} more. A `*` matches any run of characters.",
            items.len() - most
        )?;
    }
    writeln!(f, "]")
}

/// An upstream's name that is not yet in `taken`, to which it is added.
pub fn unique_name(title: &str, taken: &mut Vec<String>) -> String {
    let stem = slug(title);
    let mut names =
        [stem.clone()].into_iter().chain((2..).map(|number| format!("{stem}-{number}")));
    let name = names.find(|name| !taken.contains(name)).expect("the names never end");
    taken.push(name.clone());
    name
}

/// Fit for a bare TOML key and for the start of a tool's name.
fn slug(title: &str) -> String {
    let words = title.split(|letter: char| !letter.is_ascii_alphanumeric());
    let mut slug = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
    slug.truncate(LONGEST_NAME);
    match slug.trim_end_matches('-') {
        "" => "server".into(),
        slug => slug.to_ascii_lowercase(),
    }
}
