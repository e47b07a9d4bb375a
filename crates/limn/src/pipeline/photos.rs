//! Sources to readable images with their texts. Every problem is found here, before any long work.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::path::{Path, PathBuf};

use limn_data::{ContentKey, Record, Rejection, Source, Text, style};

use super::inspection::{Depth, inspect, local_bank, open_bank};
use crate::context::{Context, Event};
use crate::error::{Error, Result};
use crate::features::{self, ExtractorSpec, FeatureBank};
use crate::train::Example;

/// A record whose image was read.
#[derive(Clone)]
pub struct Photo {
    pub key: ContentKey,
    /// That of the record's second image.
    pub second_key: Option<ContentKey>,
    pub record: Record,
}

impl Photo {
    pub fn keys(&self) -> impl Iterator<Item = ContentKey> + use<> {
        [self.key].into_iter().chain(self.second_key)
    }

    pub fn described(&self) -> Described<'_> {
        Example { image: self.key, texts: self.record.texts.iter().collect() }
    }

    pub fn texts_in<'a>(&'a self, style: &'a str) -> impl Iterator<Item = &'a Text> {
        self.record.texts.iter().filter(move |text| text.style == style)
    }
}

/// An image with some of its texts, which are not copied.
pub type Described<'a> = Example<&'a Text>;

pub fn described(photos: &[Photo]) -> impl Iterator<Item = Described<'_>> {
    photos.iter().map(Photo::described)
}

/// What one source holds.
pub struct Contents<T> {
    pub path: PathBuf,
    pub items: Vec<T>,
    pub rejected: Vec<Rejection>,
}

/// Of a file with splits, `split` is read unless the path names another.
pub fn open(context: &Context, path: &Path, split: &str) -> Result<Source> {
    let source = Source::open_split(path, &context.reading, split)?;
    source.remark.iter().for_each(|remark| context.note(format!("{}: {remark}", path.display())));
    Ok(source)
}

pub fn read(context: &Context, path: &Path, split: &str) -> Result<Contents<Record>> {
    let mut contents = Contents { path: path.to_owned(), items: Vec::new(), rejected: Vec::new() };
    for record in open(context, path, split)? {
        match record {
            Ok(record) => contents.items.push(record),
            Err(rejection) => contents.rejected.push(rejection),
        }
    }
    Ok(contents)
}

/// Reads each source, so that a missing one is found before any image is opened.
pub fn read_all(context: &Context, paths: &[PathBuf], split: &str) -> Result<Vec<Contents<Record>>> {
    paths.iter().map(|path| read(context, path, split)).collect()
}

/// The sources' images are opened together, as each may be a single file. A source rejects a bad image once, however
/// many of its records name it.
pub fn open_images(
    context: &Context,
    sources: Vec<Contents<Record>>,
    bank: Option<&mut FeatureBank>,
    depth: Depth,
) -> Result<Vec<Contents<Photo>>> {
    let (mut images, mut by_path) = (Vec::new(), HashMap::new());
    let named = sources.iter().flat_map(|source| &source.items).flat_map(Record::images);
    let places = named.map(|image| {
        *by_path.entry(&image.path).or_insert_with(|| {
            images.push(image);
            images.len() - 1
        })
    });
    let mut places = Vec::from_iter(places).into_iter();
    drop(by_path);
    let task = context.task(if depth == Depth::Extract { "features" } else { "reading images" }, images.len());
    let keys = inspect(context, &images, bank, depth, |done| task.advance(done))?;
    let opened = sources.into_iter().map(|Contents { path, items, mut rejected }| {
        let mut reported = HashSet::new();
        let photos = items.into_iter().filter_map(|record| {
            let own: Vec<usize> = places.by_ref().take(record.images().count()).collect();
            let bad = own.iter().filter_map(|&place| keys[place].as_ref().err().filter(|_| reported.insert(place)));
            rejected.extend(bad.cloned());
            let own: Vec<ContentKey> = own.iter().map(|&place| keys[place].clone().ok()).collect::<Option<_>>()?;
            Some(Photo { key: own[0], second_key: own.get(1).copied(), record })
        });
        Contents { path, items: photos.collect(), rejected }
    });
    Ok(opened.collect())
}

impl<T> Contents<T> {
    /// The good items. Bad ones are reported and skipped, unless they are most of the source.
    pub fn accept(self, context: &Context) -> Result<Vec<T>> {
        let (good, bad, source) = (self.items.len(), self.rejected.len(), self.path.display());
        match self.rejected.as_slice() {
            // A share is too small a sample to judge its source by.
            [] | [_] if context.reading.shard.is_some() => Ok(self.skip_rejected(context)),
            [] if good == 0 => Err(Error::file(&self.path, "it has no images")),
            [only] if good == 0 => Err(Error::Input(only.to_string())),
            [first, ..] if bad > good => Err(Error::Input(format!(
                "{source}: {bad} of {} items are unusable, such as {first}. `limn check` lists them all",
                good + bad
            ))),
            _ => Ok(self.skip_rejected(context)),
        }
    }

