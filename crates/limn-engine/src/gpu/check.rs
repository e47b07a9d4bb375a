//! Every op, forward and backward, on a device and on the CPU. It takes moments, and comes before any use of a GPU.

use crate::{
    Activation, AdamW, Angles, Device, Epilogue, Linear, Norm, Params, Place, Sweep, Tape, Tensor, Update, Visibility,
};

/// More rows than a warp has lanes, and widths that no vector divides.
const ROWS: usize = 40;
const WIDTH: usize = 36;

type Op<'a> = &'a dyn Fn(&Tape, &Tensor) -> Tensor;

/// Multiples of 1/64 in -1..1, which bf16 holds exactly.
fn noise(len: usize, seed: usize) -> Vec<f32> {
    (0..len).map(|at| (((at + 7919 * seed).wrapping_mul(2_654_435_761) >> 11) % 129) as f32 / 64.0 - 1.0).collect()
}

/// The first op that differs, if any does.
pub(crate) fn compare_with_cpu(device: &Device) -> Result<(), String> {
    let mut params = Params::default();
    let mut add = |rows: usize, cols: usize| {
        let seed = params.ids().count();
        let id = params.add(&seed.to_string(), rows, cols);
        params.values_mut(id).copy_from_slice(&noise(rows * cols, seed));
        id
    };
    let (input, layer) = (add(ROWS, WIDTH), Linear { weight: add(WIDTH, WIDTH), bias: add(1, WIDTH) });
    let (norm, filter) = (
        Norm { weight: add(1, WIDTH), bias: layer.bias, epsilon: 1e-5 },
        Linear { weight: add(WIDTH, 9 * WIDTH), ..layer },
    );
    let activated = |activation| {
        move |tape: &Tape, x: &Tensor| {
            tape.linear_then(x, layer, Epilogue { activation, dropout: 0.2, residual: Some(x) })
        }
    };
    let (classes, weights) = (Vec::from_iter((0..ROWS).map(|row| row * 7 % WIDTH)), noise(ROWS, 9));
    let (targets, sweep) = (
        Vec::from_iter(noise(ROWS * WIDTH, 8).into_iter().map(f32::abs)),
        Sweep { height: 5, width: 8, size: 3, stride: 2 },
    );
    let seen =
        Vec::from_iter((0..ROWS as u32).map(|last| (0..=last).map(|row| Place { source: row % 2, row }).collect()));
    let scalar = |tape: &Tape, loss: f32| tape.constant(&[loss], 1);
    let ops: [(&str, Op); 18] = [
        ("linear", &activated(None)),
        ("GELU", &activated(Some(Activation::Gelu))),
        ("tanh GELU", &activated(Some(Activation::GeluTanh))),
        ("tanh", &activated(Some(Activation::Tanh))),
        ("ReLU", &activated(Some(Activation::Relu))),
        ("layer norm", &|tape, x| tape.layer_norm(x, norm)),
        ("RMS norm", &|tape, x| tape.rms_norm(x, norm)),
        ("attention", &|tape, x| {
            tape.attention(x, x, 4, &Visibility::branching(&[(3, vec![2, 30]), (5, vec![])]), 0.2)
        }),
        ("cached attention", &|tape, x| {
            tape.detached_attention_to(x, &[x.clone(), tape.gather(x, &classes)], 2, &seen)
        }),
        ("gather", &|tape, x| tape.gather_stacked(&[&tape.param(layer.bias), x], &classes)),
        ("sum and dropout", &|tape, x| tape.scaled_sum(x, &tape.dropout(x.clone(), 0.3), 0.5)),
        ("rotation and gate", &|tape, x| {
            tape.gate(&tape.rotate(x.clone(), 24, &Angles::new(tape, &classes, 12, 100.0)))
        }),
        ("listed outputs", &|tape, x| {
            tape.linear_among(x, layer, classes.iter().map(|&class| vec![class, 1]).collect())
        }),
        ("convolution", &|tape, x| {
            tape.detached_convolution(x, sweep, filter, Some(&tape.detached_max_pool(x, sweep)), true)
        }),
        ("cross-entropy", &|tape, x| scalar(tape, tape.cross_entropy(x.clone(), &classes, &weights, 0.1))),
        ("divergence", &|tape, x| {
            scalar(
                tape,
                tape.kl_divergence(x.clone(), &tape.detached_log_softmax(tape.constant(&targets, WIDTH)), &weights),
            )
        }),
        ("binary cross-entropy", &|tape, x| scalar(tape, tape.binary_cross_entropy(x.clone(), &targets, 0.5))),
        ("squared error", &|tape, x| scalar(tape, tape.squared_error(x.clone(), &targets, 0.5))),
    ];

    let tolerance = if device.float_precision() == crate::Precision::F32 { 1e-4 } else { 2e-2 };
    for (name, op) in ops {
        let [ours, theirs] = [device, &Device::f32()].map(|device| {
            let mut params = params.clone();
            let tape = Tape::training(device, &params, 1);
            let out = op(&tape, &tape.param(input));
            let mut results = vec![out.values().to_vec()];
            tape.squared_error(out, &noise(results[0].len(), 5), 0.5);
            let (gradients, mut optimiser) = (tape.backward(), AdamW::new(&params));
            results.extend(params.ids().map(|id| gradients.get(id).unwrap_or_default().to_vec()));
            // The first step goes by each gradient's sign alone, which rounding may flip, unless it has these to go by.
            optimiser.second_moments.all_values_mut().into_iter().for_each(|squares| squares.fill(1e-6));
            let update = Update { learning_rate: 0.1, weight_decay: 0.1, clip_norm: 1.0, passes: 2 };
            results.push(vec![optimiser.step(&mut params, &gradients, update)]);
            results.extend(params.ids().map(|id| params.get(id).values().to_vec()));
            results
        });
        let agree = |(ours, theirs): (&Vec<f32>, &Vec<f32>)| {
            let size = theirs.iter().fold(1e-3, |size: f32, value| size.max(value.abs()));
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| (a - b).abs() <= tolerance * size)
        };
        if !ours.iter().zip(&theirs).all(agree) {
            return Err(format!("its {name}, or the optimiser after it, differs from the CPU's"));
        }
    }
    Ok(())
}
