//! Pictures that are the same but for their size or compression.

use std::collections::HashSet;

use limn_data::ContentKey;

use super::photos::{self, Photo};
use super::run::Run;
use crate::context::Context;
use crate::error::Result;
use crate::features::{ExtractorSpec, FeatureBank, Look, LookIndex};

/// The cached looks of a job's pictures. A job on imported regions has no pixels, and so none.
pub struct Looks(Option<FeatureBank>);

impl Looks {
    pub fn of<'a>(
        context: &Context,
        features: &ExtractorSpec,
        photos: impl IntoIterator<Item = &'a Photo>,
    ) -> Result<Self> {
        let mut bank = (!features.is_imported()).then(|| FeatureBank::of_looks(context)).transpose()?;
        bank.as_mut().map(|bank| photos::fill(context, bank, photos)).transpose()?;
        Ok(Self(bank))
    }

    pub fn read(&self, keys: &[ContentKey]) -> Result<Vec<Look>> {
        let Some(bank) = &self.0 else { return Ok(Vec::new()) };
        keys.iter().map(|&key| Ok(Look::from_values(&bank.read(&[key])?))).collect()
    }

    /// Those of `keys` that look like one of the `originals`.
    pub fn copies_among(&self, keys: &[ContentKey], originals: &[ContentKey]) -> Result<HashSet<ContentKey>> {
        let originals = self.read(originals)?;
        let index = LookIndex::new(&originals);
        let looks = keys.iter().zip(self.read(keys)?);
        Ok(looks.filter(|(_, look)| index.copies_of(look).next().is_some()).map(|(&key, _)| key).collect())
    }

    /// Those of `keys` that look like a picture that the run learnt from, and are not so plain that it could be chance.
    pub fn seen_by(&self, run: &Run, keys: &[ContentKey]) -> Result<HashSet<ContentKey>> {
        let looks = self.read(keys)?;
        let index = LookIndex::new(&looks);
        Ok(run
            .trained_looks()?
            .iter()
            .filter(|look| !look.is_plain())
            .flat_map(|look| index.copies_of(look))
            .map(|place| keys[place])
            .collect())
    }
}

pub fn all_keys<'a>(photos: impl IntoIterator<Item = &'a Photo>) -> Vec<ContentKey> {
    photos.into_iter().flat_map(Photo::keys).collect()
}
