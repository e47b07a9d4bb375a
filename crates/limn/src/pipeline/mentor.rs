//! The mentor's two stages: it learns the clean captions' style, and a new small model learns from its captions.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use limn_data::{ContentKey, Text};

use super::caption::CaptionLine;
use super::exam::Line;
use super::journal::Journal;
use super::photos::{self, Described, Photo, described, first_by_hash, merge};
use super::run::MENTOR;
use super::self_train::mix;
use super::stages::{Pupil, Stages, TEACHER, examples};
use super::teach::{Origin, new_student};
use super::training_data::TrainingData;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::features::{ExtractorSpec, FeatureBank};
use crate::files::{read_lines, write_lines};
use crate::generate::{Decoding, by_agreement};
use crate::model::{Mentor, MentorCard};
use crate::objective::mentor::Imitation;
use crate::ranks::Ranks;
use crate::recipe::Mentoring;
use crate::text::Pieces;
use crate::train::{Example, Schedule};

const STUDENT: &str = "mentored";
const LABELS: &str = "labels.jsonl";
const LABELLED_AT_ONCE: usize = 576;

/// The photos that a mentor learns from and those that it captions.
pub struct Syllabus<'a> {
    pub clean: Vec<&'a Photo>,
    /// Over the clean ones.
    pub epochs: usize,
    pub to_label: Vec<&'a Photo>,
}

impl<'a> Syllabus<'a> {
    /// `None` if the run has no mentor, or nothing for it to do.
    pub fn new(
        context: &Context,
        settings: &Mentoring,
        data: &'a TrainingData,
        features: &ExtractorSpec,
    ) -> Option<Self> {
        let known: HashSet<ContentKey> = photos::keys(&data.clean).into_iter().collect();
        let others = data.noisy.iter().chain(&data.unlabelled).filter(|photo| !known.contains(&photo.key));
        let mut to_label = first_by_hash(others, |photo| photo.key, settings.most_labelled);
        let clean = Vec::from_iter(data.clean.iter().filter(|photo| photo.texts_in(&data.style).next().is_some()));
        // Having seen each only once, it does not just repeat their captions.
        let is_ample = clean.len().min(settings.ample_clean) > settings.most_clean;
        if is_ample {
            to_label.extend(first_by_hash(clean.clone(), |photo| photo.key, settings.most_labelled - to_label.len()));
        }
        if settings.model.is_empty() || to_label.is_empty() {
            return None;
        }
        if features.is_imported() {
            context.note("the mentor is left out: it needs the images, and this run has only their imported regions");
            return None;
        }
        let (most, epochs) = if is_ample { (settings.ample_clean, 1) } else { (settings.most_clean, settings.epochs) };
        Some(Self { clean: first_by_hash(clean, |photo| photo.key, most), epochs, to_label })
    }

    /// Those whose features it needs, beside the validation images.
    pub fn photos(&self) -> impl Iterator<Item = &'a Photo> {
        self.clean.iter().chain(&self.to_label).copied()
    }

    /// Fetches all of the mentor, so that one that cannot be had stops the job before any training.
    pub fn open_bank(context: &Context, settings: &Mentoring) -> Result<FeatureBank> {
        Mentor::chat(context, &settings.model, &settings.prompt)?;
        FeatureBank::open(context, &Mentor::features(context, &settings.model)?)
    }
}

impl Pupil for Mentor {
    fn keep(&self, folder: &Path) -> Result<()> {
        self.save(folder)
    }

    fn sit(&self, stages: &Stages) -> Result<Vec<Line>> {
        stages.validation_captions(self, bank(stages))
    }
}

fn bank<'a>(stages: &Stages<'a>) -> &'a FeatureBank {
    stages.mentor_bank.expect("a run with a mentor has its features")
}

/// Trains both stages. `believed` are noisy photos with the texts that were kept. Returns the photos that the mentor
/// captioned, each with all its samples, best first; or none, if its captions did not help.
pub fn mentor(
    stages: &mut Stages,
    syllabus: &Syllabus,
    believed: &[Described],
    pieces: &Pieces,
    origin: &Origin,
) -> Result<Vec<Photo>> {
    stages.complete(MENTOR, |stages| tune(stages, syllabus, believed))?;
    let labelled = label(stages, &syllabus.to_label)?;
    stages.complete(STUDENT, |stages| {
        let recipe = &stages.run.recipe;
        let other = believed.iter().cloned().chain(best_few(&labelled, recipe.mentor.captions));
        let other = merge(other, |own| own.image, |first, later| first.texts.extend(later.texts));
        let texts: Vec<&Text> = other.iter().flat_map(|own| own.texts.iter().copied()).collect();
        let teacher = stages.run.model(Some(TEACHER))?;
        let mut student = new_student(stages, &teacher, pieces, origin, &texts)?;
        let (clean, other) = (examples(&student, described(&stages.data.clean))?, examples(&student, other)?);
        let schedule = Schedule { epochs: recipe.mentor.student_epochs, ..recipe.train.clone() };
        let mixed = mix(&clean, &other, recipe.mentor.labelled_share);
        stages.fit(STUDENT, &mut student, stages.pretraining(), mixed, schedule)?;
        Ok(student)
    })?;
    Ok(if stages.run.helped(STUDENT) { labelled } else { Vec::new() })
}

