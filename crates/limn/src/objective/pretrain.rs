//! UCM's losses (Yang et al., section III-A). Each is a mean over its targets, and is left out if it has none.

use limn_engine::{Device, Tape, Tensor};
use rand::Rng;
use serde::{Deserialize, Serialize};

use super::masking::{Pair, hide_regions};
use super::{Losses, Objective, Visit};
use crate::error::Result;
use crate::features::FeatureBank;
use crate::model::{EncodedImages, Heads, ImageMemory, Model, Prompt};
use crate::seed::Random;
use crate::text::Sentence;

const ONE_WAY: [&str; 3] = ["objects_one_way", "attributes_one_way", "features_one_way"];
const TWO_WAY: [&str; 3] = ["objects_two_way", "attributes_two_way", "features_two_way"];

/// The `[objective]` table of a recipe.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub label_smoothing: f64,
    pub one_way: bool,
    pub two_way_share: f64,
    pub word_mask: f64,
    pub region_mask: f64,
    pub mismatch: f64,
    pub weights: Weights,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Weights {
    pub masked_words: f64,
    pub matching: f64,
    pub answer: f64,
    pub objects: f64,
    pub attributes: f64,
    pub features: f64,
}

/// One step's inputs and targets, with every random choice but dropout already made.
#[derive(Deserialize)]
pub struct Batch {
    /// Standardised, with the hidden regions blanked or replaced.
    pub features: Vec<f32>,
    /// The hidden regions' rows in ascending order, then their true labels and features.
    pub hidden_regions: Vec<usize>,
    pub objects: Vec<usize>,
    pub attributes: Vec<usize>,
    pub hidden_features: Vec<f32>,
    /// Each image's true texts. The one-way branch never gets a mismatched one. Where regions read the text, each is
    /// cut after its one masked word.
    pub one_way: Vec<(usize, Vec<usize>)>,
    pub two_way: Vec<Pair>,
}

impl Batch {
    fn has_region_losses(&self, Settings { weights, .. }: &Settings) -> bool {
        !self.hidden_regions.is_empty() && weights.objects + weights.attributes + weights.features > 0.0
    }
}

#[derive(Clone, Copy)]
pub struct Pretraining<'a> {
    pub device: &'a Device,
    pub bank: &'a FeatureBank,
    pub settings: &'a Settings,
}

impl Objective for Pretraining<'_> {
    type Text = Sentence;

    fn add_losses(
        &self,
        model: &Model,
        tape: &Tape,
        visits: &[Visit<Sentence>],
        random: &mut Random,
    ) -> Result<Losses> {
        Ok(add_losses(model, tape, &self.draw(model, visits, random)?, self.settings))
    }
}

impl Pretraining<'_> {
    pub fn draw(&self, model: &Model, visits: &[Visit<Sentence>], random: &mut Random) -> Result<Batch> {
        let settings = self.settings;
        let mut features = model.features(self.bank, &visits.iter().map(|visit| visit.image).collect::<Vec<_>>())?;
        let layout = model.extractor.layout;
        let (hidden_regions, hidden_rows) = hide_regions(&mut features, layout, settings.region_mask, random);
        let [objects, attributes] = model.statistics.labels(self.device, &hidden_rows);
        let hidden_features = layout.features(&hidden_rows).into_owned();
        let (mut one_way, mut two_way) = (Vec::new(), Vec::new());
        for (image, visit) in visits.iter().enumerate() {
            for sentence in &visit.texts {
                let tokens = sentence.tokens.to_vec();
                let whole = tokens.len();
                let len = if model.architecture.regions_read_text { random.random_range(3..=whole) } else { whole };
                one_way.extend(settings.one_way.then(|| (image, tokens[..len].to_vec())));
                if sentence.answer.is_some() || random.random_bool(settings.two_way_share) {
                    let rates = [settings.mismatch, settings.word_mask];
                    two_way.push(Pair::draw(visits, image, sentence, &model.vocabulary, rates, random));
                }
            }
        }
        Ok(Batch { features, hidden_regions, objects, attributes, hidden_features, one_way, two_way })
    }
}

/// Runs both branches on one encoding of the images.
pub fn add_losses(model: &Model, tape: &Tape, batch: &Batch, settings: &Settings) -> Losses {
    add_losses_around(model, tape, batch, settings, |memory| {
        let sentences: Vec<Prompt> =
            batch.one_way.iter().map(|(image, tokens)| Prompt { image: *image, tokens }).collect();
        if sentences.is_empty() {
            return (Losses::new(), None);
        }
        // Equation 2: for one masked word, or at every position at once.
        let (logits, words, regions) = if model.architecture.regions_read_text {
            let parts = sentences.iter().filter_map(|&Prompt { image, tokens }| {
                tokens.split_last().map(|(&word, tokens)| (Prompt { image, tokens }, word))
            });
            let (prefixes, words): (Vec<Prompt>, Vec<usize>) = parts.unzip();
            let (states, regions) = model.masked_next(tape, memory, &prefixes, batch.has_region_losses(settings));
            (model.words.logits(tape, &states), words, regions)
        } else {
            (model.next_word_logits(tape, memory, &sentences), Prompt::predicted(&sentences), None)
        };
        tape.begin_mean("words", words.len() as f32);
        let shares = vec![1.0 / words.len() as f32; words.len()];
        (
            Losses::from([("words", tape.cross_entropy(logits, &words, &shares, settings.label_smoothing as f32))]),
            regions,
        )
    })
}

