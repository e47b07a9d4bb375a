//! The mentor's tokens: SmolVLM's chat template around an image, and the reply.

use std::path::Path;

use tokenizers::Tokenizer;

use crate::error::{Error, InFile, Result};

pub struct Chat {
    tokenizer: Tokenizer,
    /// The tokens before the image's, and those after it up to `opening`.
    pub before: Vec<usize>,
    pub after: Vec<usize>,
    /// The last token before the reply.
    pub opening: usize,
    /// Takes its place before a noisy text, whose style is not to be written.
    pub noisy_opening: usize,
    pub end: usize,
    /// Each token's own text. `None` for one that no caption has: a special token, or one with a line break.
    spellings: Vec<Option<String>>,
}

impl Chat {
    /// `rows` is the size of the model's word table.
    pub fn read(path: &Path, prompt: &str, rows: usize) -> Result<Self> {
        let mut tokenizer = Tokenizer::from_file(path).in_file(path)?;
        // A caption or a prompt that spells a special token stays text.
        tokenizer.set_encode_special_tokens(true);
        tokenizer.with_padding(None).with_truncation(None).in_file(path)?;
        if tokenizer.get_vocab_size(true) > rows {
            return Err(Error::file(path, "it has more tokens than the model beside it"));
        }
        let special = |name: &str| match tokenizer.token_to_id(name) {
            Some(id) => Ok(vec![id as usize]),
            None => Err(Error::file(path, format!("it has no token {name}"))),
        };
        let text = |text: &str| encode(&tokenizer, text);
        let (around, end) = (special("<fake_token_around_image>")?, special("<end_of_utterance>")?);
        let before = [special("<|im_start|>")?, text("User:")?, around.clone(), special("<global-img>")?].concat();
        let mut after = [around, text(prompt)?, end.clone(), text("\nAssistant:")?].concat();
        let (opening, added) = (after.pop().expect("the template has tokens"), tokenizer.get_added_tokens_decoder());
        let spelling = |id: u32| {
            let spelt = tokenizer.decode(&[id], false).ok().filter(|_| !added.contains_key(&id));
            spelt.filter(|text| !text.is_empty() && !text.contains(char::is_control))
        };
        let spellings = (0..rows as u32).map(spelling).collect();
        let noisy_opening = before[0];
        Ok(Self { tokenizer, before, after, opening, noisy_opening, end: end[0], spellings })
    }

    /// The reply that is `text`, from the opening token to the end token. One that is cut has no end token, so no false
    /// ending is learnt.
    pub fn reply(&self, text: &str, max_tokens: usize) -> Result<Vec<usize>> {
        let spaced: String = text.split_whitespace().flat_map(|word| [" ", word]).collect();
        Ok([self.opening]
            .into_iter()
            .chain(encode(&self.tokenizer, &spaced)?)
            .chain([self.end])
            .take(max_tokens)
            .collect())
    }

    pub fn spelling(&self, token: usize) -> Option<&str> {
        self.spellings[token].as_deref()
    }

    pub fn decode(&self, tokens: &[usize]) -> String {
        let ids: Vec<u32> = tokens.iter().map(|&token| token as u32).collect();
        self.tokenizer.decode(&ids, false).unwrap_or_default().trim().into()
    }
}

fn encode(tokenizer: &Tokenizer, text: &str) -> Result<Vec<usize>> {
    match tokenizer.encode_fast(text, false) {
        Ok(encoding) => Ok(encoding.get_ids().iter().map(|&id| id as usize).collect()),
        Err(_) => Err(Error::Input(format!("the mentor's tokenizer cannot read {text:?}"))),
    }
}
