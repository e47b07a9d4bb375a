//! limn against PyTorch, on the fixtures that `reference/make_fixtures.py` writes.

mod codistill;
mod lxmert;
mod mentor;
mod pretrained;
mod ucm;

use std::path::PathBuf;

use limn::features::{ExtractorSpec, Layout};
use limn::model::{Architecture, Model};
use limn::nn::weights::WeightFile;

/// `LIMN_FIXTURES` names a folder of freshly written fixtures, in place of the committed ones.
fn fixture(name: &str) -> PathBuf {
    let committed = || PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
    std::env::var_os("LIMN_FIXTURES").map_or_else(committed, PathBuf::from).join(name)
}

/// A model with the fixtures' twelve tokens and three answers.
fn untrained(architecture: Architecture, layout: Layout) -> Model {
    let vocabulary = serde_json::json!({
        "styles": ["caption", "question"],
        "pieces": ["a", "b", "c", "d", "e", "f"],
        "answers": ["x", "y", "z"],
        "closings": [],
        "longest": 6,
    });
    let extractor = ExtractorSpec { source: String::new(), identity: String::new(), layout };
    Model::new(architecture, serde_json::from_value(vocabulary).unwrap(), extractor, 0)
}

fn read(file: &WeightFile, name: &str, len: usize) -> Vec<f32> {
    let mut values = vec![0.0; len];
    file.read(name, &mut values).unwrap();
    values
}

/// The length of the difference, as a share of the length of `expected`.
fn relative_error(actual: &[f32], expected: &[f32]) -> f32 {
    assert_eq!(actual.len(), expected.len());
    let difference: f32 = actual.iter().zip(expected).map(|(a, b)| (a - b).powi(2)).sum();
    (difference / expected.iter().map(|value| value * value).sum::<f32>()).sqrt()
}
