//! A hash map keyed by n-grams.

use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

use crate::caption::Gram;

/// Word ids are small numbers that this crate hands out, so a multiplication mixes them well enough.
pub type GramMap<V> = HashMap<Gram, V, BuildHasherDefault<GramHasher>>;

/// 2^64 divided by the golden ratio.
const MULTIPLIER: u128 = 0x9e37_79b9_7f4a_7c15;

/// Multiplies by a constant and folds the high half of the product into the low half.
#[derive(Clone, Copy, Debug, Default)]
pub struct GramHasher(u64);

impl Hasher for GramHasher {
    fn write(&mut self, bytes: &[u8]) {
        for chunk in bytes.chunks(8) {
            let mut word = [0; 8];
            word[..chunk.len()].copy_from_slice(chunk);
            let product = u128::from(self.0 ^ u64::from_le_bytes(word)) * MULTIPLIER;
            self.0 = product as u64 ^ (product >> 64) as u64;
        }
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
