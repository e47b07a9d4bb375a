//! Caption scores that agree with pycocoevalcap: BLEU, ROUGE-L and CIDEr-D on Penn Treebank tokens. Also VQA's accuracy.
//!
//! ```
//! use limn_metrics::References;
//!
//! let references = References::new(&[vec!["The cat sat on the mat."]]);
//! let scores = references.score(&["the cat was sat on the mat"]);
//! assert_eq!(format!("{:.3} {:.3}", scores.bleu[3], scores.rouge_l), "48.892 93.606");
//! ```

mod bleu;
mod bootstrap;
mod caption;
mod cider;
mod fluency;
mod gram_map;
mod references;
mod rouge;
mod spacing;
mod tokenize;
mod vqa;

pub use bootstrap::{Interval, paired_bootstrap};
pub use fluency::{Fluency, is_bad_ending};
pub use references::{References, Reward, Scores};
pub use spacing::is_unspaced;
pub use tokenize::tokenize;
pub use vqa::{vqa_accuracy, vqa_credit};
