use limn_engine::{Activation, Angles, Device, Epilogue, Norm, Params, Span, Tape, Tensor, Visibility};
use proptest::prelude::*;

use crate::support::{add_linear, add_random, exact_device, random, seeded};

/// Compares each weight's gradient with the loss's change along a few random directions.
fn check_loss(mut params: Params, loss: impl Fn(&Tape) -> f32) {
    const STEP: f32 = 4e-3;
    for device in [exact_device(), Device::baseline()] {
        let tape = Tape::training(&device, &params, 7);
        let size = loss(&tape).abs();
        let gradients = tape.backward();
        for (id, seed) in params.ids().flat_map(|id| (100..103).map(move |seed| (id, seed))) {
            let original = params.get(id).values().to_vec();
            let direction = random(original.len(), seed);
            let mut loss_at = |step: f32| {
                let moved = params.values_mut(id).iter_mut().zip(original.iter().zip(&direction));
                moved.for_each(|(value, (original, direction))| *value = original + step * direction);
                loss(&Tape::training(&device, &params, 7))
            };
            let numeric = (loss_at(STEP) - loss_at(-STEP)) / (2.0 * STEP);
            loss_at(0.0);
            let gradient = gradients.get(id).expect("every weight gets a gradient");
            let analytic: f32 = gradient.iter().zip(&direction).map(|(a, b)| a * b).sum();
            let tolerance = 1e-2 * analytic.abs() + 2e-4 * size + 1e-3;
            assert!((numeric - analytic).abs() < tolerance, "weight {}: {analytic} is not {numeric}", params.name(id));
        }
    }
}

fn check(params: Params, op: impl Fn(&Tape) -> Tensor) {
    check_loss(params, |tape| {
        let out = op(tape);
        let targets = random(out.values().len(), 99);
        tape.squared_error(out, &targets, 0.5)
    });
}

