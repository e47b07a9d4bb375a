use std::path::Path;

use limn_data::scenes::{self, Counts};

use crate::support::{Folder, strings};

/// `tests/stored/` has a run and a feature cache in each released format. Add to it, and never rewrite what is there.
#[test]
fn a_run_and_a_cache_in_format_1_open_whole() {
    let folder = Folder::with_scenes();
    folder.copy_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored/1"), "");
    assert_eq!(folder.json("features data/val.jsonl --recipe demo")[0]["computed"], 0);
    let stored: serde_json::Value = serde_json::from_slice(&folder.read("run/run.json")).unwrap();
    let scored = folder.json("eval run data/val.jsonl --precision f32");
    let [now, then] = [&scored[0], &stored["stages"][0]].map(|scores| scores["cider"].as_f64().unwrap());
    assert!(then > 100.0 && (now - then).abs() < 0.02 * then, "{now} is not {then}");
    assert_eq!(strings(&folder.json("clean --run run data/noisy.jsonl"), "action").len(), 60);
    assert_eq!(strings(&folder.json("ask run data/test.jsonl"), "answer").len(), 30);
    folder.assert_fails("eval run data/clean.jsonl", 1, "trained on 60 of these 60 images");
}

#[test]
fn a_mentor_in_format_1_writes_as_it_did_and_its_run_gets_a_report() {
    let folder = Folder::empty();
    folder.add_tiny_models();
    folder.copy_in(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored/1"), "");
    scenes::write(&folder.path("data"), Counts { clean: 0, noisy: 0, unlabelled: 0, val: 10, test: 0 }, 0).unwrap();
    let now = folder.json("caption mentored data/val.jsonl --stage mentor --precision f32");
    assert_eq!(strings(&now, "caption"), strings(&folder.lines("mentored/stages/mentor/validation.jsonl"), "caption"));
    folder.json("report mentored");
    assert!(String::from_utf8(folder.read("mentored/report.html")).unwrap().contains("<img"));
}
