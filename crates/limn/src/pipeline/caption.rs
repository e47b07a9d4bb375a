//! `limn caption`: a finished stage at work on new images.

use std::path::{Path, PathBuf};

use limn_data::{ContentKey, Id, Record, side_files, split};
use serde::{Deserialize, Serialize};

use super::inspection::Depth;
use super::journal::Journal;
use super::photos::{self, Contents, Photo};
use super::run::{MENTOR, Run};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::features::{self, ExtractorSpec, FeatureBank};
use crate::generate::{Author, Caption, Decoding, Writer};
use crate::model::{Mentor, MentorCard, Model};
use crate::recipe::{check_decoding, within};

/// Images whose captions are written before any is handed on.
const IMAGES_AT_ONCE: usize = 1024;

/// One generated text. As a JSON line it is also a manifest line.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CaptionLine {
    /// Absolute, so that the line reads back from wherever it is saved.
    pub image: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<Id>,
    pub style: String,
    pub caption: String,
    /// The geometric mean of its tokens' probabilities.
    pub confidence: f32,
    /// It reached the length limit.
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
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub style: String,
    pub count: usize,
    pub decoding: Decoding,
    pub seed: u64,
    /// Leave out images that have a caption in a file beside them.
    pub skip_captioned: bool,
}

/// What a user changes of a [`Request`]. The names are those of `limn caption`'s options.
#[derive(Clone, Debug, Default)]
pub struct Wishes {
    pub style: Option<String>,
    pub count: Option<usize>,
    pub beam: Option<usize>,
    pub top_k: Option<usize>,
    pub region_mask: Option<f64>,
    pub seed: Option<u64>,
}

impl Request {
    /// A beam replaces any sampling.
    pub fn with(self, Wishes { style, count, beam, top_k, region_mask, seed }: Wishes) -> Self {
        let decoding = Decoding {
            beam: beam.unwrap_or(self.decoding.beam),
            top_k: top_k.or(beam.map(|_| 0)).unwrap_or(self.decoding.top_k),
            region_mask: region_mask.unwrap_or(self.decoding.region_mask),
            ..self.decoding
        };
        let (style, count) = (style.unwrap_or(self.style), count.unwrap_or(self.count));
        Self { style, count, decoding, seed: seed.unwrap_or(self.seed), ..self }
    }

    pub(super) fn writer<'a>(&'a self, context: &'a Context, model: &'a dyn Author) -> Writer<'a> {
        let Self { style, count, decoding, seed, .. } = self;
        Writer { device: &context.device, model, style, count: *count, decoding, seed: *seed }
    }
}

