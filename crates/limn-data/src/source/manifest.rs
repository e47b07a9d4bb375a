//! One line of the native manifest.

use std::slice;

use serde_json::Value;

use super::resolve::Resolver;
use crate::limits::MAX_TEXT_BYTES;
use crate::{Record, Text, style};

/// The line's record, or the reason to reject it. A key that is null counts as absent.
pub(super) fn parse(line: &str, resolver: &Resolver) -> Result<Record, String> {
    let line = parse_json(line)?;
    if !line.is_object() {
        return Err("not a JSON object".into());
    }
    let image = resolver.resolve(&words(&line["image"], "image")?.ok_or("the line has no `image`")?)?;
    let id = match &line["id"] {
        Value::Null => None,
        id @ (Value::String(_) | Value::Number(_)) => Some(id.clone()),
        _ => return Err("`id` must be a string or a number".into()),
    };
    let mut texts = captions(&line)?;
    texts.extend(regions(&line)?);
    texts.extend(question(&line)?);
    Ok(Record { image, id, texts })
}

pub(super) fn parse_json(line: &str) -> Result<Value, String> {
    // The parser sees one line at a time, so its own line number would mislead.
    serde_json::from_str(line).map_err(|error| format!("not valid JSON: {error}").replace("line 1 column", "column"))
}

fn captions(line: &Value) -> Result<Vec<Text>, String> {
    let style = words(&line["style"], "style")?.unwrap_or_else(|| style::CAPTION.into());
    let mut texts = Vec::new();
    for key in ["caption", "captions"] {
        for caption in one_or_many(&line[key]) {
            if let Some(text) = words(caption, key)? {
                texts.push(Text { text, style: style.clone(), answer: None, bounds: None });
            }
        }
    }
    Ok(texts)
}

fn regions(line: &Value) -> Result<Vec<Text>, String> {
    let mut texts = Vec::new();
    for region in one_or_many(&line["regions"]).iter().filter(|region| !region.is_null()) {
        let phrase = region.get("phrase").ok_or("each of `regions` must be an object with a `phrase`")?;
        if let Some(text) = words(phrase, "phrase")? {
            texts.push(Text { text, style: style::DENSE.into(), answer: None, bounds: bounds(region)? });
        }
    }
    Ok(texts)
}

fn bounds(region: &Value) -> Result<Option<[f32; 4]>, String> {
    let values = ["x", "y", "width", "height"].map(|key| &region[key]);
    if values.iter().all(|value| value.is_null()) {
        return Ok(None);
    }
    match values.map(|value| value.as_f64().map(|number| number as f32).filter(|number| number.is_finite())) {
        [Some(x), Some(y), Some(width), Some(height)] if width >= 0.0 && height >= 0.0 => {
            Ok(Some([x, y, width, height]))
        }
        _ => Err("a region's `x`, `y`, `width` and `height` must all be numbers, the last two not negative".into()),
    }
}

fn question(line: &Value) -> Result<Option<Text>, String> {
    let answer = match &line["answer"] {
        answer @ (Value::Number(_) | Value::Bool(_)) => Some(answer.to_string()),
        answer @ (Value::String(_) | Value::Null) => words(answer, "answer")?,
        _ => return Err("`answer` must be a string, a number or a boolean".into()),
    };
    if answer.is_some() && line.get("question").is_none() {
        return Err("the line has an `answer` but no `question`".into());
    }
    let text = words(&line["question"], "question")?;
    Ok(text.map(|text| Text { text, style: style::QUESTION.into(), answer, bounds: None }))
}

/// The string in `value`, or `None` if it is null or blank.
fn words(value: &Value, key: &str) -> Result<Option<String>, String> {
    match value {
        Value::Null => Ok(None),
        Value::String(text) if text.len() > MAX_TEXT_BYTES => {
            Err(format!("`{key}` is longer than the limit of {} KiB", MAX_TEXT_BYTES >> 10))
        }
        Value::String(text) => Ok((!text.trim().is_empty()).then(|| text.clone())),
        _ => Err(format!("`{key}` must hold text")),
    }
}

fn one_or_many(value: &Value) -> &[Value] {
    value.as_array().map_or(slice::from_ref(value), Vec::as_slice)
}
