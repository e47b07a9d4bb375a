//! Karpathy and Fei-Fei's layout: each image with its sentences and its split.

use serde_json::Value;

use crate::source::fields::{id, one_or_many, required, words};
use crate::source::resolve::Resolver;
use crate::split::{ALL, TRAIN};
use crate::{Record, Text, style};

pub(super) fn split(item: &Value) -> Option<&str> {
    item["split"].as_str()
}

/// COCO's `restval` images are trained on.
pub(in crate::source) fn is_in(split: &str, wanted: &str) -> bool {
    split == wanted || (split, wanted) == ("restval", TRAIN) || wanted == ALL
}

pub(super) fn record(item: &Value, resolver: &Resolver) -> Result<Record, String> {
    let folder = words(&item["filepath"], "filepath")?;
    let image = resolver.resolve_among(&[required(item, "filename")?], folder.as_deref().as_slice())?;
    let mut texts = Vec::new();
    for sentence in one_or_many(&item["sentences"]) {
        let raw = words(sentence.get("raw").ok_or("a sentence has no `raw`")?, "raw")?;
        texts.extend(raw.map(|text| Text::new(text, style::CAPTION)));
    }
    Ok(Record { id: id(item, &["cocoid", "imgid"])?, texts, ..Record::unlabelled(image) })
}
