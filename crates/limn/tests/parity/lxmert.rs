use limn::features::{Detection, Layout, Regions};
use limn::model::{Model, Prompt, Start};
use limn::nn::weights::WeightFile;
use limn::objective::masking::Pair;
use limn::objective::pretrain::{Batch, add_losses};
use limn::text::Pieces;
use limn::{Context, Recipe};
use limn_engine::{Device, Tape};
use serde::Deserialize;

use crate::{fixture, read, relative_error, untrained};

const LAYOUT: Layout = Layout { kind: Regions::Detected { count: 5, objects: 4, attributes: 3 }, width: 6 };

fn recipe(settings: &str) -> Recipe {
    let sizes = "model.width=8 model.heads=2 model.inner=12 model.text_layers=2 model.region_layers=1 \
        model.cross_layers=2 model.max_tokens=12 model.dropout=0 objective.one_way=false";
    let settings: Vec<String> = sizes.split_whitespace().chain(settings.split_whitespace()).map(String::from).collect();
    Recipe::load("ucm-paper", &settings).unwrap()
}

/// A model with the same tokens and answers as the checkpoint, in another order.
fn imported(folder: &str, recipe: &Recipe) -> limn::Result<Model> {
    let mut model = untrained(recipe.model.clone(), LAYOUT);
    let pieces = Pieces::read(&fixture(folder.split('/').next().unwrap()).join("vocab.txt"))?;
    let source = fixture(folder).display().to_string();
    Start::open(&Context::quiet("unused".into()), &source, &recipe.model, LAYOUT, &pieces)?.copy_into(&mut model)?;
    Ok(model)
}

/// Our number for one of the checkpoint's tokens.
fn token(model: &Model, name: &str) -> usize {
    let name = name.replace("[unused0]", "[CND caption]").replace("[unused1]", "[CND question]");
    model.vocabulary.tokens().iter().position(|token| *token == name).unwrap()
}

fn batch(model: &Model, expected: &WeightFile) -> Batch {
    type Text = (String, std::collections::BTreeMap<usize, String>, bool, Option<String>);
    #[derive(Deserialize)]
    struct Inputs {
        texts: Vec<Text>,
        hidden_regions: Vec<usize>,
    }
    let Inputs { texts, hidden_regions } =
        serde_json::from_slice(&std::fs::read(fixture("lxmert/batch.json")).unwrap()).unwrap();
    let pairs = texts.iter().enumerate().map(|(image, (text, hidden, matched, answer))| Pair {
        image,
        tokens: text.split(' ').map(|name| token(model, name)).collect(),
        hidden: hidden.iter().map(|(&position, name)| (position, token(model, name))).collect(),
        matched: *matched,
        answer: answer.as_ref().and_then(|answer| model.vocabulary.answer(answer)),
    });
    let features = read(expected, "rows", texts.len() * LAYOUT.values());
    let labels = hidden_regions.iter().map(|row| Detection::of(&features[row * LAYOUT.row()..][..LAYOUT.row()]));
    let (objects, attributes) = labels.map(|found| (found.object, found.attribute)).unzip();
    let hidden_features = read(expected, "targets", hidden_regions.len() * LAYOUT.width);
    Batch {
        features,
        hidden_regions,
        objects,
        attributes,
        hidden_features,
        one_way: Vec::new(),
        two_way: pairs.collect(),
    }
}

