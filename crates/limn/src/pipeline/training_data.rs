//! Sorts a job's images into their roles, so that no validation image is learnt from.

use std::collections::HashSet;

use limn_data::{ContentKey, Text};

use super::near_copies::{Looks, all_keys};
use super::photos::{Photo, by_content, is_caption, main_style};
use super::run::{Run, Sizes, Trained};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::features::ExtractorSpec;

/// One clean image in this many is held out when no validation set is given.
const HELD_OUT_ONE_IN: usize = 10;
/// More would only slow each epoch.
const MOST_HELD_OUT: usize = 5000;

/// A picture has one role and occurs once, except that a clean one may have noisy texts too.
pub struct TrainingData {
    pub clean: Vec<Photo>,
    /// Each has a text.
    pub noisy: Vec<Photo>,
    pub unlabelled: Vec<Photo>,
    /// Each has a text in `style`.
    pub validation: Vec<Photo>,
    pub style: String,
}

impl TrainingData {
    pub fn sort(context: &Context, [clean, noisy, mut unlabelled, validation]: [Vec<Photo>; 4]) -> Result<Self> {
        let [mut clean, mut noisy, mut validation] = [clean, noisy, validation];
        let is_pair = |photo: &mut Photo| photo.second_key.is_some();
        let pairs: usize =
            [&mut clean, &mut noisy, &mut validation].map(|role| role.extract_if(.., is_pair).count()).iter().sum();
        if pairs > 0 {
            context.note(format!(
                "{pairs} statements about pairs of images are left out; `limn finetune --task nlvr2` learns them"
            ));
        }
        let mut clean = by_content(clean);
        let textless = clean.extract_if(.., |photo| photo.record.texts.is_empty()).count();
        if textless > 0 {
            context.note(format!("{textless} images under --clean have no text and are left out"));
        }
        let mut validation = by_content(validation);
        let mut held: HashSet<ContentKey> = validation.iter().map(|photo| photo.key).collect();
        let scored = if validation.is_empty() { &clean } else { &validation };
        let learnt: HashSet<&str> = texts(&clean).map(|text| &*text.style).collect();
        let style = main_style(texts(scored).filter(|text| learnt.contains(&*text.style)))
            .ok_or_else(|| Error::Input("--val has no text in any style that --clean has".into()))?;
        let has_style = |photo: &Photo| photo.texts_in(&style).next().is_some();

        if validation.is_empty() {
            let keys: Vec<ContentKey> = clean.iter().filter(|photo| has_style(photo)).map(|photo| photo.key).collect();
            held = hold_out(keys, |_| true);
            validation = clean.extract_if(.., |photo| held.contains(&photo.key)).collect();
        }
        validation.retain(has_style);

        let mut noisy = by_content(noisy);
        let not_captions: usize =
            noisy.iter_mut().map(|photo| photo.record.texts.extract_if(.., |text| !is_caption(text)).count()).sum();
        if not_captions > 0 {
            context.note(format!("{not_captions} questions and region phrases under --noisy are left out"));
        }
        unlabelled.extend(noisy.extract_if(.., |photo| photo.record.texts.is_empty()));
        let mut unlabelled = by_content(unlabelled);
        let leaked: usize = [&mut clean, &mut noisy, &mut unlabelled]
            .into_iter()
            .map(|role| role.extract_if(.., |photo| held.contains(&photo.key)).count())
            .sum();
        if !clean.iter().any(has_style) {
            let remedy = "give more clean images, or other images as --val";
            return Err(Error::Input(format!(
                "apart from the validation images, no clean image has a {style} text; {remedy}"
            )));
        }
        if leaked > 0 {
            context.note(format!("{leaked} training images are also validation images and are left out of training"));
        }
        held.extend(clean.iter().chain(&noisy).map(|photo| photo.key));
        unlabelled.retain(|photo| !held.contains(&photo.key));
        unlabelled.iter_mut().for_each(|photo| photo.record.texts = Vec::new());
        Ok(Self { clean, noisy, unlabelled, validation, style })
    }

    pub fn trained(&self) -> impl Iterator<Item = &Photo> {
        self.clean.iter().chain(&self.noisy).chain(&self.unlabelled)
    }

