//! The one real tool that the user lets the probe call.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use crate::client::{Error, Post, Session};
use crate::mcp::json::{Field, Raw};
use crate::mcp::list::List;
use crate::mcp::mirror;
use crate::policy::Pins;
use crate::text;

pub struct Tool {
    pub name: String,
    definition: Value,
    arguments: Map<String, Value>,
}

impl Tool {
    pub async fn find(
        session: &Session<'_>,
        name: &str,
        arguments: Option<Map<String, Value>>,
    ) -> Result<Self, Error> {
        let tools = session.list(List::Tools).await?;
        let tool = tools.iter().find(|tool| tool["name"] == name).ok_or_else(|| {
            Error::Unusable(format!("it lists no tool called {}", text::literal(name)))
        })?;
        Ok(Self {
            name: name.into(),
            definition: tool.clone(),
            arguments: arguments.unwrap_or_default(),
        })
    }

    /// A call that carries `mark` wherever a reply might repeat it, to show whose reply that is.
    pub fn call(&self, session: &Session<'_>, mark: &str) -> Value {
        let mut arguments = required(&self.definition["inputSchema"], mark);
        arguments.extend(self.arguments.clone());
        let meta = json!({ "progressToken": mark });
        let params = json!({ "name": self.name, "arguments": arguments, "_meta": meta });
        session.request("tools/call", params)
    }

    /// With the `Mcp-Param-*` headers that its schema asks for.
    pub fn post(&self, session: &Session<'_>, call: &Value) -> Post {
        let mut post = session.post(call);
        let pins = Pins::render(vec![self.definition.clone()]);
        let pins = Pins::parse(pins.as_bytes()).unwrap_or_default();
        let arguments = call["params"]["arguments"].to_string();
        let arguments = Raw::parse(&arguments).map(Field::Found).unwrap_or_default();
        for (header, key) in pins.get(&self.name).iter().flat_map(|pin| &pin.mirrored) {
            if let Ok(Some(value)) = key.find(arguments)
                && !value.is_null()
            {
                let text = value.as_str().unwrap_or(value.text().into());
                post.headers.insert(header, mirror::encode(&text));
            }
        }
        post
    }
}

fn required(schema: &Value, mark: &str) -> Map<String, Value> {
    let keys = schema["required"].as_array().into_iter().flatten();
    // Each key once, or a schema that repeats them at every level would multiply the work.
    let keys: BTreeSet<_> = keys.filter_map(Value::as_str).collect();
    keys.into_iter().map(|key| (key.into(), example(&schema["properties"][key], mark))).collect()
}

fn example(schema: &Value, mark: &str) -> Value {
    let stated = [&schema["const"], &schema["default"], &schema["enum"][0], &schema["minimum"]];
    match (stated.into_iter().find(|value| !value.is_null()), schema["type"].as_str()) {
        (Some(value), _) => value.clone(),
        (_, Some("integer" | "number")) => 1.into(),
        (_, Some("boolean")) => false.into(),
        (_, Some("array")) => json!([]),
        (_, Some("object")) => required(schema, mark).into(),
        _ => mark.into(),
    }
}
