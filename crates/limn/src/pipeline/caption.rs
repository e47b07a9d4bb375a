//! `limn caption` and `limn eval`: a finished stage at work on new images.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::photos::{self, Photo};
use super::run::Run;
use super::scores::{Evaluation, references};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::features::FeatureBank;
use crate::generate::{Caption, Decoding, Writer};
use crate::model::Model;
use crate::recipe::{Features, check_decoding, within};

/// Images whose captions are written before any is handed on.
const IMAGES_AT_ONCE: usize = 1024;

/// One generated text. As a JSON line it is also a manifest line.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CaptionLine {
    /// Absolute, so that the line reads back from wherever it is saved.
    pub image: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<serde_json::Value>,
    pub style: String,
    pub caption: String,
    pub confidence: f32,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cut_short: bool,
}

impl CaptionLine {
    pub(super) fn new(photo: &Photo, style: &str, Caption { text, confidence, cut_short }: Caption) -> Self {
        let (image, id) = (photo.record.image.path.display().to_string(), photo.record.id.clone());
        Self { image, id, style: style.into(), caption: text, confidence, cut_short }
    }
}

/// What to write for each image.
#[derive(Clone, Debug)]
pub struct Request {
    pub style: String,
    pub count: usize,
    pub decoding: Decoding,
    pub seed: u64,
}

pub struct Captioner {
    pub run: Run,
    pub model: Model,
    /// Where the model's feature extractor is: a hub name or a folder. Set it if the folder has moved.
    pub extractor: String,
}

impl Captioner {
    /// Opens the named stage of a run, or the chosen one.
    pub fn open(run: &Path, stage: Option<&str>) -> Result<Self> {
        let run = Run::open(run)?;
        let model = run.model(stage)?;
        Ok(Self { extractor: model.extractor.source.clone(), run, model })
    }

    /// One text for each image, written as in the run's validation.
    pub fn default_request(&self) -> Request {
        Request {
            style: self.run.style().into(),
            count: 1,
            decoding: self.run.recipe.decode.clone(),
            seed: self.run.recipe.seed,
        }
    }

    /// Gives `each` the texts of every image file in the sources, in order.
    pub fn caption(
        &self,
        context: &Context,
        sources: &[PathBuf],
        request: &Request,
        each: impl FnMut(CaptionLine) -> Result<()>,
    ) -> Result<()> {
        let (found, bank) = self.gather(context, sources, request)?;
        self.write(context, &found, bank, request, each)
    }

    /// Writes one text for each image that has references in the request's style, and scores them.
    /// Images that the run learnt from are refused, unless `allow_seen`.
    pub fn evaluate(
        &self,
        context: &Context,
        sources: &[PathBuf],
        request: &Request,
        allow_seen: bool,
    ) -> Result<Evaluation> {
        let (mut found, bank) = self.gather(context, sources, request)?;
        found.retain(|photo| photo.texts_in(&request.style).next().is_some());
        if found.is_empty() {
            return Err(Error::Input(format!("no image has a reference text in the style {}", request.style)));
        }
        let trained = self.run.trained_images()?;
        let seen: Vec<&Photo> = found.iter().filter(|photo| trained.contains(&photo.key)).collect();
        if !seen.is_empty() && !allow_seen {
            return Err(Error::Input(format!(
                "the run trained on {} of these {} images, such as {}, so the scores would be too high; --allow-seen scores them anyway",
                seen.len(),
                found.len(),
                seen[0].record.image.name
            )));
        }
        let mut captions = Vec::new();
        self.write(context, &found, bank, &Request { count: 1, ..request.clone() }, |line| {
            captions.push(line.caption);
            Ok(())
        })?;
        Ok(Evaluation::of(&references(context, found.iter().map(|photo| &photo.record), &request.style), &captions))
    }

    pub(super) fn features(&self) -> Features {
        Features { extractor: self.extractor.clone(), grid: self.model.extractor.layout.grid }
    }

    pub(super) fn writer<'a>(&'a self, context: &'a Context, request: &'a Request) -> Writer<'a> {
        let Request { style, count, decoding, seed } = request;
        Writer { device: &context.device, model: &self.model, style, count: *count, decoding, seed: *seed }
    }

    fn gather(&self, context: &Context, sources: &[PathBuf], request: &Request) -> Result<(Vec<Photo>, FeatureBank)> {
        self.model.vocabulary.flag(&request.style)?;
        within("the number of texts", request.count, 1..=Decoding::MOST)?;
        check_decoding("", &request.decoding)?;
        let ([found], bank) = photos::gather(context, &self.features(), [photos::read_all(context, sources)?])?;
        bank.spec().expect_same(&self.model.extractor)?;
        Ok((photos::by_file(found), bank))
    }

    fn write(
        &self,
        context: &Context,
        found: &[Photo],
        mut bank: FeatureBank,
        request: &Request,
        mut each: impl FnMut(CaptionLine) -> Result<()>,
    ) -> Result<()> {
        photos::fill(context, &mut bank, found)?;
        let writer = self.writer(context, request);
        let task = context.task("captions", found.len());
        for chunk in found.chunks(IMAGES_AT_ONCE) {
            for (photo, captions) in
                chunk.iter().zip(writer.write(&bank, &photos::keys(chunk), |done| task.advance(done))?)
            {
                captions.into_iter().try_for_each(|caption| each(CaptionLine::new(photo, &request.style, caption)))?;
            }
        }
        Ok(())
    }
}
