//! Coherence: how far a text is believed to describe its image (Dognin et al., "semantic coherence weighting").

mod calibration;
mod signals;

use std::collections::HashSet;

use limn_data::ContentKey;
use serde::{Deserialize, Serialize};

use self::calibration::{Calibration, spreads};
use self::signals::Meter;
pub use self::signals::{Claim, Settings, Signal, Teacher};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::features::{ExtractorSpec, FeatureBank};
use crate::ranks::Ranks;

/// Claims measured at once.
const BATCH: usize = 256;
/// Each calibration text is also tried on this many other images.
const SWAPS: usize = 4;
const FEWEST_CALIBRATION_TEXTS: usize = 8;
/// Added to SigLIP's logit where there is nothing to calibrate on. SigLIP was trained where one pair in tens of
/// thousands is true, so its own zero is far too strict. `docs/cleaning.md` says how this was chosen.
const SIGLIP_SHIFT: f64 = 6.0;

/// A held-out image with one of its true texts.
#[derive(Clone, Serialize, Deserialize)]
pub struct TruePair {
    pub image: ContentKey,
    pub text: String,
}

/// Scores claims. A score is the log-odds that the text belongs to the image, so 0 is the line between the two.
pub struct Judge {
    signals: Vec<Signal>,
    meters: Vec<Meter>,
    calibration: Calibration,
}

