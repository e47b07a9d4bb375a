//! The finished parts of a long job, on disk, so that the same job again does only the rest.
//!
//! After its first line, a journal has a line for each part: the hash of all that the part depends on, the hash of its
//! result, and that result as JSON. A part is replayed only if both hashes hold, so nothing stale or torn is ever used.

use std::fs::{self, File, TryLockError};
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use limn_data::ContentKey;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::context::Context;
use crate::error::{Error, InFile, Result};
use crate::ranks::Ranks;

const FIRST_LINE: &[u8] = b"limn journal 1\n";

/// The default one keeps nothing.
#[derive(Default)]
pub struct Journal(Option<Kept>);

struct Kept {
    path: PathBuf,
    file: File,
    /// The end of the parts that this job has replayed or written.
    position: u64,
}

impl Journal {
    /// Opens or begins the journal at `path`. No other process can until this one is dropped. Among ranks, the lead's
    /// serves all.
    pub fn open(context: &Context, path: &Path) -> Result<Self> {
        if !context.team().is_lead() {
            return Ok(Self::default());
        }
        let mut file = File::options().read(true).append(true).create(true).open(path).in_file(path)?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => {
                return Err(Error::file(path, "another limn is at work on the same output"));
            }
            locked => locked.in_file(path)?,
        }
        let mut head = Vec::new();
        (&file).take(FIRST_LINE.len() as u64).read_to_end(&mut head).in_file(path)?;
        let missing = FIRST_LINE.strip_prefix(&head[..]);
        let missing = missing.ok_or_else(|| Error::file(path, "it is not a journal of this limn's; move it away"))?;
        file.write_all(missing).in_file(path)?;
        Ok(Self(Some(Kept { path: path.into(), file, position: FIRST_LINE.len() as u64 })))
    }

    /// The result of the next part, which depends on nothing but `inputs`.
    pub(super) fn part<T: Serialize + DeserializeOwned>(
        &mut self,
        context: &Context,
        inputs: impl Serialize,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let key = ContentKey::of(&serde_json::to_vec(&inputs).expect("a part's inputs are JSON"));
        let kept: Option<T> = self.0.as_mut().map(|kept| kept.replay(key)).transpose()?.flatten();
        if let Some(result) = context.team().all(kept).swap_remove(0) {
            return Ok(result);
        }
        let result = work()?;
        self.0.as_mut().map(|kept| kept.add(key, &result)).transpose().map(|_| result)
    }

    /// Deletes the journal, once the job's output is safe.
    pub fn finish(mut self) -> Result<()> {
        self.0.take().map_or(Ok(()), |kept| fs::remove_file(&kept.path).in_file(&kept.path))
    }
}

impl Kept {
    fn replay<T: DeserializeOwned>(&mut self, key: ContentKey) -> Result<Option<T>> {
        let (mut file, mut line) = (BufReader::new(&self.file), Vec::new());
        file.seek(SeekFrom::Start(self.position))
            .and_then(|_| file.read_until(b'\n', &mut line))
            .in_file(&self.path)?;
        let json = line.splitn(3, |&byte| byte == b' ').nth(2).map(<[u8]>::trim_ascii_end);
        let result = json.filter(|json| line_of(key, json) == line).and_then(|json| serde_json::from_slice(json).ok());
        Ok(result.inspect(|_| self.position += line.len() as u64))
    }

    /// In place of whatever followed.
    fn add(&mut self, key: ContentKey, result: &impl Serialize) -> Result<()> {
        let line = line_of(key, &serde_json::to_vec(result).in_file(&self.path)?);
        let written = self.file.set_len(self.position).and_then(|()| self.file.write_all(&line));
        self.position += line.len() as u64;
        written.and_then(|()| self.file.sync_data()).in_file(&self.path)
    }
}

fn line_of(key: ContentKey, json: &[u8]) -> Vec<u8> {
    [format!("{key} {} ", ContentKey::of(json)).as_bytes(), json, b"\n"].concat()
}

/// A job that fails before it has finished a part leaves no file.
impl Drop for Journal {
    fn drop(&mut self) {
        let is_empty = |kept: &&Kept| kept.file.metadata().is_ok_and(|data| data.len() <= FIRST_LINE.len() as u64);
        if let Some(kept) = self.0.as_ref().filter(is_empty) {
            let _ = fs::remove_file(&kept.path);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded(48))]

        #[test]
        fn whatever_happens_to_the_file_only_whole_and_current_parts_are_replayed(
            cut in 0..500usize,
            flipped in prop::option::of(FIRST_LINE.len()..500),
            changed in 0..7usize,
        ) {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join("journal");
            let context = &Context::quiet(folder.path().into());
            let run = |changed: usize| {
                let (mut journal, mut worked) = (Journal::open(context, &path).unwrap(), 0);
                for input in (0..6).map(|part| if part == changed { 9 } else { part }) {
                    let work = || { worked += 1; Ok(format!("a {input}\n")) };
                    assert_eq!(journal.part(context, input, work).unwrap(), format!("a {input}\n"));
                }
                worked
            };
            prop_assert_eq!([run(6), run(6)], [6, 0]);
            let mut bytes = fs::read(&path).unwrap();
            let part_bytes = (bytes.len() - FIRST_LINE.len()) / 6;
            bytes.truncate(cut);
            flipped.and_then(|at| bytes.get_mut(at)).into_iter().for_each(|byte| *byte ^= 1);
            fs::write(&path, bytes).unwrap();
            let intact = cut.min(flipped.unwrap_or(cut)).saturating_sub(FIRST_LINE.len()) / part_bytes;
            prop_assert_eq!([run(changed), run(changed)], [6 - intact.min(changed), 0]);
        }
    }
}
