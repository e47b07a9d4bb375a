use crate::support::{Folder, QUICK, strings};

fn all_stages(out: &str) -> String {
    format!(
        "train --clean data/clean.jsonl --noisy data/noisy.jsonl --unlabelled data/unlabelled.txt --val data/val.jsonl --out {out} {QUICK} \
         --set model.dropout=0.1 --set self_train.rounds=2"
    )
}

#[test]
fn every_stage_is_scored_against_the_teacher_and_the_best_is_the_default() {
    let folder = Folder::with_scenes();
    let stages = folder.json(&all_stages("run"));
    assert_eq!(strings(&stages, "stage"), ["teacher", "codistill", "self-train-1", "self-train-2"]);
    let cider = |line: &serde_json::Value| line["cider"].as_f64().unwrap();
    for stage in &stages[1..] {
        assert!((stage["gain"]["mean"].as_f64().unwrap() - (cider(stage) - cider(&stages[0]))).abs() < 1e-6);
    }
    let best = stages.iter().map(cider).fold(0.0, f64::max);
    assert_eq!(stages.iter().filter(|stage| stage["chosen"] == true).map(cider).collect::<Vec<_>>(), [best]);
    assert_eq!(cider(&folder.json("eval run data/val.jsonl")[0]), best);
    assert_eq!(cider(&folder.json("eval run data/val.jsonl --stage teacher")[0]), cider(&stages[0]));

    let labels = &folder.json("check run/stages/self-train-1/labels.jsonl")[0];
    let judged = folder.lines("run/stages/codistill/coherence.jsonl");
    let kept =
        judged.iter().filter(|line| cider(&stages[1]) > cider(&stages[0]) && line["score"].as_f64().unwrap() >= 0.0);
    assert_eq!(labels["images"], 40 + 60 - kept.count(), "images whose text is rejected are labelled too");
    let losses = folder.lines("run/metrics.jsonl")[0]["losses"].as_object().unwrap().len();
    assert_eq!(losses, 10, "each loss is logged by itself");
}

#[test]
fn a_run_that_is_killed_in_each_stage_ends_like_an_unbroken_one() {
    let folder = Folder::with_scenes();
    folder.assert_survives_kills(
        all_stages,
        &[
            "teacher/unfinished/checkpoint.safetensors",
            "codistill/unfinished/teacher-1.safetensors",
            "codistill/unfinished/student-2.safetensors",
            "self-train-1/unfinished/checkpoint.safetensors",
            "self-train-2/labels.jsonl",
        ],
    );
}

#[test]
fn a_run_is_never_resumed_with_another_recipe_or_other_data() {
    let folder = Folder::with_run();
    let before = folder.read("run/stages/teacher/model.safetensors");
    let command = format!("train --clean data/clean.jsonl --val data/val.jsonl --out run {QUICK}");
    folder.assert_fails(&format!("{command} --seed 5"), 1, "another recipe");
    folder.assert_fails(&format!("{command} --unlabelled data/unlabelled.txt"), 1, "other data");
    assert!(folder.read("run/stages/teacher/model.safetensors") == before);

    folder.write("data/recipe.toml", "mine");
    folder.assert_fails(&command.replace("--out run", "--out data"), 1, "recipe.toml would be overwritten");
    assert_eq!(folder.read("data/recipe.toml"), b"mine");
}

#[test]
fn init_keeps_what_was_learnt_and_adds_a_new_style() {
    let folder = Folder::with_run();
    let lines = (0..10).map(|index| {
        format!(r#"{{"image": "data/images/test-0000{index}.png", "caption": "Zut alors", "style": "french"}}"#)
    });
    folder.write("french.jsonl", lines.collect::<Vec<_>>().join("\n"));
    let command =
        format!("train --clean data/clean.jsonl --clean french.jsonl --val data/val.jsonl --init run {QUICK}");
    // Untrained, it would not get a word right.
    let frozen = folder.json(&format!("{command} --out frozen --set train.learning_rate=0"));
    assert!(frozen[0]["bleu1"].as_f64().unwrap() > 30.0, "{frozen:?}");
    folder.json(&format!("{command} --out second --set train.min_steps=400 --set train.validations=1"));
    assert_eq!(folder.json("caption second data/images/val-00000.png --style french")[0]["caption"], "zut alors");
    folder.assert_fails(&format!("{command} --out third --set model.inner=8"), 2, "that run's [model] keys");
}

#[test]
fn a_second_pass_computes_features_for_new_pictures_only() {
    let folder = Folder::with_scenes();
    let computed = |sources: &str| folder.json(&format!("features {sources} --recipe demo"))[0]["computed"].clone();
    assert_eq!(computed("data/val.jsonl"), 30);
    folder.write("renamed.jpg", folder.read("data/images/val-00000.png"));
    assert_eq!(computed("data/val.jsonl renamed.jpg data/unlabelled.txt"), 40);
    assert_eq!(computed("data/val.jsonl --set features.grid=2"), 30);
}
