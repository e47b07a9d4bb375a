//! Dense work on made-up numbers.

use limn::Result;
use limn::nn::builder::Builder;
use limn::nn::layers::{Layer, LayerShape, run_stack};
use limn_engine::{AdamW, Device, Tape, Update, Visibility};
use rand::Rng;
use rand_distr::StandardNormal;
use rayon::prelude::*;

use crate::Serve;

const WIDTH: usize = 512;
const SEQUENCES: usize = 32;
const LENGTH: usize = 56;

fn normal(len: usize, purpose: &str) -> Vec<f32> {
    limn::seed::stream(0, purpose).sample_iter(StandardNormal).take(len).collect()
}

/// Training steps of four BERT layers.
pub fn step(device: &Device, steps: usize, serve: Serve) -> Result<()> {
    let mut builder = Builder::random(limn::seed::stream(0, "weights"));
    let layers = Layer::stack(&mut builder, "layers", 4, LayerShape::bert(WIDTH, 8, 2048, 0.0));
    let mut params = builder.params;
    let mut optimiser = AdamW::new(&params);
    let [input, target] = ["input", "target"].map(|purpose| normal(SEQUENCES * LENGTH * WIDTH, purpose));
    let visibility = Visibility::within([LENGTH; SEQUENCES], false);
    serve(&mut || {
        for _ in 0..steps {
            let tape = Tape::training(device, &params, 0);
            let output = run_stack(&layers, &tape, tape.constant(&input, WIDTH), &visibility);
            tape.squared_error(output, &target, 1.0 / target.len() as f32);
            let (gradients, update) =
                (tape.backward(), Update { learning_rate: 1e-4, weight_decay: 0.01, clip_norm: 1.0, passes: 1 });
            optimiser.step(&mut params, &gradients, update);
        }
        Ok(())
    })
}

/// One large linear layer on each thread, over and over: the nearest that products come to the machine's limit.
pub fn peak(device: &Device, serve: Serve) -> Result<()> {
    const SIDE: usize = 1536;
    let mut builder = Builder::random(limn::seed::stream(0, "weights"));
    let (layer, input) = (builder.linear("layer", SIDE, SIDE), normal(SIDE * SIDE / 4, "input"));
    serve(&mut || {
        (0..rayon::current_num_threads()).into_par_iter().for_each(|_| {
            let tape = Tape::inference(device, &builder.params);
            let input = tape.constant(&input, SIDE);
            (0..20).for_each(|_| drop(tape.linear(&input, layer)));
        });
        Ok(())
    })
}
