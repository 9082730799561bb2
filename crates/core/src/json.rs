//! Small helpers for the JSON that other services send and take.

use serde_json::Value;

/// The items of a list. Anything else has none.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Anything but a string is empty.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Removes an object's null and empty-list fields, so that a caller can write every field and send only those set.
pub fn without_blanks(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null() && !value.as_array().is_some_and(Vec::is_empty));
    }
    object
}
