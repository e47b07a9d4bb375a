use base64::Engine;
use serde_json::{Value, json};

use crate::support::{Folder, strings};

/// The paper's recipe at the sizes of the tiny LXMERT.
const SMALL: &str = "--recipe ucm-paper --set model.width=8 --set model.heads=2 --set model.inner=12 \
    --set model.text_layers=2 --set model.region_layers=1 --set model.cross_layers=2 --set model.max_tokens=12 \
    --set model.object_codes=4 --set model.attribute_codes=4 --set decode.beam=2 --set features.regions=4";

#[test]
fn the_papers_recipe_runs_every_stage_on_a_detectors_regions() {
    let folder = Folder::with_scenes();
    folder.add_tiny_models();
    let command = format!(
        "train --clean data/clean.jsonl --unlabelled data/unlabelled.txt --val data/val.jsonl {SMALL} \
         --set features.extractor=detr --set features.size=48 --set text.pieces=bert --set model.max_tokens=24 --set train.epochs=3 \
         --set self_train.epochs=1 --set train.batch_size=32 --set train.validations=3 --set train.learning_rate=0.01"
    );
    let stages = folder.json(&format!("{command} --out run --set self_train.min_confidence=0.01"));
    assert_eq!(strings(&stages, "stage"), ["teacher", "self-train-1", "self-train-2"]);
    let losses: Vec<Value> = folder.lines("run/metrics.jsonl").into_iter().map(|line| line["losses"].clone()).collect();
    assert!(losses[0].as_object().unwrap().len() == 10 && losses[2]["words"].as_f64() < losses[0]["words"].as_f64());
    let labels = folder.lines("run/stages/self-train-2/labels.jsonl");
    let count = |style: &str| strings(&labels, "style").into_iter().filter(|&own| own == style).count();
    assert!((1..=5 * 40).contains(&count("caption")) && (5 * 40 + 1..=10 * 40).contains(&count("dense")));

    let (output, stderr) = folder.output(&format!("{command} --out strict --set self_train.min_confidence=0.99"));
    assert!(output.status.success() && stderr.contains("40 of 40 unlabelled images are below"), "{stderr}");
    folder.assert_fails("caption run data/test.jsonl --extractor dinov2", 1, "was trained on features from");
}

/// LXMERT's row for an image of two regions, whose features say whether its number is odd.
fn row(number: usize) -> String {
    let encode = |bytes: Vec<u8>| base64::engine::general_purpose::STANDARD.encode(bytes);
    let floats = |values: &[f32]| encode(values.iter().flat_map(|value| value.to_le_bytes()).collect());
    let (classes, sure) = (encode([1599i64, 7].map(|id| (id % 400).to_le_bytes()).concat()), floats(&[0.9, 0.8]));
    let odd = (number % 2) as f32;
    let features = floats(&[odd, 1.0 - odd, number as f32 / 100.0, 0.0, odd, 1.0 - odd].repeat(2));
    let boxes = floats(&[0.0, 0.0, 50.0, 50.0, 20.0, 10.0, 90.0, 60.0]);
    format!("COCO_val2014_{number:012}\t60\t90\t{classes}\t{sure}\t{classes}\t{sure}\t2\t{boxes}\t{features}\n")
}

#[test]
fn imported_regions_and_lxmerts_weights_train_with_no_images() {
    let folder = Folder::empty();
    folder.add_tiny_models();
    std::fs::create_dir(folder.path("regions")).unwrap();
    folder.write("regions/train.tsv", (0..60).map(row).collect::<String>());
    let coco = |name: &str, numbers: std::ops::Range<usize>| {
        let images = numbers.clone().map(|id| json!({"id": id, "file_name": format!("{id:012}.jpg")}));
        let captions = numbers.map(|id| json!({"image_id": id, "caption": (["b c", "d e f"][id % 2])}));
        folder.write(
            name,
            json!({"images": Value::from_iter(images), "annotations": Value::from_iter(captions)}).to_string(),
        );
    };
    coco("train.json", 0..60);
    coco("test.json", 60..70);
    folder.json(&format!(
        "train --clean train.json --out run {SMALL} --set features.extractor=regions --set start_from=lxmert \
         --set text.pieces=lxmert --set train.batch_size=8 --set train.epochs=100 --set train.learning_rate=0.005 \
         --set model.dropout=0"
    ));
    folder.assert_fails("caption run test.json", 1, "the imported regions lack it");

    folder.write("regions/test.tsv", (60..70).map(row).collect::<String>());
    folder.json("caption run test.json --format coco --out results.json");
    let results: Vec<Value> = serde_json::from_slice(&folder.read("results.json")).unwrap();
    assert_eq!(results[..2], [json!({"image_id": 60, "caption": "b c"}), json!({"image_id": 61, "caption": "d e f"})]);
    assert_eq!(folder.json("score results.json --refs test.json"), folder.json("eval run test.json"));

    // The index outlives the values here, and the rows are read again.
    let stores = std::fs::read_dir(folder.path("cache")).unwrap().flatten().map(|entry| entry.path());
    stores.filter(|store| !store.ends_with("imports")).for_each(|store| std::fs::remove_dir_all(store).unwrap());
    assert_eq!(folder.json("eval run test.json")[0]["bleu1"].as_f64().unwrap().round(), 100.0);
}
