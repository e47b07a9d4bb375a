//! The `--noisy` stage (Dognin et al.): a student and a teacher take turns, each learning while the other is frozen.

use std::collections::HashSet;

use limn_data::{ContentKey, Text};
use serde::{Deserialize, Serialize};

use super::calibration_set;
use super::photos::{self, Photo};
use super::self_train::mix;
use super::stages::{Stages, TEACHER, examples};
use super::teach::{Origin, new_student};
use super::training_data::texts;
use crate::coherence::{self, Claim, Judge, Teacher};
use crate::error::Result;
use crate::files::{read_lines, write_lines};
use crate::model::Model;
use crate::objective::codistill::{Blend, Codistillation, Stream};
use crate::recipe::{self, Prefix};
use crate::text::Pieces;
use crate::train::Example;

const STAGE: &str = "codistill";
const NOISY_STYLE: &str = "noisy";
const SCORES: &str = "coherence.jsonl";

/// A line of the stage's `coherence.jsonl`: a noisy text as the last teacher judged it.
#[derive(Serialize, Deserialize)]
struct Judged {
    image: String,
    original: String,
    /// The frozen model's caption.
    compared_with: String,
    score: f64,
}

/// Trains the stage. Returns the noisy photos with the texts that later stages may learn from, and those left with
/// none.
pub fn codistill(
    stages: &mut Stages,
    pieces: &Pieces,
    origin: &Origin,
    mut judge: Judge,
) -> Result<(Vec<Photo>, Vec<Photo>)> {
    let (data, settings) = (stages.data, stages.run.recipe.codistill.clone());
    let mut noisy = data.noisy.clone();
    if settings.own_flag {
        let in_main_style =
            noisy.iter_mut().flat_map(|photo| &mut photo.record.texts).filter(|text| text.style == data.style);
        in_main_style.for_each(|text| text.style = NOISY_STYLE.into());
    }
    stages.complete(STAGE, |stages| {
        Streams { stages, settings: &settings, judge: &mut judge, noisy: &noisy }.run(pieces, origin)
    })?;

    // If the noisy text did not help, none of it is believed, and the teacher does not know its words.
    let helped = stages.run.helped(STAGE);
    let judged: Vec<Judged> = read_lines(&stages.file(STAGE, SCORES))?;
    let mut believed = judged.iter().map(|line| helped && line.score >= 0.0);
    noisy.iter_mut().for_each(|photo| photo.record.texts.retain(|_| believed.next() == Some(true)));
    let (kept, mut rejected): (Vec<_>, Vec<_>) = noisy.into_iter().partition(|photo| !photo.record.texts.is_empty());
    let clean: HashSet<ContentKey> = photos::keys(&data.clean).into_iter().collect();
    rejected.retain(|photo| !clean.contains(&photo.key));
    Ok((kept, rejected))
}

struct Streams<'a> {
    stages: &'a Stages<'a>,
    settings: &'a recipe::Codistillation,
    judge: &'a mut Judge,
    noisy: &'a [Photo],
}

