use serde_json::{Value, json};

use crate::support::{Folder, QUICK, strings};

const SOURCES: &str = "--clean data/clean.jsonl --noisy data/noisy.jsonl --val data/val.jsonl";

fn score(line: &Value) -> f64 {
    line["score"].as_f64().unwrap()
}

#[test]
fn noise_that_is_all_wrong_leaves_the_chosen_model_no_worse_than_the_teacher() {
    let folder = Folder::with_scenes();
    let wrong = folder
        .lines("data/noisy.jsonl")
        .into_iter()
        .map(|line| json!({ "image": line["image"], "caption": "buy now, free shipping" }).to_string());
    folder.write("data/noisy.jsonl", wrong.collect::<Vec<_>>().join("\n"));
    folder.json(&format!("train {SOURCES} --out run {QUICK}"));
    assert!(folder.lines("run/stages/codistill/coherence.jsonl").iter().all(|line| score(line) < 0.0));
    let cider = |stage: &str| folder.json(&format!("eval run data/val.jsonl {stage}"))[0]["cider"].as_f64().unwrap();
    assert!(cider("") >= cider("--stage teacher"));
    let student = folder.json("caption run data/test.jsonl --stage codistill");
    assert!(strings(&student, "caption").iter().all(|caption| !caption.contains("shipping")));
}

#[test]
fn the_papers_recipe_alternates_its_streams_on_raw_bert_coherence() {
    let folder = Folder::with_scenes();
    folder.add_tiny_models();
    let small = "--set model.width=16 --set model.inner=16 --set train.min_steps=10 --set train.epochs=1 --set train.validations=1 \
        --set features.extractor=sketch --set text.pieces=words --set coherence.bert=bert --recipe codistill-paper";
    let turns = |out: &str, settings: &str| {
        let stages = folder.json(&format!("train {SOURCES} --out {out} {small} {settings}"));
        assert_eq!(strings(&stages, "stage"), ["teacher", "codistill"]);
        strings(&folder.lines(&format!("{out}/metrics.jsonl")), "stage").join(" ")
    };
    assert_eq!(turns("both", ""), "teacher codistill/student-1 codistill/teacher-1 codistill/student-2");
    assert_eq!(turns("one", "--set codistill.diversity=false"), "teacher codistill/student-1 codistill/student-2");
    let weights = |run: &str| folder.read(&format!("{run}/stages/codistill/model.safetensors"));
    assert!(weights("both") != weights("one"), "the diversity stream reaches the student");
}

#[test]
fn a_run_with_the_default_signals_cleans_after_its_data_and_cache_are_gone() {
    let folder = Folder::with_scenes();
    folder.add_tiny_models();
    let signals =
        r#"--set features.extractor=siglip --set coherence.minilm=bert --set coherence.signals=["siglip","minilm"]"#;
    folder.json(&format!("train {SOURCES} --out run {QUICK} {signals}"));
    let before = folder.json("clean --run run data/noisy.jsonl");
    std::fs::remove_dir_all(folder.path("cache")).unwrap();
    (0..30).for_each(|index| std::fs::remove_file(folder.path(format!("data/images/val-{index:05}.png"))).unwrap());
    let after = folder.json("clean --run run data/noisy.jsonl");
    assert!(before.len() == 60 && before.iter().zip(&after).all(|(a, b)| (score(a) - score(b)).abs() < 0.05));
}

#[test]
fn without_a_run_each_caption_is_kept_or_dropped_in_order_and_the_output_trains() {
    let folder = Folder::with_scenes();
    folder.add_tiny_models();
    // More lines than are cleaned at once, with awkward text and one image that is missing.
    let caption =
        |index: usize| format!("{} \"=1+1\"\n{index}", ["a red circle", "a green cross", "the top"][index % 3]);
    let lines = (0..600).map(|index| {
        let image = if index == 300 { "gone.png".into() } else { format!("noisy-{:05}.png", index % 60) };
        json!({ "image": image, "id": index, "caption": caption(index) }).to_string()
    });
    let input = lines.collect::<Vec<_>>().join("\n");
    folder.write("data/alt.jsonl", &input);

    let mut scores: Vec<f64> = folder
        .json("clean data/alt.jsonl --extractor siglip")
        .iter()
        .filter_map(|line| line["score"].as_f64())
        .collect();
    scores.sort_by(f64::total_cmp);
    let median = scores[300];
    folder.json(&format!("clean data/alt.jsonl --extractor siglip --threshold {median} --out cleaned.jsonl"));
    let cleaned = folder.lines("cleaned.jsonl");
    assert_eq!(cleaned.len(), 600);
    for (index, line) in cleaned.iter().enumerate() {
        let keep = line["score"].as_f64().is_some_and(|score| score >= median);
        let expected = if keep {
            json!([index, caption(index), "keep", caption(index)])
        } else {
            json!([index, caption(index), "drop", null])
        };
        assert_eq!(json!([line["id"], line["original"], line["action"], line["caption"]]), expected);
        assert_eq!(line["reason"].is_string(), index == 300);
    }
    assert!(folder.read("data/alt.jsonl") == input.as_bytes());

    let kept = strings(&cleaned, "caption").len();
    assert!((250..350).contains(&kept) && folder.json("check cleaned.jsonl")[0]["texts"] == kept);
    folder
        .json(&format!("train --clean data/clean.jsonl --noisy cleaned.jsonl --val data/val.jsonl --out run {QUICK}"));
    assert_eq!(folder.lines("run/stages/codistill/coherence.jsonl").len(), kept);
}

#[test]
fn clean_refuses_a_useless_source_before_any_download() {
    let folder = Folder::with_scenes();
    folder.write("gone.jsonl", r#"{"image": "a.jpg", "caption": "x"}"#);
    folder.assert_fails("clean gone.jsonl", 1, "does not exist");
    folder.assert_fails("clean data/unlabelled.txt", 1, "it has no captions");
    folder.assert_fails("clean data/noisy.jsonl --out data/noisy.jsonl --overwrite", 2, "also an input");
}
