//! The OpenAPI document, made from the table of routes and the types of their handlers.

use std::sync::Arc;

use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use crate::error::Result;
use crate::route::{Access, Route};
use crate::shapes::{JSON, Json, Shape};
use crate::table;
use crate::visit::Visit;

pub async fn document(visit: Arc<Visit>, (): ()) -> Result<Json<Value>> {
    let settings =
        || SchemaSettings::draft2020_12().with(|settings| settings.definitions_path = "/components/schemas".into());
    let mut replies = settings().for_serialize().into_generator();
    let mut inputs = settings().with(|settings| settings.inline_subschemas = true).into_generator();
    let mut paths = Map::new();
    for route in table::routes() {
        let shapes = (route.takes)(&mut inputs).into_iter().chain((route.gives)(&mut replies));
        paths.entry(route.path).or_insert(json!({}))[route.method.as_str().to_lowercase()] = operation(&route, shapes);
    }
    Ok(Json(json!({
        "openapi": "3.1.0",
        "info": {"title": "banto", "version": env!("CARGO_PKG_VERSION")},
        "servers": [{"url": visit.origin}],
        "paths": paths,
        "components": {
            "schemas": replies.take_definitions(true),
            "securitySchemes": {
                "token": {"type": "http", "scheme": "bearer"},
                "session": {"type": "apiKey", "in": "cookie", "name": visit.cookie_name()},
            },
        },
    })))
}

fn operation(route: &Route, shapes: impl Iterator<Item = Shape>) -> Value {
    let in_path = route.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    let mut parameters = Vec::from_iter(
        in_path.map(|name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}})),
    );
    let words = route.path.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut operation = json!({
        "operationId": words.fold(route.method.as_str().to_lowercase(), |id, word| format!("{id}_{word}")),
        "summary": route.summary,
        "tags": [if route.is_page() { "console" } else { "api" }],
        "x-access": format!("{:?}", route.access).to_lowercase(),
        "security": if route.access == Access::Anyone { json!([]) } else { json!([{"token": []}, {"session": []}]) },
        "responses": {},
    });
    for shape in shapes {
        match shape {
            Shape::Query(schema) => {
                let fields = schema.get("properties").and_then(Value::as_object).into_iter().flatten();
                parameters.extend(fields.map(|(name, schema)| json!({"name": name, "in": "query", "schema": schema})));
            }
            Shape::Body(media, schema) => {
                let limit = format!("Up to {} bytes.", route.most_bytes);
                operation["requestBody"] =
                    json!({"description": limit, "required": true, "content": {media: {"schema": schema}}});
            }
            Shape::Reply(status, content) => {
                let reply = &mut operation["responses"][status.to_string()];
                reply["description"] =
                    axum::http::StatusCode::from_u16(status).ok().and_then(|status| status.canonical_reason()).into();
                content.into_iter().for_each(|(media, schema)| reply["content"][media] = json!({"schema": schema}));
            }
        }
    }
    let error =
        json!({"type": "object", "required": ["error"], "properties": {"error": {"type": ["string", "object"]}}});
    operation["responses"]["default"] = match route.is_page() {
        true => json!({"description": "A page that says why not, or a redirect"}),
        false => json!({"description": "Why not", "content": {JSON: {"schema": error}}}),
    };
    operation["parameters"] = parameters.into();
    operation
}
