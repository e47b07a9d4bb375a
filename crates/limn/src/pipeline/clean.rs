//! `limn clean`: a score and a decision for every caption, a few hundred records at a time.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use limn_data::{ContentKey, Record, Rejection, Source, Text};
use serde::Serialize;

use super::calibration_set;
use super::caption::Captioner;
use super::inspection::{Depth, inspect, local_bank, open_bank};
use super::photos::{Contents, is_caption};
use crate::coherence::{Claim, Judge, Signal, Teacher};
use crate::context::{Context, Event};
use crate::error::{Error, Result};
use crate::features::FeatureBank;
use crate::generate::{Author, Caption};
use crate::model::Mentor;
use crate::recipe::{Recipe, within};

const RECORDS_AT_ONCE: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Keep,
    Replace,
    Drop,
}

/// What became of one caption. As a JSON line it is also a manifest line.
#[derive(Clone, Debug, Serialize)]
pub struct CleanLine {
    /// Absolute, so that the line reads back from wherever it is saved.
    pub image: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<serde_json::Value>,
    pub original: String,
    /// The log-odds that `original` belongs to the image. `None` if the image could not be read.
    pub score: Option<f64>,
    pub action: Action,
    pub caption: Option<String>,
    pub style: String,
    /// Why the image could not be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

#[derive(Default)]
pub struct CleanReport {
    pub kept: usize,
    pub replaced: usize,
    pub dropped: usize,
}

/// What captions are judged with.
#[derive(Clone, Copy)]
pub enum Basis<'a> {
    /// SigLIP's fit alone, from this hub name or folder, or else from the default. Nothing is replaced.
    Siglip(Option<&'a str>),
    /// A run's calibrated coherence, with its model to write replacements.
    Run(&'a Captioner),
}

/// Gives `each` a line for every caption of `source`, in order. A caption that scores below `threshold` is replaced
/// by the run's own if that reaches it, and is otherwise dropped.
pub fn clean(
    context: &Context,
    source: &Path,
    basis: Basis,
    threshold: f64,
    mut each: impl FnMut(CleanLine) -> Result<()>,
) -> Result<CleanReport> {
    within("--threshold", threshold, -1e6..=1e6)?;
    let open = || Source::open(source, context.images_dir.as_deref());
    // A pipe can be read only once, so its length stays unknown.
    let total = if source.is_file() { open()?.count() } else { 0 };
    let mut items = open()?;
    let (recipe, captioner) = basis.recipe()?;
    let trained_on = captioner.map(|captioner| &captioner.model.extractor);
    let mut bank = local_bank(context, &recipe.features, trained_on)?;
    let mut chunk = Chunk::read(context, &mut items, bank.as_mut())?;
    let no_captions = || Error::file(source, "it has no captions");
    if chunk.items < RECORDS_AT_ONCE && chunk.records.is_empty() && chunk.rejected.is_empty() {
        return Err(no_captions());
    }
    // A source that starts mostly unusable is refused before any download or calibration.
    let usable = vec![(); chunk.items - chunk.rejected.len()];
    Contents { path: source.to_owned(), items: usable, rejected: std::mem::take(&mut chunk.rejected) }
        .accept(context)?;

    let bank = bank.map_or_else(|| open_bank(context, &recipe.features, trained_on), Ok)?;
    let mut cleaner = Cleaner::open(context, &recipe, captioner, bank, threshold)?;
    let task = context.task("cleaning", total);
    let (mut report, mut other_texts) = (CleanReport::default(), 0);
    while chunk.items > 0 {
        chunk.rejected.drain(..).for_each(|rejection| (context.observer)(Event::Rejected(rejection)));
        for line in cleaner.clean(context, &chunk.records)? {
            *match line.action {
                Action::Keep => &mut report.kept,
                Action::Replace => &mut report.replaced,
                Action::Drop => &mut report.dropped,
            } += 1;
            each(line)?;
        }
        other_texts += chunk.other_texts;
        task.advance(chunk.items);
        chunk = Chunk::read(context, &mut items, Some(&mut cleaner.bank))?;
    }
    if other_texts > 0 {
        context.note(format!("{other_texts} questions and region phrases are not captions and are left out"));
    }
    if report.kept + report.replaced + report.dropped == 0 { Err(no_captions()) } else { Ok(report) }
}

/// A record's captions, and its image's key or why it has none.
type Captioned = (Record, Result<ContentKey, Rejection>);

#[derive(Default)]
struct Chunk {
    items: usize,
    records: Vec<Captioned>,
    rejected: Vec<Rejection>,
    other_texts: usize,
}

impl Chunk {
    fn read(context: &Context, source: &mut Source, bank: Option<&mut FeatureBank>) -> Result<Self> {
        let (mut chunk, mut records) = (Self::default(), Vec::new());
        for item in source.take(RECORDS_AT_ONCE) {
            chunk.items += 1;
            match item {
                Ok(mut record) => {
                    chunk.other_texts += record.texts.extract_if(.., |text| !is_caption(text)).count();
                    records.extend((!record.texts.is_empty()).then_some(record));
                }
                Err(rejection) => chunk.rejected.push(rejection),
            }
        }
        let keys =
            inspect(context, &Vec::from_iter(records.iter().map(|record| &record.image)), bank, Depth::Extract, drop)?;
        chunk.rejected.extend(keys.iter().filter_map(|key| key.clone().err()));
        Ok(Self { records: records.into_iter().zip(keys).collect(), ..chunk })
    }
}

struct Cleaner<'a> {
    bank: FeatureBank,
    judge: Judge,
    captioner: Option<&'a Captioner>,
    /// With its own features. It writes the replacements, in place of the small model.
    mentor: Option<(Mentor, FeatureBank)>,
    threshold: f64,
}

impl<'a> Basis<'a> {
    fn recipe(self) -> Result<(Recipe, Option<&'a Captioner>)> {
        let (mut recipe, captioner) = match self {
            Basis::Run(captioner) if captioner.run.task().is_some_and(|task| !task.writes_captions()) => {
                return Err(Error::Usage("that run was fine-tuned to answer; give the run that it came from".into()));
            }
            Basis::Run(captioner) => {
                (Recipe { features: captioner.features(), ..captioner.run.recipe.clone() }, Some(captioner))
            }
            Basis::Siglip(source) => {
                let mut recipe = Recipe::load("default", &[])?;
                recipe.coherence.signals = vec![Signal::Siglip];
                recipe.features.extractor = source.map_or(recipe.features.extractor, String::from);
                (recipe, None)
            }
        };
        // Decisions need a threshold, which a raw cosine does not have.
        recipe.coherence.calibrate = true;
        recipe.check_coherence()?;
        Ok((recipe, captioner))
    }
}

impl<'a> Cleaner<'a> {
    fn open(
        context: &Context,
        recipe: &Recipe,
        captioner: Option<&'a Captioner>,
        mut bank: FeatureBank,
        threshold: f64,
    ) -> Result<Self> {
        let mut judge = Judge::open(context, &recipe.coherence, bank.spec())?;
        let mut mentor = None;
        if let Some(captioner) = captioner {
            if captioner.mentor.is_some() {
                let own = FeatureBank::open(context, &Mentor::features(context, &captioner.extractor)?)?;
                mentor = captioner.load_mentor(context, &own)?.zip(Some(own));
            }
            let pairs = calibration_set::load(&captioner.run, &mut bank)?;
            let captions = write(context, &bank, captioner, &captioner.model, &calibration_set::images(&pairs))?;
            let witnesses: Vec<String> = captions.into_iter().map(|caption| caption.text).collect();
            judge.calibrate(context, &bank, teacher(captioner), &pairs, &witnesses)?;
        }
        Ok(Self { bank, judge, captioner, mentor, threshold })
    }

