//! `limn train`: every stage that there is data for.

use std::path::PathBuf;

use limn_data::ContentKey;

use super::calibration_set;
use super::codistill::codistill;
use super::photos;
use super::run::Run;
use super::self_train::self_train;
use super::stages::Stages;
use super::teach::teach;
use super::training_data::TrainingData;
use crate::coherence::Judge;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::nn::weights::serialize;
use crate::pretrained::hub;
use crate::recipe::Recipe;
use crate::text::Pieces;

/// The `text.pieces` that leaves words whole.
const WHOLE_WORDS: &str = "words";

pub struct TrainJob {
    pub clean: Vec<PathBuf>,
    pub noisy: Vec<PathBuf>,
    pub unlabelled: Vec<PathBuf>,
    /// If empty, a tenth of the clean images is held out.
    pub validation: Vec<PathBuf>,
    /// A run whose chosen model the teacher starts from.
    pub init: Option<PathBuf>,
    pub recipe: Recipe,
    pub out: PathBuf,
}

/// Runs the job, or what is left of it in `job.out`.
pub fn train(context: &Context, job: &TrainJob) -> Result<Run> {
    if !job.noisy.is_empty() {
        job.recipe.check_coherence()?;
    }
    let read = |sources| photos::read_all(context, sources);
    let sources = [read(&job.clean)?, read(&job.noisy)?, read(&job.unlabelled)?, read(&job.validation)?];
    // A source whose lines were all rejected is reported by their reasons instead.
    let mut needing_text =
        [0, 1, 3].into_iter().flat_map(|role| &sources[role]).filter(|source| !source.items.is_empty());
    if let Some(source) = needing_text.find(|source| source.items.iter().all(|record| record.texts.is_empty())) {
        return Err(Error::file(&source.path, "it has no captions; images without text go under --unlabelled"));
    }
    let earlier_run = job.init.as_deref().map(Run::open).transpose()?;
    let earlier = earlier_run.as_ref().map(|run| run.model(None)).transpose()?;
    let (roles, mut bank) = photos::gather(context, &job.recipe.features, sources)?;
    let data = TrainingData::sort(context, roles)?;
    let pairs = calibration_set::choose(&data);
    // Opened now, so that a model that cannot be had stops the job before any training.
    let judge = (!data.noisy.is_empty())
        .then(|| Judge::open(context, &job.recipe.coherence, &bank.spec().source))
        .transpose()?;
    if let Some(judge) = judge.as_ref().filter(|_| job.recipe.coherence.calibrate) {
        judge.check_calibration(&pairs)?;
    }
    let pieces = match job.recipe.text.pieces.as_str() {
        WHOLE_WORDS => Pieces::none(),
        model => Pieces::read(&hub::fetch(context, model, "vocab.txt")?)?,
    };

    let mut trained: Vec<ContentKey> = data.trained().map(|photo| photo.key).collect();
    let mut inputs = blake3::Hasher::new();
    data.fingerprint(inputs.update(bank.spec().identity.as_bytes()));
    if let Some((run, model)) = earlier_run.zip(earlier.as_ref()) {
        model.expect_heir(&job.recipe.model, bank.spec())?;
        inputs.update(&serialize(&[("", &model.params)], None));
        let seen = run.trained_images()?;
        if let Some(photo) = data.validation.iter().find(|photo| seen.contains(&photo.key)) {
            let name = &photo.record.image.name;
            return Err(Error::Input(format!(
                "the --init run trained on the validation image {name}; give a --val that it has not seen"
            )));
        }
        trained.extend(seen);
    }
    trained.sort();
    trained.dedup();
    let (run, _lock) =
        Run::start(&job.out, &job.recipe, ContentKey::of(inputs.finalize().as_bytes()), &data.style, &trained)?;

    let [clean, noisy, unlabelled, validation] =
        [&data.clean, &data.noisy, &data.unlabelled, &data.validation].map(Vec::len);
    context.note(format!("images: {clean} clean, {noisy} noisy, {unlabelled} unlabelled, {validation} for validation"));
    photos::fill(context, &mut bank, data.trained().chain(&data.validation))?;
    calibration_set::save(&run, &bank, &pairs)?;
    let mut stages = Stages::new(context, &bank, &data, run);
    teach(&mut stages, &pieces, earlier.as_ref())?;
    let (kept, rejected) =
        judge.map(|judge| codistill(&mut stages, &pieces, earlier.as_ref(), judge)).transpose()?.unwrap_or_default();
    self_train(&mut stages, &[&data.clean[..], &kept].concat(), &[&rejected[..], &data.unlabelled].concat())?;
    Ok(stages.run)
}
