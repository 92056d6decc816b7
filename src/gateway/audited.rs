//! What is read from a request only for its audit line: who the client says it is, and arguments.

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::attribution::upstream_of;
use super::exchange::Exchange;
use super::member::Member;
use crate::mcp::json::{Error, Field, Raw, Reader, quote};
use crate::mcp::message::Message;
use crate::mcp::method::Topic;
use crate::policy::redact::Redactor;
use crate::policy::{ArgumentKey, ArgumentReader, Number, Wanted};
use crate::telemetry::clients::ClientInfo;
use crate::text::{LONGEST_LOGGED, truncated};

const EVERY_ARGUMENT: &str = "*";
/// Past this, `"*"` only counts the arguments that remain.
const MAX_ARGUMENT_BYTES: usize = 64 << 10;
/// What an argument takes in memory, besides its text.
const ENTRY_BYTES: usize = 128;

/// Those that apply to one call's arguments.
struct Redactors(Vec<Arc<Redactor>>);

pub fn note(exchange: &Exchange, message: &Message<'_>, topic: Topic) {
    if !exchange.config.audit.enabled || exchange.is_rehearsal() {
        return;
    }
    if let Some(client) = client(message, topic) {
        // Now, since the session's next request can come before this one's line is written.
        if topic == Topic::Handshake {
            exchange.worker().shared.session_clients.insert(exchange.id, client.clone());
        }
        exchange.record.client(client);
    }
    if matches!(topic, Topic::Tool | Topic::Prompt) && !exchange.config.audit.arguments.is_empty() {
        let name = message.params.name.get().ok().flatten().and_then(Raw::as_str);
        exchange.record.arguments(|path| {
            let redactors = Redactors::of(exchange, path, topic, name.as_deref());
            arguments(exchange, message.params.arguments, &redactors)
        });
    }
}

fn client(message: &Message<'_>, topic: Topic) -> Option<ClientInfo> {
    let info = match topic {
        Topic::Handshake => message.envelope.params.given().ok()??.get("clientInfo"),
        _ => message.meta.client.given(),
    };
    let members = info.ok()??.pick(["name", "version"]).ok()?;
    let [name, version] = members.map(|member| member.given().ok()??.as_str());
    Some(ClientInfo::new(&name?, version.as_deref()))
}

fn arguments(
    exchange: &Exchange,
    arguments: Field<'_>,
    redactors: &Redactors,
) -> Map<String, Value> {
    let keys = &exchange.config.audit.arguments;
    let named = || keys.iter().filter(|key| *key != EVERY_ARGUMENT);
    let (mut found, mut bytes) = (Map::new(), 0);
    if let (Ok(Some(all)), true) = (arguments.given(), named().count() < keys.len()) {
        let mut omitted = 0;
        let _already_read_once = all.reader().object(|reader, key| {
            let raw = reader.value()?;
            if bytes > MAX_ARGUMENT_BYTES {
                omitted += 1;
                return Ok(());
            }
            let mut key = String::from(truncated(&redactors.text(&key)));
            // Servers differ in which of two equal keys they take, so neither may hide the other.
            if found.contains_key(&key) {
                key = format!("{key}#{}", found.len() + 1);
            }
            bytes += key.len() + truncated(raw.text()).len() + ENTRY_BYTES;
            found.insert(key, redactors.value(raw));
            Ok(())
        });
        if omitted > 0 {
            found.insert("…".into(), format!("{omitted} more").into());
        }
    }
    let parsed = || named().map(|key| ArgumentKey::new(key)).collect::<Vec<_>>();
    let mut reader = ArgumentReader::new(arguments, || Wanted::keys(&parsed()).into());
    for key in named() {
        if let Ok(Some(raw)) = reader.find(&ArgumentKey::new(key)) {
            found.insert(key.clone(), redactors.value(raw));
        }
    }
    exchange.hold(bytes);
    found
}

impl Redactors {
    /// Its upstream's. Where nothing tells which that is, those of all that it may be meant for.
    fn of(exchange: &Exchange, path: &str, topic: Topic, name: Option<&str>) -> Self {
        let shared = &exchange.worker().shared;
        let snapshot = shared.snapshot.load();
        let redactor = |member: &Member| member.config.redact.clone();
        let Some(endpoint) = snapshot.endpoint(path) else {
            return Self(snapshot.members().filter_map(redactor).collect());
        };
        let mut all: Vec<_> = endpoint.members.iter().filter_map(redactor).collect();
        if !all.is_empty()
            && let Some(member) = upstream_of(endpoint, &shared.metrics, Some(topic), name)
        {
            all = Vec::from_iter(redactor(member));
        }
        Self(all)
    }

    fn text<'t>(&self, text: &'t str) -> Cow<'t, str> {
        self.0.iter().fold(text.into(), |text, redactor| match redactor.text(&text) {
            Cow::Borrowed(_) => text,
            Cow::Owned(redacted) => redacted.into(),
        })
    }

    /// Redacted before it is cut, or half of a secret could remain.
    fn value(&self, raw: Raw<'_>) -> Value {
        if self.0.is_empty() {
            return value(raw);
        }
        let mut json = String::new();
        let copy = self.copy(&mut raw.reader(), &mut json).and_then(|()| Raw::parse(&json));
        copy.map_or("[redacted]".into(), value)
    }

    /// Writes one value as JSON. What lies beyond the place where it will be cut is left out.
    fn copy(&self, reader: &mut Reader<'_>, json: &mut String) -> Result<(), Error> {
        let entry = |reader: &mut Reader<'_>, key: Option<&str>, json: &mut String| {
            if json.len() > LONGEST_LOGGED {
                return reader.value().map(drop);
            }
            json.extend((!json.ends_with(['{', '['])).then_some(','));
            json.extend(key.map(|key| quote(&self.text(key)) + ":"));
            self.copy(reader, json)
        };
        match reader.peek() {
            Some(b'{') => {
                json.push('{');
                reader.object(|reader, key| entry(reader, Some(&key), json))?;
                json.push('}');
            }
            Some(b'[') => {
                json.push('[');
                reader.array(|reader| entry(reader, None, json))?;
                json.push(']');
            }
            _ => {
                let raw = reader.value()?;
                match self.text(&raw.as_str().unwrap_or(raw.text().into())) {
                    Cow::Borrowed(_) => json.push_str(raw.text()),
                    Cow::Owned(redacted) => json.push_str(&quote(&redacted)),
                }
            }
        }
        Ok(())
    }
}

/// As a string, where parsing would change it: a value that is cut off, or a number beyond a double.
fn value(raw: Raw<'_>) -> Value {
    if let Some(text) = raw.as_str() {
        return truncated(&text).as_str().into();
    }
    let text = truncated(raw.text());
    let is_exact = |value: &Value| Number::of(raw) == Number::parse(&value.to_string());
    serde_json::from_str(&text).ok().filter(is_exact).unwrap_or_else(|| text.as_str().into())
}
