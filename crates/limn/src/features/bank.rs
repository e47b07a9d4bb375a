//! An extractor together with its cache.

use std::collections::HashSet;

use limn_data::{ContentKey, FeatureStore, ImageRef, Rejection};
use rayon::prelude::*;

use super::extractor::{Extractor, ExtractorSpec, Kind, Settings};
use super::network::Network;
use crate::context::Context;
use crate::error::{Error, Result};

/// Images in one forward pass, for each thread.
const IMAGES_PER_THREAD: usize = 2;
/// Each write waits for the disk.
const BATCHES_PER_WRITE: usize = 16;

/// A picture's key, and a file that holds it.
type Image<'a> = (ContentKey, &'a ImageRef);

pub struct FeatureBank {
    extractor: Extractor,
    /// The weights, while images are being computed.
    loaded: Option<Network>,
    store: FeatureStore,
}

impl FeatureBank {
    pub fn open(context: &Context, settings: &Settings) -> Result<Self> {
        let mut extractor = Extractor::find(context, settings)?;
        let mut store =
            FeatureStore::open(&context.cache_dir, &extractor.spec.identity, extractor.spec.layout.values())?;
        if let Kind::Imported(import) = &mut extractor.kind {
            import.read_into(context, &mut store, false)?;
        }
        Ok(Self { extractor, loaded: None, store })
    }

    pub fn spec(&self) -> &ExtractorSpec {
        &self.extractor.spec
    }

    pub fn contains(&self, key: ContentKey) -> bool {
        self.store.contains(key)
    }

    /// The key of the image's imported regions. `None` if features come from the image's own bytes.
    pub fn imported_key(&self, image: &ImageRef) -> Option<Result<ContentKey, Rejection>> {
        if let Kind::Imported(import) = &self.extractor.kind { Some(import.key(image)) } else { None }
    }

    /// Each distinct picture that the cache lacks.
    pub fn missing<'a>(&self, images: impl IntoIterator<Item = Image<'a>>) -> Vec<Image<'a>> {
        let mut met = HashSet::new();
        images.into_iter().filter(|&(key, _)| met.insert(key) && !self.contains(key)).collect()
    }

    /// Computes the features that the cache lacks, frees the weights, and returns how many images that was.
    pub fn fill<'a>(&mut self, context: &Context, images: impl IntoIterator<Item = Image<'a>>) -> Result<usize> {
        let missing = self.missing(images);
        let task = context.task("features", missing.len());
        self.compute(context, &missing, |done| task.advance(done))?;
        self.loaded = None;
        context.device.release_memory();
        Ok(missing.len())
    }

    /// Adds the images to the cache, and keeps the weights for the next call. `done` is told of each batch's size.
    pub fn compute(&mut self, context: &Context, images: &[Image], done: impl Fn(usize) + Sync) -> Result<()> {
        if images.is_empty() {
            return Ok(());
        }
        if let Kind::Imported(import) = &mut self.extractor.kind {
            // The cache has lost rows that its index lists.
            return import.read_into(context, &mut self.store, true);
        }
        let extractor = match &mut self.loaded {
            Some(loaded) => &*loaded,
            empty => empty.insert(self.extractor.load()?.expect("only imported features have no network")),
        };
        let batch_len = IMAGES_PER_THREAD * rayon::current_num_threads();
        for group in images.chunks(BATCHES_PER_WRITE * batch_len) {
            let prepared = group.par_iter().map(|&(key, image)| {
                // Stored under the old key, a replaced file's features would be wrong for good.
                let bytes = image.read().ok().filter(|bytes| ContentKey::of(bytes) == key);
                let bytes = bytes.ok_or_else(|| Error::file(&image.path, "it changed while limn was running"))?;
                Ok(extractor.prepare(&limn_data::decode(&bytes).map_err(|reason| Error::file(&image.path, reason))?))
            });
            let prepared = prepared.collect::<Result<Vec<_>>>()?;
            // Threads take batches of their own, so that none waits for another at the end of each op.
            let batches = prepared.par_chunks(IMAGES_PER_THREAD).with_max_len(1).map(|batch| {
                let features = extractor.extract(&context.device, batch);
                done(batch.len());
                features
            });
            let features: Vec<Vec<f32>> = batches.flatten().collect();
            let items = group.iter().zip(&features).map(|(&(key, _), values)| (key, values.as_slice()));
            self.store.append(&items.collect::<Vec<_>>())?;
        }
        Ok(())
    }

    /// Takes in features that were kept elsewhere, one image after another.
    pub fn restore(&mut self, keys: &[ContentKey], features: &[f32]) -> Result<()> {
        let items = keys.iter().copied().zip(features.chunks(self.spec().layout.values()));
        let missing: Vec<_> = items.filter(|&(key, _)| !self.contains(key)).collect();
        Ok(self.store.append(&missing)?)
    }

    /// The images' rows, one image after another.
    pub fn read(&self, keys: &[ContentKey]) -> Result<Vec<f32>> {
        let len = self.spec().layout.values();
        let mut features = vec![0.0; keys.len() * len];
        features.par_chunks_mut(len).zip(keys).try_for_each(|(out, &key)| self.store.read(key, out))?;
        Ok(features)
    }
}