#[test]
fn the_two_way_branch_gives_lxmerts_outputs_with_either_region_input() {
    let (expected, device) = (WeightFile::open(&fixture("lxmert/expected.safetensors")).unwrap(), Device::f32());
    for input in ["lxmert", "paper"] {
        let model = imported("lxmert", &recipe(&format!("model.region_input={input}"))).unwrap();
        let (batch, tape) = (batch(&model, &expected), &Tape::inference(&device, &model.params));
        let prompts: Vec<_> =
            batch.two_way.iter().map(|pair| Prompt { image: pair.image, tokens: &pair.tokens }).collect();
        let (text, regions) =
            model.ucm.joint(tape, &model.ucm.encode_images(tape, &batch.features), &prompts, false, true);
        let heads = model.heads.as_ref().unwrap();
        let pooled = heads.pool(tape, &tape.gather(&text, &Prompt::starts(&prompts)));
        let names = std::fs::read_to_string(fixture("lxmert/vocab.txt")).unwrap();
        let word_order: Vec<usize> = names.lines().map(|name| token(&model, name)).collect();
        for (name, output, order) in [
            ("words", model.words.logits(tape, &text), word_order),
            ("answers", heads.answers(tape, &pooled).unwrap(), vec![2, 0, 1]),
            ("matching", heads.matching(tape, &pooled), vec![0, 1]),
            ("regions", regions.unwrap(), (0..8).collect()),
            ("text", text, (0..8).collect()),
        ] {
            let values: Vec<f32> =
                output.values().chunks(order.len()).flat_map(|row| order.iter().map(|&at| row[at])).collect();
            let error = relative_error(&values, &read(&expected, name, values.len()));
            assert!(error < 1e-5, "{name} with {input}: {error}");
        }
    }
}

#[test]
fn the_two_way_branch_has_lxmerts_loss_and_gradients() {
    // With one branch, a region loss is halved.
    let weights = ["objects", "attributes", "features"].map(|loss| format!("objective.weights.{loss}=2")).join(" ");
    let recipe = recipe(&format!("model.region_input=lxmert {weights}"));
    let [model, gradients] = ["lxmert", "lxmert/gradients"].map(|folder| imported(folder, &recipe).unwrap());
    let (expected, device) = (WeightFile::open(&fixture("lxmert/expected.safetensors")).unwrap(), Device::f32());
    let tape = Tape::training(&device, &model.params, 0);
    let losses = add_losses(&model, &tape, &batch(&model, &expected), &recipe.objective);
    assert!(
        losses.len() == 6 && relative_error(&[losses.values().sum()], &read(&expected, "loss", 1)) < 1e-5,
        "{losses:?}"
    );
    let ours = tape.backward();
    for id in model.params.ids() {
        // transformers treats position 0 as padding, and gives it no gradient.
        let skipped = if model.params.name(id) == "text.positions" { 8 } else { 0 };
        let error = relative_error(&ours.get(id).unwrap()[skipped..], &gradients.params.get(id).values()[skipped..]);
        assert!(error < 1e-4, "{} is off by {error}", model.params.name(id));
    }
}

#[test]
fn bert_gives_the_text_encoder_and_its_heads_and_nothing_else() {
    let recipe = recipe("model.width=16 model.inner=24");
    let (model, file) =
        (imported("bert", &recipe).unwrap(), WeightFile::open(&fixture("bert/model.safetensors")).unwrap());
    let fresh = Model::new(recipe.model, model.vocabulary.clone(), model.extractor.clone(), 0);
    let values = |name: &str| {
        model.params.ids().find(|&id| model.params.name(id) == name).map(|id| model.params.get(id)).unwrap()
    };
    for id in model.params.ids() {
        let name = model.params.name(id);
        let is_berts =
            ["text.", "heads.words", "heads.pooler", "heads.matching"].iter().any(|part| name.starts_with(part));
        assert_eq!(model.params.get(id).values() != fresh.params.get(id).values(), is_berts, "{name}");
    }
    assert_eq!(
        values("text.layers.1.feed_forward.norm.weight").values(),
        read(&file, "bert.encoder.layer.1.output.LayerNorm.gamma", 16)
    );
    let table =
        read(&file, "bert.embeddings.word_embeddings.weight", 16 * file.dimension("cls.predictions.bias", 0).unwrap());
    assert_eq!(values("text.words").row(token(&model, "a")), &table[3 * 16..4 * 16]);
}

#[test]
fn a_checkpoint_that_does_not_fit_says_what_it_needs() {
    let message = imported("lxmert", &recipe("model.cross_layers=1 model.standardise=true")).err().unwrap().to_string();
    assert!(message.ends_with("needs model.cross_layers=2, model.standardise=false"), "{message}");
}