pub fn best_few(labelled: &[Photo], count: usize) -> impl Iterator<Item = Described<'_>> {
    labelled
        .iter()
        .map(move |photo| Example { image: photo.key, texts: photo.record.texts.iter().take(count).collect() })
}

fn tune(stages: &Stages, syllabus: &Syllabus, believed: &[Described]) -> Result<Mentor> {
    let (recipe, style, bank) = (&stages.run.recipe, &stages.data.style, bank(stages));
    let Mentoring { ref prompt, batch_size, learning_rate, most_believed, .. } = recipe.mentor;
    let card = MentorCard { extractor: bank.spec().clone(), prompt: prompt.clone(), style: style.clone(), longest: 0 };
    let mut mentor = Mentor::pretrained(stages.context, card)?;
    let example = |image: ContentKey, texts: Vec<&Text>, opening: usize| {
        let reply =
            |text: &Text| Ok([&[opening], &mentor.chat.reply(&text.text, recipe.model.max_tokens)?[1..]].concat());
        Ok(Example { image, texts: texts.into_iter().map(reply).collect::<Result<_>>()? })
    };
    let clean =
        syllabus.clean.iter().map(|photo| example(photo.key, photo.texts_in(style).collect(), mentor.chat.opening));
    let seen: HashSet<ContentKey> = syllabus.photos().map(|photo| photo.key).collect();
    let noisy = first_by_hash(believed.iter().filter(|own| seen.contains(&own.image)), |own| own.image, most_believed)
        .into_iter();
    let noisy = noisy.map(|own| example(own.image, own.texts.clone(), mentor.chat.noisy_opening));
    let (clean, noisy) = (clean.collect::<Result<Vec<_>>>()?, noisy.collect::<Result<Vec<_>>>()?);
    mentor.card.longest =
        clean.iter().flat_map(|example| &example.texts).map(|reply| reply.len() - 1).max().unwrap_or(0);
    // A noisy text is seen once, so with any of those the clean epochs are shuffled into one.
    let (epochs, repeats) = if noisy.is_empty() { (syllabus.epochs, 1) } else { (1, syllabus.epochs) };
    let examples = std::iter::repeat_n(&clean, repeats).flatten().chain(&noisy);
    let schedule = Schedule {
        epochs,
        batch_size,
        learning_rate,
        min_steps: 0,
        pass_size: 0,
        validations: 1,
        ..recipe.train.clone()
    };
    stages.fit(MENTOR, &mut mentor, Imitation { bank }, examples.collect(), schedule)?;
    Ok(mentor)
}

/// The mentor's captions, from its `labels.jsonl`, which is written first if the run lacks it.
fn label(stages: &Stages, photos: &[&Photo]) -> Result<Vec<Photo>> {
    /// With its image's key, as the file may have been moved before the run is resumed.
    #[derive(serde::Serialize, serde::Deserialize)]
    struct Label {
        #[serde(flatten)]
        line: CaptionLine,
        key: ContentKey,
    }

    let (path, style, settings) = (stages.file(MENTOR, LABELS), &stages.data.style, &stages.run.recipe.mentor);
    if !path.exists() {
        let mentor = Mentor::load(stages.context, &stages.run.stage_folder(MENTOR), bank(stages).spec())?;
        let (task, decoding) =
            (stages.context.task("mentor: labels", photos.len()), Decoding::sampling(settings.top_k));
        let (mut journal, mut samples) =
            (Journal::open(stages.context, &path.with_extension("unfinished"))?, Vec::new());
        let writer = stages.writer(&mentor, style, settings.samples, &decoding);
        for keys in photos::keys(photos.iter().copied()).chunks(LABELLED_AT_ONCE) {
            let write = || writer.write(bank(stages), keys, |done| task.advance(done));
            samples.extend(task.cover(keys.len(), || journal.part(stages.context, keys, write))?);
        }
        let ranked = by_agreement(samples);
        let labels = photos.iter().zip(ranked).flat_map(|(photo, captions)| {
            let whole = captions.into_iter().filter(|caption| !caption.cut_short);
            whole.map(|caption| Label { line: CaptionLine::new(photo, style, caption), key: photo.key })
        });
        stages.context.team().lead(|| write_lines(&path, labels))?;
        journal.finish()?;
        stages.context.device.release_memory();
    }
    let by_key: HashMap<ContentKey, &Photo> = photos.iter().map(|&photo| (photo.key, photo)).collect();
    let labels: Vec<Label> = read_lines(&path)?;
    let labelled = labels.chunk_by(|a, b| a.key == b.key).map(|labels| {
        let mut photo =
            (*by_key.get(&labels[0].key).ok_or_else(|| Error::file(&path, "it names an unknown image"))?).clone();
        photo.record.texts = labels.iter().map(|label| Text::new(&label.line.caption, style)).collect();
        Ok(photo)
    });
    labelled.collect()
}
