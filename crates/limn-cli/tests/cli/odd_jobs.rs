use serde_json::json;

use crate::support::{Folder, QUICK, strings};

const JAPANESE: [&str; 3] = ["赤い丸が左上にあります。", "青い四角が真ん中にあります。", "緑の三角が右下にあります。"];

fn write(folder: &Folder, name: &str, images: std::ops::Range<usize>, captions: &[&str]) {
    let line =
        |index: usize| json!({ "image": format!("clean-{index:05}.png"), "caption": captions[index % captions.len()] });
    folder.write(&format!("data/{name}"), images.map(|index| line(index).to_string() + "\n").collect::<String>());
}

#[test]
fn five_images_train_and_one_explains_itself() {
    let folder = Folder::with_scenes();
    write(&folder, "five.jsonl", 0..5, &["Ein Mädchen läuft über die Straße."]);
    folder.json(&format!(
        "train --clean data/five.jsonl --unlabelled data/unlabelled.txt --out run {QUICK} --set scst.epochs=1"
    ));
    assert_eq!(
        folder.json("caption run data/images/test-00000.png")[0]["caption"],
        "ein mädchen läuft über die straße."
    );
    folder.assert_fails("ask run data/test.jsonl", 2, "has not learnt from questions");
    write(&folder, "one.jsonl", 0..1, &["a dog"]);
    folder.assert_fails("train --clean data/one.jsonl --out other --recipe demo", 1, "give more clean images");
}

#[test]
fn japanese_is_learnt_and_scored_by_characters_and_never_judged_as_unknown_tokens() {
    let folder = Folder::with_scenes();
    folder.add_tiny_models();
    let numbered = Vec::from_iter((0..10).map(|index| format!("{}{index}", JAPANESE[index % 3])));
    write(&folder, "ja.jsonl", 0..30, &JAPANESE);
    write(&folder, "ja-val.jsonl", 30..45, &Vec::from_iter(numbered.iter().map(String::as_str)));
    write(&folder, "ja-noisy.jsonl", 45..60, &JAPANESE);
    let (output, stderr) = folder.output(&format!(
        r#"train --clean data/ja.jsonl --val data/ja-val.jsonl --noisy data/ja-noisy.jsonl --out run {QUICK} --set coherence.minilm=bert --set coherence.signals=["minilm"]"#
    ));
    assert!(output.status.success() && stderr.contains("Minilm signal cannot read"), "{stderr}");
    assert!(folder.json("eval run data/ja-val.jsonl")[0]["bleu4"].as_f64().unwrap() > 30.0);
    assert!(
        strings(&folder.json("caption run data/test.jsonl"), "caption")
            .iter()
            .all(|caption| caption.ends_with("にあります。"))
    );
    folder.assert_fails("clean data/ja.jsonl --extractor siglip", 1, "cannot read most of these texts");
}
