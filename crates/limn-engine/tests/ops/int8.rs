//! On a CPU without VNNI, `Device::fastest` is a float path, which must pass these too.

use limn_engine::{Device, Epilogue, Linear, Params, Tape};
use proptest::prelude::*;

use crate::support::{add_linear, random, seeded};

fn forward(device: &Device, params: &Params, layer: Linear, x: &[f32]) -> Vec<f32> {
    let (tape, weight) = (Tape::inference(device, params), params.get(layer.weight));
    let x = tape.constant(x, weight.cols());
    let residual = tape.constant(&random(weight.rows(), 5).repeat(x.rows()), weight.rows());
    tape.linear_then(&x, layer, Epilogue { residual: Some(&residual), ..Epilogue::default() }).values().to_vec()
}

fn relative_error(params: &Params, layer: Linear, x: &[f32]) -> f32 {
    let [fast, exact] = [Device::fastest(), Device::f32()].map(|device| forward(&device, params, layer, x));
    let squares = fast.iter().zip(&exact).map(|(a, b)| (a - b).powi(2)).sum::<f32>();
    (squares / exact.iter().map(|value| value * value).sum::<f32>()).sqrt()
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn a_product_is_near_f32_and_a_row_does_not_depend_on_its_batch(
        (rows, outputs) in (2..30usize, 8..140usize),
        inputs in prop_oneof![60..200usize, 2040..4200usize],
    ) {
        let mut params = Params::default();
        let (layer, mut x) = (add_linear(&mut params, inputs, outputs), random(rows * inputs, 3));
        prop_assert!(relative_error(&params, layer, &x) < 0.02);
        x[..inputs].iter_mut().for_each(|value| *value *= 1e4);
        let [together, alone] = [&x, &x[(rows - 1) * inputs..]].map(|x| forward(&Device::fastest(), &params, layer, x));
        prop_assert!(together.ends_with(&alone));
    }
}

#[test]
fn one_huge_channel_does_not_drown_the_rest() {
    let mut params = Params::default();
    let (layer, mut x) = (add_linear(&mut params, 256, 64), random(20 * 256, 3));
    x.iter_mut().step_by(256).for_each(|value| *value = 30.0);
    params.values_mut(layer.weight).iter_mut().step_by(256).for_each(|weight| *weight = 0.0);
    // Rounded as they are, to steps of 30 / 127, the other channels would be 12% wrong.
    assert!(relative_error(&params, layer, &x) < 0.05);
}

#[test]
fn zeros_stay_exact_and_nan_is_not_hidden() {
    let mut params = Params::default();
    let (layer, mut x) = (add_linear(&mut params, 128, 3), vec![0.0; 2 * 128]);
    x[200] = f32::NAN;
    let [fast, exact] = [Device::fastest(), Device::f32()].map(|device| forward(&device, &params, layer, &x));
    assert!(fast[..3] == exact[..3] && fast[3..].iter().all(|value| value.is_nan()));
}
