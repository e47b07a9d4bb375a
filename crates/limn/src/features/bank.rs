//! An extractor together with its cache.

use std::collections::{HashMap, HashSet};

use limn_data::{ContentKey, ImageRef, Rejection};
use rayon::prelude::*;

use super::cache::Cache;
use super::extractor::{Extractor, ExtractorSpec, Kind, Settings};
use super::network::Network;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::ranks::Ranks;

/// For each thread. Each write waits for the disk.
const IMAGES_PER_WRITE: usize = 32;

/// A picture's key, and a file that holds it.
type Image<'a> = (ContentKey, &'a ImageRef);

pub struct FeatureBank {
    extractor: Extractor,
    /// The weights, while images are being computed.
    loaded: Option<Network>,
    cache: Cache,
    computed: usize,
}

impl FeatureBank {
    pub fn open(context: &Context, settings: &Settings) -> Result<Self> {
        Self::with(context, Extractor::find(context, settings)?)
    }

    /// One whose features are each picture's [`super::Look`].
    pub fn of_looks(context: &Context) -> Result<Self> {
        Self::with(context, Extractor::of_looks())
    }

    fn with(context: &Context, mut extractor: Extractor) -> Result<Self> {
        let ExtractorSpec { identity, layout, .. } = &extractor.spec;
        let is_computed = !matches!(extractor.kind, Kind::Imported(_) | Kind::Sketch | Kind::Look);
        let mut cache = Cache::open(context, identity, layout.values(), is_computed)?;
        if let Kind::Imported(import) = &mut extractor.kind {
            // Other ranks then find the files imported.
            context.team().lead(|| import.read_into(context, &mut cache.own, false))?;
            if !context.team().is_lead() {
                cache.own.refresh()?;
                import.read_into(context, &mut cache.own, false)?;
            }
        }
        Ok(Self { extractor, loaded: None, cache, computed: 0 })
    }

    pub fn spec(&self) -> &ExtractorSpec {
        &self.extractor.spec
    }

    pub fn contains(&self, key: ContentKey) -> bool {
        self.cache.contains(key)
    }

    /// The key of the image's imported regions. `None` if features come from the image's own bytes.
    pub fn imported_key(&self, image: &ImageRef) -> Option<Result<ContentKey, Rejection>> {
        if let Kind::Imported(import) = &self.extractor.kind { Some(import.key(image)) } else { None }
    }

    /// Each distinct picture that the cache lacks.
    pub fn missing<T>(&self, images: impl IntoIterator<Item = (ContentKey, T)>) -> Vec<(ContentKey, T)> {
        let mut met = HashSet::new();
        images.into_iter().filter(|&(key, _)| !self.contains(key) && met.insert(key)).collect()
    }

