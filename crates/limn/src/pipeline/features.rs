//! `limn features`: fills the cache ahead of time.

use std::collections::HashSet;
use std::path::PathBuf;

use limn_data::{ContentKey, split};
use serde::Serialize;

use super::inspection::Depth;
use super::photos::{self, Photo};
use crate::context::Context;
use crate::error::Result;
use crate::features::Settings;
use crate::ranks::Ranks;

/// What [`features`] did.
#[derive(Serialize)]
pub struct FeatureReport {
    /// Distinct pictures in the sources.
    pub images: usize,
    /// Those that were not in the cache.
    pub computed: usize,
}

/// Computes the features that the cache lacks.
pub fn features(context: &Context, settings: &Settings, sources: &[PathBuf]) -> Result<FeatureReport> {
    let ([found], mut bank) =
        photos::gather(context, settings, None, [photos::read_all(context, sources, split::ALL)?], Depth::Extract)?;
    let pictures: HashSet<ContentKey> = found.iter().flat_map(Photo::keys).collect();
    photos::fill(context, &mut bank, &found)?;
    Ok(FeatureReport { images: pictures.len(), computed: context.team().all(bank.computed()).iter().sum() })
}
