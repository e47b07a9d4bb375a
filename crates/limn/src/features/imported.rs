//! Regions that a detector found elsewhere, in TSV files. Each file is read once into the cache, and an index beside
//! the cache remembers which image each row belongs to. The images themselves are not needed.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use limn_data::{ContentKey, Detections, FeatureStore, ImageRef, Labels, Rejection};
use serde::{Deserialize, Serialize};

use super::layout::{Detection, Layout, Regions};
use crate::context::{Context, Event};
use crate::error::{Error, InFile, Result};
use crate::files::{read_versioned, write_json};
use crate::pretrained::hub;

const FORMAT: u32 = 1;
const ROWS_AT_ONCE: usize = 128;

/// The TSV files that `source` is or holds.
pub fn files(source: &str) -> Result<Vec<PathBuf>> {
    let path = Path::new(source);
    // Bottom-up's own files end in `.tsv.0` and so on.
    let is_table = |path: &Path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        !name.starts_with('.') && name.split('.').skip(1).any(|ending| ending == "tsv")
    };
    if !path.is_dir() || path.join(hub::CONFIG).exists() {
        return Ok(Vec::from_iter(is_table(path).then(|| path.to_owned())));
    }
    let entries = fs::read_dir(path).in_file(path)?.map(|entry| Ok(entry?.path()));
    let mut files = entries.collect::<std::io::Result<Vec<_>>>().in_file(path)?;
    files.retain(|file| is_table(file));
    files.sort();
    Ok(files)
}

#[derive(Serialize, Deserialize)]
struct Index {
    format: u32,
    images: Vec<(String, ContentKey)>,
}

pub struct Import {
    files: Vec<PathBuf>,
    pub layout: Layout,
    /// `None` for an id that several different rows have.
    keys: HashMap<String, Option<ContentKey>>,
}

impl Import {
    /// Takes the layout from the first row.
    pub fn new(files: Vec<PathBuf>, count: usize) -> Result<Self> {
        let first = Detections::read(&files[0])?.next().ok_or_else(|| Error::file(&files[0], "it is empty"))?;
        let first = first.map_err(|rejection| Error::Input(rejection.to_string()))?;
        Ok(Self { files, layout: layout_of(&first, count), keys: HashMap::new() })
    }

    /// The files do not say which detector wrote them, so only their shape can tell two apart.
    pub fn identity(&self) -> String {
        let (layout, [objects, attributes]) = (self.layout, self.layout.classes());
        format!("imported-1 width-{} classes-{objects}-{attributes} regions-{}", layout.width, layout.regions())
    }

    /// Reads each file that is new or has changed, or every file if `again`.
    pub fn read_into(&mut self, context: &Context, store: &mut FeatureStore, again: bool) -> Result<()> {
        let folder = context.cache_dir.join("imports");
        fs::create_dir_all(&folder).in_file(&folder)?;
        self.keys.clear();
        for file in &self.files {
            let stamp = file.metadata().and_then(|data| Ok((file.canonicalize()?, data.len(), data.modified()?)));
            let stamp = format!("{} {:?}", self.identity(), stamp.in_file(file)?);
            let path = folder.join(format!("{}.json", ContentKey::of(stamp.as_bytes())));
            let index = match read_versioned::<Index>(&path, FORMAT) {
                Ok(index) if !again => index,
                _ => {
                    let index = self.read_file(context, file, store)?;
                    write_json(&path, &index).map(|()| index)?
                }
            };
            for (id, key) in index.images {
                let known = self
                    .keys
                    .entry(coco_number(&id).map_or(id, |number| format!("coco {number}")))
                    .or_insert(Some(key));
                *known = known.filter(|&known| known == key);
            }
        }
        Ok(())
    }

    fn read_file(&self, context: &Context, file: &Path, store: &mut FeatureStore) -> Result<Index> {
        let (mut images, mut rows) = (Vec::new(), Detections::read(file)?.peekable());
        let task = context.task(format!("importing {}", file.display()), 0);
        while rows.peek().is_some() {
            let mut batch = Vec::new();
            for row in rows.by_ref().take(ROWS_AT_ONCE) {
                match row {
                    Ok(row) if layout_of(&row, self.layout.regions()) == self.layout => {
                        let values = self.values(&row);
                        images.push((row.image, ContentKey::of(bytemuck::cast_slice(&values))));
                        batch.push((images[images.len() - 1].1, values));
                    }
                    Ok(row) => {
                        let first = self.files[0].display();
                        return Err(Error::file(file, format!("{} is from another detector than {first}", row.image)));
                    }
                    Err(rejection) => (context.observer)(Event::Rejected(rejection)),
                }
            }
            task.advance(batch.len());
            let fresh = batch.iter().filter(|(key, _)| !store.contains(*key)).map(|(key, values)| (*key, &values[..]));
            store.append(&fresh.collect::<Vec<_>>())?;
        }
        Ok(Index { format: FORMAT, images })
    }

    /// The first regions, begun again if the image has too few.
    fn values(&self, row: &Detections) -> Vec<f32> {
        let regions = row.features.chunks(self.layout.width).zip(&row.boxes).enumerate().cycle();
        let rows = regions.take(self.layout.regions()).flat_map(|(index, (feature, &corners))| {
            let Labels { object, attribute, confidence } =
                row.labels.get(index).copied().unwrap_or(Labels { object: 0, attribute: 0, confidence: 0.0 });
            Detection { corners, object: object.into(), attribute: attribute.into(), confidence }.after(feature)
        });
        rows.collect()
    }

    /// An image's row has its file's stem or name as its id, or COCO's number for it.
    pub fn key(&self, image: &ImageRef) -> Result<ContentKey, Rejection> {
        let [stem, name] =
            [image.path.file_stem(), image.path.file_name()].map(|part| part.unwrap_or_default().to_string_lossy());
        let ids = match coco_number(&stem) {
            Some(number) => [format!("coco {number}"), number.to_string(), name.into()],
            None => [stem.into(), name.into(), image.name.clone()],
        };
        let reject = |reason: &str| Rejection { item: image.name.clone(), reason: reason.into() };
        let key = ids.iter().find_map(|id| self.keys.get(id)).ok_or_else(|| reject("the imported regions lack it"))?;
        key.ok_or_else(|| reject("several different imported rows have its id"))
    }
}

fn layout_of(row: &Detections, count: usize) -> Layout {
    let [objects, attributes] =
        [Labels::OBJECTS, Labels::ATTRIBUTES].map(|classes| if row.labels.is_empty() { 0 } else { classes.into() });
    Layout { kind: Regions::Detected { count, objects, attributes }, width: row.width() }
}

/// COCO names one image `COCO_val2014_000000000042` and `000000000042` in different years.
fn coco_number(stem: &str) -> Option<u64> {
    let digits = stem.strip_prefix("COCO_").map_or(Some(stem), |rest| rest.rsplit('_').next())?;
    digits.parse().ok().filter(|_| digits.len() == 12)
}
