//! Work and files, among the ranks of one job. For a process by itself, each of these just does the work.
//!
//! A rank that fails ends the whole job, so none of them needs to pass an error on.

use limn_engine::Team;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::Result;

pub trait Ranks {
    /// Returns when every rank has come this far.
    fn wait(self);

    /// Every rank's value, in order.
    fn all<T: Serialize + DeserializeOwned>(self, own: T) -> Vec<T>;

    /// The lead alone changes files: after the others have read them, and before they go on.
    fn lead(self, change: impl FnOnce() -> Result<()>) -> Result<()>;

    /// Each rank works on its share of the items, and all get every result, in order.
    fn split<I, T: Serialize + DeserializeOwned>(
        self,
        items: &[I],
        work: impl FnOnce(&[I]) -> Result<Vec<T>>,
    ) -> Result<Vec<T>>;
}

impl Ranks for Team {
    fn wait(self) {
        self.gather(&[]);
    }

    fn all<T: Serialize + DeserializeOwned>(self, own: T) -> Vec<T> {
        if self.size() == 1 {
            return vec![own];
        }
        let all = self.gather(&serde_json::to_vec(&own).expect("a result is JSON"));
        all.iter().map(|json| serde_json::from_slice(json).expect("a result is finite, and reads back")).collect()
    }

    fn lead(self, change: impl FnOnce() -> Result<()>) -> Result<()> {
        self.wait();
        self.is_lead().then(change).transpose()?;
        self.wait();
        Ok(())
    }

    fn split<I, T: Serialize + DeserializeOwned>(
        self,
        items: &[I],
        work: impl FnOnce(&[I]) -> Result<Vec<T>>,
    ) -> Result<Vec<T>> {
        let shares = self.all(work(self.share(items))?).into_iter();
        Ok(shares
            .reduce(|mut all, share| {
                all.extend(share);
                all
            })
            .unwrap_or_default())
    }
}
