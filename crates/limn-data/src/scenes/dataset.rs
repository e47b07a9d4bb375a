//! Writing scenes out as a data set.

use std::fs;
use std::path::{Path, PathBuf};

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use super::Scene;
use crate::{Error, write_atomic};

/// How many scenes each part of the data set has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counts {
    /// Scenes with captions, regions and every question.
    pub clean: usize,
    /// Scenes with one caption, right about half the time.
    pub noisy: usize,
    /// Scenes with no text.
    pub unlabelled: usize,
    /// Validation scenes, with captions, regions and one question.
    pub val: usize,
    /// Test scenes, labelled like the validation scenes.
    pub test: usize,
}

/// The sources that [`write()`] made.
#[derive(Clone, Debug, PartialEq)]
pub struct Written {
    /// A manifest with several lines for each scene.
    pub clean: PathBuf,
    /// A manifest with one line for each scene.
    pub noisy: PathBuf,
    /// A list of images.
    pub unlabelled: PathBuf,
    /// A manifest with one line for each scene.
    pub val: PathBuf,
    /// A manifest with one line for each scene.
    pub test: PathBuf,
    /// The scene of each line of `test`.
    pub test_scenes: Vec<Scene>,
}

#[derive(Clone, Copy)]
enum Part {
    Clean,
    Noisy,
    Unlabelled,
    Val,
    Test,
}

/// Writes five sources in `dir` and their PNGs in `dir/images/`. A seed gives the same bytes every time.
pub fn write(dir: &Path, counts: Counts, seed: u64) -> Result<Written, Error> {
    let images = dir.join("images");
    fs::create_dir_all(&images).map_err(Error::writing(&images))?;
    let (clean, _) = Part::Clean.write(dir, counts.clean, seed)?;
    let (noisy, _) = Part::Noisy.write(dir, counts.noisy, seed)?;
    let (unlabelled, _) = Part::Unlabelled.write(dir, counts.unlabelled, seed)?;
    let (val, _) = Part::Val.write(dir, counts.val, seed)?;
    let (test, test_scenes) = Part::Test.write(dir, counts.test, seed)?;
    Ok(Written { clean, noisy, unlabelled, val, test, test_scenes })
}

impl Part {
    fn write(self, dir: &Path, count: usize, seed: u64) -> Result<(PathBuf, Vec<Scene>), Error> {
        let (name, extension) = self.file_name();
        // With a stream for each part, changing one count leaves the other parts as they were.
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        rng.set_stream(self as u64);

        let (mut text, mut scenes) = (String::new(), Vec::new());
        for number in 0..count {
            let scene = Scene::random(&mut rng);
            let image = format!("images/{name}-{number:05}.png");
            scene.save(&dir.join(&image))?;
            text.extend(self.lines(&image, &scene, &mut rng).into_iter().map(|line| line + "\n"));
            scenes.push(scene);
        }
        let path = dir.join(name).with_extension(extension);
        write_atomic(&path, text.as_bytes())?;
        Ok((path, scenes))
    }

    fn file_name(self) -> (&'static str, &'static str) {
        match self {
            Self::Clean => ("clean", "jsonl"),
            Self::Noisy => ("noisy", "jsonl"),
            Self::Unlabelled => ("unlabelled", "txt"),
            Self::Val => ("val", "jsonl"),
            Self::Test => ("test", "jsonl"),
        }
    }

    fn lines(self, image: &str, scene: &Scene, rng: &mut ChaCha8Rng) -> Vec<String> {
        match self {
            Self::Clean => labelled(image, scene, rng).iter().map(Value::to_string).collect(),
            Self::Noisy => vec![json!({"image": image, "caption": scene.noisy_caption(rng)}).to_string()],
            Self::Unlabelled => vec![image.to_owned()],
            Self::Val | Self::Test => vec![labelled(image, scene, rng)[0].to_string()],
        }
    }
}

/// A line for each question, in random order. The first also has the captions and regions.
fn labelled(image: &str, scene: &Scene, rng: &mut ChaCha8Rng) -> Vec<Value> {
    let mut lines: Vec<_> = (scene.questions().into_iter())
        .map(|(question, answer)| json!({"image": image, "question": question, "answer": answer}))
        .collect();
    lines.shuffle(rng);
    lines[0]["captions"] = json!(scene.captions());
    lines[0]["regions"] = (scene.shapes.iter())
        .map(|shape| {
            let [x, y] = shape.corner;
            json!({"phrase": shape.phrase(rng), "x": x, "y": y, "width": shape.side, "height": shape.side})
        })
        .collect();
    lines
}
