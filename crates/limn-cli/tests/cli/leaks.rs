use image::imageops::FilterType;
use image::{Rgb, RgbImage};
use serde_json::json;

use crate::support::{Folder, QUICK};

/// Waves of unrelated lengths, with detail at every scale as a photo has.
fn picture(number: u32) -> RgbImage {
    let noise = |index: u32| (f64::from(number * 1000 + index) * 12.9898).sin() * 43758.5453 % 1.0;
    let waves = Vec::from_iter((0..60).map(|wave| [0, 1, 2].map(|part| noise(3 * wave + part))));
    RgbImage::from_fn(160, 120, |x, y| {
        let sum = |waves: &[[f64; 3]]| {
            waves.iter().map(|[a, b, c]| (0.3 * (a * f64::from(x) + b * f64::from(y)) + 9.0 * c).sin()).sum::<f64>()
        };
        Rgb([0, 20, 40].map(|first| (128.0 + 14.0 * sum(&waves[first..first + 20])) as u8))
    })
}

fn manifest(folder: &Folder, name: &str, images: impl Iterator<Item = String>) {
    folder.write(
        name,
        images.map(|image| json!({ "image": image, "caption": "some waves" }).to_string() + "\n").collect::<String>(),
    );
}

#[test]
fn resized_copies_are_kept_out_of_training_and_of_scores() {
    let folder = Folder::empty();
    for number in 0..12 {
        picture(number).save(folder.path(format!("{number}.png"))).unwrap();
        let smaller = image::imageops::resize(&picture(number), 107, 80, FilterType::Triangle);
        smaller.save(folder.path(format!("{number}.jpg"))).unwrap();
    }
    manifest(&folder, "val.jsonl", (0..3).map(|number| format!("{number}.png")));
    manifest(&folder, "clean.jsonl", (2..10).map(|number| format!("{number}.jpg")));
    let train = format!(
        "train --clean clean.jsonl --unlabelled 0.jpg --unlabelled 10.jpg --val val.jsonl {QUICK} --set keep_near_copies=false"
    );
    let stderr = folder.output(&format!("{train} --out run")).1;
    assert!(
        stderr.contains("2 training images, such as 2.jpg") && stderr.contains("7 clean, 0 noisy, 1 unlabelled"),
        "{stderr}"
    );
    assert!(
        folder
            .output(&format!("{train} --out kept --set keep_near_copies=true"))
            .1
            .contains("8 clean, 0 noisy, 2 unlabelled")
    );

    manifest(&folder, "test.jsonl", (9..12).map(|number| format!("{number}.png")));
    folder.assert_fails("eval run test.jsonl", 1, "near copies of 2 of these 3 images");
    assert_eq!(folder.json("eval run val.jsonl")[0]["count"], 3);
}
