//! `limn train`: every stage that there is data for.

use std::path::PathBuf;

use limn_data::ContentKey;

use super::photos;
use super::run::Run;
use super::self_train::self_train;
use super::stages::Stages;
use super::teach::teach;
use super::training_data::TrainingData;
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
    let read = |sources| photos::read_all(context, sources);
    let sources = [read(&job.clean)?, read(&job.unlabelled)?, read(&job.validation)?];
    // A source whose lines were all rejected is reported by their reasons instead.
    let mut needing_text = sources[0].iter().chain(&sources[2]).filter(|source| !source.items.is_empty());
    if let Some(source) = needing_text.find(|source| source.items.iter().all(|record| record.texts.is_empty())) {
        return Err(Error::file(&source.path, "it has no captions; images without text go under --unlabelled"));
    }
    let earlier_run = job.init.as_deref().map(Run::open).transpose()?;
    let earlier = earlier_run.as_ref().map(|run| run.model(None)).transpose()?;
    let (roles, mut bank) = photos::gather(context, &job.recipe.features, sources)?;
    let data = TrainingData::sort(context, roles)?;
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

    let [clean, unlabelled, validation] = [&data.clean, &data.unlabelled, &data.validation].map(Vec::len);
    context.note(format!("images: {clean} clean, {unlabelled} unlabelled, {validation} for validation"));
    photos::fill(context, &mut bank, data.trained().chain(&data.validation))?;
    let mut stages = Stages::new(context, &bank, &data, run);
    teach(&mut stages, &pieces, earlier.as_ref())?;
    self_train(&mut stages, &data.clean, &data.unlabelled)?;
    Ok(stages.run)
}
