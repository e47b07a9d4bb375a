use limn_data::scenes;
use serde_json::{Value, json};

use crate::support::{Folder, QUICK, strings};

fn number(lines: &[Value], key: &str) -> f64 {
    lines[0][key].as_f64().unwrap()
}

#[test]
fn gqa_and_nlvr2_are_learnt_from_their_own_files_and_scored_from_their_result_files() {
    let folder = Folder::empty();
    scenes::write(&folder.path("data"), scenes::Counts { clean: 400, noisy: 0, unlabelled: 0, val: 30, test: 0 }, 1)
        .unwrap();
    folder.json("train --clean data/clean.jsonl --val data/val.jsonl --recipe demo --set train.epochs=10 --out run");
    type Writer = fn(&std::path::Path, &str, usize, u64) -> Result<std::path::PathBuf, limn_data::Error>;
    for (task, write, count) in [("gqa", scenes::write_gqa as Writer, 1000), ("nlvr2", scenes::write_nlvr2, 1500)] {
        let [train, test] = [("train", count, 2), ("test", 200, 3)].map(|(split, count, seed)| {
            let path = write(&folder.path(task), split, count, seed).unwrap();
            format!("{task}/{}", path.file_name().unwrap().display())
        });
        let stages = folder.json(&format!("finetune run --task {task} --data {train} --out {task}-run"));
        assert_eq!(strings(&stages, "stage"), ["start", task]);
        let evaluated = folder.json(&format!("eval {task}-run {test}"));
        let blind = folder.json(&format!("eval {task}-run {test} --shuffle-images"));
        println!("{task}: {} on unseen scenes, {} on the wrong ones", evaluated[0], blind[0]);
        assert!(number(&evaluated, "accuracy") >= 85.0 && number(&blind, "accuracy") < 60.0, "{evaluated:?} {blind:?}");
        for (file, format) in [("lines", String::new()), ("results", format!("--format {task}"))] {
            folder.json(&format!("ask {task}-run {test} {format} --out {task}/{file}"));
            assert_eq!(folder.json(&format!("score {task}/{file} --refs {test}")), evaluated);
        }
        folder.assert_fails(&format!("eval {task}-run {train}"), 1, "the run trained on");
    }
    folder.assert_fails("ask gqa-run nlvr2/test.json", 2, "--task nlvr2");
}

#[test]
fn vqa_learns_soft_scores_with_or_without_the_flag() {
    let folder = Folder::with_run();
    // Most say "red", and the one answer that exact match would go by is what nobody else says.
    let votes = json!(["red", "red", "red", "red", "red", "red", "red", "red", "red", "blue"]);
    let lines = (0..60).map(|index| {
        json!({"image": format!("noisy-{index:05}.png"), "question": "Favourite?", "answer": "blue", "answers": votes}).to_string()
    });
    folder.write("data/votes.jsonl", lines.collect::<Vec<_>>().join("\n"));
    for (index, settings) in ["", "--set finetune.flag=false --set finetune.answer_loss=sigmoid"].iter().enumerate() {
        let command = format!(
            "finetune run --task vqa --data data/votes.jsonl --set finetune.vqa.learning_rate=0.01 --out vqa{index} {settings}"
        );
        assert_eq!(folder.json(&command)[1]["accuracy"], 100.0);
        let asked = folder.json(&format!("ask vqa{index} data/images/test-00000.png Favourite? --stage vqa"));
        assert_eq!((&asked[0]["question"], &asked[0]["answer"]), (&json!("Favourite?"), &json!("red")));
        // Red has 1 of the scores' sum of 1.3.
        let (confidence, expected) = (number(&asked, "confidence"), [1.0 / 1.3, 1.0][index]);
        assert!((confidence - expected).abs() < 0.12, "{confidence}");
    }
}

#[test]
fn pretrained_help_with_answers_is_kept_with_the_model_and_checked() {
    let folder = Folder::with_scenes();
    folder.add_tiny_models();
    folder.json(&format!(
        "train --clean data/clean.jsonl --val data/val.jsonl --out run {QUICK} --set features.extractor=siglip"
    ));
    let data = "--task vqa --data data/clean.jsonl --val data/val.jsonl";
    let first = folder.json(&format!("finetune run {data} --set finetune.question_encoder=bert --out first"));
    assert!(folder.lines("first/metrics.jsonl")[0]["losses"]["answer_from_question"].is_f64());
    let best = first.iter().find(|stage| stage["chosen"] == true).unwrap();
    assert_eq!(folder.json("eval first data/val.jsonl")[0]["accuracy"], best["accuracy"]);
    assert_eq!(folder.json(&format!("finetune first {data} --out second"))[0]["accuracy"], best["accuracy"]);

    let mut weights = folder.read("bert/model.safetensors");
    *weights.last_mut().unwrap() ^= 1;
    folder.write("bert/model.safetensors", weights);
    folder.assert_fails("ask first data/test.jsonl", 1, "is not the question encoder");
}

