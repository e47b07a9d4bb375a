//! The range of each key, and the keys that must agree.

use std::ops::RangeBounds;

use super::{Recipe, Task, TaskSchedule};
use crate::coherence::{self, Signal};
use crate::error::{Error, Result};
use crate::generate::Decoding;
use crate::model::Kind;

impl Recipe {
    pub(super) fn check(&self) -> Result<()> {
        let Self { features, model, train, objective, codistill, self_train, mentor, scst, finetune, .. } = self;
        within("seed", self.seed, ..=i64::MAX as u64)?;
        for (key, size, largest) in [
            ("features.grid", features.grid, 32),
            ("features.regions", features.regions, 1000),
            ("model.width", model.width, 1 << 13),
            ("model.heads", model.heads, model.width),
            ("model.inner", model.inner, 1 << 15),
            ("model.cross_layers", model.cross_layers, 100),
            ("model.object_codes", model.object_codes, 1 << 14),
            ("model.attribute_codes", model.attribute_codes, 1 << 14),
            ("train.epochs", train.epochs, 1 << 20),
            ("train.batch_size", train.batch_size, 1 << 16),
            ("train.texts_per_image", train.texts_per_image, 1 << 16),
            ("train.validations", train.validations, 1 << 20),
            ("codistill.rounds", codistill.rounds, 1000),
            ("codistill.student_epochs", codistill.student_epochs, 1 << 20),
            ("codistill.teacher_epochs", codistill.teacher_epochs, 1 << 20),
            ("self_train.captions", self_train.captions, Decoding::MOST),
            ("self_train.epochs", self_train.epochs, 1 << 20),
            ("mentor.epochs", mentor.epochs, 1 << 20),
            ("mentor.batch_size", mentor.batch_size, 1 << 16),
            ("mentor.most_clean", mentor.most_clean, 1 << 30),
            ("mentor.most_labelled", mentor.most_labelled, 1 << 30),
            ("mentor.samples", mentor.samples, Decoding::MOST),
            ("mentor.top_k", mentor.top_k, Decoding::MOST),
            ("mentor.captions", mentor.captions, mentor.samples),
            ("mentor.student_epochs", mentor.student_epochs, 1 << 20),
            ("scst.most_images", scst.most_images, 1 << 30),
            ("finetune.top_k", finetune.top_k, Decoding::MOST),
        ] {
            within(key, size, 1..=largest)?;
        }
        within("scst.epochs", scst.epochs, 0..=1 << 20)?;
        within("features.size", features.size, 0..=2048)?;
        within("finetune.samples", finetune.samples, 2..=Decoding::MOST)?;
        for task in Task::ALL {
            let TaskSchedule { epochs, batch_size, learning_rate, .. } = *finetune.schedule(task);
            within(&format!("finetune.{task}.epochs"), epochs, 1..=1 << 20)?;
            within(&format!("finetune.{task}.batch_size"), batch_size, 1..=1 << 16)?;
            within(&format!("finetune.{task}.learning_rate"), learning_rate, 0.0..=1000.0)?;
        }
        within("model.text_layers", model.text_layers, 0..=100)?;
        within("model.region_layers", model.region_layers, 0..=100)?;
        within("model.max_tokens", model.max_tokens, 4..=4096)?;
        within("self_train.consensus", self_train.consensus, 0..=Decoding::MOST)?;
        within("self_train.dense", self_train.dense, 0..=Decoding::MOST)?;
        for (key, share) in [
            ("model.dropout", model.dropout),
            ("model.feature_dropout", model.feature_dropout),
            ("train.warmup", train.warmup),
            ("objective.label_smoothing", objective.label_smoothing),
            ("objective.word_mask", objective.word_mask),
            ("objective.region_mask", objective.region_mask),
            ("objective.mismatch", objective.mismatch),
            ("codistill.labelled_share", codistill.labelled_share),
            ("self_train.region_mask", self_train.region_mask),
            ("self_train.min_confidence", self_train.min_confidence),
            ("finetune.region_mask", finetune.region_mask),
            ("mentor.labelled_share", mentor.labelled_share),
            ("self_train.labelled_share", self_train.labelled_share),
        ] {
            within(key, share, 0.0..=0.99)?;
        }
        within("objective.two_way_share", objective.two_way_share, 0.0..=1.0)?;
        let weights = &objective.weights;
        for (key, amount) in [
            ("train.learning_rate", train.learning_rate),
            ("train.weight_decay", train.weight_decay),
            ("finetune.answer_fit", finetune.answer_fit),
            ("codistill.learning_rate", codistill.learning_rate),
            ("codistill.distill_weight", codistill.distill_weight),
            ("self_train.learning_rate", self_train.learning_rate),
            ("mentor.learning_rate", mentor.learning_rate),
            ("scst.learning_rate", scst.learning_rate),
            ("objective.weights.masked_words", weights.masked_words),
            ("objective.weights.matching", weights.matching),
            ("objective.weights.answer", weights.answer),
            ("objective.weights.objects", weights.objects),
            ("objective.weights.attributes", weights.attributes),
            ("objective.weights.features", weights.features),
        ] {
            within(key, amount, 0.0..=1000.0)?;
        }
        within("train.clip_norm", train.clip_norm, 1e-6..)?;
        if !model.width.is_multiple_of(model.heads) {
            return Err(Error::Usage(format!(
                "model.heads ({}) must divide model.width ({})",
                model.heads, model.width
            )));
        }
        if model.kind == Kind::Transformer && (model.regions_read_text || !objective.one_way) {
            let needs = "model.regions_read_text=false and objective.one_way=true";
            return Err(Error::Usage(format!("model.kind=transformer needs {needs}")));
        }
        if !objective.one_way && objective.two_way_share == 0.0 {
            return Err(Error::Usage("objective.one_way=false needs an objective.two_way_share above 0".into()));
        }
        check_decoding("decode.", &self.decode)?;
        check_decoding("self_train.decode.", &self_train.decode)
    }

    /// Kept apart from the other checks, as only noisy text needs a coherence.
    pub(crate) fn check_coherence(&self) -> Result<()> {
        let coherence::Settings { signals, calibrate, .. } = &self.coherence;
        let problem = if signals.is_empty() {
            "coherence.signals is empty"
        } else if !calibrate && !matches!(signals[..], [Signal::Bert | Signal::Minilm]) {
            "coherence.calibrate=false needs one signal that is a cosine of two texts: bert or minilm"
        } else {
            return Ok(());
        };
        Err(Error::Usage(problem.into()))
    }
}

pub(crate) fn check_decoding(prefix: &str, decoding: &Decoding) -> Result<()> {
    within(&format!("{prefix}beam"), decoding.beam, 1..=Decoding::MOST)?;
    within(&format!("{prefix}top_k"), decoding.top_k, 0..=Decoding::MOST)?;
    within(&format!("{prefix}region_mask"), decoding.region_mask, 0.0..=0.99)?;
    within(&format!("{prefix}length_penalty"), decoding.length_penalty, 0.0..=10.0)
}

pub(crate) fn within<T: PartialOrd + std::fmt::Debug>(
    key: &str,
    value: T,
    range: impl RangeBounds<T> + std::fmt::Debug,
) -> Result<()> {
    if range.contains(&value) {
        Ok(())
    } else {
        Err(Error::Usage(format!("{key} is {value:?} and must be in {range:?}")))
    }
}
