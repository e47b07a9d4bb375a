//! A model, with captioned images for it to work on.

use std::path::Path;

use limn::features::{FeatureBank, Settings};
use limn::model::Model;
use limn::nn::weights;
use limn::pipeline::Run;
use limn::text::{Pieces, Vocabulary};
use limn::train::Example;
use limn::{Context, Recipe, Result, pretrained::hub};
use limn_data::{ContentKey, Record, Source, Text, style};
use limn_engine::Params;
use serde_json::json;

use crate::Job;

pub struct Material {
    pub recipe: Recipe,
    pub model: Model,
    pub bank: FeatureBank,
    pub images: Vec<Example<Text>>,
}

pub fn records(manifest: &Path) -> Result<Vec<Record>> {
    Ok(Source::open(manifest, None)?.flatten().collect())
}

/// Puts the records' features in `bank`, and gives their keys.
pub fn fill(context: &Context, bank: &mut FeatureBank, records: &[Record]) -> Result<Vec<ContentKey>> {
    let keys = records.iter().map(|record| ContentKey::of_file(&record.image.path)).collect::<Result<Vec<_>, _>>()?;
    let missing = bank.missing(keys.iter().copied().zip(records.iter().map(|record| &record.image)));
    bank.compute(context, &missing, drop).map(|_| keys)
}

impl Material {
    /// The run's model; or an untrained one of the preset's size, on a grid of about as many regions as the paper's.
    pub fn read(context: &Context, job: &Job) -> Result<Self> {
        let run = Run::open(&job.run)?;
        let mut recipe = run.recipe.clone();
        if !job.model.is_empty() {
            recipe = Recipe { features: Settings { grid: 6, ..recipe.features }, ..Recipe::load(&job.model, &[])? };
        }
        let records = &records(&job.manifest)?[..job.count];
        let mut bank = FeatureBank::open(context, &recipe.features)?;
        let keys = fill(context, &mut bank, records)?;
        bank.unload(context);
        let mut model = run.model(None)?;
        if !job.model.is_empty() {
            let mut pieces = Pieces::read(&hub::fetch(context, &recipe.text.pieces, "vocab.txt")?)?;
            pieces.keep_all = recipe.text.all_pieces;
            let vocabulary = Vocabulary::build(&pieces, &[], &[], Some(&model.vocabulary));
            model = Model::new(recipe.model.clone(), vocabulary, bank.spec().clone(), 0);
        }
        let images =
            keys.into_iter().zip(records).map(|(image, record)| Example { image, texts: record.texts.clone() });
        Ok(Self { recipe, model, bank, images: images.collect() })
    }

    pub fn keys(&self) -> Vec<ContentKey> {
        self.images.iter().map(|example| example.image).collect()
    }

    /// Writes what the twin needs to do the same work.
    pub fn export(&self, folder: &Path) -> Result<()> {
        let Model { vocabulary, architecture, extractor, .. } = &self.model;
        let flags = [vocabulary.flag(style::CAPTION)?, vocabulary.flag(style::DENSE)?];
        let encode = |text: &Text| vocabulary.encode(&text.text, flags[0], architecture.max_tokens);
        let texts: Vec<Vec<_>> = self.images.iter().map(|example| example.texts.iter().map(encode).collect()).collect();
        let card = json!({ "recipe": self.recipe, "tokens": vocabulary.tokens(), "flags": flags, "texts": texts });
        limn_data::write_atomic(&folder.join("material.json"), card.to_string().as_bytes())?;
        let mut features = Params::default();
        let id = features.add("features", self.images.len(), extractor.layout.values());
        features.values_mut(id).copy_from_slice(&self.model.features(&self.bank, &self.keys())?);
        weights::save(&folder.join("features.safetensors"), &[("", &features)], None)?;
        self.model.save(folder)
    }
}
