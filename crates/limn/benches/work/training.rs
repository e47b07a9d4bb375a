//! A turn is one epoch, through the training loop's own step.

use limn::model::Learner;
use limn::objective::Objective;
use limn::objective::codistill::{Blend, Codistillation, Stream};
use limn::objective::pretrain::Pretraining;
use limn::objective::scst::SelfCritical;
use limn::recipe::Task;
use limn::train::{self, Example, Plan, Schedule};
use limn::{Result, seed};
use limn_data::{Text, style};
use limn_engine::{AdamW, Device};
use limn_metrics::Reward;

use crate::Serve;
use crate::material::Material;

pub fn epochs<L: Learner, O: Objective<L>>(
    device: &Device,
    mut model: L,
    objective: &O,
    examples: &[Example<O::Text>],
    schedule: Schedule,
    serve: Serve,
) -> Result<()> {
    // So low a rate leaves the model, and the lengths of its samples, as they are.
    let (schedule, examples) =
        (Schedule { epochs: 1000, min_steps: 0, learning_rate: 1e-6, ..schedule }, Vec::from_iter(examples));
    let (plan, mut optimiser, mut random) =
        (Plan::new(&schedule, &examples), AdamW::new(model.weights()), seed::stream(0, "epochs"));
    serve(&mut || {
        for batch in plan.batches(&mut random) {
            train::step(device, &mut model, &mut optimiser, objective, &plan, &batch, &mut random)?
                .expect("a finite gradient");
        }
        assert!(optimiser.norm().is_finite(), "this also waits for a GPU");
        Ok(())
    })
}

fn examples<T>(images: &[Example<Text>], texts: impl Fn(usize, &[Text]) -> Result<Vec<T>>) -> Result<Vec<Example<T>>> {
    let example = |(index, image): (usize, &Example<Text>)| {
        Ok(Example { image: image.image, texts: texts(index, &image.texts)? })
    };
    images.iter().enumerate().map(example).collect()
}

pub fn pretrain(device: &Device, Material { recipe, model, bank, images }: Material, serve: Serve) -> Result<()> {
    let examples = examples(&images, |_, texts| {
        let texts = texts.iter().take(recipe.train.texts_per_image);
        texts.map(|text| model.vocabulary.sentence(text, recipe.model.max_tokens)).collect()
    })?;
    epochs(
        device,
        model,
        &Pretraining { device, bank: &bank, settings: &recipe.objective },
        &examples,
        recipe.train.clone(),
        serve,
    )
}

/// Each image has one label, which is more or less believed, and its second caption as the frozen model's.
pub fn codistill(device: &Device, Material { recipe, model, bank, images }: Material, serve: Serve) -> Result<()> {
    let examples = examples(&images, |index, texts| {
        let [label, caption] = [0, 1].map(|at| model.vocabulary.sentence(&texts[at], recipe.model.max_tokens));
        Ok(vec![Blend::new(Stream::Denoising, (index % 10) as f32 / 10.0 + 0.05, label?, caption?.tokens.to_vec())])
    })?;
    let pretraining = Pretraining { device, bank: &bank, settings: &recipe.objective };
    epochs(
        device,
        model.clone(),
        &Codistillation { pretraining, frozen: &model },
        &examples,
        recipe.train.clone(),
        serve,
    )
}

pub fn scst(device: &Device, Material { recipe, model, bank, images }: Material, serve: Serve) -> Result<()> {
    let references = images.iter().map(|example| example.texts.iter().map(|text| &text.text).collect());
    let reward = &Reward::new(&references.collect::<Vec<Vec<_>>>());
    let (samples, top_k) = (recipe.finetune.samples, recipe.finetune.top_k);
    let objective = SelfCritical { device, bank: &bank, style: style::CAPTION, reward, samples, top_k };
    let schedule = Schedule { batch_size: recipe.finetune.schedule(Task::Scst).batch_size, ..recipe.train };
    epochs(device, model, &objective, &examples(&images, |index, _| Ok(vec![index]))?, schedule, serve)
}
