//! `limn train`: every stage that there is data for.

use std::collections::HashSet;
use std::path::PathBuf;

use limn_data::split::{TRAIN, VALIDATION};

use super::calibration_set;
use super::codistill::{codistill, flag_as_noisy};
use super::estimate;
use super::exam::Exam;
use super::inspection::Depth;
use super::mentor::{Syllabus, best_few, mentor};
use super::near_copies::{Looks, all_keys};
use super::photos::{self, described};
use super::report;
use super::run::{Purpose, Run};
use super::scst::scst;
use super::self_train::self_train;
use super::stages::Stages;
use super::teach::{Origin, teach, word_pieces};
use super::training_data::{TrainingData, texts};
use crate::coherence::Judge;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::model::{Model, Start};
use crate::ranks::Ranks;
use crate::recipe::Recipe;

/// The arguments of `limn train`. Each path is a source: an image, a folder or a data set file.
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
    Ok(report::after_run(context, run_stages(context, job)?))
}

fn run_stages(context: &Context, job: &TrainJob) -> Result<Run> {
    if !job.noisy.is_empty() {
        job.recipe.check_coherence()?;
    }
    let read = |sources, split| photos::read_all(context, sources, split);
    let sources = [
        read(&job.clean, TRAIN)?,
        read(&job.noisy, TRAIN)?,
        read(&job.unlabelled, TRAIN)?,
        read(&job.validation, VALIDATION)?,
    ];
    // A source whose lines were all rejected is reported by their reasons instead.
    let mut needing_text =
        [0, 1, 3].into_iter().flat_map(|role| &sources[role]).filter(|source| !source.items.is_empty());
    if let Some(source) = needing_text.find(|source| source.items.iter().all(|record| record.texts.is_empty())) {
        return Err(Error::file(
            &source.path,
            "it has no captions; name their column with --column caption=NAME, or give images without text as --unlabelled",
        ));
    }
    let earlier_run = job.init.as_deref().map(Run::open).transpose()?;
    let earlier = earlier_run.as_ref().map(|run| run.model(None)).transpose()?;
    let (roles, mut bank) = photos::gather(context, &job.recipe.features, None, sources, Depth::Look)?;
    let mut data = TrainingData::sort(context, roles)?;
    let looks = Looks::of(context, bank.spec(), data.trained().chain(&data.validation))?;
    if !job.recipe.keep_near_copies {
        data.leave_out_near_copies(context, &looks)?;
    }
    let pairs = calibration_set::choose(&data);
    // Opened now, so that a model that cannot be had stops the job before any training.
    let judge = (!data.noisy.is_empty()).then(|| {
        let samples = [&data.validation, &data.noisy].map(|role| texts(role).map(|text| &*text.text));
        Judge::open(context, &job.recipe.coherence, bank.spec(), samples, true)
    });
    let judge = judge.transpose()?;
    if let Some(judge) = judge.as_ref().filter(|_| job.recipe.coherence.calibrate) {
        judge.check_calibration(&pairs)?;
    }
    let pieces = word_pieces(context, &job.recipe)?;

    let mut inputs = Vec::new();
    let origin = match (earlier_run.as_ref().zip(earlier.as_ref()), job.recipe.start_from.as_str()) {
        (Some((run, model)), _) => {
            model.expect_heir(&job.recipe.model, bank.spec())?;
            let mut seen = run.trained_images()?;
            if !job.recipe.keep_near_copies {
                seen.extend(looks.seen_by(run, &all_keys(&data.validation))?);
            }
            if let Some(photo) = data.validation.iter().find(|photo| seen.contains(&photo.key)) {
                let name = &photo.record.image.name;
                return Err(Error::Input(format!(
                    "the --init run trained on the validation image {name}, or a near copy; give a --val that it has not seen"
                )));
            }
            inputs = Model::weights_hash(&run.model_folder(None)?)?.as_bytes().into();
            Origin::Run(model)
        }
        (None, "") => Origin::Random,
        (None, source) => {
            let start = Start::open(context, source, &job.recipe.model, bank.spec().layout, &pieces)?;
            inputs = start.fingerprint()?.into();
            Origin::Checkpoint(start.into())
        }
    };
    let purpose = Purpose { inputs: data.fingerprint(bank.spec(), &inputs), style: data.style.clone(), task: None };
    flag_as_noisy(&mut data, &job.recipe.codistill);

    // A run resumes with the stages that it began with.
    let mentoring = Run::open(&job.out).map_or_else(|_| job.recipe.mentor.clone(), |run| run.recipe.mentor);
    let syllabus = Syllabus::new(context, &mentoring, &data, bank.spec());
    let mut mentor_bank = syllabus.as_ref().map(|_| Syllabus::open_bank(context, &mentoring)).transpose()?;
    let (run, _lock) =
        Run::start(context.team(), &job.out, &job.recipe, purpose, data.trained_after(earlier_run.as_ref(), &looks)?)?;
    drop(looks);

    let [clean, noisy, unlabelled, validation] =
        [&data.clean, &data.noisy, &data.unlabelled, &data.validation].map(Vec::len);
    context.note(format!("images: {clean} clean, {noisy} noisy, {unlabelled} unlabelled, {validation} for validation"));
    let minutes = estimate::minutes(&context.device, &run.recipe, &data, bank.spec().layout, syllabus.as_ref());
    let faster = if syllabus.is_some() { "; --recipe quick leaves out the mentor, which is most of that" } else { "" };
    context.note(format!("after features, the whole run takes about {:.0} min{faster}", minutes.max(1.0)));
    photos::fill(context, &mut bank, data.trained().chain(&data.validation))?;
    if let Some((syllabus, bank)) = syllabus.as_ref().zip(mentor_bank.as_mut()) {
        photos::fill(context, bank, syllabus.photos().chain(&data.validation))?;
    }
    context.team().lead(|| calibration_set::save(&run, &bank, &pairs))?;

    let exam = Exam::of_captions(context, &data);
    let mut stages = Stages { context, bank: &bank, mentor_bank: mentor_bank.as_ref(), data: &data, run, exam };
    teach(&mut stages, &pieces, &origin)?;
    let (kept, rejected) =
        judge.map(|judge| codistill(&mut stages, &pieces, &origin, judge)).transpose()?.unwrap_or_default();
    let mentored = syllabus
        .map(|syllabus| mentor(&mut stages, &syllabus, &kept, &pieces, &origin))
        .transpose()?
        .unwrap_or_default();

    let done: HashSet<_> = photos::keys(&mentored).into_iter().collect();
    let rest: Vec<_> =
        rejected.into_iter().chain(&data.unlabelled).filter(|photo| !done.contains(&photo.key)).collect();
    let captions = stages.run.recipe.mentor.captions;
    let labelled = || described(&data.clean).chain(kept.iter().cloned()).chain(best_few(&mentored, captions));
    self_train(&mut stages, labelled, rest)?;
    scst(&mut stages, &mentored)?;
    Ok(stages.run)
}
