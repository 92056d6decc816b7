//! The config's text.

use std::collections::HashMap;
use std::fmt::{self, Display, Formatter};
use std::path::PathBuf;

use http::HeaderName;

use super::offer::{Item, Offer};
use crate::text::literal;

/// A server may list every file that it has.
const MAX_RESOURCES: usize = 25;
const LONGEST_NAME: usize = 24;

pub struct Draft {
    pub upstreams: Vec<Upstream>,
    pub headers: Vec<Header>,
    pub ca: Option<PathBuf>,
}

pub struct Upstream {
    pub name: String,
    pub offer: Offer,
    prefix: String,
}

/// A `--header`, whose value the config takes from the environment.
pub struct Header {
    pub name: HeaderName,
    pub variable: String,
    /// If not, its line is a comment, or the config would not load.
    pub is_set: bool,
}

impl Upstream {
    /// Names each, and gives a prefix to all that share the name of a tool or a prompt.
    pub fn arrange(offers: Vec<Offer>) -> Vec<Self> {
        let mut upstreams: Vec<Self> = Vec::new();
        for offer in offers {
            let stem = slug(&offer.title);
            let mut name = stem.clone();
            for number in 2.. {
                if upstreams.iter().all(|other| other.name != name) {
                    break;
                }
                name = format!("{stem}-{number}");
            }
            let prefix = String::new();
            upstreams.push(Self { name, offer, prefix });
        }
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

    fn colliding(upstreams: &[Self]) -> Vec<usize> {
        let mut owners = HashMap::<_, Vec<usize>>::new();
        for (index, Self { offer, prefix, .. }) in upstreams.iter().enumerate() {
            for (kind, items) in [("tool", &offer.tools), ("prompt", &offer.prompts)] {
                for item in items {
                    let name = format!("{prefix}{}", item.name);
                    owners.entry((kind, name)).or_default().push(index);
                }
            }
        }
        owners.into_values().filter(|owners| owners.len() > 1).flatten().collect()
    }
}

impl Header {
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
             # follows this file. The tools allowed so far are read-only by their server's own word.\n\n\
             # listen = \"127.0.0.1:8080\""
        )?;
        self.upstreams.iter().try_for_each(|upstream| self.upstream(f, upstream))
    }
}

impl Draft {
    fn upstream(&self, f: &mut Formatter<'_>, upstream: &Upstream) -> fmt::Result {
        let Upstream { name, offer, prefix } = upstream;
        let urls: Vec<_> = offer.urls.iter().map(|url| literal(url.as_str())).collect();
        writeln!(f, "\n[upstream.{name}]\nreplicas = [{}]", urls.join(", "))?;
        if !prefix.is_empty() {
            writeln!(f, "prefix = \"{prefix}\" # Another upstream has some of the same names.")?;
        }
        if let Some(ca) = &self.ca {
            writeln!(f, "ca = {}", literal(&ca.to_string_lossy()))?;
        }
        if !self.headers.is_empty() {
            writeln!(f, "# Every client of the gateway gets the use of these credentials.")?;
        }
        for Header { name, variable, is_set } in &self.headers {
            let (off, name) = (if *is_set { "" } else { "# " }, literal(name.as_str()));
            writeln!(f, "{off}headers.{name} = {{ env = \"{variable}\" }}")?;
        }
        writeln!(f, "\n[[upstream.{name}.allow]]")?;
        selector(f, "tools", &offer.tools, usize::MAX)?;
        if !offer.prompts.is_empty() {
            selector(f, "prompts", &offer.prompts, usize::MAX)?;
        }
        if !offer.resources.is_empty() {
            selector(f, "resources", &offer.resources, MAX_RESOURCES)?;
        }
        Ok(())
    }
}

fn selector(f: &mut Formatter<'_>, key: &str, items: &[Item], most: usize) -> fmt::Result {
    let is_allowed = |item: &Item| key == "tools" && item.is_allowed();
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
