//! Self-training (Yang et al., section III-B): label, mix, continue from the labeller's weights, repeat.

use limn_data::Text;
use limn_data::style::DENSE;
use rand::Rng;

use super::caption::CaptionLine;
use super::exam::{Evaluation, Scores};
use super::photos::{self, Described, Photo};
use super::stages::{Stages, examples};
use crate::error::Result;
use crate::generate::Writer;
use crate::model::Model;
use crate::objective::pretrain::{Pretraining, Settings};
use crate::recipe::{BuildOn, SelfTraining};
use crate::seed;
use crate::text::Sentence;
use crate::train::Example;

/// A model with a smaller percentage of distinct validation captions has collapsed, and would teach only that.
const COLLAPSED_BELOW: f64 = 2.0;
/// More repeats of a tiny labelled set would only have it memorised.
const MOST_REPEATS: usize = 8;

pub fn self_train<'a, Labelled: Iterator<Item = Described<'a>>>(
    stages: &mut Stages,
    labelled: impl Fn() -> Labelled,
    unlabelled: Vec<&Photo>,
) -> Result<()> {
    let settings = stages.run.recipe.self_train.clone();
    let unlabelled = &confident(stages, unlabelled, settings.min_confidence)?;
    for round in (1..=settings.rounds).take_while(|_| !unlabelled.is_empty()) {
        let stage = format!("self-train-{round}");
        let base = match settings.build_on {
            BuildOn::Best => stages.run.chosen(),
            BuildOn::Last => stages.run.small_stages().next_back(),
        };
        let base = base.expect("the teacher comes first").clone();
        if settings.build_on == BuildOn::Best && !stages.run.has_stage(&stage) && has_collapsed(&base.validation) {
            stages.context.note("self-training is skipped: the model gives nearly every image the same caption");
            break;
        }
        stages.complete(&stage, |stages| {
            let mut model = stages.run.model(Some(&base.stage))?;
            let pseudo = label(stages, &stage, &model, unlabelled, &settings)?;
            let labelled = examples(&model, labelled())?;
            let mixed = mix(&labelled, &pseudo, settings.labelled_share);
            let schedule = stages.round_schedule(settings.rounds, settings.epochs, settings.learning_rate);
            let noised = Settings { region_mask: settings.region_mask, ..stages.run.recipe.objective.clone() };
            stages.fit(
                &stage,
                &mut model,
                Pretraining { settings: &noised, ..stages.pretraining() },
                mixed,
                schedule,
            )?;
            Ok(model)
        })?;
    }
    Ok(())
}

fn has_collapsed(validation: &Scores) -> bool {
    let Scores::Captions(Evaluation { count, fluency, .. }) = validation else { return false };
    let one_caption = 100.0 / *count as f64;
    *count > 2 && fluency.distinct_captions < COLLAPSED_BELOW.max(1.5 * one_caption)
}

/// The photos in whose regions a detector has a mean confidence of at least `least`. Without a detector, all.
fn confident<'a>(stages: &Stages, photos: Vec<&'a Photo>, least: f64) -> Result<Vec<&'a Photo>> {
    let (layout, mut kept) = (stages.bank.spec().layout, Vec::new());
    for &photo in &photos {
        let confidence = if least > 0.0 { layout.confidence(&stages.bank.read(&[photo.key])?) } else { None };
        kept.extend(confidence.is_none_or(|confidence| f64::from(confidence) >= least).then_some(photo));
    }
    if kept.len() < photos.len() {
        let (dropped, all) = (photos.len() - kept.len(), photos.len());
        stages
            .context
            .note(format!("{dropped} of {all} unlabelled images are below self_train.min_confidence ({least})"));
    }
    Ok(kept)
}

/// Writes the model's texts for the photos to the stage's `labels.jsonl`, and returns them as examples.
fn label(
    stages: &Stages,
    stage: &str,
    model: &Model,
    photos: &[&Photo],
    settings: &SelfTraining,
) -> Result<Vec<Example<Sentence>>> {
    let main_style = stages.data.style.as_str();
    let mut styles = vec![(main_style, settings.captions)];
    if settings.dense > 0 && main_style != DENSE && model.vocabulary.flag(DENSE).is_ok() {
        styles.push((DENSE, settings.dense));
    }
    let task = stages.context.task(format!("{stage}: labels"), photos.len());
    let seed = seed::stream(stages.run.recipe.seed, stage).random();
    let writer = |&(style, count)| Writer { seed, ..stages.writer(model, style, count, &settings.decode) };
    let (writers, path) = (Vec::from_iter(styles.iter().map(writer)), stages.file(stage, "labels.jsonl"));
    let (mut journal, mut pseudo) = (stages.journal(stage)?, Vec::with_capacity(photos.len()));
    let groups = Writer::weighed_together(photos).map(|photos| {
        let (keys, mut lines) = (photos::keys(photos.iter().copied()), Vec::new());
        let write =
            || Writer::write_by_consensus(&writers, stages.bank, &keys, settings.consensus, |done| task.advance(done));
        let written = task.cover(keys.len(), || journal.part(stages.context, &keys, write))?;
        for (photo, written) in photos.iter().zip(written) {
            let mut texts = Vec::with_capacity(written.iter().map(Vec::len).sum());
            for (Writer { style, .. }, captions) in writers.iter().zip(written) {
                for caption in captions.into_iter().filter(|caption| !caption.cut_short) {
                    texts.push(
                        model.vocabulary.sentence(&Text::new(&caption.text, style), model.architecture.max_tokens)?,
                    );
                    lines.push(CaptionLine::new(photo, style, caption));
                }
            }
            pseudo.push(Example { image: photo.key, texts });
        }
        Ok(lines)
    });
    stages.write_groups(&path, groups).map(|()| pseudo)
}

/// `other`, with `labelled` repeated until it is about `share` of the texts.
pub fn mix<'a, Text>(labelled: &'a [Example<Text>], other: &'a [Example<Text>], share: f64) -> Vec<&'a Example<Text>> {
    let texts = |examples: &[Example<Text>]| examples.iter().map(|example| example.texts.len()).sum::<usize>() as f64;
    let repeats = (share / (1.0 - share) * texts(other) / texts(labelled)).round() as usize;
    std::iter::repeat_n(labelled, repeats.clamp(1, MOST_REPEATS)).flatten().chain(other).collect()
}
