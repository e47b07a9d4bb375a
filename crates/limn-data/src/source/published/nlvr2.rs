//! NLVR2: JSON lines, each a sentence that is true or false of two images.

use serde_json::Value;

use crate::source::fields::{answer, id, required};
use crate::source::resolve::Resolver;
use crate::{Id, Record, Text, style};

pub(in crate::source) fn is_line(line: &Value) -> bool {
    line.get("identifier").is_some() && line.get("sentence").is_some()
}

pub(in crate::source) fn record(line: &Value, resolver: &Resolver) -> Result<Record, String> {
    let identifier = required(line, "identifier")?;
    let [split, set, pair, _] = identifier.split('-').collect::<Vec<_>>()[..] else {
        return Err("`identifier` is not of the form split-set-pair-sentence".into());
    };
    // The training images lie in numbered folders.
    let numbered = id(line, &["directory"])?.map(|folder| format!("{split}/{folder}"));
    let folders: Vec<&str> = numbered.as_deref().into_iter().chain([split]).collect();
    let [image, second] =
        [0, 1].map(|side| resolver.resolve_among(&[format!("{split}-{set}-{pair}-img{side}.png")], &folders));
    let statement =
        Text { answer: answer(&line["label"])?, ..Text::new(required(line, "sentence")?, style::STATEMENT) };
    Ok(Record {
        image: image?,
        second_image: Some(second?.into()),
        id: Some(Id::Text(identifier.into())),
        texts: vec![statement],
    })
}