fn dropout() -> impl Strategy<Value = f32> {
    prop::sample::select(vec![0.0, 0.3])
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn linear(
        (rows, inputs, outputs) in (1..40usize, 1..20usize, 1..40usize),
        activation in prop::sample::select(vec![None, Some(Activation::Gelu), Some(Activation::GeluTanh), Some(Activation::Tanh)]),
        dropout in dropout(),
    ) {
        let mut params = Params::default();
        let (x, residual) = (add_random(&mut params, rows, inputs), add_random(&mut params, rows, outputs));
        let layer = add_linear(&mut params, inputs, outputs);
        check(params, |tape| {
            tape.linear_then(&tape.param(x), layer, Epilogue { activation, dropout, residual: Some(&tape.param(residual)) })
        });
    }

    #[test]
    fn norms(rows in 1..40usize, cols in 4..40usize, centred: bool) {
        let mut params = Params::default();
        let x = add_random(&mut params, rows, cols);
        let norm = Norm { weight: add_random(&mut params, 1, cols), bias: add_random(&mut params, 1, cols), epsilon: 1e-5 };
        check(params, |tape| if centred { tape.layer_norm(&tape.param(x), norm) } else { tape.rms_norm(&tape.param(x), norm) });
    }

    #[test]
    fn attention(
        lengths in prop::collection::vec((0..9usize, 1..14usize), 1..4),
        (group, head_width) in (1..3usize, prop::sample::select(vec![1, 5, 16, 20])),
        causal: bool,
        dropout in dropout(),
    ) {
        let visibility = Visibility { causal, ..Visibility::between(lengths.iter().map(|&(q, extra)| (q, q + extra))) };
        let Span { queries, keys } = visibility.spans.last().unwrap().clone();
        let mut params = Params::default();
        let queries = add_random(&mut params, queries.end, 2 * group * head_width);
        let keys_values = add_random(&mut params, keys.end, 4 * head_width);
        check(params, |tape| tape.attention(&tape.param(queries), &tape.param(keys_values), 2 * group, &visibility, dropout));
    }

    #[test]
    fn rotation_and_gate(positions in prop::collection::vec(0..90usize, 1..9), half in 1..20usize, heads in 1..4usize) {
        let mut params = Params::default();
        let x = add_random(&mut params, positions.len(), 2 * half * (heads + 1));
        check(params, |tape| {
            tape.gate(&tape.rotate(tape.param(x), 2 * half * heads, &Angles::new(tape, &positions, 2 * half, 100.0)))
        });
    }

    #[test]
    fn shortlisted_outputs(lists in prop::collection::vec(prop::collection::vec(0..9usize, 1..5), 1..9), inputs in 1..40usize) {
        let mut params = Params::default();
        let (x, layer) = (add_random(&mut params, lists.len(), inputs), add_linear(&mut params, inputs, 9));
        let device = exact_device();
        let tape = Tape::inference(&device, &params);
        let (all, few) = (tape.linear(&tape.param(x), layer), tape.linear_among(&tape.param(x), layer, lists.clone()));
        for (row, list) in lists.iter().enumerate() {
            prop_assert!(list.iter().zip(few.row(row)).all(|(&at, value)| (all.row(row)[at] - value).abs() < 1e-5));
        }
        drop(tape);
        check_loss(params, |tape| {
            let logits = tape.linear_among(&tape.param(x), layer, lists.clone());
            tape.cross_entropy(logits, &vec![0; lists.len()], &random(lists.len(), 5), 0.0)
        });
    }

    #[test]
    fn gather_with_repeats(rows in prop::collection::vec(0..8usize, 1..20), cols in 1..20usize) {
        let mut params = Params::default();
        let (a, b) = (add_random(&mut params, 3, cols), add_random(&mut params, 5, cols));
        check(params, |tape| tape.gather_stacked(&[&tape.param(a), &tape.param(b)], &rows));
    }

    #[test]
    fn kl_divergence(rows in 1..9usize, cols in 2..40usize) {
        let mut params = Params::default();
        let logits = add_random(&mut params, rows, cols);
        check_loss(params, |tape| {
            let targets = tape.detached_log_softmax(tape.constant(&random(rows * cols, 6), cols));
            tape.kl_divergence(tape.param(logits), &targets, &random(rows, 5))
        });
    }

    #[test]
    fn binary_cross_entropy(rows in 1..9usize, cols in 1..40usize) {
        let mut params = Params::default();
        let logits = add_random(&mut params, rows * cols, 1);
        let targets: Vec<f32> = random(rows * cols, 6).into_iter().map(f32::abs).collect();
        check_loss(params, |tape| tape.binary_cross_entropy(tape.param(logits).reshaped(cols), &targets, 0.7));
    }

    #[test]
    fn cross_entropy(rows in 1..9usize, cols in 2..40usize, smoothing in 0.0..0.3f32) {
        let mut params = Params::default();
        let logits = add_random(&mut params, rows, cols);
        let classes: Vec<usize> = (0..rows).map(|row| row * 7 % cols).collect();
        check_loss(params, |tape| tape.cross_entropy(tape.param(logits), &classes, &random(rows, 5), smoothing));
    }
}

#[test]
fn shared_weights_and_tensors_add_their_gradients() {
    let mut params = Params::default();
    let (x, layer) = (add_random(&mut params, 5, 6), add_linear(&mut params, 6, 6));
    check(params, |tape| {
        let x = tape.param(x);
        let hidden =
            tape.linear_then(&x, layer, Epilogue { residual: Some(&x), ..Epilogue::activation(Activation::Tanh) });
        let mixed = tape.scaled_sum(&tape.dropout(hidden.clone(), 0.2), &tape.linear(&hidden, layer), 0.5);
        tape.scaled_sum(&mixed, &tape.gather(&tape.param(layer.weight), &[0, 1, 1, 5, 3]), 1.0)
    });
}
