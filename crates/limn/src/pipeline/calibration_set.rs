//! The validation images that coherence is calibrated on. A run keeps their features, so that `limn clean` needs
//! neither the images nor the cache that the run was trained with.

use limn_engine::Params;

use super::run::Run;
use super::training_data::TrainingData;
use crate::coherence::TruePair;
use crate::error::{InFile, Result};
use crate::features::{FeatureBank, Layout};
use crate::nn::weights::{self, WeightFile};

const MOST_IMAGES: usize = 400;
const FEATURES: &str = "features";
const NOTE: &str = "pairs";

/// In the order of their hashes, so that neighbours, whose texts are swapped, are unrelated.
pub fn choose(data: &TrainingData) -> Vec<TruePair> {
    let pairs = data.validation.iter().enumerate().map(|(index, photo)| {
        // Files often list an image's texts in some order of their own, so the place varies.
        let texts: Vec<_> = photo.texts_in(&data.style).collect();
        TruePair { image: photo.key, text: texts[index % texts.len()].text.clone() }
    });
    let mut pairs: Vec<TruePair> = pairs.collect();
    pairs.sort_by_key(|pair| pair.image);
    pairs.truncate(MOST_IMAGES);
    pairs
}

pub fn images(pairs: &[TruePair]) -> Vec<limn_data::ContentKey> {
    pairs.iter().map(|pair| pair.image).collect()
}

pub fn save(run: &Run, bank: &FeatureBank, pairs: &[TruePair]) -> Result<()> {
    let (path, mut tensors) = (run.calibration_file(), Params::default());
    let id = tensors.add(FEATURES, pairs.len(), bank.spec().layout.values());
    tensors.values_mut(id).copy_from_slice(&bank.read(&images(pairs))?);
    let note = serde_json::to_string(pairs).in_file(&path)?;
    weights::save(&path, &[("", &tensors)], Some((NOTE, note)))
}

/// The pairs, and their images' features.
pub fn read(run: &Run, layout: Layout) -> Result<(Vec<TruePair>, Vec<f32>)> {
    let path = run.calibration_file();
    let file = WeightFile::open_checked(&path)?;
    let pairs: Vec<TruePair> = serde_json::from_str(file.note(NOTE).unwrap_or_default()).in_file(&path)?;
    let features = file.vector(FEATURES, pairs.len() * layout.values())?;
    Ok((pairs, features))
}

/// Also puts the images' features into `bank`.
pub fn load(run: &Run, bank: &mut FeatureBank) -> Result<Vec<TruePair>> {
    let (pairs, features) = read(run, bank.spec().layout)?;
    bank.restore(&images(&pairs), &features).map(|()| pairs)
}
