//! A caption as word ids and n-gram counts, the form that every score reads.

use std::collections::HashMap;

use crate::tokenize::TOKEN_JOINER;

/// The longest n-gram that BLEU and CIDEr count.
pub const ORDERS: usize = 4;

/// The word ids of an n-gram, padded with zeros. No word has id 0.
pub type Gram = [u32; ORDERS];

/// Word ids in order of first appearance, so that sums over sorted n-grams repeat exactly.
#[derive(Clone, Debug, Default)]
pub struct Vocabulary(HashMap<String, u32>);

impl Vocabulary {
    /// The id of `word`, which is added if it is new.
    pub fn intern(&mut self, word: &str) -> u32 {
        if let Some(&id) = self.0.get(word) {
            return id;
        }
        let id = self.0.len() as u32 + 1;
        self.0.insert(word.to_owned(), id);
        id
    }

    /// Adds the words of `other` in its order, and gives the id here of each of its ids.
    pub fn absorb(&mut self, other: Vocabulary) -> Vec<u32> {
        let mut words: Vec<(String, u32)> = other.0.into_iter().collect();
        words.sort_unstable_by_key(|&(_, id)| id);
        [0].into_iter().chain(words.iter().map(|(word, _)| self.intern(word))).collect()
    }

    /// The id of `word`, leaving `self` as it is: new words go to `unseen` and are numbered after the known ones.
    pub fn intern_beside(&self, word: &str, unseen: &mut Vocabulary) -> u32 {
        self.0.get(word).copied().unwrap_or_else(|| self.0.len() as u32 + unseen.intern(word))
    }
}

/// A caption between interning and counting.
pub struct TokenIds {
    whole: Vec<u32>,
    /// pycocoevalcap's BLEU and CIDEr split a token such as "1 1/2" again; its ROUGE-L does not.
    split: Option<Vec<u32>>,
}

impl TokenIds {
    /// Names each of `tokens` by `id_of`.
    pub fn new(tokens: &[String], mut id_of: impl FnMut(&str) -> u32) -> TokenIds {
        let whole = tokens.iter().map(|token| id_of(token)).collect();
        let has_joined = tokens.iter().any(|token| !token.is_ascii() && token.contains(TOKEN_JOINER));
        let split = has_joined.then(|| tokens.iter().flat_map(|token| token.split(TOKEN_JOINER)).map(id_of).collect());
        TokenIds { whole, split }
    }

    /// With each id replaced by its entry in `numbers`.
    pub fn renumbered(mut self, numbers: &[u32]) -> TokenIds {
        self.whole.iter_mut().chain(self.split.iter_mut().flatten()).for_each(|id| *id = numbers[*id as usize]);
        self
    }
}

/// A tokenised and counted caption.
#[derive(Clone, Debug)]
pub struct Caption {
    /// The token ids, as ROUGE-L reads them.
    pub tokens: Vec<u32>,
    /// The number of words, as BLEU and CIDEr count them.
    pub length: usize,
    /// For each order, the distinct n-grams and their counts, sorted by n-gram.
    pub grams: [Vec<(Gram, u32)>; ORDERS],
}

impl Caption {
    /// Counts the n-grams of `ids`.
    pub fn new(ids: TokenIds) -> Caption {
        let words = ids.split.as_ref().unwrap_or(&ids.whole);
        let grams = std::array::from_fn(|order| count_grams(words, order + 1));
        Caption { length: words.len(), grams, tokens: ids.whole }
    }

    /// How often `gram`, of `order + 1` words, occurs.
    pub fn count(&self, order: usize, gram: &Gram) -> u32 {
        let grams = &self.grams[order];
        grams.binary_search_by(|(other, _)| other.cmp(gram)).map_or(0, |at| grams[at].1)
    }
}

fn count_grams(words: &[u32], n: usize) -> Vec<(Gram, u32)> {
    let pad = |window: &[u32]| std::array::from_fn(|at| window.get(at).copied().unwrap_or(0));
    let mut grams: Vec<(Gram, u32)> = words.windows(n).map(|window| (pad(window), 1)).collect();
    grams.sort_unstable_by_key(|&(gram, _)| gram);
    grams.dedup_by(|repeat, first| {
        let same = repeat.0 == first.0;
        first.1 += u32::from(same);
        same
    });
    grams
}
