//! The mentor as it was published: its training steps on cached features, and its captions from image files.

use limn::features::FeatureBank;
use limn::generate::{Decoding, Writer};
use limn::model::{Mentor, MentorCard};
use limn::objective::mentor::Imitation;
use limn::train::{Example, Schedule};
use limn::{Context, Recipe, Result};
use limn_data::style::CAPTION;

use crate::encoding::with_empty_cache;
use crate::material::{fill, records};
use crate::{Job, Serve, training};

/// Untuned, it writes at length, so both sides stop at 15 tokens.
const LONGEST: usize = 6;

fn open(context: &Context, job: &Job) -> Result<(Recipe, Mentor, FeatureBank)> {
    let (recipe, bank) =
        (Recipe::load("default", &[])?, FeatureBank::open(context, &Mentor::features(context, &job.model)?)?);
    let (extractor, prompt) = (bank.spec().clone(), recipe.mentor.prompt.clone());
    let mentor =
        Mentor::pretrained(context, MentorCard { extractor, prompt, style: CAPTION.into(), longest: LONGEST })?;
    Ok((recipe, mentor, bank))
}

pub fn steps(context: &Context, job: &Job, serve: Serve) -> Result<()> {
    let ((recipe, mentor, mut bank), records) = (open(context, job)?, &records(&job.manifest)?[..job.count]);
    let keys = fill(context, &mut bank, records)?;
    bank.unload(context);
    let examples = keys.into_iter().zip(records).map(|(image, record)| {
        let texts = record.texts.iter().map(|text| mentor.chat.reply(&text.text, recipe.model.max_tokens));
        Ok(Example { image, texts: texts.collect::<Result<_>>()? })
    });
    let examples = examples.collect::<Result<Vec<_>>>()?;
    let schedule = Schedule { batch_size: recipe.mentor.batch_size, ..recipe.train };
    training::epochs(&context.device, mentor, &Imitation { bank: &bank }, &examples, schedule, serve)
}

pub fn captions(context: &Context, job: &Job, serve: Serve) -> Result<()> {
    let (context, records) = (&with_empty_cache(context, job), records(&job.manifest)?);
    let ((recipe, mentor, mut bank), mut turns) = (open(context, job)?, records.chunks_exact(job.count));
    let decoding = &Decoding { beam: 1, ..recipe.decode };
    let writer = Writer { device: &context.device, model: &mentor, style: CAPTION, count: 1, decoding, seed: 0 };
    serve(&mut || {
        let keys = fill(context, &mut bank, turns.next().expect("enough photos"))?;
        writer.write(&bank, &keys, drop).map(drop)
    })
}
