//! Random streams named by what they are for, so that none depends on what ran before it.

use std::fmt::Display;

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

pub type Random = ChaCha8Rng;

pub fn stream(seed: u64, purpose: impl Display) -> Random {
    Random::from_seed(*blake3::hash(format!("{seed}/{purpose}").as_bytes()).as_bytes())
}
