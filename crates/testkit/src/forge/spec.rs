//! Checks banto's requests and the fake's answers against GitHub's published schemas, if `BANTO_TEST_GITHUB_SPECS` names
//! the folder with them.

use std::sync::LazyLock;

use serde_json::Value;

use super::Kind;
use super::server::Request;

/// The REST description, and the GraphQL schema.
static SPECS: LazyLock<Option<(Value, String)>> = LazyLock::new(|| {
    let folder = std::env::var("BANTO_TEST_GITHUB_SPECS").ok().filter(|folder| !folder.is_empty())?;
    let read = |name| std::fs::read_to_string(format!("{folder}/{name}")).unwrap();
    Some((read("api.github.com.json").parse().unwrap(), read("schema.graphql")))
});

pub(super) fn breach(kind: Kind, request: &Request, status: u16, answer: &Value) -> Option<String> {
    let (rest, graphql) = SPECS.as_ref().filter(|_| kind == Kind::GitHub && status != 401)?;
    let result = if request.path == "/graphql" {
        check_mutation(graphql, request)
    } else {
        check_rest(rest, request, status, answer)
    };
    result.err().map(|why| format!("{} {} is against the spec: {why}", request.method, request.path))
}

fn check_mutation(schema: &str, request: &Request) -> Result<(), String> {
    let query = request.body["query"].as_str().unwrap();
    let words = Vec::from_iter(query.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty()));
    let ["mutation", "id", "ID", name, "input", field, "id", result] = words[..] else {
        return Err(format!("{query} has another shape"));
    };
    let has = |kind: &str, suffix: &str, member: &str| {
        let heading = format!("\n{kind} {}{suffix} {{\n", name.to_lowercase());
        let body =
            schema.to_lowercase().split_once(&heading).and_then(|(_, rest)| Some(rest.split_once("\n}")?.0.to_owned()));
        body.is_some_and(|body| body.contains(&format!("\n  {}: ", member.to_lowercase())))
    };
    let is_known =
        schema.contains(&format!("\n  {name}(\n")) && has("input", "input", field) && has("type", "payload", result);
    is_known.then_some(()).ok_or(format!("the schema has nothing like {query}"))
}

fn check_rest(spec: &Value, request: &Request, status: u16, answer: &Value) -> Result<(), String> {
    let parts = Vec::from_iter(request.path.split('/'));
    let fits = |path: &str| {
        path.split('/').count() == parts.len()
            && path.split('/').zip(&parts).all(|(own, part)| own == *part || own.starts_with('{'))
    };
    let paths = spec["paths"].as_object().unwrap().iter().filter(|(path, _)| fits(path));
    let (_, item) = paths.min_by_key(|(path, _)| path.matches('{').count()).ok_or("there is no such path")?;
    let operation = item.get(request.method.to_lowercase()).ok_or("there is no such method")?;
    for (name, given) in &request.query {
        let mut parameters = operation["parameters"].as_array().into_iter().flatten().map(|each| resolved(spec, each));
        let parameter =
            parameters.find(|parameter| parameter["name"] == **name).ok_or(format!("there is no parameter {name}"))?;
        let value = given
            .parse::<u64>()
            .ok()
            .filter(|_| parameter["schema"]["type"] == "integer")
            .map_or(given.as_str().into(), Value::from);
        check(spec, &parameter["schema"], &value, true)?;
    }
    if !request.body.is_null() {
        check(spec, &operation["requestBody"]["content"]["application/json"]["schema"], &request.body, true)?;
    }
    if status >= 400 {
        return Ok(());
    }
    let response =
        resolved(spec, operation["responses"].get(status.to_string()).ok_or(format!("it never answers {status}"))?);
    if status == 302 { Ok(()) } else { check(spec, &response["content"]["application/json"]["schema"], answer, false) }
}

/// Every field must be one that the schema has. An answer may leave out what banto does not read, so it need not be `whole`.
fn check(spec: &Value, schema: &Value, value: &Value, whole: bool) -> Result<(), String> {
    let schema = resolved(spec, schema);
    if let Some(choices) =
        schema["oneOf"].as_array().or(schema["anyOf"].as_array()).filter(|_| schema["properties"].is_null())
    {
        let results = Vec::from_iter(choices.iter().map(|choice| check(spec, choice, value, whole)));
        return if results.iter().any(Result::is_ok) { Ok(()) } else { Err(format!("no choice fits: {results:?}")) };
    }
    let fits = match (value, schema["type"].as_str().unwrap_or("object")) {
        (Value::Null, _) => schema["nullable"] == true,
        (Value::String(_), "string") => schema["enum"].as_array().is_none_or(|allowed| allowed.contains(value)),
        (Value::Number(_), "integer" | "number") | (Value::Bool(_), "boolean") => true,
        (Value::Array(items), "array") => {
            return items.iter().try_for_each(|item| check(spec, &schema["items"], item, whole));
        }
        (Value::Object(fields), "object") => {
            for (name, field) in fields {
                let own = schema["properties"].get(name).ok_or(format!("there is no field {name}"))?;
                check(spec, own, field, whole).map_err(|why| format!("{name}: {why}"))?;
            }
            !whole
                || schema["required"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .all(|name| fields.contains_key(name.as_str().unwrap()))
        }
        _ => false,
    };
    fits.then_some(()).ok_or(format!("{value} does not fit"))
}

fn resolved<'a>(spec: &'a Value, value: &'a Value) -> &'a Value {
    value["$ref"].as_str().map_or(value, |path| resolved(spec, spec.pointer(path.trim_start_matches('#')).unwrap()))
}
