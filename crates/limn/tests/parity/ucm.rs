use std::collections::BTreeMap;

use limn::Recipe;
use limn::features::Layout;
use limn::model::Model;
use limn::nn::weights::WeightFile;
use limn::objective::Losses;
use limn::objective::pretrain::{Batch, Settings, add_losses};
use limn_engine::{Device, Tape};
use serde_json::{Value, from_value, json};

use crate::{fixture, read, relative_error, untrained};

/// A model with the twin's weights, and what the twin computed with it.
pub struct Case {
    pub model: Model,
    pub json: Value,
    pub file: WeightFile,
}

impl Case {
    pub fn load(name: &str) -> Self {
        let json: Value = serde_json::from_slice(&std::fs::read(fixture(&format!("{name}.json"))).unwrap()).unwrap();
        let mut sizes = json["sizes"].clone();
        (sizes["dropout"], sizes["feature_dropout"]) = (json!(0), json!(0));
        sizes["standardise"] = json!(false);
        let layout: Layout = from_value(json!({ "grid": sizes["grid"], "width": sizes["feature_width"] })).unwrap();
        let mut model = untrained(from_value(sizes).unwrap(), layout);
        let file = WeightFile::open(&fixture(&format!("{name}.safetensors"))).unwrap();
        file.load_saved("", &mut model.params).unwrap();
        Self { model, json, file }
    }

    /// Checks every loss, and that the same weights get the same gradients. Returns the number that got none.
    pub fn check(&self, device: &Device, tolerance: f32, add_losses: impl FnOnce(&Tape) -> Losses) -> usize {
        let params = &self.model.params;
        let tape = Tape::training(device, params, 0);
        let losses = add_losses(&tape);
        let expected: BTreeMap<String, f32> = from_value(self.json["losses"].clone()).unwrap();
        assert!(losses.keys().eq(expected.keys()), "{losses:?}");
        for (name, loss) in losses {
            assert!(relative_error(&[loss], &[expected[name]]) < tolerance, "{name}: {loss} is not {}", expected[name]);
        }
        let gradients = tape.backward();
        for id in params.ids() {
            let name = format!("gradient.{}", params.name(id));
            assert_eq!(gradients.get(id).is_some(), self.file.contains(&name), "{name}");
            if let Some(gradient) = gradients.get(id) {
                let error = relative_error(gradient, &read(&self.file, &name, gradient.len()));
                assert!(error < tolerance, "{name} is off by {error}");
            }
        }
        params.ids().filter(|&id| gradients.get(id).is_none()).count()
    }
}

fn pretraining(name: &str) -> (Case, Batch, Settings) {
    let case = Case::load(name);
    let settings = Settings {
        label_smoothing: from_value(case.json["label_smoothing"].clone()).unwrap(),
        weights: from_value(case.json["weights"].clone()).unwrap(),
        ..Recipe::load("default", &[]).unwrap().objective
    };
    let batch = from_value(case.json["batch"].clone()).unwrap();
    (case, batch, settings)
}

#[test]
fn every_loss_and_every_weights_gradient_matches_the_twin() {
    for name in ["ucm-pre", "ucm-paper"] {
        let (case, batch, settings) = pretraining(name);
        for (device, tolerance) in [(Device::f32(), 1e-4), (Device::baseline(), 1e-4), (Device::fastest(), 0.1)] {
            let untouched = case.check(&device, tolerance, |tape| add_losses(&case.model, tape, &batch, &settings));
            assert_eq!(untouched, 0);
        }
    }
}

#[test]
fn a_loss_without_targets_is_left_out() {
    let (case, mut batch, settings) = pretraining("ucm-pre");
    batch.hidden_regions.clear();
    batch.two_way.retain(|pair| pair.hidden.is_empty() && pair.answer.is_none());
    let device = Device::fastest();
    let tape = Tape::training(&device, &case.model.params, 0);
    assert!(add_losses(&case.model, &tape, &batch, &settings).into_keys().eq(["matching", "words"]));
    let gradients = tape.backward();
    assert!(case.model.params.ids().filter_map(|id| gradients.get(id)).flatten().all(|value| value.is_finite()));
}
