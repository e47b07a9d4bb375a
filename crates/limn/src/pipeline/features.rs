//! `limn features`: fills the cache ahead of time.

use std::path::PathBuf;

use serde::Serialize;

use super::photos;
use crate::context::Context;
use crate::error::Result;
use crate::recipe::Features;

#[derive(Serialize)]
pub struct FeatureReport {
    /// Distinct pictures in the sources.
    pub images: usize,
    /// Those that were not in the cache.
    pub computed: usize,
}

pub fn features(context: &Context, settings: &Features, sources: &[PathBuf]) -> Result<FeatureReport> {
    let ([found], mut bank) = photos::gather(context, settings, [photos::read_all(context, sources)?])?;
    let found = photos::by_content(found);
    Ok(FeatureReport { images: found.len(), computed: photos::fill(context, &mut bank, &found)? })
}
