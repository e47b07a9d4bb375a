use std::fs;
use std::path::Path;

use limn_data::scenes::{self, Counts};
use limn_data::{Record, Source, decode, style};
use tempfile::tempdir;

const NONE: Counts = Counts { clean: 0, noisy: 0, unlabelled: 0, val: 0, test: 0 };

fn records(path: &Path) -> Vec<Record> {
    Source::open(path, None).unwrap().map(Result::unwrap).collect()
}

#[test]
fn a_seed_fixes_every_byte() {
    let bytes = |seed| {
        let dir = tempdir().unwrap();
        let written =
            scenes::write(dir.path(), Counts { clean: 2, noisy: 2, unlabelled: 2, val: 2, test: 2 }, seed).unwrap();
        let sources = [written.clean, written.noisy, written.unlabelled, written.val, written.test];
        sources.map(|source| (records(&source)[0].image.read().unwrap(), fs::read(source).unwrap()))
    };
    let first = bytes(1);
    assert_eq!(first, bytes(1));
    assert_ne!(first, bytes(2));
    assert!(first[..4].iter().all(|(image, _)| *image != first[4].0), "a test image is in another part");
}

#[test]
fn texts_and_boxes_agree_with_the_pictures() {
    let dir = tempdir().unwrap();
    let written = scenes::write(dir.path(), Counts { test: 40, ..NONE }, 3).unwrap();
    let records = records(&written.test);
    assert_eq!(records.len(), 40);
    for (record, scene) in records.iter().zip(&written.test_scenes) {
        let picture = decode(&record.image.read().unwrap()).unwrap();
        assert_eq!(picture, scene.draw());
        let of_style = |style| record.texts.iter().filter(move |text| text.style == style);
        assert_eq!(of_style(style::CAPTION).filter(|text| scene.is_described_by(&text.text)).count(), 3);

        let caption = &record.texts[0].text;
        let pixels = picture.rgb().as_chunks::<3>().0;
        let mut ink: Vec<_> = (0..96 * 96).filter(|&at| pixels[at] != pixels[0]).map(|at| (at % 96, at / 96)).collect();
        for region in of_style(style::DENSE) {
            let [x, y, width, height] = region.bounds.unwrap().map(|value| value as usize);
            let place = [["top", "", "bottom"][y / 32], ["left", "", "right"][x / 32]].join(" ");
            let place = if place == " " { "centre" } else { place.trim() };
            let clause = caption.split(" and ").find(|clause| clause.contains(&region.text)).unwrap();
            assert!(scene.has_phrase(&region.text) && clause.ends_with(&format!("the {place}")), "{clause}");
            let inside = ink.extract_if(.., |(i, j)| (x..x + width).contains(i) && (y..y + height).contains(j)).count();
            assert!(inside * 2 >= width * height, "{} fills too little of its box", region.text);
        }
        assert_eq!(ink, [], "ink outside the boxes");

        let question = of_style(style::QUESTION).next().unwrap();
        match question.answer.as_deref().unwrap() {
            count @ ("one" | "two") => assert_eq!(count == "two", caption.contains(" and ")),
            answer => assert!(scene.has_phrase(&format!("{} {answer}", question.text)), "{question:?}"),
        }
    }
}

#[test]
fn about_half_the_noisy_captions_are_wrong() {
    let dir = tempdir().unwrap();
    let written = scenes::write(dir.path(), Counts { noisy: 120, ..NONE }, 4).unwrap();
    let places = ["top left", "top", "top right", "left", "centre", "right", "bottom left", "bottom", "bottom right"];
    let names_the_inked_cells = |record: &&Record| {
        let picture = decode(&record.image.read().unwrap()).unwrap();
        let pixels = picture.rgb().as_chunks::<3>().0;
        let inked = (0..9).filter(|cell| pixels[(cell / 3 * 32 + 16) * 96 + cell % 3 * 32 + 16] != pixels[0]);
        let named = record.texts[0].text.split(" and ").map(|clause| clause.rsplit("the ").next().unwrap());
        inked.map(|cell| places[cell]).eq(named)
    };
    let right = records(&written.noisy).iter().filter(names_the_inked_cells).count();
    assert!((40..=80).contains(&right), "{right} of 120");
}
