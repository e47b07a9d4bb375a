//! Tests of the public API. They make their own inputs, and share one binary to keep linking quick.

mod archives;
mod files;
mod images;
mod published;
mod scenes;
mod sources;
mod store;
mod tables;

use proptest::test_runner::{Config, RngSeed};

/// The same few cases on every run, with nothing written to the repository.
fn seeded() -> Config {
    Config { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
