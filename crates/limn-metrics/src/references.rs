//! Scoring a set of candidates against references that are prepared once.

use rayon::prelude::*;

use crate::bleu::BleuCounts;
use crate::caption::{Caption, TokenIds, Vocabulary};
use crate::cider::Cider;
use crate::rouge::rouge_l;
use crate::spacing::Spacing;

/// Papers print every score a hundred times larger than its definition gives.
const PAPER_SCALE: f64 = 100.0;
const IMAGES_PER_PART: usize = 256;

/// The scores of a set of captions, multiplied by 100 as papers print them.
#[derive(Clone, Debug, PartialEq)]
pub struct Scores {
    /// Corpus BLEU-1 to BLEU-4, from 0 to 100.
    pub bleu: [f64; 4],
    /// Mean ROUGE-L, from 0 to 100.
    pub rouge_l: f64,
    /// Mean CIDEr-D, from 0 to 1000. Its weights come from the scored set, so a set of one image scores 0.
    pub cider: f64,
    /// The CIDEr-D of each image, in the order given.
    pub cider_per_image: Vec<f64>,
}

/// The reference captions of a set of images, tokenised and counted.
#[derive(Clone, Debug)]
pub struct References {
    vocabulary: Vocabulary,
    images: Vec<Vec<Caption>>,
    cider: Cider,
    spacing: Spacing,
}

impl References {
    /// Prepares the references of each image.
    ///
    /// # Panics
    /// If an image has no reference.
    pub fn new<S: AsRef<str> + Sync>(per_image: &[Vec<S>]) -> References {
        Self::tokenized_by(per_image, Spacing::tokenize)
    }

    fn tokenized_by<S: AsRef<str> + Sync>(
        per_image: &[Vec<S>],
        tokenize: fn(Spacing, &str) -> Vec<String>,
    ) -> References {
        if let Some(image) = per_image.iter().position(Vec::is_empty) {
            panic!("image {image} has no reference caption");
        }
        let spacing = Spacing::of(per_image.iter().map(|texts| texts[0].as_ref()));
        // Each part numbers its own words, so that only its distinct ones need a number from the whole.
        let parts = per_image.par_chunks(IMAGES_PER_PART).map(|images| {
            let mut own = Vocabulary::default();
            let mut intern = |text: &S| TokenIds::new(&tokenize(spacing, text.as_ref()), |word| own.intern(word));
            (images.iter().map(|texts| texts.iter().map(&mut intern).collect()).collect::<Vec<Vec<_>>>(), own)
        });
        let (parts, mut vocabulary): (Vec<_>, _) = (parts.collect(), Vocabulary::default());
        let parts: Vec<_> = parts.into_iter().map(|(ids, own)| (ids, vocabulary.absorb(own))).collect();
        let images = parts.into_par_iter().flat_map_iter(|(images, numbers)| {
            images
                .into_iter()
                .map(move |own| own.into_iter().map(|ids| Caption::new(ids.renumbered(&numbers))).collect())
        });
        let images: Vec<Vec<Caption>> = images.collect();
        References { vocabulary, cider: Cider::new(&images), images, spacing }
    }

    /// Scores one candidate for each image, in the order of the references. No images score 0.
    ///
    /// The result is the same to the last bit on every run, whatever the number of threads.
    ///
    /// # Panics
    /// If the number of candidates is not the number of images.
    pub fn score<S: AsRef<str> + Sync>(&self, candidates: &[S]) -> Scores {
        assert_eq!(candidates.len(), self.images.len(), "each image needs exactly one candidate");
        let per_image: Vec<ImageScores> =
            candidates.par_iter().enumerate().map(|(image, text)| self.score_image(image, text.as_ref())).collect();
        let bleu = per_image.iter().map(|image| image.bleu).fold(BleuCounts::default(), BleuCounts::merge);
        let mean = |score: fn(&ImageScores) -> f64| {
            per_image.iter().fold(0.0, |sum, image| sum + score(image)) / per_image.len().max(1) as f64
        };
        Scores {
            bleu: bleu.scores().map(|score| PAPER_SCALE * score),
            rouge_l: mean(|image| image.rouge_l),
            cider: mean(|image| image.cider),
            cider_per_image: per_image.iter().map(|image| image.cider).collect(),
        }
    }

    /// Whether the references are written without spaces, as Japanese is, and so are scored by characters.
    pub fn is_by_character(&self) -> bool {
        self.spacing == Spacing::Unspaced
    }

    fn candidate(&self, tokens: &[String]) -> Caption {
        let mut unseen = Vocabulary::default();
        Caption::new(TokenIds::new(tokens, |word| self.vocabulary.intern_beside(word, &mut unseen)))
    }

    fn score_image(&self, image: usize, text: &str) -> ImageScores {
        let candidate = self.candidate(&self.spacing.tokenize(text));
        let references = &self.images[image];
        ImageScores {
            bleu: BleuCounts::of(&candidate, references),
            rouge_l: PAPER_SCALE * rouge_l(&candidate, references),
            cider: PAPER_SCALE * self.cider.score(image, &candidate, references),
        }
    }
}

/// CIDEr-D as a training reward: its weights are counted once over all the images, and the end of a caption counts as
/// a word. Without that, captions learn to break off after "with a".
#[derive(Clone, Debug)]
pub struct Reward(References);

impl Reward {
    /// As [`References::new`].
    pub fn new<S: AsRef<str> + Sync>(per_image: &[Vec<S>]) -> Reward {
        Reward(References::tokenized_by(per_image, tokenize_with_end))
    }

    /// From 0 to 10. A text that has not `ended` lacks the last word of every reference.
    pub fn of(&self, image: usize, text: &str, ended: bool) -> f64 {
        let tokenize = if ended { tokenize_with_end } else { Spacing::tokenize };
        let candidate = self.0.candidate(&tokenize(self.0.spacing, text));
        self.0.cider.score(image, &candidate, &self.0.images[image])
    }
}

/// Tokens are in lower case, so no text can spell this one.
fn tokenize_with_end(spacing: Spacing, text: &str) -> Vec<String> {
    let mut tokens = spacing.tokenize(text);
    tokens.push("END".into());
    tokens
}

struct ImageScores {
    bleu: BleuCounts,
    rouge_l: f64,
    cider: f64,
}
