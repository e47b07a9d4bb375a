//! `limn demo`: the whole job on drawn scenes, judged against what each scene really shows.

use std::path::{Path, PathBuf};

use limn_data::scenes::{self, Counts};
use limn_data::style::{CAPTION, DENSE, QUESTION};
use serde::Serialize;

use super::caption::{Captioner, Request};
use super::journal::Journal;
use super::photos;
use super::run::Run;
use super::train::{TrainJob, train};
use crate::context::Context;
use crate::error::Result;
use crate::recipe::Recipe;

const COUNTS: Counts = Counts { clean: 500, noisy: 1000, unlabelled: 1000, val: 150, test: 200 };
const SAMPLES: usize = 4;

/// The finished demo.
pub struct Demo {
    pub run: Run,
    pub samples: Vec<DemoSample>,
    /// Scenes that no stage saw, and how many of them got a caption with every shape, colour and place right.
    pub unseen: usize,
    pub described: usize,
}

/// An unseen scene, and the chosen model's text in each style.
#[derive(Serialize)]
pub struct DemoSample {
    pub image: PathBuf,
    pub truth: String,
    pub caption: String,
    pub dense: String,
    pub question: String,
}

/// Draws the scenes into a folder under `out`, and trains a run in `out`.
pub fn demo(context: &Context, out: &Path, seed: u64) -> Result<Demo> {
    let recipe = Recipe::load("demo", &[format!("seed={seed}")])?;
    // Named by the seed, so that drawing can never replace the scenes of a run that is already there.
    let written = scenes::write(&out.join(format!("scenes-{seed}")), COUNTS, seed)?;
    let job = TrainJob {
        clean: vec![written.clean],
        noisy: vec![written.noisy],
        unlabelled: vec![written.unlabelled],
        validation: vec![written.val],
        init: None,
        recipe,
        out: out.to_owned(),
    };
    let run = train(context, &job)?;

    let captioner = Captioner::open(out, None)?;
    let write = |style: &str| {
        let (mut texts, request) = (Vec::new(), Request { style: style.into(), ..captioner.default_request() });
        let done = captioner.caption(
            context,
            std::slice::from_ref(&written.test),
            &request,
            &mut Journal::default(),
            |line| {
                texts.push(line.caption);
                Ok(())
            },
        );
        done.map(|()| texts)
    };
    let (captions, dense, questions) = (write(CAPTION)?, write(DENSE)?, write(QUESTION)?);
    let records = photos::read(context, &written.test, limn_data::split::ALL)?.items.into_iter().take(SAMPLES);
    let samples = records.enumerate().map(|(index, mut record)| DemoSample {
        image: record.image.path,
        truth: record.texts.swap_remove(0).text,
        caption: captions[index].clone(),
        dense: dense[index].clone(),
        question: questions[index].clone(),
    });
    let described = written.test_scenes.iter().zip(&captions).filter(|(scene, caption)| scene.is_described_by(caption));
    Ok(Demo { run, samples: samples.collect(), unseen: captions.len(), described: described.count() })
}
