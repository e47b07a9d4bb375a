//! One of several jobs' shares of the same sources.

use std::str::FromStr;

use super::Item;
use crate::ContentKey;

/// `I/N`. The shares are numbered from 0 or from 1: `N/N` is `0/N`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    index: u64,
    count: u64,
}

impl Shard {
    /// All of an image's records have one share, wherever the data set is mounted. So has each bad item.
    pub(super) fn has(self, item: &Item) -> bool {
        let key = match item {
            Ok(record) => {
                let ending = record.image.path.iter().rev().take(2).flat_map(|part| part.as_encoded_bytes());
                ContentKey::of(&Vec::from_iter(ending.copied()))
            }
            Err(rejection) => ContentKey::of(rejection.item.as_bytes()),
        };
        u128::from_be_bytes(*key.as_bytes()) % u128::from(self.count) == u128::from(self.index)
    }
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.split_once('/').map(|(index, count)| (index.parse::<u64>(), count.parse())) {
            Some((Ok(index), Ok(count))) if index <= count && count > 0 => Ok(Self { index: index % count, count }),
            _ => Err("expected I/N, with I from 0 to N - 1 or from 1 to N"),
        }
    }
}
