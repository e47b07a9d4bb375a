//! The `--noisy` stage (Dognin et al.): a student and a teacher take turns, each learning while the other is frozen.

use std::collections::HashSet;

use limn_data::{ContentKey, Text};
use serde::{Deserialize, Serialize};

use super::calibration_set;
use super::photos::{self, Described, Photo, described};
use super::run::Run;
use super::self_train::mix;
use super::stages::{Stages, TEACHER, examples};
use super::teach::{Origin, new_student};
use super::training_data::{TrainingData, texts};
use crate::coherence::{self, Claim, Judge, Teacher};
use crate::error::Result;
use crate::files::read_lines;
use crate::model::Model;
use crate::objective::codistill::{Blend, Codistillation, Stream};
use crate::recipe::{self, Prefix};
use crate::text::Pieces;
use crate::train::Example;

const STAGE: &str = "codistill";
const NOISY_STYLE: &str = "noisy";
const SCORES: &str = "coherence.jsonl";
const JUDGED_AT_ONCE: usize = 1024;

/// A line of the stage's `coherence.jsonl`: a noisy text as the last teacher judged it.
#[derive(Serialize, Deserialize)]
pub struct Judged {
    pub image: String,
    pub original: String,
    /// The frozen model's caption.
    pub compared_with: String,
    pub score: f64,
}

/// All that later stages need of such a line.
#[derive(Deserialize)]
struct Score {
    score: f64,
}

/// None, if the run lacks the stage.
pub fn judged(run: &Run) -> Result<Vec<Judged>> {
    if run.has_stage(STAGE) { read_lines(&run.stage_folder(STAGE).join(SCORES)) } else { Ok(Vec::new()) }
}

/// Gives the noisy captions their own style, if the recipe asks for that.
pub fn flag_as_noisy(data: &mut TrainingData, settings: &recipe::Codistillation) {
    let texts = data.noisy.iter_mut().flat_map(|photo| &mut photo.record.texts);
    texts.filter(|text| settings.own_flag && text.style == data.style).for_each(|text| text.style = NOISY_STYLE.into());
}

/// Trains the stage. Returns the noisy photos with the texts that later stages may learn from, and those left with
/// none.
pub fn codistill<'a>(
    stages: &mut Stages<'a>,
    pieces: &Pieces,
    origin: &Origin,
    mut judge: Judge,
) -> Result<(Vec<Described<'a>>, Vec<&'a Photo>)> {
    let (data, settings) = (stages.data, stages.run.recipe.codistill.clone());
    stages.complete(STAGE, |stages| Streams { stages, settings: &settings, judge: &mut judge }.run(pieces, origin))?;

    // If the noisy text did not help, none of it is believed, and the teacher does not know its words.
    let helped = stages.run.helped(STAGE);
    let judged: Vec<Score> = read_lines(&stages.file(STAGE, SCORES))?;
    let mut believed = judged.iter().map(|line| helped && line.score >= 0.0);
    let clean: HashSet<ContentKey> = photos::keys(&data.clean).into_iter().collect();
    let (mut kept, mut rejected) = (Vec::new(), Vec::new());
    for photo in &data.noisy {
        match photo.described().filtered(|_| believed.next() == Some(true)) {
            own if !own.texts.is_empty() => kept.push(own),
            _ => rejected.extend((!clean.contains(&photo.key)).then_some(photo)),
        }
    }
    Ok((kept, rejected))
}

struct Streams<'a> {
    stages: &'a Stages<'a>,
    settings: &'a recipe::Codistillation,
    judge: &'a mut Judge,
}

