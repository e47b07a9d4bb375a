//! Keeping, replacing or dropping each caption of a few records.

use std::collections::{HashMap, HashSet};

use limn_data::{ContentKey, Id, Record, Rejection, Text};
use serde::{Deserialize, Serialize};

use crate::coherence::{Claim, Judge, Teacher};
use crate::context::Context;
use crate::error::Result;
use crate::features::FeatureBank;
use crate::generate::{Author, Caption};
use crate::model::Mentor;
use crate::pipeline::calibration_set;
use crate::pipeline::caption::Captioner;
use crate::recipe::Recipe;

/// What is done with a caption.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Keep,
    Replace,
    Drop,
}

/// What became of one caption. As a JSON line it is also a manifest line.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CleanLine {
    /// Absolute, so that the line reads back from wherever it is saved.
    pub image: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<Id>,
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

/// A record's captions, and its image's key or why it has none.
pub type Captioned = (Record, Result<ContentKey, Rejection>);

pub struct Cleaner<'a> {
    pub bank: FeatureBank,
    judge: Judge,
    captioner: Option<&'a Captioner>,
    /// With its own features. It writes the replacements, in place of the small model.
    mentor: Option<(Mentor, FeatureBank)>,
    threshold: f64,
}

impl<'a> Cleaner<'a> {
    pub fn open(
        context: &Context,
        recipe: &Recipe,
        captioner: Option<&'a Captioner>,
        mut bank: FeatureBank,
        threshold: f64,
        first_texts: Vec<&str>,
    ) -> Result<Self> {
        let judge = calibrated_judge(context, recipe, captioner, &mut bank, first_texts)?;
        let mut mentor = None;
        if let Some(captioner) = captioner.filter(|captioner| captioner.mentor.is_some()) {
            let own = FeatureBank::open(context, &Mentor::features(context, &captioner.extractor)?)?;
            mentor = captioner.load_mentor(context, &own)?.zip(Some(own));
        }
        Ok(Self { bank, judge, captioner, mentor, threshold })
    }

    pub fn clean(&mut self, context: &Context, records: &[Captioned]) -> Result<Vec<CleanLine>> {
        let readable: Vec<_> = records.iter().filter_map(|(record, key)| Some((*key.as_ref().ok()?, record))).collect();
        self.bank.compute(
            context,
            &self.bank.missing(readable.iter().map(|&(key, record)| (key, &record.image))),
            drop,
        )?;
        let keys: Vec<ContentKey> = readable.iter().map(|&(key, _)| key).collect();
        let captions = self
            .captioner
            .map(|captioner| own_captions(context, &self.bank, captioner, &captioner.model, &keys))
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
        let scores = self.judge.score(context, &self.bank, teacher, &claims, |_| context.pulse())?;
        let failed = claims.iter().zip(&scores).filter(|&(_, &score)| score < self.threshold);
        let failed: HashSet<ContentKey> = failed.map(|(claim, _)| claim.image).collect();
        let mut by_mentor: Option<HashMap<ContentKey, Caption>> = None;
        if let Some(((mentor, bank), captioner)) = self.mentor.as_mut().zip(self.captioner) {
            let images = Vec::from_iter(
                readable.iter().filter(|(key, _)| failed.contains(key)).map(|&(key, record)| (key, &record.image)),
            );
            bank.compute(context, &bank.missing(images.iter().copied()), drop)?;
            let keys: Vec<ContentKey> = images.iter().map(|&(key, _)| key).collect();
            by_mentor =
                Some(keys.iter().copied().zip(own_captions(context, bank, captioner, mentor, &keys)?).collect());
        }
        let written = by_mentor.as_ref().unwrap_or(&own);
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
                _ if score.is_some_and(|score| score >= self.threshold) => (Action::Keep, Some(text.clone()), &**style),
                Some((caption, teacher)) => (Action::Replace, Some(caption.to_string()), teacher.style),
                None => (Action::Drop, None, &**style),
            };
            let (image, id) = (record.image.path.display().to_string(), record.id.clone());
            let reason = key.as_ref().err().map(|rejection| rejection.reason.clone());
            CleanLine { image, id, original: text.clone(), score, action, caption, style: style.into(), reason }
        });
        Ok(lines.collect())
    }
}

/// With a run, it is calibrated on that run's validation pairs, whose features go into `bank`.
pub fn calibrated_judge(
    context: &Context,
    recipe: &Recipe,
    captioner: Option<&Captioner>,
    bank: &mut FeatureBank,
    first_texts: Vec<&str>,
) -> Result<Judge> {
    let pairs = captioner.map(|captioner| calibration_set::load(&captioner.run, bank)).transpose()?.unwrap_or_default();
    let samples = [first_texts, pairs.iter().map(|pair| &*pair.text).collect()].map(Vec::into_iter);
    let mut judge = Judge::open(context, &recipe.coherence, bank.spec(), samples, captioner.is_some())?;
    if let Some(captioner) = captioner {
        let captions = own_captions(context, bank, captioner, &captioner.model, &calibration_set::images(&pairs))?;
        let witnesses: Vec<String> = captions.into_iter().map(|caption| caption.text).collect();
        judge.calibrate(context, bank, teacher(captioner), &pairs, &witnesses)?;
    }
    Ok(judge)
}

pub fn teacher(captioner: &Captioner) -> Teacher<'_> {
    Teacher { model: &captioner.model, style: captioner.run.style() }
}

/// One caption for each image, written as in the run's validation.
pub fn own_captions(
    context: &Context,
    bank: &FeatureBank,
    captioner: &Captioner,
    model: &dyn Author,
    images: &[ContentKey],
) -> Result<Vec<Caption>> {
    Ok(captioner.default_request().writer(context, model).write(bank, images, drop)?.into_iter().flatten().collect())
}
