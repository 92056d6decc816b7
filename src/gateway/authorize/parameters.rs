//! `Mcp-Param-*` headers, held to the body for a tool whose pin says which arguments they mirror.

use http::HeaderMap;

use crate::gateway::refusal::{Reason, Refusal};
use crate::mcp::Era;
use crate::mcp::json::Raw;
use crate::mcp::mirror;
use crate::policy::{ArgumentReader, Arguments, Number, Pin, Violation, Wanted};

pub fn check(
    pin: &Pin,
    arguments: Arguments<'_>,
    headers: &HeaderMap,
    era: Era,
) -> Result<(), Refusal> {
    let wanted = || Wanted::keys(pin.mirrored.iter().map(|(_, key)| key)).into();
    let mut reader = ArgumentReader::new(arguments, wanted);
    for (header, key) in &pin.mirrored {
        let value = match reader.find(key) {
            Err(Violation::Unreadable(error)) => return Err(error.into()),
            found => found
                .ok()
                .flatten()
                .filter(|value| !(value.is_null() || value.is_object() || value.is_array())),
        };
        let problem = match (mirror::decoded(headers, header)?, value) {
            (Some(sent), Some(value)) if !says(&sent, value) => "does not match",
            (Some(_), None) => "is present without",
            (None, Some(_)) if era == Era::Modern => "is missing for",
            _ => continue,
        };
        return Err(Reason::HeaderMismatch
            .because(format_args!("the {header} header {problem} its argument in the body")));
    }
    Ok(())
}

fn says(header: &str, value: Raw<'_>) -> bool {
    match (value.as_str(), Number::of(value)) {
        (Some(text), _) => text == header,
        (_, Some(number)) => Number::parse(header) == Some(number),
        _ => value.text() == header,
    }
}
