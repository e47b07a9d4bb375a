use std::path::Path;

use base64::Engine;
use limn_data::{Benchmark, Detections, Export, Grading, Labels, Record, Source};
use serde_json::{Value, json};
use tempfile::tempdir;

use crate::sources::put;

/// Each record as `check --list` prints it, or its rejection's reason.
fn listed(path: &Path) -> Vec<Value> {
    let items = Source::open(path, None).unwrap();
    items.map(|item| item.map_or_else(|rejection| json!(rejection.reason), |record| json!(record))).collect()
}

fn records(path: &Path) -> Vec<Record> {
    Source::open(path, None).unwrap().map(Result::unwrap).collect()
}

#[test]
fn coco_joins_captions_by_id_however_the_file_is_saved() {
    let document = json!({
        "info": {}, "annotations": [
            {"image_id": 9, "caption": "b"}, {"image_id": "4", "caption": "a\n"}, {"image_id": 5, "caption": "c"},
            {"image_id": 9, "caption": 3},
        ],
        "images": [{"id": 4, "file_name": "four.jpg"}, {"id": 9, "file_name": "nine.jpg"}],
    });
    let pretty = serde_json::to_string_pretty(&document).unwrap();
    let utf16: Vec<u8> = format!("\u{feff}{pretty}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let padded = document.to_string().replacen(
        "\"info\":",
        &(format!("\"x\":\"{}\",", "x".repeat(1 << 20)).repeat(17) + "\"info\":"),
        1,
    );
    let broken_up = document.to_string().replace("[{", "[\r\n{");
    let dir = tempdir().unwrap();
    let image = put(&dir, "val2014/nine.jpg", "");
    for bytes in [document.to_string().into(), pretty.into(), utf16, padded.into(), broken_up.into()] {
        let path = put(&dir, "annotations/captions.json", bytes);
        let expected = json!([
            "`caption` must hold text",
            {"image": "four.jpg", "id": 4, "texts": [{"text": "a\n", "style": "caption"}]},
            {"image": "nine.jpg", "id": 9, "texts": [{"text": "b", "style": "caption"}]},
            "a caption's image_id 5 is not in `images`",
        ]);
        assert_eq!(json!(listed(&path)), expected);
        assert_eq!(Source::open(&path, None).unwrap().flatten().last().unwrap().image.path, image);
    }
}

#[test]
fn karpathy_gives_the_split_that_is_asked_for() {
    let images = ["train", "restval", "val"].into_iter().zip(0..).map(|(split, id)| {
        json!({"filename": "a.jpg", "filepath": "val2014", "cocoid": id, "imgid": 99, "split": split, "sentences": [{"raw": "A"}]})
    });
    let dir = tempdir().unwrap();
    let path = put(&dir, "dataset.json", json!({"images": images.collect::<Vec<_>>(), "dataset": "coco"}).to_string());
    let ids = |suffix: &str, usual: &str| {
        let source = Source::open_split(Path::new(&format!("{}{suffix}", path.display())), &Default::default(), usual);
        source
            .map(|source| json!(source.map(|record| record.unwrap().id).collect::<Vec<_>>()))
            .map_err(|error| error.to_string())
    };
    assert_eq!(ids("", "train"), Ok(json!([0, 1])));
    assert_eq!(ids("#val", "train"), Ok(json!([2])));
    assert_eq!(ids("#all", "val"), Ok(json!([0, 1, 2])));
    assert!(ids("", "test").unwrap_err().contains("no test split; end its path with one of #restval, #train, #val"));
}

#[test]
fn visual_genome_gives_phrases_and_questions() {
    let dir = tempdir().unwrap();
    let image = put(&dir, "VG_100K_2/7.jpg", "");
    let regions = json!([{"id": 7, "regions": [{"phrase": "a dog", "x": 1, "y": 2, "width": 3, "height": 4}]}]);
    let found = records(&put(&dir, "regions.json", regions.to_string())).remove(0);
    assert_eq!(
        (found.image.path, json!(found.texts)),
        (image, json!([{"text": "a dog", "style": "dense", "bounds": [1.0, 2.0, 3.0, 4.0]}]))
    );
    let questions = json!([{"id": 7, "qas": [{"qa_id": 1, "question": "Who?", "answer": "A dog."}, {"qa_id": 2, "question": "Why?"}]}]);
    let found = listed(&put(&dir, "questions.json", questions.to_string()));
    assert_eq!(
        found[0],
        json!({"image": "7.jpg", "id": 1, "texts": [{"text": "Who?", "style": "question", "answer": "A dog."}]})
    );
    assert_eq!(found.len(), 2);
}

#[test]
fn either_of_vqas_files_finds_the_other() {
    let dir = tempdir().unwrap();
    let image = put(&dir, "val2014/COCO_val2014_000000000042.jpg", "");
    let votes: Vec<_> = ["no", "yes", "yes", "yes"].iter().map(|answer| json!({"answer": answer})).collect();
    let annotations =
        json!({"annotations": [{"question_id": 420, "image_id": 42, "answers": votes, "answer_type": "yes/no"}]});
    let annotations = put(&dir, "Annotations/v2_mscoco_val2014_annotations.json", annotations.to_string());
    assert!(Source::open(&annotations, None).unwrap_err().to_string().contains("put their questions file beside them"));
    let questions =
        json!({"questions": [{"question_id": 420, "image_id": 42, "question": "Is it?"}], "data_subtype": "val2014"});
    let questions = put(&dir, "Questions/v2_OpenEnded_mscoco_val2014_questions.json", questions.to_string());
    let found = records(&questions);
    assert!(found == records(&annotations) && found[0].image.path == image);
    let text = json!({"text": "Is it?", "style": "question", "answer": "yes", "answers": ["no", "yes", "yes", "yes"], "answer_type": "yes/no"});
    assert_eq!(json!(found[0].texts), json!([text]));
}

