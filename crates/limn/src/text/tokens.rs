//! Token ids in as little memory as millions of training texts need.

use serde::Deserialize;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct Tokens(Box<[u32]>);

impl Tokens {
    pub fn to_vec(&self) -> Vec<usize> {
        self.0.iter().map(|&id| id as usize).collect()
    }
}

impl From<Vec<usize>> for Tokens {
    fn from(ids: Vec<usize>) -> Self {
        Self(ids.iter().map(|&id| id as u32).collect())
    }
}