    /// Computes the features that the cache lacks, and frees the weights.
    pub fn fill<'a>(&mut self, context: &Context, images: impl IntoIterator<Item = Image<'a>>) -> Result<()> {
        let (team, mut missing) = (context.team(), self.missing(images));
        // In this order each archive is unpacked once.
        missing.sort_by_key(|&(_, image)| &image.path);
        let task = context.task("features", missing.len());
        self.compute(context, team.share(&missing), |done| task.advance(done * team.size()))?;
        team.wait();
        self.refresh()?;
        // What is left cannot be decoded, or is with a rank that has another cache.
        missing.retain(|&(key, _)| !self.contains(key));
        let undecodable = self.compute(context, &missing, |_| context.pulse())?;
        self.unload(context);
        missing
            .iter()
            .find_map(|(key, image)| Some(Error::file(&image.path, undecodable.get(key)?)))
            .map_or(Ok(()), Err)
    }

    /// Takes in what other processes have computed.
    pub fn refresh(&mut self) -> Result<()> {
        Ok(self.cache.own.refresh()?)
    }

    pub fn unload(&mut self, context: &Context) {
        self.loaded = None;
        context.device.release_memory();
    }

    /// The pictures whose features have been computed since the bank was opened.
    pub fn computed(&self) -> usize {
        self.computed
    }

    /// Adds the images to the cache, keeps the weights for the next call, and returns why any could not be decoded.
    /// `done` is told of each finished image.
    pub fn compute(
        &mut self,
        context: &Context,
        images: &[Image],
        done: impl Fn(usize) + Sync,
    ) -> Result<HashMap<ContentKey, String>> {
        let read = |key, image: &&ImageRef| {
            // Stored under the old key, a replaced file's features would be wrong for good.
            let bytes = context.images.read(image).ok().filter(|bytes| ContentKey::of(bytes) == key);
            bytes.ok_or_else(|| Error::file(&image.path, "it changed while limn was running"))
        };
        self.compute_from(context, images, read, done)
    }

    /// Loads the weights, and keeps later features off the disk.
    pub fn stay_in_memory(&mut self) -> Result<()> {
        self.cache.stay_in_memory();
        let imported = || Error::Usage("a run on imported regions has no extractor for new images".into());
        self.loaded = Some(self.extractor.load()?.ok_or_else(imported)?);
        Ok(())
    }

    /// Each image's key, or why it cannot be decoded. Their features can be read until the next call.
    pub fn hold(&mut self, context: &Context, images: &[&[u8]]) -> Result<Vec<Result<ContentKey, String>>> {
        self.cache.stay_in_memory();
        let keys: Vec<ContentKey> = images.par_iter().map(|bytes| ContentKey::of(bytes)).collect();
        let missing = self.missing(keys.iter().copied().zip(images.iter().copied()));
        let undecodable = self.compute_from(context, &missing, |_, &bytes| Ok(bytes), |_| context.pulse())?;
        Ok(keys.into_iter().map(|key| undecodable.get(&key).cloned().map_or(Ok(key), Err)).collect())
    }

    fn compute_from<T: Sync, Bytes: AsRef<[u8]>>(
        &mut self,
        context: &Context,
        images: &[(ContentKey, T)],
        read: impl Fn(ContentKey, &T) -> Result<Bytes> + Sync,
        done: impl Fn(usize) + Sync,
    ) -> Result<HashMap<ContentKey, String>> {
        let mut undecodable = HashMap::new();
        if images.is_empty() {
            return Ok(undecodable);
        }
        if let Kind::Imported(import) = &mut self.extractor.kind {
            // The cache has lost rows that its index lists.
            return import.read_into(context, &mut self.cache.own, true).map(|()| undecodable);
        }
        let extractor = match &mut self.loaded {
            Some(loaded) => &*loaded,
            empty => empty.insert(self.extractor.load()?.expect("only imported features have no network")),
        };
        for group in images.chunks(IMAGES_PER_WRITE * rayon::current_num_threads()) {
            let prepared = group.par_iter().map(|(key, image)| {
                Ok(limn_data::decode(read(*key, image)?.as_ref()).map(|picture| extractor.prepare(&picture)))
            });
            let (mut keys, mut pictures) = (Vec::new(), Vec::new());
            for (&(key, _), picture) in group.iter().zip(prepared.collect::<Result<Vec<_>>>()?) {
                match picture {
                    Ok(picture) => {
                        keys.push(key);
                        pictures.push(picture);
                    }
                    Err(reason) => drop(undecodable.insert(key, reason)),
                }
            }
            // Threads take pictures of their own, so that none waits for another at the end of each op.
            let batches = pictures.par_iter().with_max_len(1).map(|picture| {
                let features = extractor.extract(&context.device, picture);
                done(1);
                features
            });
            let features: Vec<Vec<f32>> = batches.collect();
            self.cache.append(&Vec::from_iter(keys.into_iter().zip(features.iter().map(Vec::as_slice))))?;
            self.computed += features.len();
        }
        Ok(undecodable)
    }

    /// Takes in features that were kept elsewhere, one image after another.
    pub fn restore(&mut self, keys: &[ContentKey], features: &[f32]) -> Result<()> {
        let items = keys.iter().copied().zip(features.chunks(self.spec().layout.values()));
        let missing: Vec<_> = items.filter(|&(key, _)| !self.contains(key)).collect();
        self.cache.append(&missing)
    }

    /// The images' rows, one image after another.
    pub fn read(&self, keys: &[ContentKey]) -> Result<Vec<f32>> {
        let len = self.spec().layout.values();
        let mut features = vec![0.0; keys.len() * len];
        features.par_chunks_mut(len).zip(keys).try_for_each(|(out, &key)| self.cache.read(key, out))?;
        Ok(features)
    }
}