/// One stage of a run. For images that are in memory, or that come a few at a time, see [`super::Desk`].
#[derive(Clone)]
pub struct Captioner {
    pub run: Run,
    /// The stage's small model; for the mentor's stage, the chosen one.
    pub model: Model,
    /// Set if the mentor writes in place of `model`.
    pub mentor: Option<MentorCard>,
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
        let mentor = (stage == Some(MENTOR)).then(|| Mentor::card(&folder)).transpose()?;
        let model = run.model(stage.filter(|_| mentor.is_none()))?;
        let extractor = mentor.as_ref().map_or(&model.extractor, |card| &card.extractor).source.clone();
        Ok(Self { extractor, run, model, mentor, folder })
    }

    /// The same, with its extractor at `moved_to` if that is given.
    pub fn with_extractor(self, moved_to: Option<&str>) -> Self {
        Self { extractor: moved_to.map_or(self.extractor, String::from), ..self }
    }

    /// The stage's name.
    pub fn stage(&self) -> String {
        self.folder.file_name().unwrap_or_default().to_string_lossy().into()
    }

    /// Those that it can write, the usual one first.
    pub fn styles(&self) -> Vec<&str> {
        let learnt = self.model.vocabulary.styles().iter().map(String::as_str).filter(|_| self.mentor.is_none());
        [self.run.style()].into_iter().chain(learnt.filter(|&style| style != self.run.style())).collect()
    }

    pub(super) fn refuse_mentor(&self, to: &str) -> Result<()> {
        let refusal = || Error::Usage(format!("the mentor writes captions and cannot {to}; choose another --stage"));
        if self.mentor.is_some() { Err(refusal()) } else { Ok(()) }
    }

    /// One text for each image, written as in the run's validation.
    pub fn default_request(&self) -> Request {
        Request {
            style: self.run.style().into(),
            count: 1,
            decoding: self.run.recipe.decode.clone(),
            seed: self.run.recipe.seed,
            skip_captioned: false,
        }
    }

    /// Gives `each` the texts of every image file in the sources, in order.
    pub fn caption(
        &self,
        context: &Context,
        sources: &[PathBuf],
        request: &Request,
        journal: &mut Journal,
        each: impl FnMut(CaptionLine) -> Result<()>,
    ) -> Result<()> {
        self.check_request(request)?;
        let mut sources = photos::read_all(context, sources, split::TEST)?;
        sources.iter_mut().flat_map(|source| &mut source.items).for_each(|record| record.texts = Vec::new());
        if request.skip_captioned {
            let is_done = |record: &mut Record| side_files::has_caption(&record.image.path);
            let mut skipped = 0;
            sources.retain_mut(|source| {
                let done = source.items.extract_if(.., is_done).count();
                skipped += done;
                done == 0 || !source.items.is_empty()
            });
            context.note(format!("{skipped} images have a caption file already, and keep it"));
        }
        let (found, mut bank) = self.gather(context, sources, Depth::Extract)?;
        let found = photos::by_file(found);
        photos::fill(context, &mut bank, &found)?;
        self.write(context, &found, &bank, request, journal, each)
    }

    /// Changes with the weights, the recipe, the precision and limn's version.
    pub(super) fn identity(&self, context: &Context) -> Result<ContentKey> {
        let (weights, precision) = (Model::weights_hash(&self.folder)?, context.device.precision());
        let all = format!("{} {weights} {precision:?} {}", env!("CARGO_PKG_VERSION"), self.run.recipe.to_toml());
        Ok(ContentKey::of(all.as_bytes()))
    }

    /// The small model's features, from where its extractor now is.
    pub fn features(&self) -> features::Settings {
        let extractor = if self.mentor.is_some() { &self.model.extractor.source } else { &self.extractor };
        features::Settings { extractor: extractor.clone(), ..self.run.recipe.features.clone() }
    }

    /// Those of whichever model writes, and what it was trained on.
    pub(super) fn writers_features(&self, context: &Context) -> Result<(features::Settings, &ExtractorSpec)> {
        Ok(match &self.mentor {
            Some(card) => (Mentor::features(context, &self.extractor)?, &card.extractor),
            None => (self.features(), &self.model.extractor),
        })
    }

    /// The mentor, if it is what writes. `bank` has its features.
    pub(super) fn load_mentor(&self, context: &Context, bank: &FeatureBank) -> Result<Option<Mentor>> {
        self.mentor.as_ref().map(|_| Mentor::load(context, &self.folder, bank.spec())).transpose()
    }

    pub(super) fn check_request(&self, request: &Request) -> Result<()> {
        match &self.mentor {
            Some(card) => Mentor::expect_style(card, &request.style)?,
            None => drop(self.model.vocabulary.flag(&request.style)?),
        }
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
        let (features, trained_on) = self.writers_features(context)?;
        let ([found], bank) = photos::gather(context, &features, Some(trained_on), [sources], depth)?;
        Ok((found, bank))
    }

    /// The photos' features must be in `bank`.
    pub(super) fn write(
        &self,
        context: &Context,
        found: &[Photo],
        bank: &FeatureBank,
        request: &Request,
        journal: &mut Journal,
        mut each: impl FnMut(CaptionLine) -> Result<()>,
    ) -> Result<()> {
        let mentor = self.load_mentor(context, bank)?;
        let writer = request.writer(context, mentor.as_ref().map_or(&self.model, |mentor| mentor as &dyn Author));
        let (task, job) = (context.task("captions", found.len()), (self.identity(context)?, format!("{request:?}")));
        for chunk in found.chunks(IMAGES_AT_ONCE) {
            let keys = photos::keys(chunk);
            let written = task.cover(keys.len(), || {
                journal.part(context, (&job, &keys), || writer.write(bank, &keys, |done| task.advance(done)))
            })?;
            for (photo, captions) in chunk.iter().zip(written) {
                captions.into_iter().try_for_each(|caption| each(CaptionLine::new(photo, &request.style, caption)))?;
            }
        }
        Ok(())
    }
}