impl Judge {
    /// A judge that takes its one signal as it is, until it is [calibrated](Self::calibrate).
    /// A signal is left out if its tokenizer cannot read most of the first texts of one of `sources`.
    pub fn open<'a>(
        context: &Context,
        settings: &Settings,
        extractor: &ExtractorSpec,
        sources: impl IntoIterator<Item = impl Iterator<Item = &'a str>>,
        has_teacher: bool,
    ) -> Result<Self> {
        let mut signals = settings.signals.clone();
        signals.retain(|&signal| signal != Signal::Siglip || extractor.is_siglip());
        let lack = format!("the siglip signal needs SigLIP features, and these are from {}", extractor.source);
        match signals.len() {
            0 => return Err(Error::Usage(lack)),
            count if count < settings.signals.len() => context.note(format!("{lack}; the other signals are used")),
            _ => {}
        }
        let samples = Vec::from_iter(sources.into_iter().map(|texts| Vec::from_iter(texts.take(BATCH))));
        let mut meters = Vec::new();
        for signal in std::mem::take(&mut signals) {
            let meter = Meter::open(context, signal, settings, &extractor.source)?;
            let lost = |texts: &Vec<&str>| texts.iter().filter(|text| !meter.can_read(text)).count();
            let lack = format!("the tokenizer of the {signal:?} signal cannot read most of these texts");
            if samples.iter().all(|texts| lost(texts) * 2 <= texts.len()) {
                signals.push(signal);
                meters.push(meter);
            } else if has_teacher && settings.calibrate {
                context.note(format!("{lack}, so it is left out"));
            } else {
                return Err(Error::Input(format!("{lack}; judge them with a run that was trained on their language")));
            }
        }
        if signals.is_empty() {
            (signals, meters) = (vec![Signal::Likelihood], vec![Meter::Likelihood]);
        }
        let calibration = if signals.contains(&Signal::Siglip) {
            let weights = signals.iter().map(|&signal| f64::from(signal == Signal::Siglip)).collect();
            Calibration::Linear { weights, bias: SIGLIP_SHIFT }
        } else {
            Calibration::Raw
        };
        Ok(Self { signals, meters, calibration })
    }

    /// Forgets the last texts, and keeps the next ones off the disk.
    pub fn stay_in_memory(&mut self) {
        for meter in &mut self.meters {
            if let Meter::Fit { vectors, .. } | Meter::Likeness(vectors) = meter {
                vectors.stay_in_memory();
            }
        }
    }

    /// Whether there are enough pairs to calibrate on. Too few is an error, unless SigLIP's own scale can stand in.
    pub fn check_calibration(&self, pairs: &[TruePair]) -> Result<bool> {
        let distinct = pairs.iter().map(|pair| &pair.text).collect::<HashSet<_>>().len();
        if distinct >= FEWEST_CALIBRATION_TEXTS || self.signals.contains(&Signal::Siglip) {
            return Ok(distinct >= FEWEST_CALIBRATION_TEXTS);
        }
        Err(Error::Input(format!(
            "coherence is calibrated on at least {FEWEST_CALIBRATION_TEXTS} validation images with different texts, and there are {distinct}"
        )))
    }

    /// Fits the blend of signals and its threshold to true pairs, and to the same texts on other images.
    /// `witnesses` are the teacher's captions for the pairs' images.
    pub fn calibrate(
        &mut self,
        context: &Context,
        bank: &FeatureBank,
        teacher: Teacher,
        pairs: &[TruePair],
        witnesses: &[String],
    ) -> Result<()> {
        if !self.check_calibration(pairs)? {
            context.note("too few validation images to calibrate coherence on; SigLIP's own scale is used");
            return Ok(());
        }
        let claim = |image: usize, text: usize| Claim {
            image: pairs[image].image,
            text: &pairs[text].text,
            witness: &witnesses[image],
        };
        let own = (0..pairs.len()).map(|index| claim(index, index));
        let swaps =
            (0..pairs.len()).flat_map(|image| (1..=SWAPS).map(move |offset| (image, (image + offset) % pairs.len())));
        // A text that two images share is true of both.
        let swapped = swaps
            .filter(|&(image, text)| pairs[image].text != pairs[text].text)
            .map(|(image, text)| claim(image, text));
        let claims: Vec<Claim> = own.chain(swapped).collect();

        let task = context.task("calibrating coherence", claims.len());
        let measured = self.measure(context, bank, Some(teacher), &claims, |done| task.advance(done))?;
        let (own, swapped) = measured.split_at(pairs.len());
        for (signal, [own, swapped]) in self.signals.iter().zip(spreads(own, swapped)) {
            context
                .note(format!("coherence signal {signal:?}: {own} for true texts, {swapped} for other images' texts"));
        }
        self.calibration = Calibration::fit(own, swapped);
        Ok(())
    }

    /// `done` is told of each finished batch's size.
    pub fn score(
        &mut self,
        context: &Context,
        bank: &FeatureBank,
        teacher: Option<Teacher>,
        claims: &[Claim],
        done: impl Fn(usize),
    ) -> Result<Vec<f64>> {
        Ok(self
            .measure(context, bank, teacher, claims, done)?
            .iter()
            .map(|signals| self.calibration.log_odds(signals))
            .collect())
    }

    /// The scores of SigLIP's fit alone, where that is among the signals. It is the one signal that can judge the
    /// teacher's own caption: by the others, that is perfect.
    pub fn fit_alone(&mut self, context: &Context, bank: &FeatureBank, claims: &[Claim]) -> Result<Vec<Option<f64>>> {
        let Some(meter) = self.meters.iter_mut().find(|meter| matches!(meter, Meter::Fit { .. })) else {
            return Ok(vec![None; claims.len()]);
        };
        let logits = meter.measure(&context.device, bank, None, claims)?;
        Ok(logits.into_iter().map(|logit| Some(f64::from(logit) + SIGLIP_SHIFT)).collect())
    }

    fn measure(
        &mut self,
        context: &Context,
        bank: &FeatureBank,
        teacher: Option<Teacher>,
        claims: &[Claim],
        done: impl Fn(usize),
    ) -> Result<Vec<Vec<f32>>> {
        context.team().split(claims, |claims| {
            let mut rows = vec![Vec::new(); claims.len()];
            for (claims, rows) in claims.chunks(BATCH).zip(rows.chunks_mut(BATCH)) {
                for meter in &mut self.meters {
                    let values = meter.measure(&context.device, bank, teacher, claims)?;
                    rows.iter_mut().zip(values).for_each(|(row, value)| row.push(value));
                }
                done(claims.len() * context.team().size());
            }
            Ok(rows)
        })
    }
}

/// The paper's coherence weight, from a score.
pub fn weight(score: f64) -> f32 {
    (1.0 / (1.0 + (-score).exp())) as f32
}
