//! Small inputs that unit tests share.

use limn_data::Text;
use proptest::test_runner::{Config, RngSeed};
use rand::Rng;

use crate::Recipe;
use crate::features::{ExtractorSpec, Layout, Regions};
use crate::model::{Architecture, Model};
use crate::text::{Pieces, Vocabulary};

pub const LAYOUT: Layout = Layout { kind: Regions::Grid(2), width: 6 };

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub fn text(text: &str, style: &str) -> Text {
    Text::new(text, style)
}

pub fn vocabulary() -> Vocabulary {
    let caption = text("a dog runs with the red ball in a park near two old men .", "caption");
    let question = Text { answer: Some("red".into()), ..text("what colour ?", "question") };
    Vocabulary::build(&Pieces::none(), &[&caption, &question], &[], None)
}

/// An untrained model whose weights are large enough for every input to matter.
pub fn model(seed: u64) -> Model {
    model_with(seed, false)
}

pub fn model_with(seed: u64, regions_read_text: bool) -> Model {
    let sizes = Architecture { regions_read_text, ..Recipe::load("default", &[]).unwrap().model };
    let architecture = Architecture { width: 16, heads: 2, inner: 24, object_codes: 4, attribute_codes: 3, ..sizes };
    let extractor = ExtractorSpec { source: "none".into(), identity: "none".into(), layout: LAYOUT };
    let mut model = Model::new(architecture, vocabulary(), extractor, seed);
    let mut random = crate::seed::stream(seed, "test weights");
    for id in model.params.ids() {
        model.params.values_mut(id).iter_mut().for_each(|value| *value += random.random_range(-0.5..0.5));
    }
    model
}

pub fn features(images: usize, seed: u64) -> Vec<f32> {
    let mut random = crate::seed::stream(seed, "test features");
    (0..images * LAYOUT.values()).map(|_| random.random_range(-1.0..1.0)).collect()
}