/// As [`add_losses`], with `word_losses` in place of the one-way branch's loss on words. Where regions read the text,
/// it may also give the region outputs for each of `batch.one_way`.
pub fn add_losses_around(
    model: &Model,
    tape: &Tape,
    batch: &Batch,
    settings: &Settings,
    word_losses: impl FnOnce(&ImageMemory) -> (Losses, Option<Tensor>),
) -> Losses {
    let memory = model.look(tape, &batch.features);
    let (losses, regions) = word_losses(&memory);
    let Some(heads) = &model.heads else { return losses };
    let mut step = Step { model, heads, tape, batch, settings, losses };
    if let Some(regions) = regions {
        step.regions(ONE_WAY, &regions, batch.one_way.iter().map(|&(image, _)| image));
    } else if settings.one_way && !model.architecture.regions_read_text && batch.has_region_losses(settings) {
        let images = 0..batch.features.len() / model.extractor.layout.values();
        step.regions(ONE_WAY, &model.ucm.one_way_regions(tape, &memory), images);
    }
    if !batch.two_way.is_empty() {
        step.two_way(&memory.images);
    }
    step.losses
}

struct Step<'a, 'weights> {
    model: &'a Model,
    heads: &'a Heads,
    tape: &'a Tape<'weights>,
    batch: &'a Batch,
    settings: &'a Settings,
    losses: Losses,
}

impl Step<'_, '_> {
    /// `add` puts a loss on the tape, scaled by the factor it is given, and returns it.
    fn add_mean(&mut self, name: &'static str, weight: f64, targets: usize, add: impl FnOnce(f32) -> f32) {
        if targets > 0 && weight > 0.0 {
            self.tape.begin_mean(name, targets as f32);
            self.losses.insert(name, add(weight as f32 / targets as f32) / weight as f32);
        }
    }

    fn classify(&mut self, name: &'static str, weight: f64, logits: Tensor, classes: &[usize]) {
        let tape = self.tape;
        self.add_mean(name, weight, classes.len(), |factor| {
            tape.cross_entropy(logits, classes, &vec![factor; classes.len()], 0.0)
        });
    }

    fn two_way(&mut self, images: &EncodedImages) {
        let Self { model, heads, tape, batch, settings: Settings { weights, .. }, .. } = *self;
        let pairs = &batch.two_way;
        let prompts: Vec<Prompt> =
            pairs.iter().map(|pair| Prompt { image: pair.image, tokens: &pair.tokens }).collect();
        let (text, regions) = model.ucm.joint(tape, images, &prompts, false, true);
        let starts = Prompt::starts(&prompts);

        // Equation 1.
        let hidden = pairs
            .iter()
            .zip(&starts)
            .flat_map(|(pair, start)| pair.hidden.iter().map(move |(at, word)| (start + at, word)));
        let (rows, words): (Vec<usize>, Vec<usize>) = hidden.unzip();
        self.classify(
            "masked_words",
            weights.masked_words,
            model.words.logits(tape, &tape.gather(&text, &rows)),
            &words,
        );

        let pooled = heads.pool(tape, &tape.gather(&text, &starts));
        let matched: Vec<usize> = pairs.iter().map(|pair| usize::from(pair.matched)).collect();
        self.classify("matching", weights.matching, heads.matching(tape, &pooled), &matched);
        let asked = pairs.iter().enumerate().filter_map(|(row, pair)| Some((row, pair.answer?)));
        let (rows, answers): (Vec<usize>, Vec<usize>) = asked.unzip();
        if let Some(logits) = heads.answers(tape, &tape.gather(&pooled, &rows)) {
            self.classify("answer", weights.answer, logits, &answers);
        }

        if let Some(regions) = regions {
            self.regions(TWO_WAY, &regions, pairs.iter().map(|pair| pair.image));
        }
    }

    /// Equations 3 and 4 for one branch, at half weight: the two branches are averaged.
    /// `outputs` holds all the regions of each of `images` in turn.
    fn regions(
        &mut self,
        [objects, attributes, features]: [&'static str; 3],
        outputs: &Tensor,
        images: impl Iterator<Item = usize>,
    ) {
        let Self { model, heads, tape, batch, settings: Settings { weights, .. }, .. } = *self;
        let count = model.extractor.layout.regions();
        let first_hidden = |image: usize| batch.hidden_regions.partition_point(|&row| row < image * count);
        let hidden = images.enumerate().flat_map(|(index, image)| {
            let targets = first_hidden(image)..first_hidden(image + 1);
            targets.map(move |target| (index * count + batch.hidden_regions[target] % count, target))
        });
        let (rows, targets): (Vec<usize>, Vec<usize>) = hidden.unzip();
        let predictions = heads.regions(tape, &tape.gather(outputs, &rows));
        let labels = |all: &[usize]| targets.iter().map(|&target| all[target]).collect::<Vec<_>>();
        self.classify(objects, weights.objects / 2.0, predictions.objects, &labels(&batch.objects));
        self.classify(attributes, weights.attributes / 2.0, predictions.attributes, &labels(&batch.attributes));
        let width = model.extractor.layout.width;
        let values: Vec<f32> =
            targets.iter().flat_map(|target| &batch.hidden_features[target * width..][..width]).copied().collect();
        self.add_mean(features, weights.features / 2.0, values.len(), |factor| {
            tape.squared_error(predictions.features, &values, factor)
        });
    }
}