impl Streams<'_> {
    fn run(&mut self, pieces: &Pieces, origin: &Origin) -> Result<Model> {
        let Self { stages, settings, .. } = *self;
        let first = stages.run.model(Some(TEACHER))?;
        let mut student = new_student(stages, &first, pieces, origin, &texts(&stages.data.noisy).collect::<Vec<_>>())?;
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
        let Self { stages, settings, .. } = *self;
        let mut blends = self.blends(name, Stream::Denoising, teacher, teacher)?;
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
        let mut blends = self.blends(name, Stream::Diversity, student, &teacher)?;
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

    /// Weighs each of the stream's texts against the frozen model's caption for its image.
    fn blends(&mut self, name: &str, stream: Stream, frozen: &Model, teacher: &Model) -> Result<Vec<Example<Blend>>> {
        let stages @ Stages { context, bank, data, run, .. } = self.stages;
        let teacher = Teacher { model: teacher, style: &data.style };
        if run.recipe.coherence.calibrate {
            let pairs = calibration_set::choose(data);
            let witnesses = self.captions(teacher.model, &calibration_set::images(&pairs))?;
            self.judge.calibrate(context, bank, teacher, &pairs, &witnesses)?;
        }
        let photos = if stream == Stream::Denoising { &data.noisy } else { &data.clean };
        let is_weighed = |text: &&Text| stream == Stream::Denoising || text.style == data.style;
        let (flag, task) =
            (frozen.vocabulary.flag(&data.style)?, context.task(format!("{name}: coherence"), photos.len()));
        let (mut blends, mut all_scores) = (Vec::with_capacity(photos.len()), Vec::new());
        let mut groups = photos.chunks(JUDGED_AT_ONCE).map(|photos| {
            let captions = self.captions(frozen, &photos::keys(photos))?;
            let pairs = || {
                photos.iter().zip(&captions).flat_map(|(photo, caption)| {
                    photo.record.texts.iter().filter(is_weighed).map(move |text| (photo, &text.text, caption))
                })
            };
            let claims = pairs().map(|(photo, label, caption)| match stream {
                Stream::Denoising => Claim { image: photo.key, text: label, witness: caption },
                Stream::Diversity => Claim { image: photo.key, text: caption, witness: label },
            });
            let scores =
                self.judge.score(context, bank, Some(teacher), &Vec::from_iter(claims), |_| context.pulse())?;
            let mut weights = scores.iter().copied().map(coherence::weight);
            let labels = examples(frozen, described(photos).map(|own| own.filtered(is_weighed)))?;
            blends.extend(labels.into_iter().zip(&captions).map(|(Example { image, texts }, caption)| {
                let caption = frozen.vocabulary.encode(caption, flag, frozen.architecture.max_tokens);
                let mut own = Vec::with_capacity(texts.len());
                own.extend(texts.into_iter().zip(&mut weights).map(|(label, weight)| {
                    let prefix = match self.settings.prefix {
                        Prefix::Caption => caption.clone(),
                        Prefix::Label => [&caption[..2], &label.tokens.to_vec()[2..]].concat(),
                    };
                    Blend::new(stream, weight, label, prefix)
                }));
                Example { image, texts: own }
            }));
            all_scores.extend(&scores);
            task.advance(photos.len());
            let judged = pairs().zip(scores).map(|((photo, original, caption), score)| Judged {
                image: photo.record.image.path.display().to_string(),
                original: original.clone(),
                compared_with: caption.clone(),
                score,
            });
            Ok(Vec::from_iter(judged))
        });
        match stream {
            Stream::Denoising => stages.write_groups(&run.stage_folder(STAGE).join(SCORES), groups)?,
            Stream::Diversity => groups.try_for_each(|group| group.map(drop))?,
        }
        context.note(format!("{name}: {}", describe_weights(&all_scores)));
        Ok(blends)
    }

    fn captions(&self, model: &Model, images: &[ContentKey]) -> Result<Vec<String>> {
        let Stages { bank, data, run, .. } = self.stages;
        let captions = self.stages.writer(model, &data.style, 1, &run.recipe.decode).write(bank, images, drop)?;
        Ok(captions.into_iter().flatten().map(|caption| caption.text).collect())
    }
}

/// Each photo's texts that are `wanted`, to be learnt as they are.
fn trusted(model: &Model, photos: &[Photo], wanted: impl Fn(&&Text) -> bool) -> Result<Vec<Example<Blend>>> {
    let labels = examples(model, described(photos).map(|own| own.filtered(&wanted)))?.into_iter();
    Ok(labels
        .map(|Example { image, texts }| Example { image, texts: texts.into_iter().map(Blend::trusted).collect() })
        .collect())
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
