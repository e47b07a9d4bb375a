//! The values of a JSON item, or the reason to reject it. A key that is null counts as absent.

use std::slice;

use serde_json::Value;

use crate::Id;
use crate::limits::within_text_limit;

/// The string in `value`, or `None` if it is null or blank. `key` is its name in a message.
pub(super) fn words(value: &Value, key: &str) -> Result<Option<String>, String> {
    match value {
        Value::Null => Ok(None),
        Value::String(text) => Ok((!within_text_limit(text, key)?.trim().is_empty()).then(|| text.clone())),
        _ => Err(format!("`{key}` must hold text")),
    }
}

pub(super) fn required(item: &Value, key: &str) -> Result<String, String> {
    words(&item[key], key)?.ok_or_else(|| format!("it has no `{key}`"))
}

/// As [`words`], but a number or a boolean is read as its JSON text.
pub(super) fn answer(value: &Value) -> Result<Option<String>, String> {
    match value {
        Value::Number(_) | Value::Bool(_) => Ok(Some(value.to_string())),
        Value::String(_) | Value::Null => words(value, "answer"),
        _ => Err("`answer` must be a string, a number or a boolean".into()),
    }
}

/// The value of the first of `keys` that the item has.
pub(super) fn id(item: &Value, keys: &[&str]) -> Result<Option<Id>, String> {
    match keys.iter().map(|key| (key, &item[key])).find(|(_, value)| !value.is_null()) {
        None => Ok(None),
        Some((key, Value::String(text))) => Ok(Some(Id::Text(within_text_limit(text, key)?.into()))),
        Some((_, Value::Number(number))) => Ok(Some(Id::Number(number.clone()))),
        Some((key, _)) => Err(format!("`{key}` must be a string or a number")),
    }
}

pub(super) fn required_id(item: &Value, keys: &[&str]) -> Result<Id, String> {
    id(item, keys)?.ok_or_else(|| format!("it has no `{}`", keys[0]))
}

pub(super) fn one_or_many(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(values) => values,
        value => slice::from_ref(value),
    }
}
