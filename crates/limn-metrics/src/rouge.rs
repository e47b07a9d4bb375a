//! ROUGE-L of one image.

use crate::caption::Caption;

/// How much more recall weighs than precision.
const BETA: f64 = 1.2;

/// The F-score, from 0 to 1, of the best precision and the best recall, which may come from different references.
pub fn rouge_l(candidate: &Caption, references: &[Caption]) -> f64 {
    let candidate = tokens_or_blank(candidate);
    let (mut precision, mut recall) = (0.0_f64, 0.0_f64);
    for reference in references.iter().map(tokens_or_blank) {
        let common = longest_common_subsequence(candidate, reference) as f64;
        precision = precision.max(common / candidate.len() as f64);
        recall = recall.max(common / reference.len() as f64);
    }
    if precision == 0.0 {
        return 0.0;
    }
    (1.0 + BETA * BETA) * precision * recall / (recall + BETA * BETA * precision)
}

/// pycocoevalcap reads an empty caption as one token that only another empty caption matches.
fn tokens_or_blank(caption: &Caption) -> &[u32] {
    if caption.tokens.is_empty() { &[0] } else { &caption.tokens }
}

fn longest_common_subsequence(left: &[u32], right: &[u32]) -> u32 {
    let mut row = vec![0; right.len()];
    for a in left {
        let (mut diagonal, mut previous) = (0, 0);
        for (cell, b) in row.iter_mut().zip(right) {
            previous = if a == b { diagonal + 1 } else { previous.max(*cell) };
            diagonal = std::mem::replace(cell, previous);
        }
    }
    row.last().copied().unwrap_or(0)
}
