//! Weights in safetensors files, read a tensor at a time so that unused ones never enter memory.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use half::slice::HalfFloatSliceExt;
use limn_engine::Params;
use rayon::prelude::*;
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};

use crate::error::{Error, InFile, Result};

/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;
/// The last tensor of a file with a note: the BLAKE3 hash of all the bytes before it.
const CHECKSUM: &str = "checksum";

pub struct WeightFile {
    path: PathBuf,
    header: Metadata,
    data_start: u64,
}

impl WeightFile {
    pub fn open(path: &Path) -> Result<Self> {
        let damaged = || Error::file(path, "it is not a whole safetensors file; replace it");
        let mut file = File::open(path).in_file(path)?;
        let mut length = [0; 8];
        file.read_exact(&mut length).map_err(|_| damaged())?;
        let length = u64::from_le_bytes(length).min(MAX_HEADER_BYTES);
        let reader = std::io::BufReader::new((&file).take(length));
        let header: Metadata = serde_json::from_reader(reader).map_err(|_| damaged())?;
        let data_start = 8 + length;
        if file.metadata().in_file(path)?.len() != data_start + header.data_len() as u64 {
            return Err(damaged());
        }
        Ok(Self { path: path.to_owned(), header, data_start })
    }

    /// As [`Self::open`], for a file that [`save`] wrote with a note. Its checksum must hold, if it has one.
    pub fn open_checked(path: &Path) -> Result<Self> {
        let file = Self::open(path)?;
        let Some(info) = file.header.info(CHECKSUM) else { return Ok(file) };
        let (mut stored, mut hasher) = ([0; blake3::OUT_LEN], blake3::Hasher::new());
        file.read_bytes(info.data_offsets.0, &mut stored)?;
        let before = File::open(path).in_file(path)?.take(file.data_start + info.data_offsets.0 as u64);
        let is_whole = hasher.update_reader(before).in_file(path)?.finalize() == stored;
        if is_whole { Ok(file) } else { Err(Error::file(path, "it is damaged; delete it and run the command again")) }
    }

    pub fn note(&self, key: &str) -> Option<&str> {
        self.header.metadata().as_ref()?.get(key).map(String::as_str)
    }

    pub fn contains(&self, name: &str) -> bool {
        self.header.info(name).is_some()
    }

    fn info(&self, name: &str) -> Result<&TensorInfo> {
        self.header.info(name).ok_or_else(|| Error::file(&self.path, format!("it has no tensor {name}")))
    }

    fn read_bytes(&self, offset: usize, out: &mut [u8]) -> Result<()> {
        // Each read has its own handle, and so its own position.
        let mut file = File::open(&self.path).in_file(&self.path)?;
        file.seek(SeekFrom::Start(self.data_start + offset as u64))
            .and_then(|_| file.read_exact(out))
            .in_file(&self.path)
    }

    /// Fills `out` with the tensor `name`, which must have as many values.
    pub fn read(&self, name: &str, out: &mut [f32]) -> Result<()> {
        let info = self.info(name)?;
        if info.shape.iter().product::<usize>() != out.len() {
            let reason = format!("{name} has shape {:?}, where {} values were expected", info.shape, out.len());
            return Err(Error::file(&self.path, reason));
        }
        if info.dtype == Dtype::F32 {
            return self.read_bytes(info.data_offsets.0, bytemuck::cast_slice_mut(out));
        }
        let mut bits = vec![0u16; out.len()];
        self.read_bytes(info.data_offsets.0, bytemuck::cast_slice_mut(&mut bits))?;
        match info.dtype {
            Dtype::F16 => bytemuck::cast_slice::<_, half::f16>(&bits).convert_to_f32_slice(out),
            Dtype::BF16 => bytemuck::cast_slice::<_, half::bf16>(&bits).convert_to_f32_slice(out),
            other => return Err(Error::file(&self.path, format!("{name} is {other:?}, not F32, F16 or BF16"))),
        }
        Ok(())
    }

    /// The tensor `name`, which must have `len` values.
    pub fn vector(&self, name: &str, len: usize) -> Result<Vec<f32>> {
        // Sized by the file, so that a wrong config cannot ask for more memory than that.
        let mut values = vec![0.0; len.min(self.header.data_len())];
        self.read(name, &mut values).map(|()| values)
    }

    /// The size of the tensor `name` along `axis`.
    pub fn dimension(&self, name: &str, axis: usize) -> Result<usize> {
        let size = self.info(name)?.shape.get(axis).copied().filter(|&size| size > 0);
        size.ok_or_else(|| Error::file(&self.path, format!("{name} has an unexpected shape")))
    }

