//! What a task learns from and is validated on.

use std::collections::HashSet;

use limn_data::{ContentKey, style};

use crate::context::Context;
use crate::error::{Error, Result};
use crate::pipeline::photos::{self, Photo, keep_answered, main_style, merge};
use crate::pipeline::training_data::{TrainingData, hold_out, texts};
use crate::recipe::Task;

/// Keeps the task's texts, and validates only on images that neither this run nor the one before learns from.
pub fn sort(
    context: &Context,
    task: Task,
    mut data: Vec<Photo>,
    mut validation: Vec<Photo>,
    seen: &HashSet<ContentKey>,
) -> Result<TrainingData> {
    let (style, wanted) = match task {
        Task::Nlvr2 => (style::STATEMENT.into(), "statement about two images with a label"),
        Task::Vqa | Task::Gqa => (style::QUESTION.into(), "question with an answer"),
        Task::Caption | Task::Scst => {
            let written = texts(&data).filter(|text| text.answer.is_none() && text.style != style::STATEMENT);
            (main_style(written).unwrap_or_default(), "caption")
        }
    };
    for (role, flag) in
        [(&mut data, "--data"), (&mut validation, "--val")].into_iter().filter(|(role, _)| !role.is_empty())
    {
        role.retain_mut(|Photo { record, .. }| {
            record.texts.retain(|text| text.style == style);
            if task.writes_captions() { !record.texts.is_empty() } else { keep_answered(record) }
        });
        if role.is_empty() {
            return Err(Error::Input(format!("{flag} has no {wanted}")));
        }
        // Both of VQA's files give the same questions.
        let asked =
            |photo: &Photo| (photo.key, photo.second_key, photo.record.id.clone(), photo.record.texts[0].text.clone());
        let all = std::mem::take(role);
        *role = if task.writes_captions() { photos::by_content(all) } else { merge(all, asked, |_, _| {}) };
    }

    let is_unseen = |photo: &Photo| photo.keys().all(|key| !seen.contains(&key));
    if validation.is_empty() {
        let held = hold_out(photos::keys(&data), |key| !seen.contains(key));
        validation = data.extract_if(.., |photo| held.contains(&photo.key) && is_unseen(photo)).collect();
    }
    let known = validation.extract_if(.., |photo| !is_unseen(photo)).count();
    if validation.is_empty() {
        return Err(Error::Input(
            "the run has trained on every image that could validate; give others as --val".into(),
        ));
    }
    let held: HashSet<ContentKey> = validation.iter().flat_map(Photo::keys).collect();
    let leaked = data.extract_if(.., |photo| photo.keys().any(|key| held.contains(&key))).count();
    if data.is_empty() {
        return Err(Error::Input("every image of --data is a validation image; give more, or others as --val".into()));
    }
    for (count, reason) in [
        (known, "validation items have images that the run trained on"),
        (leaked, "training items have validation images"),
    ] {
        if count > 0 {
            context.note(format!("{count} {reason}, and are left out"));
        }
    }
    context.note(format!("{} items to learn from, {} for validation", data.len(), validation.len()));
    Ok(TrainingData { clean: data, noisy: Vec::new(), unlabelled: Vec::new(), validation, style })
}
