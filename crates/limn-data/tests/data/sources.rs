use std::fs;
use std::path::{Path, PathBuf};

use limn_data::{Record, Rejection, Source, Text, limits};
use proptest::prelude::*;
use serde_json::json;
use tempfile::{TempDir, tempdir};

pub fn put(dir: &TempDir, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
    let path = dir.path().join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, bytes).unwrap();
    path
}

/// A line for each record or rejection.
pub fn summary(source: Source) -> Vec<String> {
    let texts = |record: &Record| Vec::from_iter(record.texts.iter().map(|text| &*text.text)).join(" | ");
    source
        .map(|item| {
            item.map_or_else(|bad| bad.to_string(), |record| format!("{}: {}", record.image.name, texts(&record)))
        })
        .collect()
}

fn read(bytes: impl AsRef<[u8]>) -> Vec<Result<Record, Rejection>> {
    let dir = tempdir().unwrap();
    Source::open(&put(&dir, "data.txt", bytes), None).unwrap().collect()
}

fn paths(source: &Path, images: Option<&Path>) -> Vec<PathBuf> {
    Source::open(source, images).unwrap().map(|record| record.unwrap().image.path).collect()
}

fn text(text: &str, style: &str) -> Text {
    Text::new(text, style)
}

#[test]
fn a_manifest_line_gives_every_kind_of_text() {
    let line = json!({
        "image": "a.jpg", "id": 7, "style": "terse", "caption": "one", "captions": ["two", " ", null],
        "regions": [{"phrase": "a dog", "x": -1, "y": 2.5, "width": 3, "height": 4}, {"phrase": "sky"}, {"phrase": ""}],
        "question": "how many?", "answer": 2, "confidence": 0.5,
    });
    let record = read(line.to_string()).remove(0).unwrap();
    assert_eq!((record.image.name.as_str(), json!(record.id)), ("a.jpg", json!(7)));
    let region = Text { bounds: Some([-1.0, 2.5, 3.0, 4.0]), ..text("a dog", "dense") };
    let question = Text { answer: Some("2".into()), ..text("how many?", "question") };
    assert_eq!(record.texts, [text("one", "terse"), text("two", "terse"), region, text("sky", "dense"), question]);
}

#[test]
fn a_dropped_caption_reads_back_as_no_text() {
    let line = json!({"image": "a.jpg", "original": "buy now", "score": 0.1, "action": "drop", "caption": null});
    assert_eq!(read(line.to_string()).remove(0).unwrap().texts, []);
}

