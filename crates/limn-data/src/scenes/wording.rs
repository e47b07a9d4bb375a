//! What is written about a scene.

use rand::Rng;
use rand::seq::IndexedRandom;

use super::{Scene, Shape};

impl Scene {
    /// Every wording of the caption. Each names all the shapes, in reading order.
    pub(super) fn captions(&self) -> [String; 3] {
        let shapes: Vec<_> = self.shapes.iter().map(|shape| format!("a {} {}", shape.name(), shape.at())).collect();
        ["", "there is ", "a picture of "].map(|opening| format!("{opening}{}", shapes.join(" and ")))
    }

    /// The questions that have exactly one answer, with that answer.
    pub(super) fn questions(&self) -> Vec<(String, &'static str)> {
        let count = if self.shapes.len() == 1 { "one" } else { "two" };
        let mut questions = vec![("how many shapes are there?".to_owned(), count)];
        for shape in &self.shapes {
            questions.push((format!("what colour is the {}?", shape.kind.name()), shape.colour));
            if self.shapes.iter().filter(|other| other.colour == shape.colour).count() == 1 {
                questions.push((format!("which shape is {}?", shape.colour), shape.kind.name()));
            }
        }
        questions
    }

    /// Text such as the web has beside pictures: half right, a quarter about another scene, a quarter junk.
    pub(super) fn noisy_caption(&self, rng: &mut impl Rng) -> String {
        match rng.random_range(0..4u32) {
            0 | 1 => pick(&self.captions(), rng),
            2 => loop {
                let caption = pick(&Self::random(rng).captions(), rng);
                if !self.is_described_by(&caption) {
                    break caption;
                }
            },
            _ => shop_text(rng),
        }
    }
}

impl Shape {
    pub(super) fn phrase(&self, rng: &mut impl Rng) -> String {
        format!("{}{}", pick(&["", "a "], rng), self.name())
    }

    fn name(&self) -> String {
        format!("{} {}", self.colour, self.kind.name())
    }

    fn at(&self) -> String {
        let preposition = match self.place {
            "centre" => "in",
            "left" | "right" => "on",
            _ => "at",
        };
        format!("{preposition} the {}", self.place)
    }
}

fn shop_text(rng: &mut impl Rng) -> String {
    let praise = pick(&["new", "best selling", "cheap", "modern", "premium"], rng);
    let goods = pick(&["wall art", "clip art", "poster", "sticker pack", "stock image", "logo template"], rng);
    let offer = pick(&["free shipping", "buy now", "on sale today", "click to download", "add to basket"], rng);
    format!("{praise} {goods} {offer}")
}

fn pick<T: Clone>(choices: &[T], rng: &mut impl Rng) -> T {
    choices.choose(rng).expect("there is a choice").clone()
}
