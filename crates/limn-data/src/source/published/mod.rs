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
use super::columns::{Column, Renamer};
use super::resolve::Resolver;
use super::{Source, document, manifest};
use crate::names::has_image_extension;
use crate::{Error, Record, Rejection};

const LAYOUTS: &str = "COCO captions, Karpathy, Visual Genome, VQA, GQA, captions by image name, or a list of items with an image (--column image=NAME names its key)";

/// The records of a JSON document, and the names of its splits if it has any. `split` picks one.
pub(super) fn read(
    path: &Path,
    resolver: &Resolver,
    named: &[Column],
    split: &str,
) -> Result<(Source, BTreeSet<String>), Error> {
    let (mut renamer, mut remark) = (Renamer::new(named), None);
    let (mut items, mut splits) = (Vec::new(), BTreeSet::new());
    let (mut coco, mut vqa) = (coco::Parts::default(), vqa::Parts::default());
    let (mut last_key, mut index, mut is_known) = (String::new(), 0, false);
    document::walk(path, |key, item| {
        index = if key == last_key { index + 1 } else { 1 };
        key.clone_into(&mut last_key);
        let has = |key: &str| item.get(key).is_some();
        let one = |record: Result<Record, String>| record.map(|record| vec![record]);
        let is_genome = key.is_empty() && (has("regions") || has("qas") || (has("url") && has("coco_id")));
        // COCO's and VQA's lists name their images by number.
        let is_item = match key {
            "" | "data" => has("image") || (!is_genome && renamer.roles(&item).image().is_some()),
            _ => key == "annotations" && has("image") && !has("image_id"),
        };
        let records = match key {
            _ if is_item => {
                remark = remark.take().or_else(|| renamer.roles(&item).remark.clone());
                one(manifest::record(&renamer.rename(item), resolver))
            }
            _ if is_genome => visual_genome::records(&item, resolver),
            _ if has_image_extension(key) => one(keyed_by_image(key, item, &mut renamer, resolver)),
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
            "" | "data" | "questions" => {
                return items.push(Err(reject(path, key, index, "its keys are of no known layout")));
            }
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
    let items = items.into_iter().chain(coco.into_records(path)).chain(vqa.into_records(path, resolver)?);
    Ok((Source::new(items, remark), splits))
}

/// An entry such as `"a.jpg": ["a dog"]` or `"a.jpg": {"caption": "a dog"}`.
fn keyed_by_image(image: &str, item: Value, renamer: &mut Renamer, resolver: &Resolver) -> Result<Record, String> {
    let item = if item.is_object() { renamer.rename(item) } else { serde_json::json!({ "captions": item }) };
    manifest::record_of(resolver.resolve(image)?, &item, resolver)
}

fn reject(path: &Path, key: &str, index: usize, reason: &str) -> Rejection {
    let place = format!("{key} item {index}");
    Rejection { item: format!("{}, {}", path.display(), place.trim_start()), reason: reason.into() }
}

/// An id without JSON's quotes, so that `7` and `"7"` are the same.
pub(crate) fn id_text(id: &Value) -> String {
    id.as_str().map_or_else(|| id.to_string(), String::from)
}
