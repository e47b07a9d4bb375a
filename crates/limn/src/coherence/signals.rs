//! The raw measures of whether a text belongs to an image.

use limn_data::ContentKey;
use limn_engine::Device;
use serde::{Deserialize, Serialize};

use crate::context::Context;
use crate::error::Result;
use crate::features::{FeatureBank, TextModel, TextVectors};
use crate::model::{Model, Prompt};
use crate::pretrained::siglip::logit_terms;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Signal {
    /// SigLIP's logit for the image and the text.
    Siglip,
    /// The cosine of the text's and the witness's MiniLM vectors.
    Minilm,
    /// The cosine of their BERT `[CLS]` vectors, as in the paper.
    Bert,
    /// The teacher's mean log-probability of the text's tokens.
    Likelihood,
}

/// The `[coherence]` table of a recipe.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub signals: Vec<Signal>,
    pub calibrate: bool,
    pub minilm: String,
    pub bert: String,
}

/// A text that may or may not describe an image.
#[derive(Clone, Copy)]
pub struct Claim<'a> {
    pub image: ContentKey,
    pub text: &'a str,
    /// A text for the same image that is trusted more.
    pub witness: &'a str,
}

/// A model that learnt from clean text, with the style that it learnt best.
#[derive(Clone, Copy)]
pub struct Teacher<'a> {
    pub model: &'a Model,
    pub style: &'a str,
}

/// A signal, with the model that measures it.
pub(super) enum Meter {
    Fit { vectors: TextVectors, scale: f32, bias: f32 },
    Likeness(TextVectors),
    Likelihood,
}

impl Meter {
    /// `extractor` is the source of the images' features.
    pub fn open(context: &Context, signal: Signal, settings: &Settings, extractor: &str) -> Result<Self> {
        Ok(match signal {
            Signal::Siglip => {
                let vectors = TextVectors::open(context, TextModel::Siglip, extractor)?;
                let (scale, bias) = logit_terms(vectors.weights())?;
                Self::Fit { vectors, scale, bias }
            }
            Signal::Minilm => Self::Likeness(TextVectors::open(context, TextModel::BertMean, &settings.minilm)?),
            Signal::Bert => Self::Likeness(TextVectors::open(context, TextModel::BertFirst, &settings.bert)?),
            Signal::Likelihood => Self::Likelihood,
        })
    }

    pub fn can_read(&self, text: &str) -> bool {
        match self {
            Self::Fit { vectors, .. } | Self::Likeness(vectors) => vectors.can_read(text),
            Self::Likelihood => true,
        }
    }

    pub fn measure(
        &mut self,
        device: &Device,
        bank: &FeatureBank,
        teacher: Option<Teacher>,
        claims: &[Claim],
    ) -> Result<Vec<f32>> {
        let images: Vec<ContentKey> = claims.iter().map(|claim| claim.image).collect();
        let texts: Vec<&str> = claims.iter().map(|claim| claim.text).collect();
        match self {
            Self::Fit { vectors, scale, bias } => {
                let (features, texts) = (bank.read(&images)?, vectors.embed(device, &texts)?);
                let layout = bank.spec().layout;
                let pairs = features.chunks(layout.values()).zip(&texts);
                Ok(pairs.map(|(image, text)| *scale * cosine(&image[..layout.width], text) + *bias).collect())
            }
            Self::Likeness(vectors) => {
                let witnesses = vectors.embed(device, &claims.iter().map(|claim| claim.witness).collect::<Vec<_>>())?;
                Ok(vectors
                    .embed(device, &texts)?
                    .iter()
                    .zip(&witnesses)
                    .map(|(text, witness)| cosine(text, witness))
                    .collect())
            }
            Self::Likelihood => {
                let teacher = teacher.expect("only a run's recipe can ask for the teacher's likelihood");
                likelihoods(device, teacher, &teacher.model.features(bank, &images)?, &texts)
            }
        }
    }
}

fn cosine(a: &[f32], b: &[f32]) -> f32 {
    let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
    dot(a, b) / (dot(a, a) * dot(b, b)).sqrt().max(f32::MIN_POSITIVE)
}

fn likelihoods(
    device: &Device,
    Teacher { model, style }: Teacher,
    features: &[f32],
    texts: &[&str],
) -> Result<Vec<f32>> {
    let flag = model.vocabulary.flag(style)?;
    let tokens: Vec<_> =
        texts.iter().map(|text| model.vocabulary.encode(text, flag, model.architecture.max_tokens)).collect();
    let prompts: Vec<Prompt> = tokens.iter().enumerate().map(|(image, tokens)| Prompt { image, tokens }).collect();
    let predictions = model.next_word_log_probabilities(device, features, &prompts);
    let mut rows = predictions.values().chunks(predictions.cols());
    let mean = |words: &[usize]| {
        words.iter().zip(rows.by_ref()).map(|(&word, row)| row[word]).sum::<f32>() / words.len() as f32
    };
    Ok(tokens.iter().map(|tokens| &tokens[2..]).map(mean).collect())
}
