//! An extractor together with its cache.

use std::collections::HashSet;

use limn_data::{ContentKey, FeatureStore, ImageRef};
use rayon::prelude::*;

use super::extractor::{Extractor, ExtractorSpec};
use crate::context::Context;
use crate::error::{Error, Result};

/// Images in one forward pass, for each thread.
const IMAGES_PER_THREAD: usize = 4;

pub struct FeatureBank {
    extractor: Extractor,
    store: FeatureStore,
}

impl FeatureBank {
    pub fn open(context: &Context, extractor: Extractor) -> Result<Self> {
        let store = FeatureStore::open(&context.cache_dir, &extractor.spec.identity, extractor.spec.layout.values())?;
        Ok(Self { extractor, store })
    }

    pub fn spec(&self) -> &ExtractorSpec {
        &self.extractor.spec
    }

    pub fn contains(&self, key: ContentKey) -> bool {
        self.store.contains(key)
    }

    /// Computes the features that the cache lacks, and returns how many images that was.
    pub fn fill<'a>(
        &mut self,
        context: &Context,
        images: impl IntoIterator<Item = (ContentKey, &'a ImageRef)>,
    ) -> Result<usize> {
        let mut met = HashSet::new();
        let missing: Vec<_> = images.into_iter().filter(|&(key, _)| met.insert(key) && !self.contains(key)).collect();
        if missing.is_empty() {
            return Ok(0);
        }
        let task = context.task("features", missing.len());
        let extractor = self.extractor.load()?;
        for batch in missing.chunks(IMAGES_PER_THREAD * rayon::current_num_threads()) {
            let prepared = batch.par_iter().map(|&(key, image)| {
                // Stored under the old key, a replaced file's features would be wrong for good.
                let bytes = image.read().ok().filter(|bytes| ContentKey::of(bytes) == key);
                let bytes = bytes.ok_or_else(|| Error::file(&image.path, "it changed while limn was running"))?;
                Ok(extractor.prepare(&limn_data::decode(&bytes).map_err(|reason| Error::file(&image.path, reason))?))
            });
            let features = extractor.extract(&context.device, prepared.collect::<Result<_>>()?);
            let items: Vec<_> =
                batch.iter().zip(&features).map(|(&(key, _), values)| (key, values.as_slice())).collect();
            self.store.append(&items)?;
            task.advance(batch.len());
        }
        context.device.release_memory();
        Ok(missing.len())
    }

    /// The images' features one after another, `[images x regions, width]`.
    pub fn read(&self, keys: &[ContentKey]) -> Result<Vec<f32>> {
        let len = self.spec().layout.values();
        let mut features = vec![0.0; keys.len() * len];
        features.par_chunks_mut(len).zip(keys).try_for_each(|(out, &key)| self.store.read(key, out))?;
        Ok(features)
    }
}