impl Streams<'_> {
    fn run(&mut self, pieces: &Pieces, origin: &Origin) -> Result<Model> {
        let Self { stages, settings, .. } = *self;
        let first = stages.run.model(Some(TEACHER))?;
        let mut student = new_student(stages, &first, pieces, origin, &texts(self.noisy).collect::<Vec<_>>())?;
        // The teacher, on the joint vocabulary of both sets.
        let mut teacher = student.clone();
        teacher.inherit(&first);
        for round in 1..=settings.rounds {
            student = stages.part(STAGE, &format!("student-{round}"), |name| self.denoise(name, student, &teacher))?;
            if settings.diversity && round < settings.rounds {
                teacher =
                    stages.part(STAGE, &format!("teacher-{round}"), |name| self.diversify(name, teacher, &student))?;
            }
        }
        Ok(student)
    }

    fn denoise(&mut self, name: &str, mut student: Model, teacher: &Model) -> Result<Model> {
        let Self { stages, settings, noisy, .. } = *self;
        let (mut blends, judged) = self.blends(name, Stream::Denoising, noisy, teacher, teacher)?;
        write_lines(&stages.file(STAGE, SCORES), judged)?;
        for example in &mut blends {
            example.texts.iter_mut().for_each(|blend| blend.distill_weight *= settings.distill_weight as f32);
            example.texts.retain(Blend::has_weight);
        }
        let clean = trusted(&student, &stages.data.clean, |_| true)?;
        let mixed = if settings.labelled_share > 0.0 {
            mix(&clean, &blends, settings.labelled_share)
        } else {
            blends.iter().collect()
        };
        self.fit(name, &mut student, teacher, mixed, settings.student_epochs)?;
        Ok(student)
    }

    fn diversify(&mut self, name: &str, mut teacher: Model, student: &Model) -> Result<Model> {
        let data = self.stages.data;
        let mut captioned = data.clean.clone();
        captioned.iter_mut().for_each(|photo| photo.record.texts.retain(|text| text.style == data.style));
        let (mut blends, _) = self.blends(name, Stream::Diversity, &captioned, student, &teacher)?;
        // The student's caption says nothing about texts of other styles, such as questions.
        let others = trusted(&teacher, &data.clean, |text| text.style != data.style)?;
        blends.iter_mut().zip(others).for_each(|(example, others)| example.texts.extend(others.texts));
        self.fit(name, &mut teacher, student, blends.iter().collect(), self.settings.teacher_epochs)?;
        Ok(teacher)
    }

    fn fit(
        &self,
        name: &str,
        learner: &mut Model,
        frozen: &Model,
        examples: Vec<&Example<Blend>>,
        epochs: usize,
    ) -> Result<()> {
        let objective = Codistillation { pretraining: self.stages.pretraining(), frozen };
        let schedule = self.stages.round_schedule(self.settings.rounds, epochs, self.settings.learning_rate);
        if examples.iter().all(|example| example.texts.is_empty()) {
            return Ok(());
        }
        self.stages.fit(name, learner, objective, examples, schedule)
    }

    /// Weighs each text of the photos against the frozen model's caption for its image.
    fn blends(
        &mut self,
        name: &str,
        stream: Stream,
        photos: &[Photo],
        frozen: &Model,
        teacher: &Model,
    ) -> Result<(Vec<Example<Blend>>, Vec<Judged>)> {
        let Stages { context, bank, data, run, .. } = self.stages;
        let teacher = Teacher { model: teacher, style: &data.style };
        if run.recipe.coherence.calibrate {
            let pairs = calibration_set::choose(data);
            let witnesses = self.captions(name, teacher.model, &calibration_set::images(&pairs))?;
            self.judge.calibrate(context, bank, teacher, &pairs, &witnesses)?;
        }
        let captions = self.captions(name, frozen, &photos::keys(photos))?;
        let pairs = || {
            photos
                .iter()
                .zip(&captions)
                .flat_map(|(photo, caption)| photo.record.texts.iter().map(move |text| (photo, &text.text, caption)))
        };
        let claims = pairs().map(|(photo, label, caption)| match stream {
            Stream::Denoising => Claim { image: photo.key, text: label, witness: caption },
            Stream::Diversity => Claim { image: photo.key, text: caption, witness: label },
        });
        let claims: Vec<Claim> = claims.collect();
        let task = context.task(format!("{name}: coherence"), claims.len());
        let scores = self.judge.score(context, bank, Some(teacher), &claims, |done| task.advance(done))?;
        context.note(format!("{name}: {}", describe_weights(&scores)));

        let (flag, mut weights) = (frozen.vocabulary.flag(&data.style)?, scores.iter().copied().map(coherence::weight));
        let blends = examples(frozen, photos)?.into_iter().zip(&captions).map(|(Example { image, texts }, caption)| {
            let caption = frozen.vocabulary.encode(caption, flag, frozen.architecture.max_tokens);
            let blends = texts.into_iter().zip(&mut weights).map(|(label, weight)| {
                let prefix = match self.settings.prefix {
                    Prefix::Caption => caption.clone(),
                    Prefix::Label => [&caption[..2], &label.tokens[2..]].concat(),
                };
                Blend::new(stream, weight, label, prefix)
            });
            Example { image, texts: blends.collect() }
        });
        let judged = pairs().zip(&scores).map(|((photo, label, caption), &score)| Judged {
            image: photo.record.image.path.display().to_string(),
            original: label.clone(),
            compared_with: caption.clone(),
            score,
        });
        Ok((blends.collect(), judged.collect()))
    }

    fn captions(&self, name: &str, model: &Model, images: &[ContentKey]) -> Result<Vec<String>> {
        let Stages { context, bank, data, run, .. } = self.stages;
        let task = context.task(format!("{name}: captions"), images.len());
        let captions = self
            .stages
            .writer(model, &data.style, 1, &run.recipe.decode)
            .write(bank, images, |done| task.advance(done))?;
        Ok(captions.into_iter().flatten().map(|caption| caption.text).collect())
    }
}

/// Each photo's texts that are `wanted`, to be learnt as they are.
fn trusted(model: &Model, photos: &[Photo], wanted: impl Fn(&Text) -> bool) -> Result<Vec<Example<Blend>>> {
    let blends = examples(model, photos)?.into_iter().zip(photos).map(|(Example { image, texts }, photo)| {
        let texts = texts.into_iter().zip(&photo.record.texts).filter(|(_, text)| wanted(text));
        Example { image, texts: texts.map(|(sentence, _)| Blend::trusted(sentence)).collect() }
    });
    Ok(blends.collect())
}

fn describe_weights(scores: &[f64]) -> String {
    let mut weights: Vec<f32> = scores.iter().copied().map(coherence::weight).collect();
    weights.sort_by(f32::total_cmp);
    let [low, median, high] = [1, 5, 9].map(|tenths| weights[weights.len() * tenths / 10]);
    let believed = scores.iter().filter(|&&score| score >= 0.0).count();
    format!(
        "coherence is {low:.2}, {median:.2} and {high:.2} at the 10th, 50th and 90th percentile; {believed} of {} texts reach 0.5",
        scores.len()
    )
}
