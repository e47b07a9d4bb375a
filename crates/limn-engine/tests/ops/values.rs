use limn_engine::{Activation, AdamW, Device, Epilogue, Linear, Norm, Params, Sweep, Tape, Update};
use proptest::prelude::*;

use crate::support::{add_linear, add_random, assert_close, devices, exact_device, random, seeded};

fn plain_product(rows: usize, inner: usize, cols: usize, term: impl Fn(usize, usize, usize) -> f32) -> Vec<f32> {
    (0..rows * cols).map(|at| (0..inner).map(|k| term(at / cols, k, at % cols)).sum()).collect()
}

/// Checks the three products of a linear layer, with an incoming gradient that is exact in bf16 too.
fn check_products(rows: usize, inputs: usize, outputs: usize) {
    let mut params = Params::default();
    let (x_id, layer) = (add_random(&mut params, rows, inputs), add_linear(&mut params, inputs, outputs));
    let [x, w, b] = [x_id, layer.weight, layer.bias].map(|id| params.get(id).values());
    let mut y = plain_product(rows, inputs, outputs, |i, k, j| x[i * inputs + k] * w[j * inputs + k]);
    y.iter_mut().zip(b.iter().cycle()).for_each(|(y, b)| *y += b);
    let dy = random(y.len(), 9);
    let targets: Vec<f32> = y.iter().zip(&dy).map(|(y, dy)| y - dy).collect();
    let dx = plain_product(rows, outputs, inputs, |i, k, j| dy[i * outputs + k] * w[k * inputs + j]);
    let dw = plain_product(outputs, rows, inputs, |i, k, j| dy[k * outputs + i] * x[k * inputs + j]);
    for device in devices() {
        let params = params.clone();
        let tape = Tape::training(&device, &params, 0);
        // Twice, so that the second pass adds to the first one's gradients.
        for _ in 0..2 {
            let out = tape.linear(&tape.param(x_id), layer);
            assert_close(out.values(), &y, 1e-6);
            tape.squared_error(out, &targets, 0.25);
        }
        let gradients = tape.backward();
        assert_close(gradients.get(x_id).unwrap(), &dx, 1e-5);
        assert_close(gradients.get(layer.weight).unwrap(), &dw, 1e-5);
    }
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn products_of_any_shape(rows in 0..70usize, inputs in 1..140usize, outputs in 1..140usize) {
        check_products(rows, inputs, outputs);
    }

    #[test]
    fn layer_norm_standardises_rows(rows in 1..5usize, cols in 8..70usize) {
        let (device, mut params) = (exact_device(), Params::default());
        let norm = Norm { weight: params.add("gain", 1, cols), bias: params.add("bias", 1, cols), epsilon: 1e-12 };
        params.values_mut(norm.weight).fill(2.0);
        params.values_mut(norm.bias).fill(3.0);
        let tape = Tape::inference(&device, &params);
        for row in tape.layer_norm(&tape.constant(&random(rows * cols, 3), cols), norm).values().chunks(cols) {
            let mean = row.iter().sum::<f32>() / cols as f32;
            let variance = row.iter().map(|value| (value - mean).powi(2)).sum::<f32>() / cols as f32;
            assert_close(&[mean, variance], &[3.0, 4.0], 1e-5);
        }
    }

    #[test]
    fn cross_entropy_is_the_negative_log_probability(cols in 1..70usize, spread in 1.0..200.0f32) {
        let (device, params) = (exact_device(), Params::default());
        let tape = Tape::inference(&device, &params);
        let logits: Vec<f32> = random(cols, 4).iter().map(|value| value * spread).collect();
        let log_mass = logits.iter().map(|&logit| f64::from(logit).exp()).sum::<f64>().ln() as f32;
        let expected: Vec<f32> = logits.iter().map(|logit| logit - log_mass).collect();
        assert_close(tape.detached_log_softmax(tape.constant(&logits, cols)).values(), &expected, 2e-5);
        assert_close(&[tape.cross_entropy(tape.constant(&logits, cols), &[0], &[2.0], 0.0)], &[-2.0 * expected[0]], 4e-5);
    }
}

