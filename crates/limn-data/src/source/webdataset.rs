//! A WebDataset shard: images, each with the captions in the members that share its name.

use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::columns::{Column, Renamer};
use super::{Item, manifest};
use crate::archive::tar::{self, Member};
use crate::limits::MAX_LINE_BYTES;
use crate::lines::decoded;
use crate::names::{has_extension, has_image_extension};
use crate::{ImageRef, Record, Rejection, Text, side_files};

/// `absolute` is the shard's path, and `as_written` the user's spelling of it. Members pair up in any order, so one
/// shard's texts are held at a time.
pub(super) fn records(absolute: &Path, as_written: &Path, named: &[Column]) -> impl Iterator<Item = Item> + use<> {
    let (mut images, mut texts, mut rejected) = (Vec::new(), Vec::new(), Vec::new());
    let (reject, mut renamer) =
        (|name: &Path, reason| Rejection::of_file(&as_written.join(name), reason), Renamer::new(named));
    let walked = tar::walk(absolute, |Member { name, bytes, .. }| {
        match bytes {
            None if has_image_extension(&name) => rejected.push(reject(&name, "it is a link, not a file".into())),
            Some(_) if has_image_extension(&name) => images.push(name),
            Some(bytes) if has_extension(&name, &side_files::EXTENSIONS) => {
                texts.push((name, side_files::parse(bytes)))
            }
            Some(bytes) if has_extension(&name, &["json"]) => texts.push((name, json_texts(bytes, &mut renamer))),
            _ => {}
        }
        Ok(())
    });

    let mut pairing = Pairing::default();
    images.retain(|name| {
        pairing.add(name) || {
            rejected.push(reject(name, "an earlier image in the tar has the same stem".into()));
            false
        }
    });
    // img2dataset repeats the caption in the JSON, so that counts only where there is no text file.
    texts.sort_by_key(|(name, _)| has_extension(name, &["json"]));
    let mut own = vec![Vec::new(); images.len()];
    for (name, found) in texts {
        match (pairing.image_of(&name), found) {
            (Some(image), _) if has_extension(&name, &["json"]) && !own[image].is_empty() => {}
            (Some(image), Ok(found)) => own[image].extend(found),
            (None, Ok(found)) if found.is_empty() => {}
            (None, Ok(_)) => rejected.push(reject(&name, "no one image in the tar has its name".into())),
            (_, Err(reason)) => rejected.push(reject(&name, reason)),
        }
    }
    rejected
        .extend(walked.err().map(|cause| Rejection::of_file(as_written, format!("the rest of it is lost: {cause}"))));
    let (absolute, as_written) = (absolute.to_owned(), as_written.to_owned());
    let records = images.into_iter().zip(own).map(move |(member, texts)| {
        let image = ImageRef { name: as_written.join(&member).display().to_string(), path: absolute.join(member) };
        Ok(Record { texts, ..Record::unlabelled(image) })
    });
    records.chain(rejected.into_iter().map(Err))
}

fn json_texts(file: impl Read, renamer: &mut Renamer) -> Result<Vec<Text>, String> {
    let file = std::io::BufReader::new(decoded(file).take(MAX_LINE_BYTES as u64));
    let item: Value = serde_json::from_reader(file).map_err(|error| format!("not valid JSON: {error}"))?;
    if item.is_object() { manifest::texts(&renamer.rename(item), false) } else { Ok(Vec::new()) }
}

/// Images by their number.
#[derive(Default)]
struct Pairing {
    by_stem: HashMap<PathBuf, usize>,
    /// Those whose stem has a dot in it, by the format's key: the name up to its first dot. `None` if it is shared.
    by_key: HashMap<PathBuf, Option<usize>>,
}

impl Pairing {
    /// Whether the image's stem is new.
    fn add(&mut self, image: &Path) -> bool {
        let (stem, number) = (image.with_extension(""), self.by_stem.len());
        if self.by_stem.contains_key(&stem) {
            return false;
        }
        if key(image) != stem {
            self.by_key.entry(key(image)).and_modify(|shared| *shared = None).or_insert(Some(number));
        }
        self.by_stem.insert(stem, number);
        true
    }

    fn image_of(&self, text: &Path) -> Option<usize> {
        let (stem, key) = (text.with_extension(""), key(text));
        // `a.2.txt` is not a caption of `a.1.jpg`.
        let by_key = || self.by_key.get(&key).filter(|_| key == stem)?.as_ref();
        self.by_stem.get(&stem).or_else(|| self.by_stem.get(&key)).or_else(by_key).copied()
    }
}

fn key(member: &Path) -> PathBuf {
    member.with_file_name(member.file_prefix().unwrap_or_default())
}