#[test]
fn a_bad_line_costs_only_itself_even_when_first() {
    let long_text = json!({"image": "a.jpg", "caption": "x".repeat(limits::MAX_TEXT_BYTES + 1)}).to_string();
    let cases: [(&[u8], &str); 10] = [
        (br#"{"image": "a.jpg", "#, "not valid JSON"),
        (b"{\"image\": \"a.jpg\", \"caption\": \"caf\xe9\"}", "not valid UTF-8 at byte 35"),
        (b"12", "not a JSON object"),
        (br#"{"caption": "a dog"}"#, "no `image`"),
        (br#"{"image": "a.jpg", "captions": [3]}"#, "`caption` must hold text"),
        (br#"{"image": "a.jpg", "id": []}"#, "`id`"),
        (br#"{"image": "a.jpg", "regions": ["dog"]}"#, "`phrase`"),
        (br#"{"image": "a.jpg", "regions": [{"phrase": "dog", "x": 1}]}"#, "`height`"),
        (br#"{"image": "a.jpg", "query": "why?", "answer": true}"#, "no `question`"),
        (long_text.as_bytes(), "limit of 64 KiB"),
    ];
    for (line, reason) in cases {
        let items = read([b"\n", line, b"\n{\"image\": \"b.jpg\"}"].concat());
        let [Err(rejection), Ok(_)] = &items[..] else { panic!("{reason}: {items:?}") };
        assert!(rejection.item.ends_with("data.txt:2") && rejection.reason.contains(reason), "{rejection}");
    }
}

#[test]
fn an_overlong_line_is_skipped_whole() {
    let good = "{\"image\": \"a.jpg\"}\n";
    let items = read(format!("{good}{}\n{good}oops", "x".repeat(limits::MAX_LINE_BYTES + 100)));
    let [Ok(_), Err(long), Ok(_), Err(last)] = &items[..] else { panic!("{items:?}") };
    assert!(long.reason.contains("limit of 16 MiB") && last.item.ends_with(":4"), "{long}, {last}");
}

#[test]
fn a_file_of_another_kind_is_one_error() {
    let dir = tempdir().unwrap();
    let cases: [(&[u8], &str); 8] = [
        (b"{\n  \"image\": \"a.jpg\"\n}", "this JSON is not COCO"),
        (b"[\n{\"image\": \"a.jpg\"},\n", "not valid JSON"),
        (br#"[{"bild": "a.jpg"}]"#, "this JSON is not COCO"),
        (b"{\"bild\": \"a.jpg\"}\n{}", "no `image` key"),
        (b"wort,bild\na dog,a.jpg\na cat,b.jpg", "--column image=NAME"),
        (b"caption,url\na dog,https://example.org/a.jpg", "img2dataset"),
        (b"Some notes\nabout\nlogo.png", "neither an image path"),
        (b"\x02\x8b\x08\0\0", "nor UTF-8 text"),
    ];
    for (bytes, problem) in cases {
        let message = Source::open(&put(&dir, "data.jsonl", bytes), None).unwrap_err().to_string();
        assert!(message.contains("data.jsonl:") && message.contains(problem), "{message}");
    }
    let gone = dir.path().join("gone");
    assert!(Source::open(&gone, None).unwrap_err().to_string().contains("gone does not exist"));
    let list = put(&dir, "list.txt", "a.jpg");
    assert!(Source::open(&list, Some(&gone)).unwrap_err().to_string().contains("gone is not a folder"));
}

#[test]
fn a_list_is_not_mistaken_for_anything_else() {
    for name in ["BMW.jpg", "P1010001.JPG", "[draft] a dog.png"] {
        assert_eq!(read(format!("{name} \r\n")).remove(0).unwrap().image.name, name);
    }
    assert_eq!(read("\n \n"), []);
}

#[test]
fn one_image_is_known_by_name_or_content() {
    let dir = tempdir().unwrap();
    for path in [put(&dir, "empty.JPG", ""), put(&dir, "download", b"\x89PNG\r\n\x1a\n")] {
        assert_eq!(paths(&path, None), [path]);
    }
}

#[test]
fn paths_resolve_in_order() {
    let dir = tempdir().unwrap();
    let [both, _, inner, nested, other] =
        ["a.jpg", "images/a.jpg", "images/b.jpg", "sub/c.jpg", "other/a.jpg"].map(|name| put(&dir, name, ""));
    let list = put(&dir, "list.txt", format!("./a.jpg\nb.jpg\nsub\\c.jpg\ngone.jpg\n{}", other.display()));
    assert_eq!(paths(&list, None), [both, inner, nested, dir.path().join("gone.jpg"), other.clone()]);
    assert_eq!(paths(&list, other.parent())[..2], [other.clone(), other.with_file_name("b.jpg")]);
}

#[test]
fn a_folder_gives_its_visible_images_in_order() {
    let dir = tempdir().unwrap();
    for name in ["b.PNG", "._a.jpg", ".git/x.jpg", "notes.txt", "z.webp", "c.jpg/d.jpeg", "a.jpg"] {
        put(&dir, name, "");
    }
    assert_eq!(paths(dir.path(), None), ["a.jpg", "b.PNG", "c.jpg/d.jpeg", "z.webp"].map(|name| dir.path().join(name)));
}

#[cfg(unix)]
#[test]
fn links_keep_their_names_and_loops_end() {
    let dir = tempdir().unwrap();
    put(&dir, "a.jpg", "");
    for (target, name) in [("a.jpg", "b.jpg"), ("gone", "c.jpg"), ("gone", "d.txt"), (".", "loop")] {
        std::os::unix::fs::symlink(target, dir.path().join(name)).unwrap();
    }
    let items: Vec<_> = Source::open(dir.path(), None).unwrap().collect();
    let [Ok(_), Ok(link), Err(broken)] = &items[..] else { panic!("{items:?}") };
    assert!(link.image.path.ends_with("b.jpg") && broken.item.ends_with("c.jpg"));
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn encodings_and_line_endings_change_nothing(
        captions in prop::collection::vec("[a-zé猫🙂].{0,20}", 1..5),
        ending in prop::sample::select(&["\n", "\r", "\r\n", "\r\n \r\n"]),
    ) {
        let line = |caption| json!({"image": "a", "caption": caption}).to_string() + ending;
        let file: String = captions.iter().map(line).collect();
        let marked = format!("\u{feff}{file}");
        let utf16 = |to_bytes: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(to_bytes).collect::<Vec<_>>();
        for bytes in [file.into(), marked.clone().into(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
            let found: Vec<_> = read(bytes).into_iter().map(|record| record.unwrap().texts.remove(0).text).collect();
            prop_assert_eq!(&found, &captions);
        }
    }
}
