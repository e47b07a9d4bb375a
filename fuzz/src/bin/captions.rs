//! The scorers' tokenizers.
#![no_main]

use limn_metrics::{References, vqa_accuracy};

libfuzzer_sys::fuzz_target!(|text: &str| {
    assert!(References::new(&[vec![text]]).score(&[text]).cider.is_finite());
    assert!((0.0..=1.0).contains(&vqa_accuracy(text, &["yes", text, "2", "no"].map(String::from))));
});
