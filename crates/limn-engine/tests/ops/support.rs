use std::env;
use std::sync::LazyLock;

use limn_engine::{Device, Linear, ParamId, Params, Precision, Team};
use proptest::test_runner::{Config, RngSeed};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Every float path that this machine can run. With `LIMN_TEST_CUDA` set, a GPU's must be among them.
pub fn devices() -> Vec<Device> {
    static GPUS: LazyLock<Vec<Device>> = LazyLock::new(|| {
        let precisions =
            [Precision::F32, Precision::Bf16].into_iter().filter(|_| env::var_os("LIMN_TEST_CUDA").is_some());
        precisions.map(|precision| Device::cuda(precision, Team::default()).unwrap()).collect()
    });
    let cpus = [Some(Device::f32()), Some(Device::baseline()), Device::avx2(), Device::with_precision(Precision::Bf16)];
    cpus.into_iter().flatten().chain(GPUS.clone()).collect()
}

/// The GPU in f32 if it is under test, and else the CPU.
pub fn exact_device() -> Device {
    devices().into_iter().find(|device| device.gpu_name().is_some()).unwrap_or_else(Device::f32)
}

/// Multiples of 1/64 in -1..1. They are exact in bf16, so every path can be held to f32's tolerance.
pub fn random(len: usize, seed: u64) -> Vec<f32> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    (0..len).map(|_| rng.random_range(-64..=64) as f32 / 64.0).collect()
}

pub fn add_random(params: &mut Params, rows: usize, cols: usize) -> ParamId {
    let index = params.ids().count();
    let id = params.add(&index.to_string(), rows, cols);
    params.values_mut(id).copy_from_slice(&random(rows * cols, index as u64));
    id
}

pub fn add_linear(params: &mut Params, inputs: usize, outputs: usize) -> Linear {
    Linear { weight: add_random(params, outputs, inputs), bias: add_random(params, 1, outputs) }
}

#[track_caller]
pub fn assert_close(actual: &[f32], expected: &[f32], tolerance: f32) {
    assert_eq!(actual.len(), expected.len());
    for (index, (actual, expected)) in actual.iter().zip(expected).enumerate() {
        assert!(
            (actual - expected).abs() <= tolerance * (1.0 + expected.abs()),
            "[{index}]: {actual} is not {expected}"
        );
    }
}
