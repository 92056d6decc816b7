//! Tool definitions as the operator last approved them.

use std::sync::Arc;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::SystemTime;

use aws_lc_rs::digest::{SHA256, digest};
use foldhash::HashMap;
use http::HeaderName;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::argument_key::ArgumentKey;
use crate::mcp::translate::tools;
use crate::mcp::{Era, mirror};

const VERSION: u64 = 1;

#[derive(Debug, Default)]
pub struct Pins {
    tools: HashMap<String, Pin>,
    /// When the file was written. Writing it again is a new approval, even of the same text.
    pub approved: Option<SystemTime>,
}

#[derive(Debug, Default)]
pub struct Pin {
    /// Several, where a server describes the tool differently to different clients.
    definitions: Vec<Sha256>,
    /// Texts that have matched. A server repeats them, and hashing is far cheaper than parsing.
    matched_texts: [OnceLock<Sha256>; 2],
    /// Whether every definition says so.
    pub is_read_only: bool,
    /// The arguments that clients repeat in `Mcp-Param-*` headers.
    pub mirrored: Vec<(HeaderName, ArgumentKey)>,
    /// As JSON text: its own, and the form that translation gives it, if that is another.
    output_schemas: [Option<Box<str>>; 2],
}

type Sha256 = [u8; 32];

/// The pinned tools that have been seen to differ. A config cannot change, so this is kept beside it.
#[derive(Debug, Default)]
pub struct ChangedTools {
    tools: HashMap<String, AtomicBool>,
    count: AtomicUsize,
}

/// A stored format: see `tests/formats/pins-1.json`.
#[derive(Serialize, Deserialize)]
struct File {
    version: u64,
    #[serde(default)]
    tools: Vec<Value>,
}

impl Pins {
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let file: File = serde_json::from_slice(bytes)
            .map_err(|error| format!("it is not a pin file: {error}"))?;
        if file.version != VERSION {
            return Err(format!(
                "it has format version {}, and this mcpgate reads {VERSION}",
                file.version
            ));
        }
        let mut pins = Self::default();
        for definition in file.tools {
            let name = definition["name"].as_str().ok_or("a tool in it has no name")?;
            let pin = pins.tools.entry(name.into()).or_default();
            if pin.mirrored.is_empty() {
                pin.mirrored = mirrored_arguments(&definition["inputSchema"])?;
            }
            pin.is_read_only = (pin.definitions.is_empty() || pin.is_read_only)
                && definition["annotations"]["readOnlyHint"] == true;
            // Translation shows a legacy client this form, which the approval covers.
            let legacy = tools::definition_to_legacy(&definition);
            for (known, form) in
                pin.output_schemas.iter_mut().zip([Some(&definition), legacy.as_ref()])
            {
                let schema =
                    form.and_then(|form| form.get("outputSchema")).filter(|it| it.is_object());
                *known = known.take().or(schema.map(|schema| schema.to_string().into()));
            }
            pin.definitions.extend(legacy.map(digest_by_value));
            pin.definitions.push(digest_by_value(definition));
        }
        Ok(pins)
    }

    /// The file for `definitions`, sorted throughout so that a diff shows only what changed.
    pub fn render(mut definitions: Vec<Value>) -> String {
        definitions.iter_mut().for_each(Value::sort_all_objects);
        definitions.sort_by_cached_key(|definition| {
            (definition["name"].to_string(), definition.to_string())
        });
        definitions.dedup();
        let file = File { version: VERSION, tools: definitions };
        serde_json::to_string_pretty(&file).expect("JSON values serialize") + "\n"
    }

    pub fn get(&self, name: &str) -> Option<&Pin> {
        self.tools.get(name)
    }
}

