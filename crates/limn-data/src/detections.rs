//! A detector's regions in the TSV files of bottom-up attention (6 columns) and of LXMERT (10), gzipped or not.

use std::fs::File;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::lines::Lines;
use crate::streams::unzipped;
use crate::{Error, Rejection};

/// One image's regions.
#[derive(Clone, Debug, PartialEq)]
pub struct Detections {
    /// The image's id as the file gives it.
    pub image: String,
    /// Each region's corners `(x1, y1, x2, y2)`, as shares of the image. Never empty.
    pub boxes: Vec<[f32; 4]>,
    /// Each region's feature in turn.
    pub features: Vec<f32>,
    /// One for each region in LXMERT's files, and none in bottom-up's.
    pub labels: Vec<Labels>,
}

/// What the detector takes a region for. Classes count from 0.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Labels {
    /// Below [`Self::OBJECTS`].
    pub object: u16,
    /// Below [`Self::ATTRIBUTES`].
    pub attribute: u16,
    /// The detector's confidence in the object.
    pub confidence: f32,
}

impl Labels {
    /// The object classes of the Visual Genome detector.
    pub const OBJECTS: u16 = 1600;
    /// Its attribute classes.
    pub const ATTRIBUTES: u16 = 400;
}

impl Detections {
    /// Streams a file's rows.
    pub fn read(path: &Path) -> Result<impl Iterator<Item = Result<Self, Rejection>> + use<>, Error> {
        let (reader, _) = File::open(path).and_then(unzipped).map_err(Error::reading(path))?;
        let name = path.display().to_string();
        Ok(Lines::new(reader).map(move |line| {
            line.text().and_then(parse).map_err(|reason| Rejection { item: format!("{name}:{}", line.number), reason })
        }))
    }

    /// Values in one region's feature.
    pub fn width(&self) -> usize {
        self.features.len() / self.boxes.len()
    }
}

fn parse(row: &str) -> Result<Detections, String> {
    let columns: Vec<&str> = row.split('\t').collect();
    // The two layouts give the image's sides in opposite orders.
    let (image, width, height, labels, count, boxes, features) = match columns[..] {
        [image, width, height, count, boxes, features] => (image, width, height, None, count, boxes, features),
        [image, height, width, objects, confidences, attributes, _, count, boxes, features] => {
            (image, width, height, Some((objects, confidences, attributes)), count, boxes, features)
        }
        _ => return Err(format!("it has {} columns, where bottom-up has 6 and LXMERT 10", columns.len())),
    };
    let [width, height, count] = [width, height, count].map(|text| text.parse::<u32>().ok().filter(|&size| size > 0));
    let (Some(width), Some(height), Some(count)) = (width, height, count) else {
        return Err("the image's sides and the number of boxes must be whole numbers above 0".into());
    };
    let (count, corners, features) = (count as usize, floats(boxes, "boxes")?, floats(features, "features")?);
    if corners.len() != 4 * count || features.is_empty() || !features.len().is_multiple_of(count) {
        return Err(format!("its boxes and features are not those of {count} regions"));
    }
    let sides = [width as f32, height as f32];
    let shares = |corners: &[f32; 4]| std::array::from_fn(|at| (corners[at] / sides[at % 2]).clamp(0.0, 1.0));
    let labels = labels.map(|(objects, confidences, attributes)| {
        let (objects, attributes) = (classes(objects, Labels::OBJECTS)?, classes(attributes, Labels::ATTRIBUTES)?);
        let confidences = floats(confidences, "confidences")?;
        if [objects.len(), attributes.len(), confidences.len()] != [count; 3] {
            return Err(format!("its labels are not those of {count} regions"));
        }
        Ok((0..count)
            .map(|at| Labels { object: objects[at], attribute: attributes[at], confidence: confidences[at] })
            .collect())
    });
    let boxes = corners.as_chunks().0.iter().map(shares).collect();
    Ok(Detections { image: image.into(), boxes, features, labels: labels.transpose()?.unwrap_or_default() })
}

fn values<T, const BYTES: usize>(column: &str, name: &str, read: fn([u8; BYTES]) -> T) -> Result<Vec<T>, String> {
    // Python 3 writes bytes as b'...' where the original scripts wrote them bare.
    let column = column.strip_prefix("b'").and_then(|rest| rest.strip_suffix('\'')).unwrap_or(column);
    match STANDARD.decode(column).as_ref().map(|bytes| bytes.as_chunks()) {
        Ok((values, [])) => Ok(values.iter().copied().map(read).collect()),
        _ => Err(format!("its {name} are not whole numbers in base64")),
    }
}

fn floats(column: &str, name: &str) -> Result<Vec<f32>, String> {
    let values = values(column, name, f32::from_le_bytes)?;
    let fits = values.iter().all(|value| value.abs() <= half::f16::MAX.to_f32());
    if fits { Ok(values) } else { Err(format!("its {name} have a value that is not finite as a 16-bit float")) }
}

fn classes(column: &str, limit: u16) -> Result<Vec<u16>, String> {
    let class = |id: i64| {
        u16::try_from(id).ok().filter(|&id| id < limit).ok_or(format!("the class {id} is not one of {limit}"))
    };
    values(column, "classes", i64::from_le_bytes)?.into_iter().map(class).collect()
}
