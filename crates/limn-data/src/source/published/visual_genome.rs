//! Visual Genome's region descriptions, questions and image list.

use serde_json::Value;

use crate::source::fields::{id, one_or_many, required_id};
use crate::source::manifest;
use crate::source::resolve::Resolver;
use crate::{Record, style};

const FOLDERS: [&str; 2] = ["VG_100K", "VG_100K_2"];

/// One record for an image and its regions, or one for each of its questions.
pub(super) fn records(item: &Value, resolver: &Resolver) -> Result<Vec<Record>, String> {
    let image_id = required_id(item, &["image_id", "id"])?;
    let image = Record::unlabelled(resolver.resolve_among(&[format!("{image_id}.jpg")], &FOLDERS)?);
    if item.get("qas").is_none() {
        return Ok(vec![Record { id: Some(image_id), texts: manifest::regions(item)?, ..image }]);
    }
    let questions = one_or_many(&item["qas"]).iter().map(|asked| {
        let texts = manifest::question(asked, style::QUESTION)?.into_iter().collect();
        Ok(Record { id: id(asked, &["qa_id"])?, texts, ..image.clone() })
    });
    questions.collect()
}
