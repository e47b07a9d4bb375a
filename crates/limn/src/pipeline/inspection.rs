//! Image files to the keys of their contents, or to why they cannot be used.

use limn_data::{ContentKey, ImageRef, Rejection};
use rayon::prelude::*;

use crate::context::Context;
use crate::error::Result;
use crate::features::{Extractor, ExtractorSpec, FeatureBank, Settings};
use crate::ranks::Ranks;

/// For each thread: files that are hashed and then decoded while the system still has them in memory.
const FILES_AT_ONCE: usize = 128;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// Images are only checked, for a job that can still fail on what it is given.
    Check,
    /// The same, and their looks are kept, to find near copies by.
    Look,
    /// Their features are computed too, which saves decoding them again.
    Extract,
}

pub fn open_bank(context: &Context, features: &Settings, trained_on: Option<&ExtractorSpec>) -> Result<FeatureBank> {
    let bank = FeatureBank::open(context, features)?;
    trained_on.map_or(Ok(()), |trained_on| bank.spec().expect_same(trained_on)).map(|()| bank)
}

/// The bank, unless opening it takes a download. That is long work too, so it waits until images have been checked.
pub fn local_bank(
    context: &Context,
    features: &Settings,
    trained_on: Option<&ExtractorSpec>,
) -> Result<Option<FeatureBank>> {
    (!Extractor::needs_download(&features.extractor)?).then(|| open_bank(context, features, trained_on)).transpose()
}

/// Hashes each image, and decodes it unless `bank` vouches for it. With imported features no image is opened.
pub fn inspect(
    context: &Context,
    images: &[&ImageRef],
    mut bank: Option<&mut FeatureBank>,
    depth: Depth,
    done: impl Fn(usize) + Sync,
) -> Result<Vec<Result<ContentKey, Rejection>>> {
    let team = context.team();
    let keys = team.split(images, |own| {
        inspect_share(context, own, bank.as_deref_mut(), depth, |count| done(count * team.size()))
    })?;
    bank.map(FeatureBank::refresh).transpose().map(|_| keys)
}

fn inspect_share(
    context: &Context,
    images: &[&ImageRef],
    mut bank: Option<&mut FeatureBank>,
    depth: Depth,
    done: impl Fn(usize) + Sync,
) -> Result<Vec<Result<ContentKey, Rejection>>> {
    let extracts = depth != Depth::Check && bank.is_some();
    let reject = |image: &ImageRef, reason| Rejection { item: image.path.display().to_string(), reason };
    let mut all = Vec::with_capacity(images.len());
    for images in images.chunks(FILES_AT_ONCE * rayon::current_num_threads()) {
        let known = bank.as_deref();
        let keys = images.par_iter().map(|image| {
            known.and_then(|bank| bank.imported_key(image)).unwrap_or_else(|| {
                let bytes = context.images.read(image)?;
                let key = ContentKey::of(&bytes);
                if !extracts && !known.is_some_and(|bank| bank.contains(key)) {
                    limn_data::decode(&bytes).map_err(|reason| reject(image, reason))?;
                }
                Ok(key)
            })
        });
        let (mut keys, mut reported): (Vec<_>, _) = (keys.collect(), 0);
        if let Some(bank) = bank.as_deref_mut().filter(|_| extracts) {
            let missing =
                bank.missing(keys.iter().zip(images).filter_map(|(key, &image)| Some((*key.as_ref().ok()?, image))));
            let undecodable = bank.compute(context, &missing, &done)?;
            reported = missing.len() - undecodable.len();
            for (key, image) in keys.iter_mut().zip(images) {
                if let Some(reason) = key.as_ref().ok().and_then(|key| undecodable.get(key)) {
                    *key = Err(reject(image, reason.clone()));
                }
            }
        }
        done(images.len() - reported);
        all.extend(keys);
    }
    Ok(all)
}
