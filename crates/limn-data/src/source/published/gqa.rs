//! GQA: one object of questions, keyed by their ids.

use serde_json::Value;

use super::id_text;
use crate::source::fields::{one_or_many, required_id};
use crate::source::manifest;
use crate::source::resolve::Resolver;
use crate::{Grading, Id, Record, style};

pub(super) fn record(id: &str, item: &Value, resolver: &Resolver) -> Result<Record, String> {
    let image = resolver.resolve(&format!("{}.jpg", required_id(item, &["imageId"])?))?;
    let mut question = manifest::question(item, style::QUESTION)?.ok_or("it has no `question`")?;
    let balanced = item["isBalanced"].as_bool().unwrap_or(true);
    // Only a balanced question's entailments are scored, and the full set has hundreds of millions.
    let entailed = one_or_many(&item["entailed"]).iter().map(id_text).filter(|other| balanced && other != id);
    let open = item["types"]["structural"].as_str().map(|structure| structure == "query");
    question.grading = Some(Box::new(Grading::Gqa { balanced, open, entailed: entailed.collect() }));
    Ok(Record { id: Some(Id::Text(id.into())), texts: vec![question], ..Record::unlabelled(image) })
}
