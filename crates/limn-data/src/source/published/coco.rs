//! COCO's captions: a list of images, and a list of captions that name them by id.

use std::collections::HashMap;
use std::path::Path;

use serde_json::Value;

use crate::source::Item;
use crate::source::fields::{required, required_id, words};
use crate::source::resolve::Resolver;
use crate::{Record, Rejection, Text, style};

/// The folders that COCO's archives unpack to.
pub(super) const FOLDERS: [&str; 7] =
    ["train2014", "val2014", "test2014", "test2015", "train2017", "val2017", "test2017"];

/// The two lists may come in either order.
#[derive(Default)]
pub(super) struct Parts {
    images: Vec<Record>,
    places: HashMap<String, usize>,
    captions: Vec<(String, Text)>,
}

impl Parts {
    pub fn add_image(&mut self, item: &Value, resolver: &Resolver) -> Result<(), String> {
        let id = required_id(item, &["id"])?;
        let image = resolver.resolve_among(&[required(item, "file_name")?], &FOLDERS)?;
        if *self.places.entry(id.to_string()).or_insert(self.images.len()) < self.images.len() {
            return Err(format!("an earlier image has the id {id}"));
        }
        self.images.push(Record { id: Some(id), ..Record::unlabelled(image) });
        Ok(())
    }

    pub fn add_caption(&mut self, item: &Value) -> Result<(), String> {
        let image = required_id(item, &["image_id"])?.to_string();
        let caption = words(item.get("caption").ok_or("it has no `caption`")?, "caption")?;
        self.captions.extend(caption.map(|text| (image, Text::new(text, style::CAPTION))));
        Ok(())
    }

    pub fn into_records(mut self, path: &Path) -> impl Iterator<Item = Item> + use<> {
        let mut strays = Vec::new();
        for (image, caption) in self.captions {
            match self.places.get(&image) {
                Some(&place) => self.images[place].texts.push(caption),
                None => {
                    strays.push(Rejection::of_file(path, format!("a caption's image_id {image} is not in `images`")))
                }
            }
        }
        self.images.into_iter().map(Ok).chain(strays.into_iter().map(Err))
    }
}
