//! A whole-file JSON document, an item at a time, so that a gigabyte of it is never held as JSON values.

use std::cell::Cell;
use std::fmt;
use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use crate::Error;
use crate::limits::MAX_LINE_BYTES;
use crate::lines::decoded;
use crate::streams::{Metered, unzipped};

/// The keys of a top-level object whose lists are walked.
const LISTS: [&str; 4] = ["images", "annotations", "questions", "data"];

/// Gives `each` the items of a top-level list, under the key `""`; or those of a top-level object, under their keys.
pub(crate) fn walk(path: &Path, mut each: impl FnMut(&str, Value)) -> Result<(), Error> {
    let (file, _) = File::open(path).and_then(unzipped).map_err(Error::reading(path))?;
    let left = &Cell::new(MAX_LINE_BYTES as u64);
    let mut json = serde_json::Deserializer::from_reader(BufReader::new(Metered { reader: decoded(file), left }));
    let mut each = |key: &str, item| {
        left.set(MAX_LINE_BYTES as u64);
        each(key, item);
    };
    let walked = Items { key: "", each: &mut each }.deserialize(&mut json).and_then(|()| json.end());
    walked.map_err(|error| {
        let problem = if error.is_io() { error.to_string() } else { format!("not valid JSON: {error}") };
        Error::Layout { path: path.to_owned(), problem }
    })
}

struct Items<'a> {
    key: &'a str,
    each: &'a mut dyn FnMut(&str, Value),
}

impl<'de> DeserializeSeed<'de> for Items<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        if self.key.is_empty() { json.deserialize_any(self) } else { json.deserialize_seq(self) }
    }
}

impl<'de> Visitor<'de> for Items<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while let Some(item) = items.next_element()? {
            (self.each)(self.key, item);
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        while let Some(key) = entries.next_key::<String>()? {
            if LISTS.contains(&key.as_str()) {
                entries.next_value_seed(Items { key: &key, each: self.each })?;
            } else {
                (self.each)(&key, entries.next_value()?);
            }
        }
        Ok(())
    }
}
