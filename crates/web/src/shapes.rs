//! What a route takes and gives. The types that read and write requests also describe them, for the OpenAPI document.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use banto_core::settings::Value;
use banto_core::{Notice, notice};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};

pub const JSON: &str = "application/json";
pub const EVENTS: &str = "text/event-stream";

/// One of the things that a route takes or gives.
pub enum Shape {
    Query(Schema),
    Body(&'static str, Schema),
    Reply(u16, Option<(&'static str, Schema)>),
}

pub trait Input: Sized {
    fn read(query: &str, body: &[u8]) -> Result<Self>;

    fn shapes(generator: &mut SchemaGenerator) -> Vec<Shape>;
}

pub trait Reply: IntoResponse {
    fn shapes(generator: &mut SchemaGenerator) -> Vec<Shape>;
}

pub struct Query<T>(pub T);

/// JSON, whatever its content type is said to be.
pub struct Body<T>(pub T);

pub struct Form<T>(pub T);

pub struct Json<T>(pub T);

/// The work is stored, and goes on.
pub struct Accepted<T>(pub T);

pub struct NoContent;

/// Text of any kind but JSON, or a redirect to some.
pub struct Other(pub Response);

pub struct Events(pub Response);

impl Input for () {
    fn read(_: &str, _: &[u8]) -> Result<Self> {
        Ok(())
    }

    fn shapes(_: &mut SchemaGenerator) -> Vec<Shape> {
        Vec::new()
    }
}

impl<A: Input, B: Input> Input for (A, B) {
    fn read(query: &str, body: &[u8]) -> Result<Self> {
        Ok((A::read(query, body)?, B::read(query, body)?))
    }

    fn shapes(generator: &mut SchemaGenerator) -> Vec<Shape> {
        A::shapes(generator).into_iter().chain(B::shapes(generator)).collect()
    }
}

impl<T: DeserializeOwned + JsonSchema> Input for Query<T> {
    fn read(query: &str, _: &[u8]) -> Result<Self> {
        serde_urlencoded::from_str(query).map(Self).map_err(unreadable_fields)
    }

    fn shapes(generator: &mut SchemaGenerator) -> Vec<Shape> {
        vec![Shape::Query(T::json_schema(generator))]
    }
}

impl<T: DeserializeOwned + JsonSchema> Input for Form<T> {
    fn read(_: &str, body: &[u8]) -> Result<Self> {
        serde_urlencoded::from_bytes(body).map(Self).map_err(unreadable_fields)
    }

    fn shapes(generator: &mut SchemaGenerator) -> Vec<Shape> {
        vec![Shape::Body("application/x-www-form-urlencoded", T::json_schema(generator))]
    }
}

impl<T: DeserializeOwned + JsonSchema> Input for Body<T> {
    fn read(_: &str, body: &[u8]) -> Result<Self> {
        serde_json::from_slice(body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body))
            .map(Self)
            .map_err(unreadable_body)
    }

    fn shapes(generator: &mut SchemaGenerator) -> Vec<Shape> {
        vec![Shape::Body(JSON, T::json_schema(generator))]
    }
}

fn unreadable_fields(error: serde_urlencoded::de::Error) -> Error {
    Error::bad(notice!("The parameters cannot be read: {error}.", "パラメーターを読めません: {error}。"))
}

fn unreadable_body(error: serde_json::Error) -> Error {
    let error = banto_core::text::preview(&error.to_string(), 400);
    Error::bad(notice!(
        "The body must be JSON as /api/v1/openapi.json describes it: {error}.",
        "本文は /api/v1/openapi.json のとおりの JSON にしてください: {error}。"
    ))
}

/// A parameter, read as a setting would be. A blank one, as a form sends it, is none.
pub fn parse<T: Value>(name: &str, text: Option<&str>) -> Result<Option<T>> {
    let parsed = text.map(str::trim).filter(|text| !text.is_empty()).map(T::parse).transpose();
    parsed.map_err(|why| Error::bad(Notice::plain(format!("{name}: {why}."))))
}

impl<T: Serialize> IntoResponse for Json<T> {
    fn into_response(self) -> Response {
        axum::Json(self.0).into_response()
    }
}

impl<T: Serialize + JsonSchema> Reply for Json<T> {
    fn shapes(generator: &mut SchemaGenerator) -> Vec<Shape> {
        vec![Shape::Reply(200, Some((JSON, generator.subschema_for::<T>())))]
    }
}

impl<T: Serialize> IntoResponse for Accepted<T> {
    fn into_response(self) -> Response {
        (StatusCode::ACCEPTED, axum::Json(self.0)).into_response()
    }
}

impl<T: Serialize + JsonSchema> Reply for Accepted<T> {
    fn shapes(generator: &mut SchemaGenerator) -> Vec<Shape> {
        vec![Shape::Reply(202, Some((JSON, generator.subschema_for::<T>())))]
    }
}

impl IntoResponse for NoContent {
    fn into_response(self) -> Response {
        StatusCode::NO_CONTENT.into_response()
    }
}

impl Reply for NoContent {
    fn shapes(_: &mut SchemaGenerator) -> Vec<Shape> {
        vec![Shape::Reply(204, None)]
    }
}

impl IntoResponse for Other {
    fn into_response(self) -> Response {
        self.0
    }
}

impl Reply for Other {
    fn shapes(generator: &mut SchemaGenerator) -> Vec<Shape> {
        vec![Shape::Reply(200, Some(("*/*", generator.subschema_for::<String>())))]
    }
}

impl IntoResponse for Events {
    fn into_response(self) -> Response {
        // Otherwise nginx holds the events back until it has a buffer full.
        ([("x-accel-buffering", "no")], self.0).into_response()
    }
}

impl Reply for Events {
    fn shapes(generator: &mut SchemaGenerator) -> Vec<Shape> {
        vec![Shape::Reply(200, Some((EVENTS, generator.subschema_for::<String>())))]
    }
}
