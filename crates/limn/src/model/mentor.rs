//! The mentor: a pretrained captioner, whose language layers learn the clean captions' style.

use std::path::{Path, PathBuf};

use limn_data::ContentKey;
use limn_engine::{Params, Tape, Tensor, Visibility};
use serde::{Deserialize, Serialize};

use super::captioner::Model;
use super::storage::{CARD, WEIGHTS, check_weights};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::features::{ExtractorSpec, Settings};
use crate::files::{read_versioned, write_checked};
use crate::nn::sight::{History, Sight};
use crate::nn::weights::{self, WeightFile};
use crate::pretrained::hub;
use crate::pretrained::llama::Llama;
use crate::pretrained::smolvlm::SmolvlmConfig;
use crate::text::Chat;

const FORMAT: u32 = 1;

/// What a tuned mentor is, beside its weights. The frozen ones and the tokenizer stay with the pretrained model.
#[derive(Clone, Serialize, Deserialize)]
pub struct MentorCard {
    /// The pretrained model, whose vision tower gives the features.
    pub extractor: ExtractorSpec,
    pub prompt: String,
    pub style: String,
    /// Tokens in the longest text that it learnt.
    pub longest: usize,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    weights_hash: ContentKey,
    #[serde(flatten)]
    card: MentorCard,
}

pub struct Mentor {
    pub card: MentorCard,
    pub chat: Chat,
    pub llama: Llama,
    pub params: Params,
}

impl Mentor {
    /// The features that the pretrained model `source` reads: all its image tokens. Its weights are not fetched yet.
    pub fn features(context: &Context, source: &str) -> Result<Settings> {
        let config = SmolvlmConfig::read(&hub::fetch(context, source, hub::CONFIG)?)?;
        Ok(Settings { extractor: source.into(), grid: config.side(), regions: 1, size: 0 })
    }

    pub fn chat(context: &Context, source: &str, prompt: &str) -> Result<Chat> {
        let config = SmolvlmConfig::read(&hub::fetch(context, source, hub::CONFIG)?)?;
        Chat::read(&hub::fetch(context, source, "tokenizer.json")?, prompt, config.text_config.vocab_size)
    }

    /// As it was published.
    pub fn pretrained(context: &Context, card: MentorCard) -> Result<Self> {
        let fetch = |file: &str| -> Result<PathBuf> { hub::fetch(context, &card.extractor.source, file) };
        let (config, file) = (SmolvlmConfig::read(&fetch(hub::CONFIG)?)?, WeightFile::open(&fetch(hub::WEIGHTS)?)?);
        let (llama, params) = Llama::load(&config.text_config, &file, "model.text_model.")?;
        Ok(Self { chat: Self::chat(context, &card.extractor.source, &card.prompt)?, card, llama, params })
    }

    pub fn save(&self, folder: &Path) -> Result<()> {
        weights::save(&folder.join(WEIGHTS), &[("", &self.params)], None)?;
        write_checked(
            &folder.join(CARD),
            &Stored { format: FORMAT, weights_hash: Model::weights_hash(folder)?, card: self.card.clone() },
        )
    }

    pub fn card(folder: &Path) -> Result<MentorCard> {
        Ok(read_versioned::<Stored>(&folder.join(CARD), FORMAT)?.card)
    }

    /// `extractor` is the pretrained model, where it is now.
    pub fn load(context: &Context, folder: &Path, extractor: &ExtractorSpec) -> Result<Self> {
        let Stored { weights_hash, card, .. } = read_versioned(&folder.join(CARD), FORMAT)?;
        extractor.expect_same(&card.extractor)?;
        check_weights(folder, weights_hash)?;
        let mut mentor = Self::pretrained(context, MentorCard { extractor: extractor.clone(), ..card })?;
        WeightFile::open(&folder.join(WEIGHTS))?.load_saved("", &mut mentor.params)?;
        Ok(mentor)
    }

    pub fn expect_style(card: &MentorCard, style: &str) -> Result<()> {
        let lack = || Error::Usage(format!("the mentor has no style {style}; it learnt: {}", card.style));
        if style == card.style { Ok(()) } else { Err(lack()) }
    }

    /// Rows before the token that opens a text.
    fn prefix_len(&self) -> usize {
        self.chat.before.len() + self.card.extractor.layout.regions() - 1 + self.chat.after.len()
    }

    /// The last layer's states of each image's prefix and then its `branches`, which all follow that prefix.
    fn read(&self, tape: &Tape, features: &[f32], branches: &[Vec<Vec<usize>>], sight: &mut impl Sight) -> Tensor {
        let (layout, words, prefix) = (self.card.extractor.layout, tape.param(self.llama.words), self.prefix_len());
        let (mut rows, mut positions) = (Vec::new(), Vec::new());
        for (image, branches) in branches.iter().enumerate() {
            // An image's first row is the mean of the others, and no token.
            let first = words.rows() + image * layout.regions();
            rows.extend(self.chat.before.iter().copied().chain(first + 1..first + layout.regions()));
            rows.extend(self.chat.after.iter().chain(branches.iter().flatten()));
            positions.extend((0..prefix).chain(branches.iter().flat_map(|branch| prefix..prefix + branch.len())));
        }
        let states = tape.gather_stacked(&[&words, &tape.constant(features, layout.width)], &rows);
        self.llama.forward(tape, states, &positions, sight)
    }

    /// The logits for every token after the first of each image's replies, from the tokens before it. An image's prefix is read once.
    pub fn next_token_logits(&self, tape: &Tape, features: &[f32], texts: &[Vec<&[usize]>]) -> Tensor {
        let shifted = |text: &&[usize]| text[..text.len() - 1].to_vec();
        let branches: Vec<Vec<Vec<usize>>> = texts.iter().map(|texts| texts.iter().map(shifted).collect()).collect();
        let groups = Vec::from_iter(branches.iter().map(|own| (self.prefix_len(), own.iter().map(Vec::len).collect())));
        let visibility = Visibility::branching(&groups);
        let states = self.read(tape, features, &branches, &mut &visibility);
        let predicting =
            visibility.spans.iter().flat_map(|span| span.queries.start + self.prefix_len()..span.queries.end);
        self.llama.logits(tape, &tape.gather(&states, &predicting.collect::<Vec<_>>()))
    }

    /// One sequence for each image, ready for [`Self::step`] with the opening token.
    pub fn look(&self, tape: &Tape, features: &[f32]) -> History {
        let count = features.len() / self.card.extractor.layout.values();
        let mut history = History::new(vec![self.prefix_len(); count]);
        self.read(tape, features, &vec![Vec::new(); count], &mut history);
        history
    }

    /// The logits after one more token of each sequence of the `history`, which has been extended for them.
    pub fn step(&self, tape: &Tape, history: &mut History, tokens: &[usize]) -> Tensor {
        let positions: Vec<usize> = history.rows().iter().map(|rows| rows.len() - 1).collect();
        let states = self.llama.forward(tape, tape.gather(&tape.param(self.llama.words), tokens), &positions, history);
        self.llama.logits(tape, &states)
    }
}
