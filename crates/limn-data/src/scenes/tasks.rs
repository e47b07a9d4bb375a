//! Questions and statements about scenes, in the files of GQA and of NLVR2.

use std::fs;
use std::path::{Path, PathBuf};

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Map, json};

use super::{Scene, Shape};
use crate::{Error, write_atomic};

/// Writes `count` scenes to `dir/images/` and several questions about each to `dir/SPLIT_questions.json`.
pub fn write_gqa(dir: &Path, split: &str, count: usize, seed: u64) -> Result<PathBuf, Error> {
    let mut rng = start(&dir.join("images"), seed)?;
    let mut questions = Map::new();
    for number in 0..count {
        let (scene, image) = (Scene::random(&mut rng), format!("{split}{number}"));
        // limn goes by an image's content, so the published extension can stay.
        scene.save(&dir.join(format!("images/{image}.jpg")))?;
        let places = scene.shapes.iter().map(|shape| (format!("where is the {}?", shape.kind.name()), shape.place));
        let is_there: bool = rng.random();
        let checked = loop {
            let quality = Quality::random(&mut rng);
            if quality.is_in(&scene) == is_there {
                break (format!("is there {}?", quality.0), if is_there { "yes" } else { "no" });
            }
        };
        for (question, answer) in scene.questions().into_iter().chain(places).chain([checked]) {
            let types = json!({"structural": if question.starts_with("is") { "verify" } else { "query" }});
            let entry =
                json!({"imageId": image, "question": question, "answer": answer, "isBalanced": true, "types": types});
            questions.insert(format!("0{}", questions.len()), entry);
        }
    }
    let path = dir.join(format!("{split}_questions.json"));
    write_atomic(&path, json!(questions).to_string().as_bytes()).map(|()| path)
}

/// Writes `count` statements to `dir/SPLIT.json`, each with a pair of scenes that makes it true and a pair that makes
/// it false, and the scenes to `dir/SPLIT/`.
pub fn write_nlvr2(dir: &Path, split: &str, count: usize, seed: u64) -> Result<PathBuf, Error> {
    let mut rng = start(&dir.join(split), seed)?;
    let mut lines = String::new();
    type Holds = fn([bool; 2]) -> bool;
    let claims: [(&str, Holds); 4] = [
        ("the left image has", |[left, _]| left),
        ("the right image has", |[_, right]| right),
        ("both images have", |[left, right]| left && right),
        ("at least one image has", |[left, right]| left || right),
    ];
    for set in 0..count {
        let (&(opening, holds), quality) =
            (claims.choose(&mut rng).expect("there are claims"), Quality::random(&mut rng));
        for (pair, label) in ["True", "False"].into_iter().enumerate() {
            let mut pairs = std::iter::repeat_with(|| [(); 2].map(|()| Scene::random(&mut rng)));
            let scenes = pairs.find(|scenes| holds(scenes.each_ref().map(|scene| quality.is_in(scene))) == (pair == 0));
            for (side, scene) in scenes.into_iter().flatten().enumerate() {
                scene.save(&dir.join(format!("{split}/{split}-{set}-{pair}-img{side}.png")))?;
            }
            let (identifier, sentence) = (format!("{split}-{set}-{pair}-0"), format!("{opening} {}.", quality.0));
            lines += &format!("{}\n", json!({"identifier": identifier, "sentence": sentence, "label": label}));
        }
    }
    let path = dir.join(format!("{split}.json"));
    write_atomic(&path, lines.as_bytes()).map(|()| path)
}

fn start(images: &Path, seed: u64) -> Result<ChaCha8Rng, Error> {
    fs::create_dir_all(images).map_err(Error::writing(images))?;
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    // Away from the streams of the demo's parts, so that no seed repeats their scenes.
    rng.set_stream(u64::MAX);
    Ok(rng)
}

/// A kind or a colour that a shape may have, in words.
struct Quality(String);

impl Quality {
    fn of(shape: &Shape) -> [String; 2] {
        [format!("a {}", shape.kind.name()), format!("a {} shape", shape.colour)]
    }

    fn random(rng: &mut impl Rng) -> Self {
        let [kind, colour] = Self::of(&Scene::random(rng).shapes[0]);
        Self(if rng.random() { kind } else { colour })
    }

    fn is_in(&self, scene: &Scene) -> bool {
        scene.shapes.iter().any(|shape| Self::of(shape).contains(&self.0))
    }
}
