//! What a modern tool's definition means for a legacy client: schemas that it can read, and the
//! headers that it does not know to send.

use http::{HeaderName, HeaderValue};
use serde_json::{Value, json};

use super::object::Object;
use crate::mcp::json::Raw;
use crate::mcp::mirror;

const MAX_MIRRORED: usize = 64;
const WRAPPER: &str = "result";

/// What must be known of a tool in order to translate a call to it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ToolTraits {
    /// Whether its output schema, and so each value, is wrapped in an object.
    pub is_wrapped: bool,
    /// Each `Mcp-Param-*` header, and the keys that lead to its argument.
    mirrored: Vec<(HeaderName, Vec<String>)>,
}

impl ToolTraits {
    pub fn headers(&self, arguments: Option<&str>) -> Vec<(HeaderName, HeaderValue)> {
        let arguments = arguments.filter(|_| !self.mirrored.is_empty());
        let arguments = arguments.and_then(|text| Raw::parse(text).ok());
        let header = |(name, path): &(HeaderName, Vec<String>)| {
            let value = path.iter().try_fold(arguments?, |object, key| object.get(key).ok()?)?;
            let is_scalar = !(value.is_null() || value.is_object() || value.is_array());
            let text = value.as_str().unwrap_or(value.text().into());
            is_scalar.then(|| (name.clone(), mirror::encode(&text)))
        };
        self.mirrored.iter().filter_map(header).collect()
    }

    fn of(tool: &Value) -> Self {
        let mut mirrored = Vec::new();
        mirror::each_parameter(&tool["inputSchema"], |parameter| {
            if let Some(name) = parameter.header().filter(|_| mirrored.len() < MAX_MIRRORED) {
                mirrored.push((name, parameter.path.iter().map(|&key| key.into()).collect()));
            }
        });
        Self { is_wrapped: needs_wrapping(tool), mirrored }
    }
}

/// Makes the response to a `tools/list` fit for a legacy client, and tells `learn` of each tool.
pub fn list_to_legacy(response: &mut Object<'_>, mut learn: impl FnMut(&str, ToolTraits)) {
    let (result, mut tools) = (response.object("result"), Vec::new());
    let Some(Ok(list)) = result.get("tools").map(Raw::parse) else {
        return;
    };
    let mut is_changed = false;
    let _it_was_parsed_above = list.items(|item| {
        let tool = serde_json::from_str::<Value>(item.text()).unwrap_or_default();
        tool["name"].as_str().into_iter().for_each(|name| learn(name, ToolTraits::of(&tool)));
        let changed = definition_to_legacy(&tool);
        is_changed |= changed.is_some();
        tools.push(changed.map_or_else(|| item.text().into(), |tool| tool.to_string()));
        Ok(())
    });
    if is_changed {
        response.edit("result", |result| result.set("tools", format!("[{}]", tools.join(","))));
    }
}

/// `None` if a legacy client can read it as it is. One schema that it cannot fails its whole list.
pub fn definition_to_legacy(tool: &Value) -> Option<Value> {
    let mut changed = tool.clone();
    if needs_wrapping(tool) {
        changed["outputSchema"] = wrap_schema(changed["outputSchema"].take());
    }
    for pointer in ["/inputSchema/properties", "/outputSchema/properties"] {
        let properties = changed.pointer_mut(pointer).and_then(Value::as_object_mut);
        for (_, schema) in properties.into_iter().flatten() {
            if let Value::Bool(allows) = *schema {
                *schema = if allows { json!({}) } else { json!({ "not": {} }) };
            }
        }
    }
    (changed != *tool).then_some(changed)
}

/// Whether only the tool's schema can tell if this response's value must be wrapped.
pub fn depends_on_schema(response: &Object<'_>) -> bool {
    response.object("result").get("structuredContent").is_some_and(|value| value.starts_with('{'))
}

/// Returns whether it changed the response to a `tools/call`.
pub fn result_to_legacy(response: &mut Object<'_>, is_wrapped: bool) -> bool {
    let result = response.object("result");
    let value = result.members().find(|(key, _)| *key == "structuredContent");
    let wrapped = match value.map(|(_, value)| value) {
        None => return false,
        Some(value) if value.starts_with('{') && !is_wrapped => return false,
        Some(value) => format!(r#"{{"{WRAPPER}":{value}}}"#),
    };
    response.edit("result", |result| result.set("structuredContent", wrapped));
    true
}

fn needs_wrapping(tool: &Value) -> bool {
    !tool["outputSchema"].is_null() && tool["outputSchema"]["type"] != "object"
}

fn wrap_schema(mut schema: Value) -> Value {
    let dialect = schema.as_object_mut().and_then(|schema| schema.shift_remove("$schema"));
    move_references(&mut schema);
    let mut wrapper =
        json!({ "type": "object", "properties": { WRAPPER: schema }, "required": [WRAPPER] });
    if let Some(dialect) = dialect {
        wrapper["$schema"] = dialect;
    }
    wrapper
}

/// Pointers count from the root, which is now the wrapper. Under an `$id` they count from there.
fn move_references(schema: &mut Value) {
    match schema {
        Value::Array(schemas) => schemas.iter_mut().for_each(move_references),
        Value::Object(keywords) if !keywords.contains_key("$id") => {
            for (keyword, value) in keywords {
                match (keyword.as_str(), value) {
                    ("$ref", Value::String(to)) if to == "#" || to.starts_with("#/") => {
                        *to = format!("#/properties/{WRAPPER}{}", &to[1..]);
                    }
                    ("const" | "enum" | "default" | "examples", _) => {}
                    (
                        "properties" | "patternProperties" | "dependentSchemas" | "$defs"
                        | "definitions",
                        Value::Object(named),
                    ) => named.values_mut().for_each(move_references),
                    (_, value) => move_references(value),
                }
            }
        }
        _ => {}
    }
}
