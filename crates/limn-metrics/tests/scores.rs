//! Scores small enough to work out on paper.

use limn_metrics::{Fluency, Interval, References, Scores, is_bad_ending, paired_bootstrap};

#[track_caller]
fn assert_close(actual: f64, expected: f64) {
    assert!((actual - expected).abs() < 1e-5, "{actual} is not {expected}");
}

fn score_one(candidate: &str, references: &[&str]) -> Scores {
    References::new(&[references.to_vec()]).score(&[candidate])
}

/// With a second image that shares no word, every n-gram has the same weight.
fn cider_with_equal_weights(candidate: &str, references: &[&str]) -> f64 {
    References::new(&[references.to_vec(), vec!["other"]]).score(&[candidate, ""]).cider_per_image[0]
}

#[test]
fn bleu_is_the_geometric_mean_of_precisions() {
    let bleu = score_one("the cat was sat on the mat", &["the cat sat on the mat"]).bleu;
    assert_close(bleu[0], 100.0 * 6.0 / 7.0);
    assert_close(bleu[3], 100.0 * (6.0 / 7.0 * 4.0 / 6.0 * 2.0 / 5.0 / 4.0_f64).powf(0.25));
}

#[test]
fn bleu_clips_by_the_largest_count_in_one_reference() {
    assert_close(score_one("a a a a", &["a a b c", "a b c d"]).bleu[0], 50.0);
}

#[test]
fn bleu_takes_the_closest_length_and_the_shorter_on_a_tie() {
    assert_close(score_one("a b c", &["a", "a b c d"]).bleu[0], 100.0 * (-1.0 / 3.0_f64).exp());
    assert_close(score_one("a b c", &["a b c d", "a b"]).bleu[0], 100.0);
}

#[test]
fn bleu_pools_counts_where_rouge_averages() {
    let scores = References::new(&[vec!["a b c"], vec!["d"]]).score(&["a b c", "e"]);
    assert_close(scores.bleu[0], 75.0);
    assert_close(scores.rouge_l, 50.0);
}

#[test]
fn rouge_takes_precision_and_recall_from_different_references() {
    assert_close(score_one("a b c", &["a b", "a x b y c"]).rouge_l, 100.0);
}

#[test]
fn an_empty_caption_matches_only_an_empty_reference() {
    assert_close(score_one("", &["a dog"]).rouge_l, 0.0);
    assert_close(score_one("", &["a dog", "."]).rouge_l, 100.0);
}

#[test]
fn a_spaced_fraction_is_two_words_to_bleu_and_one_to_rouge() {
    let scores = score_one("1 1/2", &["1 3/4"]);
    assert_close(scores.bleu[0], 50.0);
    assert_close(scores.rouge_l, 0.0);
}

#[test]
fn cider_averages_over_orders_and_references() {
    assert_close(cider_with_equal_weights("a b c d", &["a b c d"]), 1000.0);
    assert_close(cider_with_equal_weights("a b", &["a b", "c d"]), 250.0);
}

#[test]
fn cider_clips_repeats_and_penalises_length() {
    assert_close(cider_with_equal_weights("a a a", &["a"]), 250.0 / 3.0 * (-4.0 / 72.0_f64).exp());
}

#[test]
fn cider_tells_unseen_words_apart() {
    assert_close(cider_with_equal_weights("a x y", &["a b c"]), 250.0 / 3.0);
    assert_close(cider_with_equal_weights("a x x", &["a b c"]), 250.0 / 15.0_f64.sqrt());
}

#[test]
fn cider_ignores_what_every_image_has() {
    let scores = References::new(&[vec!["a dog"], vec!["a cat"]]).score(&["a bird", "a cat"]);
    assert_close(scores.cider_per_image[0], 0.0);
    assert_close(scores.cider, 250.0);
    assert_close(score_one("a dog", &["a dog"]).cider, 0.0);
}

#[test]
fn empty_sets_give_zeros() {
    let scores = References::new::<&str>(&[]).score::<&str>(&[]);
    assert_eq!(scores, Scores { bleu: [0.0; 4], rouge_l: 0.0, cider: 0.0, cider_per_image: vec![] });
    assert_eq!(paired_bootstrap(&[], &[], 0), Interval { mean: 0.0, low: 0.0, high: 0.0 });
    assert_eq!(Fluency::of::<&str>(&[]).mean_length, 0.0);
}

#[test]
#[should_panic(expected = "image 1 has no reference")]
fn an_image_needs_a_reference() {
    References::new(&[vec!["a dog"], vec![]]);
}

#[test]
#[should_panic(expected = "exactly one candidate")]
fn an_image_needs_a_candidate() {
    References::new(&[vec!["a dog"], vec!["a cat"]]).score(&["a dog"]);
}

#[test]
fn bootstrap_agrees_with_the_normal_interval_and_follows_its_seed() {
    // The differences are 0 to 399, whatever the baseline: mean 199.5, standard error 5.77.
    let baseline: Vec<f64> = (0..400).map(|image| f64::from(image % 7) * 1000.0).collect();
    let other: Vec<f64> = baseline.iter().zip(0..).map(|(score, gain)| score + f64::from(gain)).collect();
    let interval = paired_bootstrap(&baseline, &other, 1);
    assert_close(interval.mean, 199.5);
    assert!((interval.low - (199.5 - 1.96 * 5.77)).abs() < 0.5, "{interval:?}");
    assert!((interval.high - (199.5 + 1.96 * 5.77)).abs() < 0.5, "{interval:?}");
    assert_eq!(interval, paired_bootstrap(&baseline, &other, 1));
    assert_ne!(interval, paired_bootstrap(&baseline, &other, 2));
}

#[test]
fn fluency_counts_tokenised_words() {
    let fluency = Fluency::of(&["A dog.", "a dog", "a cat with a .", ""]);
    assert_eq!(fluency, Fluency { mean_length: 2.0, distinct_words: 4, distinct_captions: 75.0, bad_endings: 25.0 });
    assert_eq!(Fluency::of(&["犬が浜辺を走る。"]).mean_length, 7.0);
    assert!(is_bad_ending("And") && !is_bad_ending("sand"));
}

#[test]
fn the_reward_counts_the_end_of_a_caption_as_a_word() {
    let reward = limn_metrics::Reward::new(&[vec!["a dog runs with a ball"], vec!["two cats sleep"]]);
    assert!((reward.of(0, "A dog runs with a ball.", true) - 10.0).abs() < 1e-9);
    assert!(reward.of(0, "a dog runs with a ball", false) < 9.5);
    assert!(reward.of(0, "a dog runs with a", true) < reward.of(0, "a dog runs with a", false));
    assert_eq!(reward.of(1, "a dog runs with a ball", true), 0.0);
}
