use std::process::{Command, Stdio};

use limn_data::scenes::{self, Counts};
use serde_json::{Value, json};

use crate::support::{Folder, QUICK, strings};

/// The texts that `limn check` reads from a source.
fn texts(folder: &Folder, source: &str) -> Vec<String> {
    let records = folder.json(&format!("check {source} --list"));
    records
        .iter()
        .filter_map(|line| line["texts"].as_array())
        .flatten()
        .map(|text| text["text"].as_str().unwrap().into())
        .collect()
}

#[test]
fn awkward_captions_stay_text_in_every_format() {
    let folder = Folder::with_scenes();
    folder.add_tiny_models();
    let captions = ["=1+1", "<script>a red circle at the top</script>", "a red\ncircle, \"top\"", "'@ a"];
    std::fs::create_dir(folder.path("photos")).unwrap();
    let lines = captions.iter().enumerate().map(|(index, caption)| {
        folder.write(&format!("photos/{index}.png"), folder.read(&format!("data/images/val-0000{index}.png")));
        json!({ "image": format!("photos/{index}.png"), "caption": caption }).to_string() + "\n"
    });
    folder.write("odd.jsonl", lines.collect::<String>());
    let clean = "clean odd.jsonl --extractor siglip --threshold -1000";
    for (out, format) in [("a.jsonl", ""), ("a.csv", ""), ("a.json", "--format coco")] {
        folder.json(&format!("{clean} --out {out} {format}"));
        assert_eq!(texts(&folder, out), captions);
    }
    assert!(String::from_utf8(folder.read("a.csv")).unwrap().contains(",\"'=1+1\","));
    assert_eq!(String::from_utf8(folder.output(clean).0.stdout).unwrap().lines().count(), 4);

    folder.write("photos/0.caption", "mine");
    folder.json(&format!("{clean} --format txt"));
    assert_eq!(texts(&folder, "photos"), ["mine", captions[1], "a red circle, \"top\"", captions[3]]);
    folder.json(&format!("{clean} --format txt --overwrite"));
    assert_eq!(folder.read("photos/0.caption"), b"=1+1\n");
}

#[test]
fn caption_files_go_only_where_there_are_none_and_a_run_is_never_written_over() {
    let folder = Folder::with_run();
    folder.write("data/images/test-00000.txt", "mine");
    folder.json("caption run data/test.jsonl --format txt -n 2");
    let written = folder.json("caption run data/images/test-00001.png -n 2");
    assert_eq!(folder.read("data/images/test-00001.txt"), (strings(&written, "caption").join("\n") + "\n").as_bytes());
    folder.json("caption run data/test.jsonl --format txt");
    assert_eq!(texts(&folder, "data/images").len(), 1 + 29 * 2);
    folder.assert_fails(
        "caption run data/test.jsonl --out run/stages/teacher/model.json --overwrite",
        2,
        "part of a run",
    );
}

#[test]
fn shards_give_each_image_once() {
    let folder = Folder::with_run();
    let mut shares =
        Vec::from_iter((0..3).flat_map(|index| folder.json(&format!("caption run data/test.jsonl --shard {index}/3"))));
    shares.sort_by_key(Value::to_string);
    assert_eq!(shares, folder.json("caption run data/test.jsonl"));
    let computed =
        (1..=40).map(|index| folder.json(&format!("features data/noisy.jsonl --recipe demo --shard {index}/40")));
    assert_eq!(computed.map(|report| report[0]["computed"].as_u64().unwrap()).sum::<u64>(), 60);
}

#[test]
fn a_killed_command_goes_on_and_gives_each_item_once() {
    let folder = Folder::with_run();
    scenes::write(&folder.path("many"), Counts { clean: 0, noisy: 4000, unlabelled: 0, val: 0, test: 0 }, 2).unwrap();
    for (name, command) in [("caption", "caption run many/noisy.jsonl"), ("clean", "clean --run run many/noisy.jsonl")]
    {
        let (resumed, journal) = (format!("{command} --out {name}.jsonl"), format!("{name}.jsonl.unfinished"));
        let has_part = || {
            std::fs::read(folder.path(&journal))
                .is_ok_and(|bytes| bytes.iter().filter(|&&byte| byte == b'\n').count() > 1)
        };
        assert!(folder.kill_when(&resumed, has_part) && !folder.path(format!("{name}.jsonl")).exists());
        folder.json(&resumed);
        assert!(folder.lines(&format!("{name}.jsonl")) == folder.json(command) && !folder.path(journal).exists());
    }
}

/// A limit on a file's size fails a write part of the way through, as a full disk does.
#[cfg(unix)]
#[test]
fn a_full_disk_is_an_error_and_loses_nothing() {
    let folder = Folder::with_run();
    let train = format!("train --clean data/clean.jsonl --val data/val.jsonl --out again {QUICK}");
    std::fs::remove_dir_all(folder.path("cache")).unwrap();
    for blocks in [1, 40, 130, 300] {
        let limited = format!("trap '' XFSZ; ulimit -f {blocks}; exec \"$0\" {train}");
        let mut command = Command::new("sh");
        command
            .args(["-c", &limited, env!("CARGO_BIN_EXE_limn")])
            .current_dir(folder.path(""))
            .env("LIMN_CACHE", folder.path("cache"));
        let output = command.stdout(Stdio::null()).output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(1) && stderr.contains("cannot write"), "{blocks}: {stderr}");
    }
    folder.json(&train);
    let weights = |run: &str| folder.read(&format!("{run}/stages/teacher/model.safetensors"));
    assert!(weights("again") == weights("run"));
}
