use limn_data::{Export, Reading, Source, split};
use proptest::prelude::*;
use serde_json::json;
use tempfile::tempdir;

use crate::sources::{put, summary};

fn read_with(bytes: impl AsRef<[u8]>, columns: &[&str]) -> Source {
    let reading =
        Reading { columns: columns.iter().map(|column| column.parse().unwrap()).collect(), ..Reading::default() };
    Source::open_split(&put(&tempdir().unwrap(), "data", bytes), &reading, split::ALL).unwrap()
}

fn read(bytes: impl AsRef<[u8]>) -> Vec<String> {
    summary(read_with(bytes, &[]))
}

#[test]
fn every_usual_layout_gives_the_same_records() {
    for file in [
        "image,caption\na.jpg,\"A dog, wet\"\nb.jpg,A cat\n",
        "\u{feff}sep=;\r\nMy photos;\r\n;\r\n Text ;File Name;\r\nA dog, wet;a.jpg;\r\n;;\r\nA cat;b.jpg;",
        "filepath\ttitle\na.jpg\tA dog, wet\nfilepath\ttitle\nb.jpg\tA cat",
        "image_name| comment_number| comment\ra.jpg| 0| A dog, wet\rb.jpg| 0| A cat",
        "a.jpg#0\tA dog, wet\nb.jpg#4\tA cat",
        "A dog, wet\ta.jpg\nA cat\tb.jpg",
        "\"A dog, wet\",a.jpg\nA cat,b.jpg",
        "{\"file_name\": \"a.jpg\", \"text\": \"A dog, wet\"}\n{\"Image\": {\"path\": \"b.jpg\"}, \"Captions\": [\"A cat\"]}",
        r#"[{"img": "a.jpg", "alt": "A dog, wet"}, {"img": "b.jpg", "alt": "A cat", "title": 7}]"#,
        r#"{"data": [{"path": "a.jpg", "caption": "A dog, wet"}, {"path": "b.jpg", "caption": "A cat"}]}"#,
        r#"{"a.jpg": ["A dog, wet"], "b.jpg": {"caption": "A cat"}}"#,
    ] {
        assert_eq!(read(file), ["a.jpg: A dog, wet", "b.jpg: A cat"], "{file}");
    }
}

#[test]
fn several_captions_come_from_columns_or_from_a_list() {
    assert_eq!(read("image,caption_1,caption 2,notes\na.jpg,x,y,z"), ["a.jpg: x | y"]);
    assert_eq!(read("image,captions\na.jpg,\"[\"\"x\"\", \"\"y\"\"]\"\nb.jpg,[sic]"), ["a.jpg: x | y", "b.jpg: [sic]"]);
    assert!(read("image,captions\na.jpg,\"['x', 'y']\"")[0].contains("Python list"));
}

#[test]
fn named_columns_come_first_and_a_doubtful_choice_is_remarked_on() {
    let file = "bild,title,description\na.jpg,x,y";
    assert_eq!(summary(read_with(file, &["image=Bild", "caption=title"])), ["a.jpg: x"]);
    assert!(read_with(file, &["image=bild"]).remark.unwrap().contains("from `description`"));
    assert!(read_with("image,caption\na.jpg,x", &["caption=captoin"]).remark.unwrap().contains("no column `captoin`"));
    assert_eq!(read_with("image,caption,title\na.jpg,x,y", &[]).remark, None);
    assert_eq!(read(r#"{"image": "a.jpg", "question": "why?", "prompt": "Answer briefly"}"#), ["a.jpg: why?"]);
}

#[test]
fn a_stray_quote_is_text_and_costs_no_row() {
    let file =
        "image\tcaption\na.jpg\t\"Big\" dog\nb.jpg\t\"open\nc.jpg\ta 5\" nail\nd.jpg\t\"two\n\nlines\"\ne.jpg\t\"last";
    assert_eq!(
        read(file),
        ["a.jpg: \"Big\" dog", "b.jpg: \"open", "c.jpg: a 5\" nail", "d.jpg: two\n\nlines", "e.jpg: \"last"]
    );
}

#[test]
fn a_quote_that_is_still_open_at_the_limit_costs_no_row_either() {
    let rows = format!("b.jpg,{}\n", "x".repeat(60_000)).repeat(300);
    let found = read(format!("image,caption\r\na.jpg,\"open\r\n{rows}"));
    assert_eq!((found.len(), &*found[0]), (301, "a.jpg: \"open"));
}

#[test]
fn an_ambiguous_row_is_rejected_by_its_line() {
    let found = read(b"image,caption\r\n\r\na.jpg,\"x\r\ny\"\r\nb.jpg,a dog, wet\r\nc.jpg,caf\xe9\r\nd.jpg");
    assert!(
        found[1].contains("data:5: it has 3 cells for 2 columns") && found[2].contains("data:6: not valid UTF-8"),
        "{found:?}"
    );
    assert_eq!(found[3], "d.jpg: ");
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn any_caption_stays_text_and_reads_back(captions in prop::collection::vec("['=+@\"<a猫-][-=',;\"\t\n\r a]{0,8}[a\"]", 1..6)) {
        let written = |mut export: Export| {
            let lines = captions.iter().enumerate().map(|(index, caption)| json!({"image": format!("{index}.jpg"), "caption": caption}));
            lines.map(|line| export.add(&line).unwrap()).collect::<String>() + &export.finish()
        };
        let table = written(Export::csv(&["image", "caption"]));
        for row in csv::Reader::from_reader(table.as_bytes()).records() {
            prop_assert!(!row.unwrap()[1].starts_with(['=', '+', '-', '@']));
        }
        let expected = Vec::from_iter(captions.iter().enumerate().map(|(index, caption)| format!("{index}.jpg: {caption}")));
        prop_assert_eq!(&read(table), &expected);
        prop_assert_eq!(&read(written(Export::coco_captions())), &expected);
    }
}
