use crate::support::{Folder, QUICK, strings};

#[test]
fn a_mistake_gets_one_message_before_any_download_or_training() {
    let folder = Folder::with_scenes();
    folder.write("broken.jpg", "not a picture");
    folder
        .write("gone.jsonl", "{\"image\": \"a.jpg\", \"caption\": \"x\"}\n{\"image\": \"b.jpg\", \"caption\": \"y\"}");
    folder.write("typo.toml", "[model]\nwidht = 8");
    for (arguments, code, expected) in [
        ("train --clean nowhere.jsonl", 1, "nowhere.jsonl does not exist"),
        ("train --clean data/clean.jsonl --unlabelled nowhere", 1, "nowhere does not exist"),
        ("train --clean data/clean.jsonl --unlabelled broken.jpg", 1, "broken.jpg: "),
        ("train --clean gone.jsonl", 1, "2 of 2 items are unusable"),
        ("train --clean data/unlabelled.txt", 1, "it has no captions"),
        ("train --clean data/clean.jsonl --set train.epoch=1", 2, "unknown key train.epoch"),
        ("train --clean data/clean.jsonl --recipe typo.toml", 2, "unknown key model.widht"),
        ("train --clean data/clean.jsonl --recipe quik", 2, "neither a file nor one of"),
        ("train --clean data/clean.jsonl --set features.extractor=./nowhere", 2, "neither a folder nor a hub name"),
        ("train --clean data/clean.jsonl --noisy data/unlabelled.txt", 1, "it has no captions"),
        (
            "train --clean data/clean.jsonl --noisy data/noisy.jsonl --recipe demo --set coherence.signals=[\"siglip\"]",
            2,
            "needs SigLIP features",
        ),
        ("train --clean data/clean.jsonl --noisy data/noisy.jsonl --recipe demo", 1, "at least 8 validation images"),
        ("train --clean data/clean.jsonl --init data", 1, "it is not a run"),
        ("train --clean data/val.jsonl --val data/val.jsonl --recipe demo", 1, "apart from the validation images"),
    ] {
        folder.assert_fails(&format!("{arguments} --out run"), code, expected);
        assert!(!folder.path("run").exists());
    }
}

#[test]
fn a_bad_item_is_named_once_and_the_rest_are_used() {
    let folder = Folder::with_scenes();
    let picture = folder.read("data/images/clean-00003.png");
    folder.write("data/images/clean-00003.png", &picture[..picture.len() / 2]);
    folder.write("data/clean.jsonl", [&folder.read("data/clean.jsonl")[..], b"{\"image\": \n"].concat());
    let report = &folder.json("check data/clean.jsonl")[0];
    assert_eq!(report["images"], 59);
    let items = strings(report["rejected"].as_array().unwrap(), "item");
    assert!(items.len() == 2 && items[0].contains("clean.jsonl:") && items[1].ends_with("clean-00003.png"));

    let (output, stderr) = folder.output(&format!("train --clean data/clean.jsonl --out run {QUICK}"));
    assert!(output.status.success() && stderr.matches("clean-00003.png").count() == 1, "{stderr}");
    assert!(stderr.contains("images: 53 clean") && stderr.contains("6 for validation"), "{stderr}");
}

#[test]
fn a_wrong_stage_style_or_extractor_and_a_damaged_model_are_refused() {
    let folder = Folder::with_run();
    folder.assert_fails("caption run data/test.jsonl --stage mentor", 2, "it has: teacher");
    folder.assert_fails("caption run data/test.jsonl --style poem", 2, "it learnt: caption, dense, question");
    folder.assert_fails("caption run data/test.jsonl -n 0", 2, "must be in 1..=1000");
    folder.add_tiny_models();
    folder.assert_fails("caption run data/test.jsonl --extractor siglip", 1, "was trained on features from sketch");

    let card = String::from_utf8(folder.read("run/stages/teacher/model.json")).unwrap();
    folder.write("run/stages/teacher/model.json", card.replace("circle", "circus"));
    folder.assert_fails("caption run data/test.jsonl", 1, "model.json: it is damaged");
    folder.write("run/stages/teacher/model.json", card);
    let mut weights = folder.read("run/stages/teacher/model.safetensors");
    *weights.last_mut().unwrap() ^= 1;
    folder.write("run/stages/teacher/model.safetensors", weights);
    folder.assert_fails("caption run data/test.jsonl", 1, "damaged");
}

#[test]
fn a_damaged_checkpoint_is_never_trained_on() {
    let folder = Folder::with_scenes();
    let train = format!("train --clean data/clean.jsonl --out run {QUICK} --set train.min_steps=1000");
    let checkpoint = "run/stages/teacher/unfinished/checkpoint.safetensors";
    assert!(folder.kill_when(&train, || folder.path(checkpoint).exists()));
    let mut bytes = folder.read(checkpoint);
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    folder.write(checkpoint, bytes);
    assert!(folder.output(&train).1.contains("checkpoint.safetensors: it is damaged"));
}

#[test]
fn a_run_that_diverges_stops_without_a_model() {
    let folder = Folder::with_scenes();
    let settings = "--set train.learning_rate=1000 --set train.weight_decay=1000";
    let (output, stderr) = folder.output(&format!("train --clean data/clean.jsonl --out run {QUICK} {settings}"));
    assert!(output.status.code() == Some(1) && stderr.contains("teacher diverged"), "{stderr}");
    assert!(!folder.path("run/stages/teacher/model.safetensors").exists());
}
