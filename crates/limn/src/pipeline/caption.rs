//! `limn caption`: a finished stage at work on new images.

use std::path::{Path, PathBuf};

use limn_data::{Record, split};
use serde::{Deserialize, Serialize};

use super::inspection::Depth;
use super::photos::{self, Contents, Photo};
use super::run::Run;
use crate::context::Context;
use crate::error::Result;
use crate::features::{self, FeatureBank};
use crate::generate::{Caption, Decoding, Writer};
use crate::model::Model;
use crate::recipe::{check_decoding, within};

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
    pub(super) fn new(photo: &Photo, style: &str, Caption { text, confidence, cut_short, .. }: Caption) -> Self {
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
    /// The stage's folder.
    pub folder: PathBuf,
    /// Where the model's feature extractor is: a hub name or a folder. Set it if the folder has moved.
    pub extractor: String,
}

impl Captioner {
    /// Opens the named stage of a run, or the chosen one.
    pub fn open(run: &Path, stage: Option<&str>) -> Result<Self> {
        let run = Run::open(run)?;
        let folder = run.model_folder(stage)?;
        let model = Model::load(&folder)?;
        Ok(Self { extractor: model.extractor.source.clone(), run, model, folder })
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
        self.check_request(request)?;
        let (found, mut bank) =
            self.gather(context, photos::read_all(context, sources, split::TEST)?, Depth::Extract)?;
        let found = photos::by_file(found);
        photos::fill(context, &mut bank, &found)?;
        self.write(context, &found, &bank, request, each)
    }

    /// The run's features, from where the extractor now is.
    pub fn features(&self) -> features::Settings {
        features::Settings { extractor: self.extractor.clone(), ..self.run.recipe.features.clone() }
    }

    pub(super) fn writer<'a>(&'a self, context: &'a Context, request: &'a Request) -> Writer<'a> {
        let Request { style, count, decoding, seed } = request;
        Writer { device: &context.device, model: &self.model, style, count: *count, decoding, seed: *seed }
    }

    pub(super) fn check_request(&self, request: &Request) -> Result<()> {
        self.model.vocabulary.flag(&request.style)?;
        within("the number of texts", request.count, 1..=Decoding::MOST)?;
        check_decoding("", &request.decoding)
    }

    /// The sources' readable images, and the bank that has or will have their features.
    pub(super) fn gather(
        &self,
        context: &Context,
        sources: Vec<Contents<Record>>,
        depth: Depth,
    ) -> Result<(Vec<Photo>, FeatureBank)> {
        let ([found], bank) = photos::gather(context, &self.features(), Some(&self.model.extractor), [sources], depth)?;
        Ok((found, bank))
    }

    /// The photos' features must be in `bank`.
    pub(super) fn write(
        &self,
        context: &Context,
        found: &[Photo],
        bank: &FeatureBank,
        request: &Request,
        mut each: impl FnMut(CaptionLine) -> Result<()>,
    ) -> Result<()> {
        let writer = self.writer(context, request);
        let task = context.task("captions", found.len());
        for chunk in found.chunks(IMAGES_AT_ONCE) {
            for (photo, captions) in
                chunk.iter().zip(writer.write(bank, &photos::keys(chunk), |done| task.advance(done))?)
            {
                captions.into_iter().try_for_each(|caption| each(CaptionLine::new(photo, &request.style, caption)))?;
            }
        }
        Ok(())
    }
}