#[test]
fn gqa_keeps_its_ids_as_text_and_nlvr2_has_two_images() {
    let dir = tempdir().unwrap();
    let question = json!({"imageId": "n1", "question": "Is it?", "isBalanced": true, "entailed": ["007", "8"], "types": {"structural": "verify"}});
    let found = records(&put(&dir, "gqa.json", json!({"007": question}).to_string())).remove(0);
    assert_eq!((json!(found.id), found.image.name.as_str()), (json!("007"), "n1.jpg"));
    assert_eq!(
        found.texts[0].grading.as_deref(),
        Some(&Grading::Gqa { balanced: true, open: Some(false), entailed: vec!["8".into()] })
    );

    let right = put(&dir, "images/train/12/train-5-1-img1.png", "");
    let line = json!({"identifier": "train-5-1-0", "sentence": "Two dogs.", "label": "True", "directory": 12});
    let path = put(&dir, "train.json", format!("{line}\n"));
    let text = json!({"text": "Two dogs.", "style": "statement", "answer": "True"});
    assert_eq!(
        listed(&path),
        [
            json!({"image": "train-5-1-img0.png", "second_image": "train-5-1-img1.png", "id": "train-5-1-0", "texts": [text]})
        ]
    );
    assert_eq!(records(&path)[0].second_image.as_ref().unwrap().path, right);
}

#[test]
fn conceptual_captions_need_their_images_downloaded() {
    let dir = tempdir().unwrap();
    let urls = put(&dir, "cc.tsv", "a \"dog\thttp://example.com/a.jpg\na cat\thttps://example.com/b");
    assert!(Source::open(&urls, None).unwrap_err().to_string().contains("img2dataset"));
    let local = records(&put(&dir, "local.tsv", "a \"dog\ta.jpg\na cat\tb.jpg"));
    assert_eq!((local[0].texts[0].text.as_str(), local[1].image.name.as_str()), ("a \"dog", "b.jpg"));

    put(&dir, "out/00000/000000001.jpg", "");
    put(&dir, "out/00000/000000001.txt", "\u{feff}a cat\r\n");
    assert_eq!(json!(records(&dir.path().join("out"))[0].texts), json!([{"text": "a cat", "style": "caption"}]));
}

#[test]
fn result_files_read_back() {
    let dir = tempdir().unwrap();
    for (benchmark, id, expected) in [
        (Benchmark::Coco, json!(7), r#"{"image_id":7,"caption":"True"}"#),
        (Benchmark::Vqa, json!(7), r#"{"question_id":7,"answer":"True"}"#),
        (Benchmark::Gqa, json!(7), r#"{"questionId":"7","prediction":"True"}"#),
        (Benchmark::Nlvr2, json!("7"), "7,True"),
    ] {
        let mut export = Export::results(benchmark);
        let entries = [0, 1].map(|_| export.add(&json!({"id": id, "answer": "True"})).unwrap());
        assert!(entries[1].ends_with(expected));
        let path = put(&dir, "results", entries.concat() + &export.finish());
        assert_eq!(Benchmark::read(&path).unwrap(), Some((benchmark, vec![("7".into(), "True".into()); 2])));
    }
    for line in [json!({"id": "=1+1", "answer": "True"}), json!({"id": "a", "answer": "red"})] {
        assert!(Export::results(Benchmark::Nlvr2).add(&line).is_err());
    }
    assert_eq!(
        Benchmark::read(&put(&dir, "list", r#"[{"image": "a.jpg", "image_id": 1, "caption": "a"}]"#)).unwrap(),
        None
    );
}

#[test]
fn both_detector_layouts_give_boxes_as_shares_of_the_image() {
    let encode = |bytes: Vec<u8>| base64::engine::general_purpose::STANDARD.encode(bytes);
    let floats = |values: &[f32]| encode(values.iter().flat_map(|value| value.to_le_bytes()).collect());
    let class = |id: i64| encode(id.to_le_bytes().into());
    let (boxes, features, sure) = (floats(&[10.0, 20.0, 101.0, 100.0]), floats(&[1.0, 2.0, 3.0]), floats(&[0.5]));
    let rows = [
        format!("7\t100\t200\t1\tb'{boxes}'\tb'{features}'"),
        format!("7\t200\t100\t{}\t{sure}\t{}\t{sure}\t1\t{boxes}\t{features}", class(1599), class(3)),
        format!("7\t200\t100\t{}\t{sure}\t{}\t{sure}\t1\t{boxes}\t{features}", class(1600), class(3)),
        format!("7\t100\t200\t2\t{boxes}\t{features}"),
        format!("7\t100\t200\t1\t{boxes}\t{}", floats(&[f32::NAN])),
    ];
    let dir = tempdir().unwrap();
    let read: Vec<_> = Detections::read(&put(&dir, "regions.tsv", rows.join("\r\n"))).unwrap().collect();
    let plain = Detections {
        image: "7".into(),
        boxes: vec![[0.1, 0.1, 1.0, 0.5]],
        features: vec![1.0, 2.0, 3.0],
        labels: vec![],
    };
    let labelled = Detections { labels: vec![Labels { object: 1599, attribute: 3, confidence: 0.5 }], ..plain.clone() };
    assert_eq!(read[..2], [Ok(plain), Ok(labelled)]);
    for (row, reason) in read[2..].iter().zip(["class 1600", "not those of 2 regions", "not finite"]) {
        assert!(row.as_ref().is_err_and(|rejection| rejection.reason.contains(reason)), "{row:?}");
    }
}
