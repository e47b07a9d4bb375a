//! Whether a text is true of a scene.

use super::{COLOURS, Kind, PLACES, Scene, Shape};

/// A word, or for a corner two, that says something about a shape.
#[derive(Clone, Copy, PartialEq)]
enum Mention {
    Colour(&'static str),
    Kind(Kind),
    Place(&'static str),
}

impl Scene {
    /// Whether `caption` names exactly this scene's shapes, each with its colour and place.
    ///
    /// The shapes may come in any order, and so may the colour, kind and place of each. Other words are ignored.
    pub fn is_described_by(&self, caption: &str) -> bool {
        let mentions = mentions(caption);
        let is_named = |shape: &Shape| {
            mentions.chunks(3).any(|group| shape.mentions().iter().all(|mention| group.contains(mention)))
        };
        mentions.len() == 3 * self.shapes.len() && self.shapes.iter().all(is_named)
    }

    /// Whether `phrase` names the colour and kind of one of the shapes, and says nothing that is untrue of it.
    pub fn has_phrase(&self, phrase: &str) -> bool {
        let mentions = mentions(phrase);
        self.shapes.iter().map(Shape::mentions).any(|truth @ [colour, kind, _]| {
            mentions.contains(&colour) && mentions.contains(&kind) && mentions.iter().all(|said| truth.contains(said))
        })
    }
}

impl Shape {
    fn mentions(&self) -> [Mention; 3] {
        [Mention::Colour(self.colour), Mention::Kind(self.kind), Mention::Place(self.place)]
    }
}

fn mentions(text: &str) -> Vec<Mention> {
    let text = text.to_lowercase().replace("center", "centre");
    let mut words = text.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty()).peekable();
    let mut mentions = Vec::new();
    while let Some(word) = words.next() {
        let corner = words.peek().and_then(|next| mention(&format!("{word} {next}")));
        if corner.is_some() {
            words.next();
        }
        mentions.extend(corner.or_else(|| mention(word)));
    }
    mentions
}

fn mention(words: &str) -> Option<Mention> {
    let colour = COLOURS.into_iter().find(|(name, _)| *name == words).map(|(name, _)| Mention::Colour(name));
    let kind = Kind::ALL.into_iter().find(|kind| kind.name() == words).map(Mention::Kind);
    let place = PLACES.into_iter().find(|name| *name == words).map(Mention::Place);
    colour.or(kind).or(place)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scene() -> Scene {
        let shape = |colour, kind, place| Shape { kind, colour, place, shade: [0; 3], corner: [0; 2], side: 20 };
        let shapes = vec![shape("red", Kind::Circle, "top left"), shape("blue", Kind::Square, "centre")];
        Scene { background: [255; 3], shapes }
    }

    #[test]
    fn a_caption_may_use_any_wording_or_order() {
        for caption in [
            "a red circle at the top left and a blue square in the centre",
            "In the center is a BLUE square; top-left, a circle that is red.",
        ] {
            assert!(scene().is_described_by(caption), "{caption}");
        }
    }

    #[test]
    fn a_caption_must_be_true_and_complete() {
        for caption in [
            "",
            "a red circle at the top left",
            "a red circle and a blue square",
            "a blue circle at the top left and a red square in the centre",
            "a red circle in the centre and a blue square at the top left",
            "a red circle at the top and a blue square in the centre",
            "a red circle at the top left and a red circle at the top left",
            "a red circle at the top left and a blue square in the centre and a cross",
        ] {
            assert!(!scene().is_described_by(caption), "{caption}");
        }
    }

    #[test]
    fn a_phrase_must_fit_one_shape() {
        for phrase in ["red circle", "a blue square", "a blue square in the centre"] {
            assert!(scene().has_phrase(phrase), "{phrase}");
        }
        for phrase in ["", "red", "circle", "red square", "red circle cross", "a red circle at the bottom"] {
            assert!(!scene().has_phrase(phrase), "{phrase}");
        }
    }
}
