//! A few validation photos, with what each stage wrote for them.

use std::collections::HashMap;

use limn_data::ContentKey;
use maud::{Markup, html};

use super::{embedded, photo, read_photo};
use crate::context::Context;
use crate::error::Result;
use crate::generate::Writer;
use crate::model::Model;
use crate::pipeline::calibration_set;
use crate::pipeline::exam::Line;
use crate::pipeline::run::{MENTOR, Run};

const SHOWN: usize = 6;
/// Validation photos that are tried, to find some whose features the run has kept.
const MOST_TRIED: usize = 300;

pub struct Sample {
    /// Among the validation items.
    place: usize,
    pub path: String,
    pub address: Option<String>,
    reference: Option<String>,
    /// Not standardised.
    features: Option<Vec<f32>>,
}

impl Sample {
    pub fn choose(context: &Context, run: &Run, model: &Model) -> Result<Vec<Self>> {
        let mut kept = HashMap::new();
        if run.calibration_file().exists() {
            let (pairs, features) = calibration_set::read(run, model.extractor.layout)?;
            let features = features.chunks(model.extractor.layout.values()).map(<[f32]>::to_vec);
            kept.extend(pairs.into_iter().zip(features).map(|(pair, features)| (pair.image, (pair.text, features))));
        }
        let lines = run.validation(&run.stages()[0].stage)?;
        let (mut known, mut others) = (Vec::new(), Vec::new());
        let mut places = Vec::from_iter(0..lines.len());
        places.sort_by_cached_key(|place| ContentKey::of(&(*place as u64).to_le_bytes()));
        for place in places.into_iter().take(MOST_TRIED) {
            let path = lines[place].image();
            let bytes = read_photo(context, path);
            let (reference, features) = bytes.as_ref().and_then(|bytes| kept.remove(&ContentKey::of(bytes))).unzip();
            let list = if features.is_some() { &mut known } else { &mut others };
            if list.len() < SHOWN {
                list.push(Self {
                    place,
                    path: path.into(),
                    address: bytes.as_deref().and_then(embedded),
                    reference,
                    features,
                });
            }
            if known.len() == SHOWN || (kept.is_empty() && others.len() == SHOWN) {
                break;
            }
        }
        Ok(known.into_iter().chain(others).take(SHOWN).collect())
    }

    /// As the model reads them.
    pub fn features(&self, model: &Model) -> Option<Vec<f32>> {
        let mut features = self.features.clone()?;
        model.statistics.standardise(&mut features);
        Some(features)
    }
}

/// The model's text for one image's standardised features, written as in the run's validation.
pub fn write(context: &Context, run: &Run, model: &Model, style: &str, features: &[f32]) -> Result<String> {
    let writer =
        Writer { device: &context.device, model, style, count: 1, decoding: &run.recipe.decode, seed: run.recipe.seed };
    let written = Writer::write_batch(&[writer], &[ContentKey::of(&[])], features)?;
    Ok(written.into_iter().flatten().flatten().map(|caption| caption.text).collect())
}

pub fn section(context: &Context, run: &Run, samples: &[Sample]) -> Result<Markup> {
    // For each sample: a style, a stage and its text.
    let mut texts: Vec<Vec<(String, &str, String)>> = vec![Vec::new(); samples.len()];
    for stage in run.stages().iter().map(|record| record.stage.as_str()) {
        let (lines, model) = (run.validation(stage)?, (stage != MENTOR).then(|| run.model(Some(stage))).transpose()?);
        for (sample, texts) in samples.iter().zip(&mut texts) {
            texts.extend(lines.get(sample.place).map(|line| match line {
                Line::Caption(line) => (line.style.clone(), stage, line.caption.clone()),
                Line::Answer(line) => (line.question.clone(), stage, line.answer.clone()),
            }));
            let Some((model, features)) = model.as_ref().and_then(|model| Some((model, sample.features(model)?)))
            else {
                continue;
            };
            for style in model.vocabulary.styles().iter().filter(|&style| style != run.style()) {
                texts.push((style.clone(), stage, write(context, run, model, style, &features)?));
            }
        }
    }
    texts.iter_mut().for_each(|texts| texts.sort_by_cached_key(|(style, ..)| (style != run.style(), style.clone())));
    let chosen = run.chosen().map(|record| record.stage.as_str());
    Ok(html! { section #photos {
        h2 { "What each stage writes" }
        p.quiet { "Validation photos, picked at random. No stage has learnt from them." }
        div.grid { @for (sample, texts) in samples.iter().zip(&texts) {
            article.card {
                (photo(sample.address.as_deref(), &sample.path))
                @for (index, texts) in texts.chunk_by(|a, b| a.0 == b.0).enumerate() {
                    details open[index == 0] {
                        summary { (texts[0].0) }
                        dl {
                            @if let Some(reference) = sample.reference.as_ref().filter(|_| index == 0) { dt { "reference" } dd { (reference) } }
                            @for (_, stage, text) in texts { dt { (stage) } dd.chosen[Some(*stage) == chosen] { (text) } }
                        }
                    }
                }
            }
        } }
    } })
}
