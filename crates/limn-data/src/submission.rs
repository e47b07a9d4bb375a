//! The result files that the benchmarks' servers and scorers take.

use std::fs::File;
use std::path::Path;

use serde_json::{Value, json};

use crate::Error;
use crate::lines::Lines;
use crate::source::{document, id_text};

/// Whose result file it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Benchmark {
    /// A JSON list of `image_id` and `caption`.
    Coco,
    /// A JSON list of `question_id` and `answer`.
    Vqa,
    /// A JSON list of `questionId`, which is a string, and `prediction`.
    Gqa,
    /// Lines of an identifier, a comma, and `True` or `False`.
    Nlvr2,
}

/// The ids and texts of a result file, in order.
pub type Entries = Vec<(String, String)>;

impl Benchmark {
    const JSON_KEYS: [(Self, &str, &str); 3] = [
        (Self::Coco, "image_id", "caption"),
        (Self::Vqa, "question_id", "answer"),
        (Self::Gqa, "questionId", "prediction"),
    ];

    /// What comes before the entries, between two of them, and after the last.
    pub(crate) fn frame(self) -> [&'static str; 3] {
        if self == Self::Nlvr2 { ["", "\n", "\n"] } else { ["[\n", ",\n", "\n]\n"] }
    }

    /// One entry, or why the file cannot hold it.
    pub(crate) fn entry(self, id: &Value, text: &str) -> Result<String, String> {
        let name = id_text(id);
        match Self::JSON_KEYS.iter().find(|keys| keys.0 == self) {
            Some(&(Self::Gqa, id_key, text_key)) => Ok(json!({ id_key: name, text_key: text }).to_string()),
            Some(&(_, id_key, text_key)) => Ok(json!({ id_key: id, text_key: text }).to_string()),
            None => Some(format!("{name},{text}"))
                .filter(|line| verdict(line).is_some())
                .ok_or_else(|| format!("{name} with {text:?} is not an NLVR2 identifier with True or False")),
        }
    }

    /// Reads a result file. `None` if `path` is something else, such as a manifest.
    pub fn read(path: &Path) -> Result<Option<(Self, Entries)>, Error> {
        // A pipe can be read only once, and is left for the caller.
        let Some(file) = path.is_file().then(|| File::open(path).ok()).flatten() else { return Ok(None) };
        let refuse = |problem: String| Error::Layout { path: path.to_owned(), problem };
        let mut lines = Lines::new(file).peekable();
        if lines.peek().is_some_and(|first| first.text().is_ok_and(|text| verdict(text).is_some())) {
            let entries = lines.map(|line| {
                let entry = line.text().ok().and_then(verdict);
                entry.ok_or_else(|| refuse(format!("line {} is not an identifier with True or False", line.number)))
            });
            return Ok(Some((Self::Nlvr2, entries.collect::<Result<_, _>>()?)));
        }
        // A list that is on one line may be past the limit for lines.
        if !lines.peek().is_some_and(|first| first.text().map_or(true, |text| text.starts_with('['))) {
            return Ok(None);
        }
        let mut items = Vec::new();
        document::walk(path, |_, item| {
            let keys = Self::JSON_KEYS.iter().find(|(_, id, _)| !item[id].is_null() && item["image"].is_null());
            items.push(keys.and_then(|&(kind, id, text)| Some((kind, (id_text(&item[id]), id_text(item.get(text)?))))));
        })?;
        let Some(&Some((benchmark, _))) = items.first() else { return Ok(None) };
        let entries = items.into_iter().zip(1..).map(|(item, number)| match item {
            Some((kind, entry)) if kind == benchmark => Ok(entry),
            _ => Err(refuse(format!("item {number} lacks the keys of the first"))),
        });
        Ok(Some((benchmark, entries.collect::<Result<_, _>>()?)))
    }
}

fn verdict(line: &str) -> Option<(String, String)> {
    let (identifier, verdict) = line.split_once(',')?;
    // Only such identifiers are written, so none is ever a spreadsheet's formula.
    let is_identifier = identifier.starts_with(char::is_alphanumeric)
        && identifier.chars().all(|character| character.is_alphanumeric() || "-_".contains(character));
    let is_verdict = ["true", "false"].iter().any(|known| verdict.trim().eq_ignore_ascii_case(known));
    (is_identifier && is_verdict).then(|| (identifier.into(), verdict.trim().into()))
}
