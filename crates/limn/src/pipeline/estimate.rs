//! How long a run will take after features: its multiply-adds, at the speed that this machine shows in a short trial.

use std::time::Instant;

use limn_engine::{Device, Tape};

use super::mentor::Syllabus;
use super::photos::Photo;
use super::training_data::{TrainingData, texts};
use crate::features::Layout;
use crate::model::Architecture;
use crate::nn::builder::Builder;
use crate::recipe::Recipe;

/// Whole stages run at about this share of the trial's speed.
const EFFICIENCY: f64 = 0.7;
/// The multiply-adds for one token of SmolVLM-256M, and the rows before its first.
const MENTOR_TOKEN: f64 = 120e6;
const MENTOR_PREFIX: f64 = 82.0;

/// Multiply-adds, by the kind of pass.
#[derive(Default)]
struct Work {
    training: f64,
    inference: f64,
}

pub fn minutes(
    device: &Device,
    recipe: &Recipe,
    data: &TrainingData,
    layout: Layout,
    mentor: Option<&Syllabus>,
) -> f64 {
    let Work { training, inference } = work(recipe, data, layout, mentor);
    (training / speed(device, true) + inference / speed(device, false)) / EFFICIENCY / 60.0
}

fn speed(device: &Device, training: bool) -> f64 {
    const SIDE: usize = 512;
    let mut builder = Builder::default();
    let (layer, input) = (builder.linear("trial", SIDE, SIDE), vec![1.0; rayon::current_num_threads() * SIDE * SIDE]);
    let trial = |_| {
        let tape = if training {
            Tape::training(device, &builder.params, 0)
        } else {
            Tape::inference(device, &builder.params)
        };
        let (input, start) = (tape.constant(&input, SIDE), Instant::now());
        // Reading the output waits for a GPU.
        (tape.linear(&input, layer).values().len() * SIDE) as f64 / start.elapsed().as_secs_f64()
    };
    (0..8).map(trial).fold(0.0, f64::max)
}

fn work(recipe: &Recipe, data: &TrainingData, layout: Layout, mentor: Option<&Syllabus>) -> Work {
    let Recipe { model, train, codistill, self_train, .. } = recipe;
    let count = |photos: &[Photo]| texts(photos).count() as f64;
    let words = texts(&data.clean).map(|text| text.text.split_whitespace().count()).sum::<usize>() as f64;
    let (clean, noisy, tokens) = (count(&data.clean), count(&data.noisy), 3.0 + words / count(&data.clean));

    let Architecture { width, inner, text_layers, region_layers, cross_layers, .. } = *model;
    let layer = 4 * width * width + 2 * width * inner;
    // Heaps' law.
    let vocabulary = if recipe.text.all_pieces { 30e3 } else { (11.0 * (words + noisy * tokens).sqrt()).min(30e3) };
    let image = (layout.regions() * (layout.width * width + (region_layers + cross_layers) * layer)) as f64;
    let text = tokens
        * (((text_layers + cross_layers) * layer + 2 * cross_layers * width * width) as f64
            + vocabulary * width as f64);
    let (text, written) =
        if model.regions_read_text { (text + image, tokens * (text / 2.0 + image)) } else { (text, text) };
    let text = text + recipe.objective.two_way_share * (text + image);

    let mut work = Work::default();
    let mut learn = |images: f64, texts: f64, epochs: usize| {
        work.training +=
            3.0 * epochs as f64 * (texts * text + images.max(texts / train.texts_per_image as f64) * image);
    };
    learn(data.clean.len() as f64, clean, train.epochs);
    let mixed = |texts: f64, share: f64| texts / (1.0 - share);
    learn(noisy, mixed(2.0 * noisy, codistill.labelled_share), codistill.rounds * codistill.student_epochs);
    let labelled = mentor.map_or(0.0, |syllabus| syllabus.to_label.len() as f64);
    learn(
        labelled,
        mixed(labelled * recipe.mentor.captions as f64, recipe.mentor.labelled_share),
        recipe.mentor.student_epochs,
    );
    let rest = (data.unlabelled.len() as f64 + data.noisy.len() as f64 / 2.0 - labelled).max(0.0);
    learn(
        rest,
        mixed(rest * self_train.captions as f64, self_train.labelled_share),
        self_train.rounds * self_train.epochs,
    );
    let rewarded = (data.clean.len() as f64 + labelled).min(recipe.scst.most_images as f64);
    let sampled = rewarded * recipe.finetune.samples as f64;
    learn(rewarded, sampled, recipe.scst.epochs);
    let per_unlabelled = self_train.captions * if self_train.consensus > 0 { 3 } else { 1 } + self_train.consensus;
    work.inference +=
        written * (sampled * recipe.scst.epochs as f64 + rest * (self_train.rounds * per_unlabelled) as f64);

    if let Some(Syllabus { clean, epochs, .. }) = mentor {
        let rows = |images: f64, texts: f64| MENTOR_TOKEN * (images * MENTOR_PREFIX + texts * tokens);
        let (learnt, validated) =
            (clean.iter().flat_map(|photo| photo.texts_in(&data.style)).count(), 2.0 * data.validation.len() as f64);
        let believed = (data.noisy.len() / 2).min(recipe.mentor.most_believed) as f64;
        work.training += 3.0 * rows(believed, believed);
        work.training += 3.0 * *epochs as f64 * rows(clean.len() as f64, learnt as f64);
        work.inference +=
            rows(labelled + validated, labelled * recipe.mentor.samples as f64 + validated * recipe.decode.beam as f64);
    }
    work
}
