use crate::support::{Folder, QUICK, strings};

fn with_mentor(out: &str) -> String {
    format!(
        "train --clean data/clean.jsonl --noisy data/noisy.jsonl --unlabelled data/unlabelled.txt --val data/val.jsonl --out {out} {QUICK} \
         --set mentor.model=smolvlm --set mentor.epochs=8 --set mentor.learning_rate=0.02 --set mentor.samples=4 \
         --set mentor.captions=2 --set mentor.most_labelled=80 --set scst.epochs=3"
    )
}

#[test]
fn the_mentor_teaches_a_small_model_and_can_be_used_itself() {
    let folder = Folder::with_scenes();
    folder.add_tiny_models();
    let stages = folder.json(&with_mentor("run"));
    assert_eq!(strings(&stages, "stage"), ["teacher", "codistill", "mentor", "mentored", "self-train-1", "scst"]);
    assert_eq!(stages[2]["chosen"], false);
    assert_eq!(folder.json("check run/stages/mentor/labels.jsonl")[0]["images"], 80);
    let logged = folder.lines("run/metrics.jsonl");
    assert!(logged.last().unwrap()["losses"]["words"].is_number(), "SCST rehearses the other styles");

    let untuned = folder.json(&format!("{} --set mentor.learning_rate=0", with_mentor("untuned")));
    assert!(stages[2]["bleu1"].as_f64().unwrap() > untuned[2]["bleu1"].as_f64().unwrap() + 10.0, "{:?}", stages[2]);
    assert_eq!(folder.json("eval run data/val.jsonl --stage mentor")[0]["bleu1"], stages[2]["bleu1"]);

    assert!(untuned[3]["cider"].as_f64() < untuned[1]["cider"].as_f64(), "{untuned:?}");
    let relabelled = folder.json("check untuned/stages/self-train-1/labels.jsonl")[0]["images"].as_u64();
    assert!(relabelled > Some(40), "a useless mentor's images are self-trained on");

    let captions = folder.json("caption run data/noisy.jsonl --stage mentor");
    let cleaned = folder.json("clean --run run --stage mentor data/noisy.jsonl");
    let replaced: Vec<_> = cleaned.iter().zip(&captions).filter(|(line, _)| line["action"] == "replace").collect();
    assert!(!replaced.is_empty() && replaced.iter().all(|(line, own)| line["caption"] == own["caption"]));

    folder.assert_fails("caption run data/test.jsonl --stage mentor --style dense", 2, "the mentor has no style dense");
    folder.assert_fails("ask run data/test.jsonl --stage mentor", 2, "cannot answer questions");
    folder.assert_fails(
        "finetune run --stage mentor --task scst --data data/clean.jsonl --out x",
        2,
        "cannot be fine-tuned",
    );
    folder.assert_fails(&format!("{} --set mentor.model=siglip", with_mentor("wrong")), 1, "not a SmolVLM");
}

#[test]
fn with_ample_clean_images_the_mentor_captions_those() {
    let folder = Folder::with_scenes();
    folder.add_tiny_models();
    let train = |out: &str, settings: &str| {
        let command = format!(
            "train --clean data/clean.jsonl --val data/val.jsonl --out {out} {QUICK} --set mentor.model=smolvlm"
        );
        strings(&folder.json(&format!("{command} --set mentor.ample_clean=50 {settings}")), "stage").join(" ")
    };
    assert_eq!(train("few", ""), "teacher");
    assert_eq!(train("ample", "--set mentor.most_clean=20"), "teacher mentor mentored");
    assert!(folder.path("ample/stages/mentor/labels.jsonl").exists());
}

#[test]
fn a_run_that_is_killed_in_the_mentors_stages_ends_like_an_unbroken_one() {
    let folder = Folder::with_scenes();
    folder.add_tiny_models();
    let unfinished = ["mentor", "mentored", "scst"].map(|stage| format!("{stage}/unfinished/checkpoint.safetensors"));
    // Only with several epochs does so short a stage write a checkpoint.
    let in_epochs = |out: &str| format!("{} --set mentor.most_believed=0", with_mentor(out));
    folder.assert_survives_kills(in_epochs, &unfinished.each_ref().map(String::as_str));
}

#[test]
fn a_run_from_before_the_mentor_resumes_without_one() {
    let folder = Folder::with_scenes();
    folder.add_tiny_models();
    let stages = folder.json(&format!("{} --set mentor.model= --set scst.epochs=0", with_mentor("run")));
    let recipe = String::from_utf8(folder.read("run/recipe.toml")).unwrap();
    let (start, end) = (recipe.find("[mentor]").unwrap(), recipe.find("[finetune]").unwrap());
    folder.write("run/recipe.toml", [&recipe[..start], &recipe[end..]].concat());
    assert_eq!(folder.json(&with_mentor("run")), stages);
}
