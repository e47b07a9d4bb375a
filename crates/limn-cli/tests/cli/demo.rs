use limn_data::scenes::{self, Counts};

use crate::support::{Folder, strings};

#[test]
fn the_demo_learns_to_describe_unseen_scenes_in_each_style_and_to_repair_their_captions() {
    let folder = Folder::empty();
    let printed = folder.json("demo --out run");
    assert_eq!(strings(&printed, "stage"), ["teacher", "codistill", "self-train-1"]);
    assert!(!folder.path("hub").exists(), "the demo must not use the hub");

    // Scenes of another seed, judged by what was drawn.
    let counts = Counts { clean: 0, noisy: 0, unlabelled: 0, val: 0, test: 200 };
    let unseen = scenes::write(&folder.path("unseen"), counts, 77).unwrap().test_scenes;
    let right = |style: &str, is_right: fn(&scenes::Scene, &str) -> bool| {
        let lines = folder.json(&format!("caption run unseen/test.jsonl --style {style}"));
        unseen.iter().zip(strings(&lines, "caption")).filter(|(scene, text)| is_right(scene, text)).count()
    };
    let (captions, phrases) =
        (right("caption", scenes::Scene::is_described_by), right("dense", scenes::Scene::has_phrase));
    assert!(captions >= 180 && phrases >= 180, "{captions} captions and {phrases} phrases of 200 are right");
    assert_eq!(right("question", |_, text| text.ends_with('?')), 200);
    assert_eq!(right("dense", |_, text| text.split(' ').count() <= 3), 200);

    let wrong = (0..200).map(|index| {
        format!(r#"{{"image": "test-{index:05}.png", "captions": ["a red circle at the top", "free shipping"]}}"#)
    });
    folder.write("unseen/wrong.jsonl", wrong.collect::<Vec<_>>().join("\n"));
    let repaired = folder.json("clean --run run unseen/wrong.jsonl");
    let mended = strings(&repaired, "caption")
        .into_iter()
        .enumerate()
        .filter(|(line, text)| unseen[line / 2].is_described_by(text));
    assert!(mended.count() >= 340, "most of 400 wrong captions are replaced by right ones");
    let good = folder.json("clean --run run unseen/test.jsonl");
    let kept = strings(&good, "action").into_iter().filter(|&action| action == "keep").count();
    assert!(good.len() == 600 && kept >= 560, "{kept} of {} true captions are kept", good.len());
}