#[test]
fn captioning_and_scst_raise_cider_and_a_harmful_tuning_is_not_chosen() {
    let folder = Folder::with_run();
    let tune = |task: &str, rate: f64, out: &str| {
        let data = "--data data/clean.jsonl --val data/val.jsonl --set train.min_steps=150";
        folder
            .json(&format!("finetune run --task {task} {data} --set finetune.{task}.learning_rate={rate} --out {out}"))
    };
    for task in ["caption", "scst"] {
        let stages = tune(task, 2e-3, task);
        assert!(number(&stages[1..], "cider") > number(&stages, "cider") + 20.0, "{stages:?}");
        assert!(stages[1]["chosen"] == true && stages[1]["bad_endings"] == 0.0);
        assert_eq!(tune(task, 2e-3, task), stages, "a finished run is left as it is");
    }
    let losses = folder.lines("caption/metrics.jsonl")[0]["losses"].clone();
    assert_eq!(Vec::from_iter(losses.as_object().unwrap().keys()), ["words"]);
    assert_eq!(tune("caption", 1.0, "spoilt")[0]["chosen"], true);
    assert_eq!(folder.json("eval spoilt data/test.jsonl"), folder.json("eval run data/test.jsonl"));
}

#[test]
fn fine_tuning_mistakes_get_one_message() {
    let folder = Folder::with_run();
    for (arguments, code, expected) in [
        ("--task vqa --data data/noisy.jsonl", 1, "--data has no question with an answer"),
        ("--task nlvr2 --data data/val.jsonl", 1, "--data has no statement"),
        ("--task scst --data data/clean.jsonl", 1, "give others as --val"),
        ("--task caption --data data/noisy.jsonl --val data/clean.jsonl", 1, "give others as --val"),
        ("--task caption --data data/noisy.jsonl --set model.inner=8", 2, "that run's [model] keys"),
        ("--task caption --data data/noisy.jsonl --set features.grid=2", 1, "was trained on features from"),
    ] {
        folder.assert_fails(&format!("finetune run {arguments} --out tuned"), code, expected);
        assert!(!folder.path("tuned").exists());
    }
    folder.assert_fails("ask run data/unlabelled.txt", 2, "has no questions");
    folder.assert_fails("ask run data/test.jsonl --format vqa", 1, "has no id");
    folder.json(&format!("train --clean data/noisy.jsonl --val data/val.jsonl --out mute {QUICK}"));
    folder.assert_fails("ask mute data/test.jsonl Why?", 2, "--task vqa");
}

#[test]
fn each_benchmark_is_scored_by_its_own_rule() {
    let folder = Folder::empty();
    let score = |references: String, results: &str| {
        folder.write("references.json", references);
        folder.write("results", results);
        folder.json("score results --refs references.json").remove(0)
    };
    let annotations = [(1, "number", ["2", "two", "3", "3"]), (2, "yes/no", ["yes"; 4])]
        .map(|(id, kind, votes)| json!({"question_id": id, "answer_type": kind, "answers": votes.map(|vote| json!({"answer": vote}))}));
    let questions = [1, 2].map(|id| json!({"question_id": id, "image_id": 1, "question": "?"}));
    let vqa = json!({"questions": questions, "annotations": annotations}).to_string();
    assert_eq!(
        score(vqa, r#"[{"question_id": 2, "answer": "Yes"}, {"question_id": 1, "answer": "Two."}]"#),
        json!({"count": 2, "accuracy": 25.0, "by_kind": {"number": 50.0, "yes/no": 0.0}})
    );
    for (results, expected) in [
        ("1", "1 of the references have no prediction, such as 2"),
        ("1 1", "1 has more than one"),
        ("3", "3 has no references"),
    ] {
        let results = results.split(' ').map(|id| json!({"question_id": id, "answer": "no"}));
        folder.write("results", Value::from_iter(results).to_string());
        folder.assert_fails("score results --refs references.json", 1, expected);
    }

    let question = |balanced: bool, structure: &str, entailed: &[&str]| json!({"imageId": "1", "question": "?", "answer": "a", "isBalanced": balanced, "types": {"structural": structure}, "entailed": entailed});
    let gqa = json!({"01": question(true, "query", &["2", "3"]), "2": question(true, "verify", &[]), "3": question(false, "query", &[])});
    let results =
        [("01", "a"), ("2", "A"), ("3", "a")].map(|(id, answer)| json!({"questionId": id, "prediction": answer}));
    let mut expected = json!({"count": 2, "accuracy": 50.0, "by_kind": {"binary": 0.0, "open": 100.0}});
    assert_eq!(score(gqa.to_string(), &json!(results[..2]).to_string()), expected);
    expected["consistency"] = json!(50.0);
    assert_eq!(score(gqa.to_string(), &json!(results).to_string()), expected);

    let lines = ["1-0-0", "1-1-0", "1-0-1", "2-0-0"]
        .map(|id| json!({"identifier": format!("dev-{id}"), "sentence": "?", "label": "True"}).to_string());
    let scored = score(lines.join("\n"), "dev-1-0-0,true\r\ndev-1-1-0,False\r\ndev-1-0-1,TRUE\r\ndev-2-0-0,True");
    assert_eq!(scored, json!({"count": 4, "accuracy": 75.0, "consistency": 200.0 / 3.0}));
}
