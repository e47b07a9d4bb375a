use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use limn_data::{ImageReader, Reading, Source, split};
use parquet::data_type::{ByteArray, ByteArrayType};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use proptest::prelude::*;
use serde_json::json;
use tempfile::{TempDir, tempdir};

use crate::sources::{put, summary};

fn tar(members: &[(&str, &str)]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (name, content) in members {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        builder.append_data(&mut header, name, content.as_bytes()).unwrap();
    }
    builder.into_inner().unwrap()
}

fn gzipped(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
}

/// Each row is a row group, with a value for each of the schema's columns.
fn parquet(path: &Path, schema: &str, rows: &[&[&str]]) {
    let schema = Arc::new(parse_message_type(&format!("message m {{ {schema} }}")).unwrap());
    let mut writer = SerializedFileWriter::new(File::create(path).unwrap(), schema, Default::default()).unwrap();
    for row in rows {
        let mut group = writer.next_row_group().unwrap();
        for &value in *row {
            let mut column = group.next_column().unwrap().unwrap();
            column.typed::<ByteArrayType>().write_batch(&[ByteArray::from(value)], None, None).unwrap();
            column.close().unwrap();
        }
        group.close().unwrap();
    }
    writer.close().unwrap();
}

/// Each image's content and texts. The images are read last to first, from a manifest of their paths.
fn contents(dir: &TempDir, source: &Path) -> Vec<String> {
    let records: Vec<_> = Source::open(source, None).unwrap().flatten().collect();
    let lines = records.iter().rev().map(|record| {
        json!({"image": record.image.path, "captions": Vec::from_iter(record.texts.iter().map(|text| &text.text))})
            .to_string()
            + "\n"
    });
    let (manifest, reader) =
        (put(dir, ".manifest", lines.collect::<String>()), ImageReader::new(dir.path().join(".scratch")));
    let found = Source::open(&manifest, None).unwrap().flatten().map(|record| {
        let texts: String = record.texts.iter().map(|text| format!(" {}", text.text)).collect();
        String::from_utf8(reader.read(&record.image).unwrap()).unwrap() + &texts
    });
    Vec::from_iter(found).into_iter().rev().collect()
}

fn rejections(source: &Path) -> Vec<String> {
    Source::open(source, None).unwrap().filter_map(|item| Some(item.err()?.to_string())).collect()
}

#[test]
fn a_tars_members_pair_by_name_in_any_order_and_strays_are_named() {
    let shard = tar(&[
        ("BMW.v1/a.txt", "one\ntwo"),
        ("b.1.jpg", "B1"),
        ("b.2.png", "B2"),
        ("b.2.txt", "second"),
        ("BMW.v1/a.jpg", "A"),
        ("BMW.v1/._a.jpg", "a resource fork"),
        ("BMW.v1/a.json", r#"{"caption": "one"}"#),
        ("c.rgb.jpg", "C"),
        ("c.json", r#"{"caption": "third", "url": "x"}"#),
        ("lost.txt", "no image"),
    ]);
    let dir = tempdir().unwrap();
    for path in [put(&dir, "plain", &shard), put(&dir, "zipped", gzipped(&shard))] {
        assert_eq!(contents(&dir, &path), ["B1", "B2 second", "A one two", "C third"]);
        assert!(matches!(&rejections(&path)[..], [only] if only.contains("lost.txt: no one image")));
    }
}

#[test]
fn a_tar_that_is_cut_short_keeps_its_start_and_says_so() {
    let dir = tempdir().unwrap();
    let path = put(&dir, "cut.tar", &tar(&[("a.jpg", "A"), ("a.txt", "x"), ("b.jpg", &"B".repeat(2000))])[..3000]);
    assert_eq!(contents(&dir, &path), ["A x"]);
    assert!(rejections(&path)[0].contains("cut short"));
}

#[test]
fn parquet_gives_its_bytes_or_follows_its_paths() {
    let dir = tempdir().unwrap();
    let (path, text) = (dir.path().join("data"), "required binary text (UTF8);");
    let hugging_face = "required group image { required binary bytes; required binary path (UTF8); }";
    parquet(&path, &format!("{hugging_face} {text}"), &[&["A", "a.jpg", "one"], &["B", "b.jpg", "two"]]);
    assert_eq!(contents(&dir, &path), ["A one", "B two"]);
    put(&dir, "a.jpg", "on disk");
    parquet(&path, &format!("required binary file_name (UTF8); {text}"), &[&["a.jpg", "one"]]);
    assert_eq!(contents(&dir, &path), ["on disk one"]);
    fs::write(&path, &fs::read(&path).unwrap()[..60]).unwrap();
    assert!(Source::open(&path, None).unwrap_err().to_string().contains("Parquet file cannot be read"));
}

#[test]
fn a_folder_of_shards_is_read_unless_it_has_image_files() {
    let dir = tempdir().unwrap();
    put(&dir, "0.tar.gz", gzipped(&tar(&[("a.jpg", "A"), ("a.txt", "one")])));
    let columns = "required binary caption (UTF8); required binary url (UTF8);";
    parquet(&dir.path().join("0.parquet"), columns, &[&["one", "https://example.org/a.jpg"]]);
    parquet(
        &dir.path().join("1.parquet"),
        &format!("{columns} required binary jpg;"),
        &[&["two", "https://example.org/b.jpg", "B"]],
    );
    assert_eq!((contents(&dir, dir.path()), rejections(dir.path())), (vec!["A one".into(), "B two".into()], vec![]));
    put(&dir, "z.jpg", "Z");
    assert_eq!(contents(&dir, dir.path()), ["Z"]);
}

#[test]
fn a_hugging_face_folder_gives_each_image_once_with_its_captions() {
    let dir = tempdir().unwrap();
    for (name, content) in [
        ("train/metadata.csv", "file_name,text\n./sub/a.jpg,one\n"),
        ("train/sub/a.jpg", "A"),
        ("train/b.jpg", "B"),
        ("val/c.jpg", "C"),
        ("val/c.TXT", "\u{feff}two\r\n"),
    ] {
        put(&dir, name, content);
    }
    assert_eq!(contents(&dir, dir.path()), ["A one", "B", "C two"]);
    assert_eq!(
        summary(Source::open(&put(&dir, "z.csv.gz", gzipped(b"image,text\nz.jpg,x")), None).unwrap()),
        ["z.jpg: x"]
    );
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn shares_split_a_source_by_image_however_they_are_numbered(images in prop::collection::vec(0..30u8, 1..40), count in 1..6usize, first in 0..2usize) {
        let dir = tempdir().unwrap();
        let list = put(&dir, "list", images.iter().map(|image| format!("{image}.jpg\n")).collect::<String>());
        let share = |shard| summary(Source::open_split(&list, &Reading { shard, ..Reading::default() }, split::ALL).unwrap());
        let shares = Vec::from_iter((first..first + count).map(|index| share(Some(format!("{index}/{count}").parse().unwrap()))));
        prop_assert_eq!(shares.concat().len(), images.len());
        prop_assert!(share(None).iter().all(|image| shares.iter().filter(|share| share.contains(image)).count() == 1));
    }
}
