//! The layouts in which public data sets are published. Each is known by its keys.

mod coco;
mod gqa;
mod karpathy;
pub(super) mod nlvr2;
mod visual_genome;
mod vqa;

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::Value;

pub(super) use self::karpathy::is_in;
use super::resolve::Resolver;
use super::{Item, document, manifest};
use crate::{Error, Record, Rejection};

const LAYOUTS: &str = "COCO captions, Karpathy, Visual Genome, VQA, GQA, or a list of manifest items";

/// The records of a JSON document, and the names of its splits if it has any. `split` picks one.
pub(super) fn read(path: &Path, resolver: &Resolver, split: &str) -> Result<(Vec<Item>, BTreeSet<String>), Error> {
    let (mut items, mut splits) = (Vec::new(), BTreeSet::new());
    let (mut coco, mut vqa) = (coco::Parts::default(), vqa::Parts::default());
    let (mut last_key, mut index, mut is_known) = (String::new(), 0, false);
    document::walk(path, |key, item| {
        index = if key == last_key { index + 1 } else { 1 };
        key.clone_into(&mut last_key);
        let has = |key: &str| item.get(key).is_some();
        let one = |record: Result<Record, String>| record.map(|record| vec![record]);
        let records = match key {
            "images" if has("sentences") => {
                let own = karpathy::split(&item);
                splits.extend(own.map(String::from));
                let is_wanted = own.is_none_or(|own| is_in(own, split));
                if is_wanted { one(karpathy::record(&item, resolver)) } else { Ok(Vec::new()) }
            }
            "images" => coco.add_image(&item, resolver).map(|()| Vec::new()),
            "questions" | "annotations" if has("question_id") => vqa.add(key, &item).map(|()| Vec::new()),
            // Boxes and masks share COCO's layout, and add no text.
            "annotations" if has("category_id") => Ok(Vec::new()),
            "annotations" => coco.add_caption(&item).map(|()| Vec::new()),
            "data_subtype" => return vqa.set_subtype(&item),
            "" if has("image") => one(manifest::record(&item, resolver)),
            "" if has("regions") || has("qas") || (has("url") && has("coco_id")) => {
                visual_genome::records(&item, resolver)
            }
            "" | "questions" => return items.push(Err(reject(path, key, index, "its keys are of no known layout"))),
            _ if has("imageId") => one(gqa::record(key, &item, resolver)),
            _ => return,
        };
        is_known = true;
        match records {
            Ok(records) => items.extend(records.into_iter().map(Ok)),
            Err(reason) => items.push(Err(reject(path, key, index, &reason))),
        }
    })?;
    if !is_known {
        return Err(Error::Layout { path: path.to_owned(), problem: format!("this JSON is not {LAYOUTS}") });
    }
    items.extend(coco.into_records(path));
    items.extend(vqa.into_records(path, resolver)?);
    Ok((items, splits))
}

fn reject(path: &Path, key: &str, index: usize, reason: &str) -> Rejection {
    let place = format!("{key} item {index}");
    Rejection { item: format!("{}, {}", path.display(), place.trim_start()), reason: reason.into() }
}

/// An id without JSON's quotes, so that `7` and `"7"` are the same.
pub fn id_text(id: &Value) -> String {
    id.as_str().map_or_else(|| id.to_string(), String::from)
}