#[test]
fn products_deeper_than_one_pass() {
    check_products(1100, 9, 70);
    check_products(13, 2051, 5);
    check_products(7, 3, 1301);
}

#[test]
fn activations_have_their_known_values() {
    let (device, mut params) = (exact_device(), Params::default());
    let identity = Linear { weight: params.add("weight", 1, 1), bias: params.add("bias", 1, 1) };
    params.values_mut(identity.weight).fill(1.0);
    let tape = Tape::inference(&device, &params);
    let x = tape.constant(&[-100.0, -1.0, 0.0, 2.0, 100.0], 1);
    for (activation, expected) in [
        (Activation::Gelu, [0.0, -0.158_655_25, 0.0, 1.954_499_7, 100.0]),
        (Activation::GeluTanh, [0.0, -0.158_808, 0.0, 1.954_597_7, 100.0]),
        (Activation::Tanh, [-1.0, -0.761_594_2, 0.0, 0.964_027_6, 1.0]),
    ] {
        assert_close(tape.linear_then(&x, identity, Epilogue::activation(activation)).values(), &expected, 1e-6);
    }
}

#[test]
fn dropout_keeps_the_mean_and_draws_independent_masks() {
    let (device, params) = (exact_device(), Params::default());
    let tape = Tape::training(&device, &params, 1);
    let [first, second] = [(); 2].map(|()| tape.dropout(tape.constant(&vec![1.0; 100_000], 100), 0.25));
    let mean = |values: &mut dyn Iterator<Item = f32>| values.sum::<f32>() / 100_000.0;
    assert!(first.values().iter().all(|&value| value == 0.0 || value == 1.0 / 0.75));
    assert_close(&[mean(&mut first.values().iter().copied())], &[1.0], 0.005);
    assert_close(&[mean(&mut first.values().iter().zip(second.values()).map(|(a, b)| a * b))], &[1.0], 0.01);
    assert_close(&[mean(&mut first.values().windows(2).map(|pair| pair[0] * pair[1]))], &[1.0], 0.01);
}

#[test]
fn adamw_follows_its_definition_and_skips_non_finite_steps() {
    let (device, mut params) = (exact_device(), Params::default());
    let id = add_random(&mut params, 2, 9);
    let mut optimiser = AdamW::new(&params);
    let update = Update { learning_rate: 0.1, weight_decay: 0.2, clip_norm: 1.0, passes: 1 };
    let (mut expected, mut first, mut second) = (params.get(id).values().to_vec(), [0.0f32; 18], [0.0f32; 18]);
    let mut step = |params: &mut Params, target: f32| {
        let tape = Tape::training(&device, params, 0);
        tape.squared_error(tape.param(id), &[target; 18], 0.5);
        let gradients = tape.backward();
        optimiser.step(params, &gradients, update)
    };
    for count in 1..4 {
        assert!(step(&mut params, f32::NAN).is_nan());
        let norm = expected.iter().map(|value| value * value).sum::<f32>().sqrt();
        for ((weight, first), second) in expected.iter_mut().zip(&mut first).zip(&mut second) {
            let gradient = *weight / norm.max(1.0);
            *first = 0.9 * *first + 0.1 * gradient;
            *second = 0.999 * *second + 0.001 * gradient * gradient;
            let change = *first / (1.0 - 0.9f32.powi(count)) / ((*second / (1.0 - 0.999f32.powi(count))).sqrt() + 1e-8);
            *weight = *weight * (1.0 - 0.1 * 0.2) - 0.1 * change;
        }
        assert_close(&[step(&mut params, 0.0)], &[norm], 1e-4);
        assert_close(params.get(id).values(), &expected, 1e-4);
    }
}

#[test]
fn changed_weights_are_packed_again() {
    let (device, mut params) = (Device::fastest(), Params::default());
    let layer = Linear { weight: params.add("weight", 1, 2), bias: params.add("bias", 1, 1) };
    for weight in [1.0, 3.0] {
        params.values_mut(layer.weight).fill(weight);
        let tape = Tape::inference(&device, &params);
        assert_eq!(tape.linear(&tape.constant(&[1.0, 1.0], 2), layer).values(), [2.0 * weight]);
    }
}