impl ChangedTools {
    /// A reload forgives no change in `previous` unless the tools were pinned again. With the same
    /// pins it is shared, so that a look which began before the reload still counts.
    pub fn new(pins: &Pins, previous: Option<(&Pins, &Arc<Self>)>) -> Arc<Self> {
        let previous = previous.filter(|(old, _)| old.approved == pins.approved);
        let is_same = |old: &Pins, name: &str, pin: &Pin| {
            old.get(name).is_some_and(|old| old.definitions == pin.definitions)
        };
        if let Some((old, changed)) = previous
            && old.tools.len() == pins.tools.len()
            && pins.tools.iter().all(|(name, pin)| is_same(old, name, pin))
        {
            return changed.clone();
        }
        let tools = pins.tools.keys().map(|name| (name.clone(), false.into())).collect();
        let new = Self { tools, count: 0.into() };
        for (name, pin) in &pins.tools {
            if previous.is_some_and(|(old, seen)| seen.contains(name) && is_same(old, name, pin)) {
                new.insert(name);
            }
        }
        new.into()
    }

    pub fn contains(&self, name: &str) -> bool {
        self.tools.get(name).is_some_and(|has_changed| has_changed.load(Relaxed))
    }

    pub fn count(&self) -> usize {
        self.count.load(Relaxed)
    }

    /// Returns whether this is news.
    pub fn insert(&self, name: &str) -> bool {
        let is_news = self.tools.get(name).is_some_and(|changed| !changed.swap(true, Relaxed));
        self.count.fetch_add(is_news.into(), Relaxed);
        is_news
    }
}

impl Pin {
    /// `definition` is a listed tool's JSON text.
    pub fn matches(&self, definition: &str) -> bool {
        let text = sha256(definition);
        if self.matched_texts.iter().any(|matched| matched.get() == Some(&text)) {
            return true;
        }
        let matches = serde_json::from_str(definition).is_ok_and(|tool| self.matches_value(tool));
        if matches && let Some(free) = self.matched_texts.iter().find(|it| it.get().is_none()) {
            free.get_or_init(|| text);
        }
        matches
    }

    pub fn output_schema(&self, client: Era) -> Option<&str> {
        let [own, legacy] = &self.output_schemas;
        legacy.as_deref().filter(|_| client == Era::Legacy).or(own.as_deref())
    }

    pub fn matches_value(&self, definition: Value) -> bool {
        self.definitions.contains(&digest_by_value(definition))
    }
}

/// Key order and escapes do not count.
fn digest_by_value(mut definition: Value) -> Sha256 {
    definition.sort_all_objects();
    sha256(&definition.to_string())
}

fn sha256(text: &str) -> Sha256 {
    digest(&SHA256, text.as_bytes()).as_ref().try_into().expect("SHA-256 has 32 bytes")
}

fn mirrored_arguments(schema: &Value) -> Result<Vec<(HeaderName, ArgumentKey)>, String> {
    let mut found = Vec::new();
    mirror::each_parameter(schema, |parameter| {
        let step = |key: &&str| format!("/{}", key.replace('~', "~0").replace('/', "~1"));
        let key = ArgumentKey::new(&parameter.path.iter().map(step).collect::<String>());
        let problem = || format!("the x-mcp-header {:?} is not a header's name", parameter.suffix);
        found.push(parameter.header().map(|header| (header, key)).ok_or_else(problem));
    });
    found.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const FORMAT_1: &str = include_str!("../../tests/formats/pins-1.json");

    #[test]
    fn a_file_of_format_1_still_opens() {
        let pins = Pins::parse(FORMAT_1.as_bytes()).unwrap();
        assert!(pins.get("list_orders").unwrap().is_read_only);
        let place_order = pins.get("place_order").unwrap();
        assert!(!place_order.is_read_only);
        assert_eq!(place_order.mirrored[0].0, "mcp-param-region");
    }

    #[test]
    fn key_order_is_no_change_but_a_word_is() {
        let pins = Pins::parse(
            Pins::render(vec![serde_json::json!({"name": "a", "title": "A"})]).as_bytes(),
        )
        .unwrap();
        let pin = pins.get("a").unwrap();
        assert!(pin.matches(r#"{"title":"A","name":"a"}"#));
        assert!(!pin.matches(r#"{"title":"B","name":"a"}"#));
        let changed = ChangedTools::new(&pins, None);
        assert!(!changed.contains("a") && changed.insert("a") && changed.contains("a"));
    }
}
