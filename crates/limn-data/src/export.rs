//! Captions and answers as the text of a file, a line at a time.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use crate::{Benchmark, spreadsheet};

/// Turns lines, which are JSON objects with the manifest's keys, into one file.
pub struct Export {
    layout: Layout,
    is_empty: bool,
}

enum Layout {
    Csv(&'static [&'static str]),
    Coco(CocoImages),
    Results(Benchmark),
}

#[derive(Default)]
struct CocoImages {
    ids: HashMap<String, u64>,
    taken: HashSet<u64>,
    last_made_up: u64,
    captions: u64,
}

impl Export {
    /// A table of these keys. Its byte-order mark tells spreadsheets that it is UTF-8.
    pub fn csv(columns: &'static [&'static str]) -> Self {
        Self { layout: Layout::Csv(columns), is_empty: true }
    }

    /// COCO's `images` and `annotations`.
    pub fn coco_captions() -> Self {
        Self { layout: Layout::Coco(CocoImages::default()), is_empty: true }
    }

    /// The result file that the benchmark's scorer takes. Each line needs an `id`.
    pub fn results(benchmark: Benchmark) -> Self {
        Self { layout: Layout::Results(benchmark), is_empty: true }
    }

    /// The text that `line` adds, or why the file cannot hold it.
    pub fn add(&mut self, line: &Value) -> Result<String, String> {
        let text = |key: &str| line[key].as_str();
        let image = text("image").unwrap_or_default();
        let entry = match &mut self.layout {
            Layout::Csv(columns) => row(columns.iter().map(|&column| match &line[column] {
                Value::Null => String::new(),
                Value::String(text) => spreadsheet::marked(text),
                number => number.to_string(),
            })),
            Layout::Coco(images) => {
                let image_id = images.id(image, line["id"].as_u64());
                let Some(caption) = text("caption") else { return Ok(String::new()) };
                images.captions += 1;
                json!({ "id": images.captions, "image_id": image_id, "caption": caption }).to_string()
            }
            Layout::Results(_) if line["id"].is_null() => {
                let remedy = "give the benchmark's own file as the source, or choose a format that names images";
                return Err(format!("{image} has no id, which a result file needs; {remedy}"));
            }
            Layout::Results(benchmark) => {
                benchmark.entry(&line["id"], text("caption").or(text("answer")).unwrap_or_default())?
            }
        };
        let [opening, separator] = self.frame();
        Ok(if std::mem::take(&mut self.is_empty) { opening } else { separator } + &entry)
    }

    /// The text that ends the file.
    pub fn finish(self) -> String {
        let [opening, _] = self.frame();
        let closing = match self.layout {
            Layout::Csv(_) => String::new(),
            Layout::Results(benchmark) => benchmark.frame()[2].into(),
            Layout::Coco(CocoImages { ids, .. }) => {
                let mut images = Vec::from_iter(ids);
                images.sort_by_key(|&(_, id)| id);
                let images = images.into_iter().map(|(name, id)| json!({ "id": id, "file_name": name }).to_string());
                format!("\n], \"images\": [\n{}\n]}}\n", Vec::from_iter(images).join(",\n"))
            }
        };
        if self.is_empty { opening + &closing } else { closing }
    }

    /// What comes before the first entry, and before each other.
    fn frame(&self) -> [String; 2] {
        match self.layout {
            Layout::Csv(columns) => [format!("\u{feff}{}", row(columns)), String::new()],
            Layout::Coco(_) => ["{\"info\": {}, \"licenses\": [], \"annotations\": [\n".into(), ",\n".into()],
            Layout::Results(benchmark) => [0, 1].map(|part| benchmark.frame()[part].into()),
        }
    }
}

impl CocoImages {
    /// An image keeps its `own` number, unless another has it.
    fn id(&mut self, image: &str, own: Option<u64>) -> u64 {
        *self.ids.entry(image.into()).or_insert_with(|| {
            own.filter(|&own| self.taken.insert(own)).unwrap_or_else(|| {
                let free = (self.last_made_up + 1..).find(|&id| self.taken.insert(id));
                self.last_made_up = free.expect("there are more numbers than images");
                self.last_made_up
            })
        })
    }
}

/// Text is always quoted, so that a spreadsheet which splits at semicolons cannot start a formula inside it.
fn row(cells: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let mut builder = csv::WriterBuilder::new();
    let mut writer = builder.quote_style(csv::QuoteStyle::NonNumeric).buffer_capacity(256).from_writer(Vec::new());
    writer.write_record(cells).expect("memory takes any row");
    String::from_utf8(writer.into_inner().expect("memory takes any row")).expect("the cells are text")
}
