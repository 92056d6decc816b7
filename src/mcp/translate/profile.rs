//! What a client says of itself: once in a legacy handshake, or in every modern request.

use arrayvec::ArrayVec;
use serde_json::{Value, json};

use super::object::Object;
use super::wire::{self, CAPABILITIES_KEY, CLIENT_KEY, ELICIT};
use crate::mcp::era::{Era, LAST_LEGACY_VERSION};
use crate::mcp::json::{Error, Raw, Reader, quote};

/// A legacy client's profile rides in a header, and proxies cut those off at a few kilobytes.
const MAX_CAPABILITIES: usize = 1024;
const MAX_NAME_CHARS: usize = 64;

#[derive(Clone, Debug, PartialEq)]
pub struct ClientProfile {
    /// The legacy revision that goes with it.
    pub version: String,
    /// JSON text, sorted, so that equal sets are equal strings.
    pub capabilities: String,
    pub name: String,
    pub release: String,
}

impl ClientProfile {
    /// `request` is an `initialize`.
    pub fn of_handshake(request: &Object<'_>) -> Self {
        let params = request.object("params");
        let version = params.string("protocolVersion");
        let mut profile = Self::new(params.object("capabilities"), &params.object("clientInfo"));
        if let Some(version) = version.filter(|version| Era::of(Some(version)) == Era::Legacy) {
            profile.version = version;
        }
        profile
    }

    /// `None` if a modern request's `_meta` lacks the capabilities.
    pub fn of_meta(meta: &Object<'_>) -> Option<Self> {
        Some(Self::new(Object::parse(meta.get(CAPABILITIES_KEY)?)?, &meta.object(CLIENT_KEY)))
    }

    /// A stored format: session tickets hold it.
    pub fn encode(&self) -> String {
        let Self { version, capabilities, name, release } = self;
        format!("[{},{capabilities},{},{}]", json!(version), json!(name), json!(release))
    }

    pub fn decode<'a>(text: &'a str) -> Option<Self> {
        let mut items = ArrayVec::<_, 4>::new();
        let push =
            |reader: &mut Reader<'a>| items.try_push(reader.value()?).or(Err(Error::TooDeep));
        Raw::parse_with(text, |reader| reader.array(push)).ok()?;
        let [version, capabilities, name, release] = items.into_inner().ok()?;
        let [version, name, release] = [version, name, release].map(|it| Some(it.as_str()?.into()));
        Some(Self {
            version: version?,
            capabilities: capabilities.text().into(),
            name: name?,
            release: release?,
        })
    }

    /// The JSON text of its `clientInfo`.
    pub fn info(&self) -> String {
        format!(r#"{{"name":{},"version":{}}}"#, quote(&self.name), quote(&self.release))
    }

    /// Whether it has declared that it answers a server's request like this one.
    pub fn answers(&self, method: &str, params: &Object<'_>) -> bool {
        let capabilities = Object::parse(&self.capabilities).unwrap_or_default();
        let has = |name| capabilities.get(name).is_some();
        match method {
            ELICIT if params.string("mode").as_deref() == Some("url") => {
                capabilities.object("elicitation").get("url").is_some()
            }
            ELICIT => has("elicitation"),
            "sampling/createMessage" => has("sampling"),
            "roots/list" => has("roots"),
            _ => false,
        }
    }

    pub fn answers_any(&self) -> bool {
        let capabilities = Object::parse(&self.capabilities).unwrap_or_default();
        ["elicitation", "sampling", "roots"].iter().any(|name| capabilities.get(name).is_some())
    }

    fn new(mut capabilities: Object<'_>, info: &Object<'_>) -> Self {
        wire::remove_tasks(&mut capabilities);
        // The modern era has no notification for a change of roots.
        if capabilities.get("roots").is_some() {
            capabilities.set("roots", "{}");
        }
        let text = |key, otherwise: &str| match info.string(key) {
            Some(text) => text.chars().take(MAX_NAME_CHARS).collect(),
            None => otherwise.to_owned(),
        };
        Self {
            version: LAST_LEGACY_VERSION.into(),
            capabilities: bounded(&capabilities).to_string(),
            name: text("name", "mcpgate"),
            release: text("version", "0"),
        }
    }
}

impl Default for ClientProfile {
    fn default() -> Self {
        Self::new(Object::default(), &Object::default())
    }
}

/// Leaves out the largest capabilities until the rest fit.
fn bounded(capabilities: &Object<'_>) -> Value {
    let mut members: Vec<_> = capabilities.members().collect();
    members.sort_by_key(|(key, value)| (key.len() + value.len(), *key));
    let (mut kept, mut size) = (json!({}), 0);
    for (key, value) in members {
        size += quote(key).len() + value.len() + ":,".len();
        if size <= MAX_CAPABILITIES
            && let Ok(parsed @ Value::Object(_)) = serde_json::from_str(value)
        {
            // A number such as 1e15 is longer once it is written again.
            size += parsed.to_string().len().saturating_sub(value.len());
            if size <= MAX_CAPABILITIES {
                kept[key] = parsed;
            }
        }
    }
    kept.sort_all_objects();
    kept
}
