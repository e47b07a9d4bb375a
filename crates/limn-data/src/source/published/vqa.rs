//! VQA: a file of questions and a file of their annotations. Given either, the other is looked for beside it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::coco;
use crate::source::fields::{required, required_id};
use crate::source::resolve::Resolver;
use crate::source::{Item, document, manifest};
use crate::{Error, Grading, Id, ImageRef, Record, Rejection, Text, style};

#[derive(Default)]
pub(super) struct Parts {
    /// Each one's id, its image's id and its words.
    questions: Vec<(Id, u64, String)>,
    answers: HashMap<String, (Option<String>, Option<Box<Grading>>)>,
    subtype: Option<String>,
}

impl Parts {
    pub fn add(&mut self, list: &str, item: &Value) -> Result<(), String> {
        let id = required_id(item, &["question_id"])?;
        if list == "questions" {
            let image = item["image_id"].as_u64().ok_or("`image_id` must be a whole number")?;
            self.questions.push((id, image, required(item, "question")?));
        } else {
            self.answers.insert(id.to_string(), manifest::answers(item, "multiple_choice_answer")?);
        }
        Ok(())
    }

    pub fn set_subtype(&mut self, subtype: &Value) {
        self.subtype = subtype.as_str().map(|subtype| subtype.replace("test-dev", "test"));
    }

    pub fn into_records(mut self, path: &Path, resolver: &Resolver) -> Result<Vec<Item>, Error> {
        let lacking = match (self.questions.is_empty(), self.answers.is_empty()) {
            (true, true) => return Ok(Vec::new()),
            (true, false) => Some("questions"),
            (false, true) => Some("annotations"),
            (false, false) => None,
        };
        let mut items = Vec::new();
        if let Some((list, other)) = lacking.and_then(|list| Some((list, partner(path, list)?))) {
            document::walk(&other, |key, item| match key {
                _ if key == list => {
                    items.extend(self.add(key, &item).err().map(|reason| Err(Rejection::of_file(&other, reason))))
                }
                "data_subtype" => self.set_subtype(&item),
                _ => {}
            })?;
        }
        if self.questions.is_empty() {
            let problem = "these are VQA annotations; put their questions file beside them, under its published name";
            return Err(Error::Layout { path: path.to_owned(), problem: problem.into() });
        }
        let mut images: HashMap<u64, Result<ImageRef, String>> = HashMap::new();
        for (id, image, question) in self.questions {
            let image = images.entry(image).or_insert_with(|| find_image(image, self.subtype.as_deref(), resolver));
            let (answer, grading) = self.answers.remove(&id.to_string()).unwrap_or_default();
            let texts = vec![Text { answer, grading, ..Text::new(question, style::QUESTION) }];
            let record = image.clone().map(|image| Record { id: Some(id), texts, ..Record::unlabelled(image) });
            items.push(record.map_err(|reason| Rejection::of_file(path, reason)));
        }
        Ok(items)
    }
}

/// The file that holds `list`, as `v2_mscoco_val2014_annotations.json` does for
/// `v2_OpenEnded_mscoco_val2014_questions.json`.
fn partner(path: &Path, list: &str) -> Option<PathBuf> {
    let name = path.file_name()?.to_str()?;
    let (renamed, published, folder) = if list == "questions" {
        let renamed = name.replace("annotations", list);
        (renamed.clone(), renamed.replace("mscoco", "OpenEnded_mscoco"), "../Questions")
    } else {
        let renamed = name.replace("questions", list);
        (renamed.clone(), renamed.replace("OpenEnded_", ""), "../Annotations")
    };
    let places =
        [renamed, published.clone(), format!("{folder}/{published}")].into_iter().filter(|other| other != name);
    places.map(|other| path.with_file_name(other)).find(|other| other.is_file())
}

/// COCO's 2014 and 2015 files have their split in their names, and its 2017 files do not.
fn find_image(id: u64, subtype: Option<&str>, resolver: &Resolver) -> Result<ImageRef, String> {
    let named = |split: &str| format!("COCO_{split}_{id:012}.jpg");
    let likeliest = subtype.map(named).into_iter().chain([format!("{id:012}.jpg")]);
    let names: Vec<String> = likeliest.chain(coco::FOLDERS[..4].iter().copied().map(named)).collect();
    resolver.resolve_among(&names, &coco::FOLDERS)
}