    fn clean(&mut self, context: &Context, records: &[Captioned]) -> Result<Vec<CleanLine>> {
        let readable: Vec<_> = records.iter().filter_map(|(record, key)| Some((*key.as_ref().ok()?, record))).collect();
        self.bank.compute(
            context,
            &self.bank.missing(readable.iter().map(|&(key, record)| (key, &record.image))),
            drop,
        )?;
        let keys: Vec<ContentKey> = readable.iter().map(|&(key, _)| key).collect();
        let captions = self
            .captioner
            .map(|captioner| write(context, &self.bank, captioner, &captioner.model, &keys))
            .transpose()?;
        let own: HashMap<ContentKey, Caption> = keys.into_iter().zip(captions.into_iter().flatten()).collect();
        let claim = |image: ContentKey, text| Claim {
            image,
            text,
            witness: own.get(&image).map_or("", |caption| &caption.text),
        };

        let claims: Vec<Claim> = readable
            .iter()
            .flat_map(|&(key, record)| record.texts.iter().map(move |text| claim(key, &text.text)))
            .collect();
        let teacher = self.captioner.map(teacher);
        let scores = self.judge.score(context, &self.bank, teacher, &claims, drop)?;
        let failed = claims.iter().zip(&scores).filter(|&(_, &score)| score < self.threshold);
        let failed: HashSet<ContentKey> = failed.map(|(claim, _)| claim.image).collect();
        let mut written = own.clone();
        if let Some(((mentor, bank), captioner)) = self.mentor.as_mut().zip(self.captioner) {
            let images = Vec::from_iter(
                readable.iter().filter(|(key, _)| failed.contains(key)).map(|&(key, record)| (key, &record.image)),
            );
            bank.compute(context, &bank.missing(images.iter().copied()), drop)?;
            let keys: Vec<ContentKey> = images.iter().map(|&(key, _)| key).collect();
            written = keys.iter().copied().zip(write(context, bank, captioner, mentor, &keys)?).collect();
        }
        let offers = written.iter().filter(|(image, caption)| failed.contains(image) && !caption.cut_short);
        let offers: Vec<Claim> = offers.map(|(&image, caption)| claim(image, &caption.text)).collect();
        let fits = self.judge.fit_alone(context, &self.bank, &offers)?;
        let accepted = offers.iter().zip(fits).filter(|(_, fit)| fit.is_none_or(|fit| fit >= self.threshold));
        let replacements: HashMap<ContentKey, &str> = accepted.map(|(offer, _)| (offer.image, offer.text)).collect();

        let mut scores = scores.into_iter();
        let texts = records.iter().flat_map(|(record, key)| record.texts.iter().map(move |text| (record, key, text)));
        let lines = texts.map(|(record, key, Text { text, style, .. })| {
            let score = key.as_ref().ok().and_then(|_| scores.next());
            let replacement = key.as_ref().ok().and_then(|key| replacements.get(key)).zip(teacher);
            let (action, caption, style) = match replacement {
                _ if score.is_some_and(|score| score >= self.threshold) => {
                    (Action::Keep, Some(text.clone()), style.as_str())
                }
                Some((caption, teacher)) => (Action::Replace, Some(caption.to_string()), teacher.style),
                None => (Action::Drop, None, style.as_str()),
            };
            let (image, id) = (record.image.path.display().to_string(), record.id.clone());
            let reason = key.as_ref().err().map(|rejection| rejection.reason.clone());
            CleanLine { image, id, original: text.clone(), score, action, caption, style: style.into(), reason }
        });
        Ok(lines.collect())
    }
}

fn teacher(captioner: &Captioner) -> Teacher<'_> {
    Teacher { model: &captioner.model, style: captioner.run.style() }
}

/// One caption for each image, written as in the run's validation.
fn write(
    context: &Context,
    bank: &FeatureBank,
    captioner: &Captioner,
    model: &dyn Author,
    images: &[ContentKey],
) -> Result<Vec<Caption>> {
    Ok(captioner.default_request().writer(context, model).write(bank, images, drop)?.into_iter().flatten().collect())
}