#[test]
fn frozen_weights_pass_gradients_on_and_do_not_change() {
    let (device, mut params) = (exact_device(), Params::default());
    let (x, layer) = (add_random(&mut params, 4, 5), add_linear(&mut params, 5, 3));
    let gradients = |params: &Params| {
        let tape = Tape::training(&device, params, 0);
        tape.squared_error(tape.linear(&tape.param(x), layer), &[0.0; 12], 1.0);
        tape.backward()
    };
    let (free, before) = (gradients(&params), params.clone());
    params.freeze(layer.weight);
    let held = gradients(&params);
    assert_eq!((held.get(x), held.get(layer.weight)), (free.get(x), None));
    let update = Update { learning_rate: 0.1, weight_decay: 0.1, clip_norm: 1.0, passes: 1 };
    AdamW::new(&params).step(&mut params, &held, update);
    assert_eq!([x, layer.weight].map(|id| params.get(id).values() == before.get(id).values()), [false, true]);
}

#[test]
fn passes_add_up_and_their_mean_is_one_step() {
    let (device, mut params) = (exact_device(), Params::default());
    let layer = add_linear(&mut params, 5, 3);
    let (inputs, targets) = (random(8 * 5, 7), random(8 * 3, 8));
    let after = |passes: usize| {
        let (mut params, mut gradients) = (params.clone(), None);
        for (inputs, targets) in inputs.chunks(40 / passes).zip(targets.chunks(24 / passes)) {
            let tape = Tape::training(&device, &params, 0);
            gradients.into_iter().for_each(|earlier| tape.add_to(earlier));
            tape.squared_error(tape.linear(&tape.constant(inputs, 5), layer), targets, 1.0 / targets.len() as f32);
            gradients = Some(tape.backward());
        }
        let (mut optimiser, update) =
            (AdamW::new(&params), Update { learning_rate: 0.1, weight_decay: 0.0, clip_norm: 1e3, passes });
        let norm = optimiser.step(&mut params, &gradients.unwrap(), update);
        [&[norm], optimiser.first_moments.get(layer.weight).values()].concat()
    };
    assert_close(&after(4), &after(1), 1e-6);
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn convolution_and_pooling_follow_their_definitions(
        (height, width, channels) in (1..14usize, 1..14usize, 1..4usize),
        rectify: bool,
        (reach, stride) in (0..4usize, 1..3usize),
    ) {
        let (device, mut params, size) = (exact_device(), Params::default(), 2 * reach + 1);
        let layer = add_linear(&mut params, size * size * channels, 5);
        let tape = Tape::inference(&device, &params);
        let map = tape.constant(&random(height * width * channels, 3), channels);
        let mut windows = Vec::new();
        for (y, x) in (0..height).step_by(stride).flat_map(|y| (0..width).step_by(stride).map(move |x| (y, x))) {
            for cell in 0..size * size {
                let (y, x) = ((y + cell / size).wrapping_sub(reach), (x + cell % size).wrapping_sub(reach));
                windows.extend((0..channels).map(|c| if y < height && x < width { map.row(y * width + x)[c] } else { 0.0 }));
            }
        }
        let largest = windows.chunks(size * size * channels).flat_map(|window| {
            (0..channels).map(move |channel| window[channel..].iter().step_by(channels).fold(0.0, |a, &b| b.max(a)))
        });
        let sweep = Sweep { height, width, size, stride };
        assert_close(tape.detached_max_pool(&map, sweep).values(), &largest.collect::<Vec<_>>(), 0.0);
        let windows = tape.constant(&windows, size * size * channels);
        let shortcut = tape.constant(&random(windows.rows() * 5, 4), 5);
        let sums = tape.linear_then(&windows, layer, Epilogue { residual: Some(&shortcut), ..Epilogue::default() });
        let expected: Vec<f32> = sums.values().iter().map(|&sum| if rectify { sum.max(0.0) } else { sum }).collect();
        assert_close(tape.detached_convolution(&map, sweep, layer, Some(&shortcut), rectify).values(), &expected, 1e-6);
    }
}
