use std::collections::HashSet;

use crate::support::{Folder, strings};

#[test]
fn captions_read_back_and_score_as_eval_does() {
    let folder = Folder::with_run();
    std::fs::create_dir(folder.path("elsewhere")).unwrap();
    assert!(folder.json("caption run data/test.jsonl --out elsewhere/captions.jsonl").is_empty());
    for line in folder.lines("elsewhere/captions.jsonl") {
        assert!(line["style"] == "caption" && (0.0..=1.0).contains(&line["confidence"].as_f64().unwrap()));
    }
    let checked = &folder.json("check elsewhere/captions.jsonl")[0];
    assert_eq!(*checked, serde_json::json!({ "images": 30, "texts": 30, "rejected": [] }));

    let evaluated = folder.json("eval run data/test.jsonl");
    std::fs::remove_dir_all(folder.path("data/images")).unwrap();
    assert_eq!(folder.json("score elsewhere/captions.jsonl --refs data/test.jsonl"), evaluated);
    assert!(evaluated[0]["count"] == 30 && evaluated[0]["bleu1"].as_f64().unwrap() > 30.0);
}

#[test]
fn several_captions_are_distinct_and_sampling_follows_the_seed() {
    let folder = Folder::with_run();
    let caption = |options: &str| folder.json(&format!("caption run data/images/test-00000.png -n 5 {options}"));
    assert_eq!(strings(&caption(""), "caption").into_iter().collect::<HashSet<_>>().len(), 5);
    let sampled = caption("--top-k 5 --region-mask 0.5 --seed 1");
    assert_eq!(sampled, caption("--top-k 5 --region-mask 0.5 --seed 1"));
    assert_ne!(sampled, caption("--top-k 5 --region-mask 0.5 --seed 2"));
}

#[test]
fn an_existing_file_is_replaced_only_on_request_and_an_input_never() {
    let folder = Folder::with_run();
    folder.write("mine.jsonl", "mine");
    folder.assert_fails("caption run data/test.jsonl --out mine.jsonl", 1, "--overwrite");
    folder.assert_fails("caption run missing.jsonl --out mine.jsonl --overwrite", 1, "missing.jsonl");
    assert_eq!(folder.read("mine.jsonl"), b"mine");
    folder.assert_fails("caption run data/test.jsonl --out data/../data/test.jsonl --overwrite", 2, "also an input");
    folder.json("caption run data/test.jsonl --out mine.jsonl --overwrite");
    assert_eq!(folder.lines("mine.jsonl").len(), 30);
}

#[test]
fn eval_refuses_images_that_the_run_learnt_from() {
    let folder = Folder::with_run();
    folder.assert_fails("eval run data/clean.jsonl", 1, "trained on 60 of these 60 images");
    assert_eq!(folder.json("eval run data/clean.jsonl --allow-seen")[0]["count"], 60);
}