    pub fn leave_out_near_copies(&mut self, context: &Context, looks: &Looks) -> Result<()> {
        let copies = looks.copies_among(&all_keys(self.trained()), &all_keys(&self.validation))?;
        let is_copy = |photo: &Photo| photo.keys().any(|key| copies.contains(&key));
        let Some(first) = self.trained().find(|photo| is_copy(photo)).map(|photo| photo.record.image.name.clone())
        else {
            return Ok(());
        };
        for role in [&mut self.clean, &mut self.noisy, &mut self.unlabelled] {
            role.retain(|photo| !is_copy(photo));
        }
        if !self.clean.iter().any(|photo| photo.texts_in(&self.style).next().is_some()) {
            let remedy = "give other images as --val, or --set keep_near_copies=true";
            return Err(Error::Input(format!("every clean image is a near copy of a validation image; {remedy}")));
        }
        let count = copies.len();
        context.note(format!(
            "{count} training images, such as {first}, are near copies of validation images and are left out"
        ));
        Ok(())
    }

    /// Every picture that is learnt from here or was in the `earlier` run.
    pub fn trained_after(&self, earlier: Option<&Run>, looks: &Looks) -> Result<Trained> {
        let mut keys = all_keys(self.trained());
        let mut looks = looks.read(&keys)?;
        if let Some(run) = earlier {
            keys.extend(run.trained_images()?);
            looks.extend(run.trained_looks()?);
        }
        keys.sort();
        keys.dedup();
        looks.sort_by_key(|look| look.0);
        looks.dedup();
        let [clean, noisy, unlabelled, validation] =
            [&self.clean, &self.noisy, &self.unlabelled, &self.validation].map(Vec::len);
        Ok(Trained { keys, looks, sizes: Sizes { clean, noisy, unlabelled, validation } })
    }

    /// Changes with any picture or text and with its role, with the extractor and with what identifies the starting
    /// weights, but not with the files' names.
    pub fn fingerprint(&self, extractor: &ExtractorSpec, origin: &[u8]) -> ContentKey {
        let mut hasher = blake3::Hasher::new();
        hasher.update(extractor.identity.as_bytes()).update(origin);
        for role in [&self.clean, &self.noisy, &self.unlabelled, &self.validation] {
            hasher.update(&(role.len() as u64).to_le_bytes());
            for photo in role {
                let texts: Vec<_> = photo
                    .record
                    .texts
                    .iter()
                    .map(|text| (&text.text, &text.style, &text.answer, &text.grading))
                    .collect();
                serde_json::to_writer(&mut hasher, &(photo.key, photo.second_key, texts)).expect("hashing cannot fail");
            }
        }
        ContentKey::of(hasher.finalize().as_bytes())
    }
}

/// A tenth of the distinct images, or as many of those as are `eligible`. They are taken in the order of their hashes,
/// so that neither the seed nor the order of the files changes the choice.
pub fn hold_out(mut keys: Vec<ContentKey>, eligible: impl Fn(&ContentKey) -> bool) -> HashSet<ContentKey> {
    keys.sort();
    keys.dedup();
    let count = keys.len().div_ceil(HELD_OUT_ONE_IN).min(MOST_HELD_OUT);
    keys.into_iter().filter(eligible).take(count).collect()
}

pub fn texts(photos: &[Photo]) -> impl Iterator<Item = &Text> {
    photos.iter().flat_map(|photo| &photo.record.texts)
}

#[cfg(test)]
mod tests {
    use limn_data::{ImageRef, Record};
    use proptest::prelude::*;

    use super::*;
    use crate::pipeline::photos::keys;

    fn photos(pictures: &[u8]) -> Vec<Photo> {
        let photo = |(index, picture): (usize, &u8)| {
            let image = ImageRef { name: index.to_string(), path: index.to_string().into() };
            let texts = vec![crate::testing::text("a dog", "caption")];
            Photo {
                key: ContentKey::of(&[*picture]),
                second_key: None,
                record: Record { texts, ..Record::unlabelled(image) },
            }
        };
        pictures.iter().enumerate().map(photo).collect()
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(64))]

        #[test]
        fn every_picture_gets_exactly_one_role(
            clean in prop::collection::vec(0..40u8, 0..40),
            noisy in prop::collection::vec(40..60u8, 0..10),
            unlabelled in prop::collection::vec(0..60u8, 0..40),
            validation in prop::collection::vec(0..60u8, 0..3),
        ) {
            let roles = [&[&clean[..], &[100, 101]].concat(), &noisy, &unlabelled, &validation].map(|role| photos(role));
            let given: HashSet<_> = roles.iter().flat_map(keys).collect();
            let data = TrainingData::sort(&Context::quiet("unused".into()), roles).unwrap();
            let sorted: Vec<_> = data.trained().chain(&data.validation).map(|photo| photo.key).collect();
            prop_assert_eq!(sorted.len(), given.len());
            prop_assert_eq!(HashSet::from_iter(sorted), given);
            if validation.is_empty() {
                prop_assert_eq!(data.validation.len(), (data.clean.len() + data.validation.len()).div_ceil(10));
            }
        }
    }
}
