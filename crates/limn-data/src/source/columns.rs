//! The names that people give a manifest's keys, in a table's header or in JSON.

use std::str::FromStr;

use serde_json::{Map, Value};

use super::fields::one_or_many;

const IMAGE: &str = "image";
const CAPTION: &str = "caption";

/// Of several that a file has, the earliest here is taken.
#[rustfmt::skip]
const IMAGE_NAMES: [&str; 21] = [
    IMAGE, "filename", "imagepath", "imgpath", "filepath", "imagename", "imagefile", "imagefilename", "imgname", "img",
    "images", "jpg", "png", "webp", "photo", "picture", "path", "file", "imageid", "imageurl", "url",
];
#[rustfmt::skip]
const CAPTION_NAMES: [&str; 12] = [
    CAPTION, "text", "txt", "alttext", "alt", "imagecaption", "description", "sentence", "comment", "prompt", "title", "raw",
];
const OTHER_KEYS: [&str; 8] =
    ["id", "style", "question", "answer", "answers", "answer_type", "second_image", "regions"];

/// A column, or a JSON key, that the user names for one of the manifest's keys, as in `caption=headline`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    key: &'static str,
    name: String,
}

impl Column {
    pub(super) fn image(name: &str) -> Self {
        Self { key: IMAGE, name: name.into() }
    }

    pub(super) fn is_image(&self) -> bool {
        self.key == IMAGE
    }
}

impl FromStr for Column {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let keys = || [IMAGE, CAPTION].into_iter().chain(OTHER_KEYS);
        let column = text.split_once('=').and_then(|(key, name)| {
            Some(Self { key: keys().find(|known| *known == key.trim())?, name: name.trim().into() })
        });
        column.ok_or_else(|| format!("expected KEY=NAME, where KEY is one of: {}", Vec::from_iter(keys()).join(", ")))
    }
}

/// The manifest's key, if any, for each column of a file.
#[derive(Clone, Default)]
pub(super) struct Roles {
    keys: Vec<Option<&'static str>>,
    /// A choice that the user may not expect.
    pub remark: Option<String>,
}

impl Roles {
    pub fn of(names: &[impl AsRef<str>], named: &[Column]) -> Self {
        let plain: Vec<String> = names.iter().map(|name| plain(name.as_ref())).collect();
        let mut roles = Self { keys: vec![None; names.len()], remark: None };
        for Column { key, name } in named {
            match names.iter().position(|own| own.as_ref().trim().eq_ignore_ascii_case(name)) {
                Some(at) => roles.keys[at] = Some(key),
                None => {
                    roles.remark = Some(format!("it has no column `{name}`, so the usual names are used for {key}"))
                }
            }
        }
        let usual = OTHER_KEYS.iter().map(|key| (*key, std::slice::from_ref(key))).chain([(IMAGE, &IMAGE_NAMES[..])]);
        for (key, aliases) in usual {
            let free = |alias: &&str| {
                let mut found = (0..names.len()).filter(|&at| roles.keys[at].is_none() && is_spelt(&plain[at], alias));
                let first = found.next()?;
                Some(found.find(|&at| names[at].as_ref() == key).unwrap_or(first))
            };
            if let Some(at) = aliases.iter().find_map(free).filter(|_| !roles.has(key)) {
                roles.keys[at] = Some(key);
            }
        }
        if !roles.has(CAPTION) {
            roles.choose_captions(names, &plain);
        }
        roles
    }

    /// A name stands for its plural and for numbered columns too.
    fn choose_captions(&mut self, names: &[impl AsRef<str>], plain: &[String]) {
        // Beside a question, a `text` or a `prompt` is seldom a caption.
        let aliases = if self.has("question") || self.has("regions") { &CAPTION_NAMES[..1] } else { &CAPTION_NAMES };
        let rank = |at: usize| {
            let stem = plain[at].trim_end_matches(|character: char| character.is_ascii_digit());
            let is_called = |alias: &&str| stem.strip_prefix(alias).is_some_and(|rest| ["", "s"].contains(&rest));
            aliases.iter().position(is_called).filter(|_| self.keys[at].is_none())
        };
        let mut ranked: Vec<(usize, usize)> = (0..names.len()).filter_map(|at| Some((rank(at)?, at))).collect();
        ranked.sort();
        let Some(&(best, first)) = ranked.first() else { return };
        if let Some(&(_, other)) = ranked.iter().find(|&&(rank, _)| best > 0 && rank > best) {
            let [first, other] = [first, other].map(|at| names[at].as_ref());
            self.remark = Some(format!("its captions are read from `{first}`; --column caption={other} picks that"));
        }
        ranked.iter().filter(|&&(rank, _)| rank == best).for_each(|&(_, at)| self.keys[at] = Some(CAPTION));
    }

    fn has(&self, key: &str) -> bool {
        self.keys.contains(&Some(key))
    }

    pub fn image(&self) -> Option<usize> {
        self.keys.iter().position(|&key| key == Some(IMAGE))
    }

    pub fn keys(&self) -> &[Option<&'static str>] {
        &self.keys
    }

    /// The manifest item that has a value for each column.
    pub fn item(&self, values: impl IntoIterator<Item = Value>) -> Value {
        let (mut item, mut captions) = (Map::new(), Vec::new());
        for (key, value) in self.keys.iter().zip(values) {
            match *key {
                Some(CAPTION) => captions.extend_from_slice(one_or_many(&value)),
                // As Hugging Face writes an image.
                Some(IMAGE) if value.is_object() => drop(item.insert(IMAGE.into(), value["path"].clone())),
                Some(key) => drop(item.insert(key.into(), value)),
                None => {}
            }
        }
        item.insert("captions".into(), captions.into());
        item.into()
    }
}

/// Turns JSON objects into manifest items. Neighbours mostly have the same keys, so the last one's roles are kept.
pub(super) struct Renamer {
    named: Vec<Column>,
    names: Vec<String>,
    roles: Roles,
}

impl Renamer {
    pub fn new(named: &[Column]) -> Self {
        Self { named: named.into(), names: Vec::new(), roles: Roles::default() }
    }

    pub fn roles(&mut self, item: &Value) -> &Roles {
        let names = || item.as_object().into_iter().flat_map(Map::keys);
        if !names().eq(&self.names) {
            self.names = names().cloned().collect();
            self.roles = Roles::of(&self.names, &self.named);
        }
        &self.roles
    }

    pub fn rename(&mut self, item: Value) -> Value {
        let roles = self.roles(&item);
        let Value::Object(item) = item else { return item };
        // A key that merely has a caption's name, such as a numeric `title`, does not spoil its line.
        let is_odd =
            |name: &str, value: &Value| !name.starts_with(CAPTION) && !one_or_many(value).iter().all(Value::is_string);
        roles.item(item.into_iter().zip(roles.keys()).map(|((name, value), &key)| match key {
            Some(CAPTION) if is_odd(&name, &value) => Value::Null,
            _ => value,
        }))
    }
}

/// `File name`, `file_name` and `fileName` are one name.
fn plain(name: &str) -> String {
    name.chars().filter(|character| character.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

fn is_spelt(plain: &str, alias: &str) -> bool {
    plain.chars().eq(alias.chars().filter(|&character| character != '_'))
}
