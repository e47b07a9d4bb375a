//! What holds for any captions.

use limn_metrics::{References, Scores, tokenize};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const AWKWARD_TEXT: &str = "([ -~]|[ '.,/<>@&ant1’é-]|\\PC){0,40}";

type Image = (String, Vec<String>);

/// Few words, so that n-grams often match.
fn images() -> impl Strategy<Value = Vec<Image>> {
    let caption = "([a-f] ){0,10}";
    vec((caption, vec(caption, 1..4)), 1..12)
}

fn score(images: &[Image]) -> Scores {
    let (candidates, references): (Vec<_>, Vec<_>) = images.iter().cloned().unzip();
    References::new(&references).score(&candidates)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn tokens_are_lower_case_and_never_blank(text in AWKWARD_TEXT) {
        for token in tokenize(&text) {
            prop_assert!(!token.is_empty() && !token.contains(' '));
            prop_assert_eq!(token.to_lowercase(), token);
        }
    }

    #[test]
    fn line_breaks_are_spaces(text in AWKWARD_TEXT, line_break in "[\r\n\u{b}\u{c}\u{85}\u{2028}\u{2029}]") {
        prop_assert_eq!(tokenize(&text.replace(' ', &line_break)), tokenize(&text));
    }

    #[test]
    fn no_letter_or_digit_is_lost(text in "[a-z0-9 '.,:/@!?_-]{0,40}") {
        let alphanumeric = |text: &str| text.replace(|c: char| !c.is_alphanumeric(), "");
        prop_assert_eq!(alphanumeric(&tokenize(&text).concat()), alphanumeric(&text));
    }

    #[test]
    fn scores_stay_in_range(images in images()) {
        let scores = score(&images);
        prop_assert!(scores.bleu.iter().chain([&scores.rouge_l]).all(|score| (0.0..100.001).contains(score)));
        prop_assert!(scores.cider_per_image.iter().all(|score| (0.0..1000.001).contains(score)));
    }

    #[test]
    fn scores_repeat_to_the_bit_on_any_number_of_threads(images in images()) {
        let pool = |threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        prop_assert_eq!(pool(1).install(|| score(&images)), pool(3).install(|| score(&images)));
    }

    #[test]
    fn the_order_of_images_and_references_does_not_matter(mut images in images()) {
        let before = score(&images);
        images.reverse();
        images.iter_mut().for_each(|(_, references)| references.reverse());
        let after = score(&images);
        prop_assert_eq!(before.bleu, after.bleu);
        prop_assert!((before.rouge_l - after.rouge_l).abs() < 1e-9);
        for (before, after) in before.cider_per_image.iter().zip(after.cider_per_image.iter().rev()) {
            prop_assert!((before - after).abs() < 1e-9);
        }
    }
}
