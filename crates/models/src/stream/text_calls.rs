//! Finds the tool calls that small models print as text. Only well-formed calls to offered tools count.

use banto_core::ToolSpec;
use banto_core::text::unfenced;
use serde_json::{Map, Value};

type Call = (String, Map<String, Value>);

/// Tokens with which model families announce bare JSON calls.
const PREFIXES: [&str; 2] = ["[TOOL_CALLS]", "<|python_tag|>"];

/// Whether a reply that begins like this may be nothing but a call, and is better not shown yet.
pub(super) fn may_begin(text: &str) -> bool {
    let starts = ["{", "[{", "```json", "<tool_call>", "<function="];
    starts.iter().chain(&PREFIXES).any(|start| text.starts_with(start) || start.starts_with(text))
}

/// The calls, and the prose around them. Bare JSON must be the whole reply, or it may be only an example.
pub(super) fn find(text: &str, tools: &[ToolSpec]) -> Option<(Vec<Call>, String)> {
    let (calls, prose) = match text.split_once("<tool_call>") {
        Some((before, _)) if before.matches('`').count() % 2 == 1 => return None,
        Some((before, after)) => {
            let (mut calls, mut prose) = (Vec::new(), before.to_owned());
            for block in after.split("<tool_call>") {
                let (inside, rest) = block.split_once("</tool_call>").unwrap_or((block, ""));
                calls.extend(parse(inside, tools)?);
                prose.push_str(rest);
            }
            (calls, prose.trim().to_owned())
        }
        None => {
            (parse(PREFIXES.iter().find_map(|prefix| text.strip_prefix(prefix)).unwrap_or(text), tools)?, String::new())
        }
    };
    let is_offered = |(name, _): &Call| tools.iter().any(|tool| tool.name == *name);
    (!calls.is_empty() && calls.iter().all(is_offered)).then_some((calls, prose))
}

fn parse(text: &str, tools: &[ToolSpec]) -> Option<Vec<Call>> {
    let text = unfenced(text);
    if let Some(rest) = text.strip_prefix("<function=") {
        return Some(vec![from_tags(rest, tools)?]);
    }
    let mut calls = Vec::new();
    for value in serde_json::Deserializer::from_str(text).into_iter() {
        match value.ok()? {
            Value::Array(values) => calls.extend(values.iter().map(from_json).collect::<Option<Vec<_>>>()?),
            value => calls.push(from_json(&value)?),
        }
    }
    Some(calls)
}

fn from_json(value: &Value) -> Option<Call> {
    let call = value.get("function").filter(|function| function.is_object()).unwrap_or(value);
    let arguments = match ["arguments", "parameters", "args"].iter().find_map(|name| call.get(name))? {
        Value::String(text) => serde_json::from_str(text).ok()?,
        arguments => arguments.as_object()?.clone(),
    };
    Some((call["name"].as_str()?.into(), arguments))
}

/// Reads `NAME><parameter=KEY>VALUE</parameter></function>`, or the same with JSON in place of the parameters.
fn from_tags(text: &str, tools: &[ToolSpec]) -> Option<Call> {
    let (name, body) = text.strip_suffix("</function>")?.split_once('>')?;
    if let Ok(arguments) = serde_json::from_str(body) {
        return Some((name.into(), arguments));
    }
    let properties = &tools.iter().find(|tool| tool.name == name)?.parameters["properties"];
    let mut arguments = Map::new();
    for parameter in body.split("</parameter>").map(str::trim).filter(|parameter| !parameter.is_empty()) {
        let (key, value) = parameter.strip_prefix("<parameter=")?.split_once('>')?;
        let value = value.trim_matches('\n');
        let typed = serde_json::from_str(value).ok().filter(|_| properties[key]["type"] != "string");
        arguments.insert(key.into(), typed.unwrap_or_else(|| value.into()));
    }
    Some((name.into(), arguments))
}