    fn skip_rejected(self, context: &Context) -> Vec<T> {
        let count = self.rejected.len();
        self.rejected.into_iter().for_each(|rejection| (context.observer)(Event::Rejected(rejection)));
        if count > 1 {
            context.note(format!("{}: {count} items are skipped", self.path.display()));
        }
        self.items
    }
}

/// The photos of each group of sources, and the bank that their features go in. That must be like the one that a model
/// was `trained_on`.
pub fn gather<const N: usize>(
    context: &Context,
    features: &features::Settings,
    trained_on: Option<&ExtractorSpec>,
    groups: [Vec<Contents<Record>>; N],
    depth: Depth,
) -> Result<([Vec<Photo>; N], FeatureBank)> {
    let mut bank = local_bank(context, features, trained_on)?;
    let has_pixels = !bank.as_ref().is_some_and(|bank| bank.spec().is_imported());
    let mut looks = (depth == Depth::Look && has_pixels).then(|| FeatureBank::of_looks(context)).transpose()?;
    let mut photos = [(); N].map(|()| Vec::new());
    for (sources, photos) in groups.into_iter().zip(&mut photos) {
        for source in open_images(context, sources, looks.as_mut().or(bank.as_mut()), depth)? {
            let accepted = source.accept(context)?;
            if photos.is_empty() { *photos = accepted } else { photos.extend(accepted) }
        }
    }
    Ok((photos, bank.map_or_else(|| open_bank(context, features, trained_on), Ok)?))
}

/// Computes the features that are not cached.
pub fn fill<'a>(context: &Context, bank: &mut FeatureBank, photos: impl IntoIterator<Item = &'a Photo>) -> Result<()> {
    bank.fill(context, photos.into_iter().flat_map(|photo| photo.keys().zip(photo.record.images())))
}

pub fn keys<'a>(photos: impl IntoIterator<Item = &'a Photo>) -> Vec<ContentKey> {
    photos.into_iter().map(|photo| photo.key).collect()
}

/// One photo for each distinct picture, with all its texts. Copies under other names are the same picture.
pub fn by_content(photos: Vec<Photo>) -> Vec<Photo> {
    merge(photos, |photo| photo.key, |first, later| first.record.texts.extend(later.record.texts))
}

/// One photo for each file, with all its texts.
pub fn by_file(photos: Vec<Photo>) -> Vec<Photo> {
    let file = |photo: &Photo| ContentKey::of(photo.record.image.path.as_os_str().as_encoded_bytes());
    merge(photos, file, |first, later| first.record.texts.extend(later.record.texts))
}

/// Folds each item into the first with the same identity, and keeps the order of those.
pub fn merge<T, K: Hash + Eq>(
    items: impl IntoIterator<Item = T>,
    identity: impl Fn(&T) -> K,
    fold: impl Fn(&mut T, T),
) -> Vec<T> {
    let (mut merged, mut places) = (Vec::new(), HashMap::new());
    for item in items {
        let place = *places.entry(identity(&item)).or_insert(merged.len());
        match merged.get_mut(place) {
            Some(first) => fold(first, item),
            None => merged.push(item),
        }
    }
    merged
}

/// The order of hashes is a random one that the order of the files cannot change.
pub fn first_by_hash<T>(items: impl IntoIterator<Item = T>, key: impl Fn(&T) -> ContentKey, count: usize) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.sort_by_key(key);
    items.truncate(count);
    items
}

/// Whether the text is about the whole image, as a question, a statement or a region's phrase is not.
pub fn is_caption(text: &Text) -> bool {
    ![style::DENSE, style::QUESTION, style::STATEMENT].contains(&&*text.style)
}

/// Leaves a record only its question, or for a pair of images its statement, and says whether it has one.
pub fn keep_question(record: &mut Record) -> bool {
    let style = if record.second_image.is_some() { style::STATEMENT } else { style::QUESTION };
    record.texts.retain(|text| text.style == style);
    // A line's own question comes last, after any texts that `limn caption --style question` wrote.
    record.texts.drain(..record.texts.len().saturating_sub(1));
    !record.texts.is_empty()
}

/// As [`keep_question`], for one with an answer.
pub fn keep_answered(record: &mut Record) -> bool {
    keep_question(record) && record.texts[0].answer.is_some()
}

/// The style that a set is scored in: `caption` if it has any, else the one with the most texts.
pub fn main_style<'a>(texts: impl IntoIterator<Item = &'a Text>) -> Option<String> {
    let counts = merge(texts.into_iter().map(|text| (&text.style, 1)), |&(style, _)| style, |first, _| first.1 += 1);
    let main = counts.into_iter().max_by_key(|&(style, count)| (style == style::CAPTION, count));
    main.map(|(style, _)| style.to_string())
}
