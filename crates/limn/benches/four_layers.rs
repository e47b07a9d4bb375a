//! One training step of four BERT layers. `reference/benchmark.py` runs it beside PyTorch's.
//!
//! Prints the median seconds of a step.

use std::time::Instant;

use limn::nn::builder::Builder;
use limn::nn::layers::{Layer, LayerShape, run_stack};
use limn_engine::{AdamW, Device, Tape, Update, Visibility};
use rand::Rng;
use rand_distr::StandardNormal;

const WIDTH: usize = 512;
const SEQUENCES: usize = 32;
const LENGTH: usize = 56;
const WARM_UP_STEPS: usize = 2;
const TIMED_STEPS: usize = 5;

fn main() {
    let device = Device::fastest();
    let mut builder = Builder::random(limn::seed::stream(0, "weights"));
    let layers = Layer::stack(&mut builder, "layers", 4, LayerShape::bert(WIDTH, 8, 2048, 0.0));
    let mut params = builder.params;
    let mut optimiser = AdamW::new(&params);
    let mut normal = limn::seed::stream(0, "data").sample_iter(StandardNormal);
    let [input, target]: [Vec<f32>; 2] = [(); 2].map(|()| normal.by_ref().take(SEQUENCES * LENGTH * WIDTH).collect());
    let visibility = Visibility::within([LENGTH; SEQUENCES], false);

    let mut step = || {
        let start = Instant::now();
        let tape = Tape::training(&device, &params, 0);
        let output = run_stack(&layers, &tape, tape.constant(&input, WIDTH), &visibility);
        tape.squared_error(output, &target, 1.0 / target.len() as f32);
        let gradients = tape.backward();
        optimiser.step(
            &mut params,
            &gradients,
            Update { learning_rate: 1e-4, weight_decay: 0.01, clip_norm: 1.0, passes: 1 },
        );
        start.elapsed().as_secs_f64()
    };
    // Inside the pool, as the command line runs, so that no op waits for a handover.
    let mut seconds: Vec<f64> = rayon::scope(|_| (0..WARM_UP_STEPS + TIMED_STEPS).map(|_| step()).collect());
    let timed = &mut seconds[WARM_UP_STEPS..];
    timed.sort_by(f64::total_cmp);
    println!("{}", timed[TIMED_STEPS / 2]);
}
