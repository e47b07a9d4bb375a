//! `limn clean`: a score and a decision for every caption, a few hundred records at a time.

mod cleaner;

use std::path::Path;

use limn_data::{Rejection, Source, split};

pub use self::cleaner::{Action, CleanLine};
use self::cleaner::{Captioned, Cleaner};
pub(super) use self::cleaner::{calibrated_judge, own_captions, teacher};
use super::caption::Captioner;
use super::inspection::{Depth, inspect, local_bank, open_bank};
use super::journal::Journal;
use super::photos::{self, Contents, is_caption};
use crate::coherence::Signal;
use crate::context::{Context, Event};
use crate::error::{Error, Result};
use crate::features::FeatureBank;
use crate::recipe::{Recipe, within};

const RECORDS_AT_ONCE: usize = 256;

/// How many captions met each [`Action`].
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

impl<'a> Basis<'a> {
    pub(super) fn recipe(self) -> Result<(Recipe, Option<&'a Captioner>)> {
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

/// Gives `each` a line for every caption of `source`, in order. A caption that scores below `threshold` is replaced
/// by the run's own if that reaches it, and is otherwise dropped.
pub fn clean(
    context: &Context,
    source: &Path,
    basis: Basis,
    threshold: f64,
    journal: &mut Journal,
    mut each: impl FnMut(CleanLine) -> Result<()>,
) -> Result<CleanReport> {
    within("--threshold", threshold, -1e6..=1e6)?;
    // A pipe can be read only once, so its length stays unknown.
    let total = if source.is_file() { Source::open_split(source, &context.reading, split::ALL)?.count() } else { 0 };
    let mut items = photos::open(context, source, split::ALL)?;
    let (recipe, captioner) = basis.recipe()?;
    let trained_on = captioner.map(|captioner| &captioner.model.extractor);
    let mut bank = local_bank(context, &recipe.features, trained_on)?;
    let mut chunk = Chunk::read(context, &mut items, bank.as_mut())?;
    // One share of a source may well be empty.
    let no_captions = || match context.reading.shard {
        Some(_) => Ok(CleanReport::default()),
        None => Err(Error::file(source, "it has no captions; name their column with --column caption=NAME")),
    };
    if chunk.items < RECORDS_AT_ONCE && chunk.records.is_empty() && chunk.rejected.is_empty() {
        return no_captions();
    }
    // A source that starts mostly unusable is refused before any download or calibration.
    let usable = vec![(); chunk.items - chunk.rejected.len()];
    Contents { path: source.to_owned(), items: usable, rejected: std::mem::take(&mut chunk.rejected) }
        .accept(context)?;

    let bank = bank.map_or_else(|| open_bank(context, &recipe.features, trained_on), Ok)?;
    let model = captioner.map(|captioner| captioner.identity(context)).transpose()?;
    let job = (model, bank.spec().identity.clone(), threshold);
    let texts = chunk.records.iter().flat_map(|(record, _)| &record.texts).map(|text| &*text.text).collect();
    let mut cleaner = Cleaner::open(context, &recipe, captioner, bank, threshold, texts)?;
    let task = context.task("cleaning", total);
    let (mut report, mut other_texts) = (CleanReport::default(), 0);
    while chunk.items > 0 {
        chunk.rejected.drain(..).for_each(|rejection| (context.observer)(Event::Rejected(rejection)));
        let paths = Vec::from_iter(chunk.records.iter().map(|(record, _)| record.image.path.to_string_lossy()));
        for line in journal.part(context, (&job, &chunk.records, paths), || cleaner.clean(context, &chunk.records))? {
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
    if captioner.is_none() && report.dropped > report.kept {
        context
            .note("most captions were dropped. SigLIP reads English; for another language, give a --run trained on it");
    }
    if report.kept + report.replaced + report.dropped == 0 { no_captions() } else { Ok(report) }
}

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
        let keys = inspect(
            context,
            &Vec::from_iter(records.iter().map(|record| &record.image)),
            bank,
            Depth::Extract,
            |_| context.pulse(),
        )?;
        chunk.rejected.extend(keys.iter().filter_map(|key| key.clone().err()));
        Ok(Self { records: records.into_iter().zip(keys).collect(), ..chunk })
    }
}
