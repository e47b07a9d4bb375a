//! Frozen encoders. Each turn takes the next items, and puts them in a cache that starts empty.

use limn::features::{FeatureBank, Settings, TextModel, TextVectors};
use limn::{Context, Recipe, Result};

use crate::material::{fill, records};
use crate::{Job, Serve};

pub fn with_empty_cache(context: &Context, job: &Job) -> Context {
    Context { device: context.device.clone(), ..Context::quiet(job.scratch.join(std::process::id().to_string())) }
}

pub fn photos(context: &Context, job: &Job, serve: Serve) -> Result<()> {
    let (context, records) = (&with_empty_cache(context, job), records(&job.manifest)?);
    let settings = Settings { extractor: job.model.clone(), ..Recipe::load("default", &[])?.features };
    let (mut bank, mut turns) = (FeatureBank::open(context, &settings)?, records.chunks_exact(job.count));
    serve(&mut || fill(context, &mut bank, turns.next().expect("enough photos")).map(drop))
}

pub fn texts(context: &Context, job: &Job, serve: Serve) -> Result<()> {
    let (context, records) = (&with_empty_cache(context, job), records(&job.manifest)?);
    let texts: Vec<&str> = records.iter().flat_map(|record| &record.texts).map(|text| text.text.as_str()).collect();
    let model = if job.model.contains("siglip") { TextModel::Siglip } else { TextModel::BertMean };
    let (mut vectors, mut turns) = (TextVectors::open(context, model, &job.model)?, texts.chunks_exact(job.count));
    serve(&mut || vectors.embed(&context.device, turns.next().expect("enough texts")).map(drop))
}