    /// Fills each weight from the tensors that `sources` names for it, stacked in equal parts. With none it stays.
    pub fn load(&self, params: &mut Params, sources: impl Fn(&str) -> Vec<String>) -> Result<()> {
        let names: Vec<Vec<String>> = params.ids().map(|id| sources(params.name(id))).collect();
        // The time goes on touching fresh pages, which threads can share.
        let read =
            params.all_values_mut().into_par_iter().zip(names).map(|(values, names)| self.read_stacked(&names, values));
        read.collect::<Vec<_>>().into_iter().collect()
    }

    pub fn read_stacked(&self, names: &[String], out: &mut [f32]) -> Result<()> {
        let part_len = (out.len() / names.len().max(1)).max(1);
        names.iter().zip(out.chunks_mut(part_len)).try_for_each(|(name, part)| self.read(name, part))
    }

    /// Loads what [`save`] wrote under `prefix`.
    pub fn load_saved(&self, prefix: &str, params: &mut Params) -> Result<()> {
        let frozen: Vec<String> =
            params.ids().filter(|&id| params.is_frozen(id)).map(|id| params.name(id).into()).collect();
        self.load(params, |name| {
            Vec::from_iter((!frozen.iter().any(|own| own == name)).then(|| format!("{prefix}{name}")))
        })
    }

    /// Tells these tensors from any other training's, from both ends of each: a full hash would slow every start.
    pub fn fingerprint(&self, prefix: &str) -> Result<String> {
        const SAMPLE_BYTES: usize = 4096;
        let mut names = self.header.offset_keys();
        names.sort();
        let mut hasher = blake3::Hasher::new();
        for name in names.iter().filter(|name| name.starts_with(prefix)) {
            let (start, end) = self.info(name)?.data_offsets;
            let mut sample = vec![0; SAMPLE_BYTES.min(end - start)];
            hasher.update(name.as_bytes());
            for offset in [start, end - sample.len()] {
                self.read_bytes(offset, &mut sample)?;
                hasher.update(&sample);
            }
        }
        Ok(hasher.finalize().to_hex()[..16].to_owned())
    }
}

/// Writes each group's weights, unless frozen, under its prefix, with at most one note: more would be unordered.
/// The weights go straight from memory, as a copy of a large model's would not fit beside them.
pub fn save(path: &Path, groups: &[(&str, &Params)], note: Option<(&str, String)>) -> Result<()> {
    let named = || {
        groups.iter().flat_map(|&(prefix, params)| {
            params.ids().filter(|&id| !params.is_frozen(id)).map(move |id| (prefix, params, id))
        })
    };
    if let Some((_, params, id)) = named().find(|(_, params, id)| !is_finite(params.get(*id).values())) {
        let name = params.name(id);
        return Err(Error::file(path, format!("it is not written, as {name} is not finite; lower the learning rate")));
    }
    let mut end = 0;
    let tensors = named().map(|(prefix, params, id)| {
        let (tensor, start) = (params.get(id), end);
        end += size_of_val(tensor.values());
        let info =
            TensorInfo { dtype: Dtype::F32, shape: vec![tensor.rows(), tensor.cols()], data_offsets: (start, end) };
        (format!("{prefix}{}", params.name(id)), info)
    });
    let (mut tensors, has_note): (Vec<_>, _) = (tensors.collect(), note.is_some());
    let place =
        TensorInfo { dtype: Dtype::U8, shape: vec![blake3::OUT_LEN], data_offsets: (end, end + blake3::OUT_LEN) };
    tensors.extend(has_note.then(|| (CHECKSUM.into(), place)));
    let notes = note.map(|(key, text)| HashMap::from([(key.to_owned(), text)]));
    let mut header = serde_json::to_vec(&Metadata::new(notes, tensors).in_file(path)?).in_file(path)?;
    header.resize(header.len().next_multiple_of(8), b' ');
    let length = (header.len() as u64).to_le_bytes();
    let values = named().map(|(_, params, id)| bytemuck::cast_slice(params.get(id).values()));
    let parts: Vec<&[u8]> = [&length[..], &header].into_iter().chain(values).collect();
    let hash = |hasher: &mut blake3::Hasher| {
        *parts.iter().fold(hasher, |hasher, part| hasher.update(part)).finalize().as_bytes()
    };
    let checksum = has_note.then(|| hash(&mut blake3::Hasher::new()));
    limn_data::write_atomic_parts(path, parts.iter().copied().chain(checksum.as_ref().map(|bytes| &bytes[..])).map(Ok))
}

fn is_finite(values: &[f32]) -> bool {
    values.iter().fold(true, |all, value| all & value.is_finite())
}

/// A checkpoint's names for our weight `name`, by the first of `renames` whose left side occurs in it.
pub fn renamed(name: &str, renames: &[(&str, &[&str])]) -> Vec<String> {
    match renames.iter().find(|(ours, _)| name.contains(ours)) {
        Some((ours, theirs)) => theirs.iter().map(|theirs| name.replace(ours, theirs)).collect(),
        None => vec![name.to_owned()],
    }
}
