//! Answers' accuracy, each by the rule of the benchmark that its question came from.

use std::collections::{BTreeMap, HashMap};

use limn_data::{Grading, Id, Record};
use serde::{Deserialize, Serialize};

use crate::text::plain_answer;

/// Percentages.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Accuracy {
    pub count: usize,
    pub accuracy: f64,
    /// For each of VQA's answer types, or GQA's binary and open questions.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub by_kind: BTreeMap<String, f64>,
    /// NLVR2's, or GQA's where every entailed question was answered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub consistency: Option<f64>,
}

/// GQA's unbalanced questions count only towards consistency.
pub fn is_scored(record: &Record) -> bool {
    !matches!(grading(record), Some(Grading::Gqa { balanced: false, .. }))
}

/// Each record has one text, with an answer. Also gives each scored question's own percentage.
pub fn mark(answered: &[(&Record, &str)]) -> (Accuracy, Vec<f64>) {
    let credits: Vec<(&Record, f64)> =
        answered.iter().map(|&(record, answer)| (record, 100.0 * credit(record, answer))).collect();
    let (mut scored, mut kinds) = (Vec::new(), BTreeMap::<String, Vec<f64>>::new());
    for &(record, credit) in credits.iter().filter(|(record, _)| is_scored(record)) {
        scored.push(credit);
        let kind = match grading(record) {
            Some(Grading::Votes { kind, .. }) => kind.as_deref(),
            Some(Grading::Gqa { open, .. }) => open.map(|open| if open { "open" } else { "binary" }),
            None => None,
        };
        kind.into_iter().for_each(|kind| kinds.entry(kind.into()).or_default().push(credit));
    }
    let by_kind = kinds.into_iter().filter_map(|(kind, credits)| Some((kind, mean(&credits)?))).collect();
    let consistency = pair_consistency(&credits).or_else(|| entailment_consistency(&credits));
    (Accuracy { count: scored.len(), accuracy: mean(&scored).unwrap_or_default(), by_kind, consistency }, scored)
}

fn grading(record: &Record) -> Option<&Grading> {
    record.texts.first()?.grading.as_deref()
}

fn credit(record: &Record, answer: &str) -> f64 {
    let truth = record.texts[0].answer.as_deref().unwrap_or_default();
    match grading(record) {
        Some(Grading::Votes { votes, .. }) => limn_metrics::vqa_accuracy(answer, votes),
        Some(Grading::Gqa { .. }) => f64::from(answer == truth),
        None => f64::from(plain_answer(answer) == plain_answer(truth)),
    }
}

/// The share of NLVR2's sentences that are judged rightly with every pair of images.
fn pair_consistency(credits: &[(&Record, f64)]) -> Option<f64> {
    let mut sentences: BTreeMap<[&str; 3], f64> = BTreeMap::new();
    for &(record, credit) in credits {
        let Id::Text(identifier) = record.second_image.as_ref().and(record.id.as_ref())? else { return None };
        let [split, set, _, sentence] = identifier.split('-').collect::<Vec<_>>()[..] else { return None };
        sentences.entry([split, set, sentence]).and_modify(|worst| *worst = worst.min(credit)).or_insert(credit);
    }
    mean(&sentences.into_values().collect::<Vec<_>>())
}

/// Over GQA's rightly answered questions, the accuracy on those that each entails.
fn entailment_consistency(credits: &[(&Record, f64)]) -> Option<f64> {
    let by_id: HashMap<String, f64> =
        credits.iter().filter_map(|(record, credit)| Some((record.id.as_ref()?.to_string(), *credit))).collect();
    let mut shares = Vec::new();
    for &(record, credit) in credits {
        let Some(Grading::Gqa { entailed, .. }) = grading(record) else { return None };
        let others: Vec<f64> = entailed.iter().map(|id| by_id.get(id).copied()).collect::<Option<_>>()?;
        shares.extend(mean(&others).filter(|_| credit > 0.0));
    }
    mean(&shares)
}

fn mean(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}
