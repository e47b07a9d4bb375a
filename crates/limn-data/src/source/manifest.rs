//! One item of the native manifest, after [`super::columns`] has gathered its captions under `captions`.

use serde_json::Value;

use super::fields::{self, one_or_many, words};
use super::resolve::Resolver;
use crate::{Grading, ImageRef, Record, Text, style};

/// The item's record, or the reason to reject it.
pub(super) fn record(line: &Value, resolver: &Resolver) -> Result<Record, String> {
    if !line.is_object() {
        return Err("not a JSON object".into());
    }
    let image = resolver.resolve(&words(&line["image"], "image")?.ok_or("the line has no `image`")?)?;
    record_of(image, line, resolver)
}

/// The same, for an item whose image is known.
pub(super) fn record_of(image: ImageRef, line: &Value, resolver: &Resolver) -> Result<Record, String> {
    let second_image = words(&line["second_image"], "second_image")?.map(|name| resolver.resolve(&name).map(Box::new));
    let texts = texts(line, second_image.is_some())?;
    Ok(Record { image, second_image: second_image.transpose()?, id: fields::id(line, &["id"])?, texts })
}

pub(super) fn texts(line: &Value, is_pair: bool) -> Result<Vec<Text>, String> {
    let mut texts = captions(line)?;
    texts.extend(regions(line)?);
    texts.extend(question(line, if is_pair { style::STATEMENT } else { style::QUESTION })?);
    Ok(texts)
}

pub(super) fn parse_json(line: &str) -> Result<Value, String> {
    // The parser sees one line at a time, so its own line number would mislead.
    serde_json::from_str(line).map_err(|error| format!("not valid JSON: {error}").replace("line 1 column", "column"))
}

fn captions(line: &Value) -> Result<Vec<Text>, String> {
    let style = words(&line["style"], "style")?.unwrap_or_else(|| style::CAPTION.into());
    let captions = one_or_many(&line["captions"]).iter().filter_map(|caption| words(caption, "caption").transpose());
    captions.map(|text| Ok(Text::new(text?, &style))).collect()
}

pub(super) fn regions(line: &Value) -> Result<Vec<Text>, String> {
    let mut texts = Vec::new();
    for region in one_or_many(&line["regions"]).iter().filter(|region| !region.is_null()) {
        let phrase = region.get("phrase").ok_or("each of `regions` must be an object with a `phrase`")?;
        if let Some(text) = words(phrase, "phrase")? {
            texts.push(Text { bounds: bounds(region)?, ..Text::new(text, style::DENSE) });
        }
    }
    Ok(texts)
}

fn bounds(region: &Value) -> Result<Option<[f32; 4]>, String> {
    let values = ["x", "y", "width", "height"].map(|key| &region[key]);
    if values.iter().all(|value| value.is_null()) {
        return Ok(None);
    }
    match values.map(|value| value.as_f64().map(|number| number as f32).filter(|number| number.is_finite())) {
        [Some(x), Some(y), Some(width), Some(height)] if width >= 0.0 && height >= 0.0 => {
            Ok(Some([x, y, width, height]))
        }
        _ => Err("a region's `x`, `y`, `width` and `height` must all be numbers, the last two not negative".into()),
    }
}

pub(super) fn question(line: &Value, style: &str) -> Result<Option<Text>, String> {
    let (answer, grading) = answers(line, "answer")?;
    if answer.is_some() && line.get("question").is_none() {
        return Err("the line has an `answer` but no `question`".into());
    }
    Ok(words(&line["question"], "question")?.map(|text| Text { answer, grading, ..Text::new(text, style) }))
}

/// The answer under `key`, or else the commonest of `answers`; and those as the votes that grade a prediction.
pub(super) fn answers(item: &Value, key: &str) -> Result<(Option<String>, Option<Box<Grading>>), String> {
    const MOST_VOTES: usize = 1000;
    let votes = one_or_many(&item["answers"]).iter().map(|vote| fields::answer(vote.get("answer").unwrap_or(vote)));
    let votes: Vec<String> = votes.map(|vote| Ok(vote?.unwrap_or_default())).collect::<Result<_, String>>()?;
    if votes.len() > MOST_VOTES {
        return Err(format!("`answers` is longer than the limit of {MOST_VOTES}"));
    }
    let commonest = || votes.iter().rev().max_by_key(|vote| votes.iter().filter(|other| other == vote).count());
    let answer = fields::answer(&item[key])?.or_else(|| commonest().cloned());
    let kind = words(&item["answer_type"], "answer_type")?;
    // With fewer, VQA's rule would give no answer full credit.
    Ok((answer, (votes.len() > 3).then(|| Box::new(Grading::Votes { votes, kind }))))
}
