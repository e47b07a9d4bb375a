use limn::objective::codistill::{Blend, Frozen, Stream, add_losses};
use limn::text::Sentence;
use limn_engine::Device;
use serde::Deserialize;

use crate::ucm::Case;

#[derive(Deserialize)]
struct Inputs {
    stream: Stream,
    features: Vec<f32>,
    samples: Vec<Sample>,
    label_smoothing: f32,
}

#[derive(Deserialize)]
struct Sample {
    image: usize,
    coherence: f32,
    label: Vec<usize>,
    prefix: Vec<usize>,
}

/// Returns the number of weights without a gradient.
fn check_stream(name: &str) -> usize {
    let case = Case::load(name);
    let Inputs { stream, features, samples, label_smoothing } = serde_json::from_value(case.json.clone()).unwrap();
    let mut frozen = case.model.clone();
    case.file.load_saved("frozen.", &mut frozen.params).unwrap();
    let blends = samples.into_iter().map(|sample| {
        (
            sample.image,
            Blend::new(stream, sample.coherence, Sentence { tokens: sample.label.into(), answer: None }, sample.prefix),
        )
    });
    let blends: Vec<_> = blends.collect();
    let texts: Vec<_> = blends.iter().map(|(image, blend)| (*image, blend)).collect();
    let device = Device::f32();
    case.check(&device, 1e-4, |tape| {
        let frozen = Frozen { device: &device, model: &frozen, features: &features };
        add_losses(&case.model, tape, &case.model.look(tape, &features), frozen, &texts, label_smoothing)
    })
}

#[test]
fn the_denoising_stream_of_the_plain_transformer_matches_the_twin() {
    assert_eq!(check_stream("denoising"), 0);
}

#[test]
fn the_diversity_stream_of_ucm_matches_the_twin() {
    assert!(check_stream("diversity") > 0, "the streams' own loss leaves UCM's two-way heads alone");
}
