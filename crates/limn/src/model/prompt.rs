//! Texts on their way into the model.

use limn_engine::Visibility;

/// Tokens, and which image of the batch they go with.
#[derive(Clone, Copy)]
pub struct Prompt<'a> {
    pub image: usize,
    pub tokens: &'a [usize],
}

impl Prompt<'_> {
    /// The tokens that the one-way branch predicts of these sentences: all after each one's flag.
    pub fn predicted(sentences: &[Self]) -> Vec<usize> {
        sentences.iter().flat_map(|sentence| &sentence.tokens[2..]).copied().collect()
    }

    /// Each prompt's first row, when their tokens are packed.
    pub fn starts(prompts: &[Self]) -> Vec<usize> {
        prompts.iter().scan(0, |end, prompt| Some(std::mem::replace(end, *end + prompt.tokens.len()))).collect()
    }

    /// Each prompt sees itself alone.
    pub fn visibility(prompts: &[Self], causal: bool) -> Visibility {
        Visibility::within(prompts.iter().map(|prompt| prompt.tokens.len()), causal)
    }
}

/// Packed text rows.
pub struct TextRows {
    pub tokens: Vec<usize>,
    pub positions: Vec<usize>,
    /// Each row's image. In training, rows are in the order of their images.
    pub images: Vec<usize>,
}

impl TextRows {
    pub fn new(prompts: &[Prompt]) -> Self {
        Self {
            tokens: prompts.iter().flat_map(|prompt| prompt.tokens).copied().collect(),
            positions: prompts.iter().flat_map(|prompt| 0..prompt.tokens.len()).collect(),
            images: prompts.iter().flat_map(|prompt| prompt.tokens.iter().map(|_| prompt.image)).collect(),
        }
    }
}
