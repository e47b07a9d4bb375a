//! The processes of one job. With the `mpi` feature they are MPI's ranks, and without it there is only ever one.
//!
//! Every rank must make the same calls in the same order, from one thread at a time.

#[cfg(feature = "mpi")]
use mpi::{collective::SystemOperation, datatype::PartitionMut, topology::SimpleCommunicator, traits::*};

/// One process's place among them. The default is a process by itself.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Team {
    rank: usize,
    others: usize,
    /// Among the ranks on this machine.
    local_rank: usize,
}

impl Team {
    /// Runs `job` as a rank, if `mpirun` or `srun` has started this process. If it does not succeed on one rank, that
    /// ends all of them, as they would otherwise wait for it.
    #[cfg(feature = "mpi")]
    pub fn run(job: impl FnOnce(Self) -> u8) -> u8 {
        if ["OMPI_COMM_WORLD_SIZE", "PMIX_RANK", "PMI_RANK"].iter().all(|name| std::env::var_os(name).is_none()) {
            return job(Self::default());
        }
        let (universe, _) = mpi::initialize_with_threading(mpi::Threading::Serialized).expect("a process has one job");
        let world = universe.world();
        let (rank, local_rank) = (world.rank() as usize, world.split_shared(0).rank() as usize);
        let team = Self { rank, others: world.size() as usize - 1, local_rank };
        match std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| job(team))) {
            Ok(0) => 0,
            failed => world.abort(failed.map_or(101, i32::from)),
        }
    }

    /// Runs `job` by itself.
    #[cfg(not(feature = "mpi"))]
    pub fn run(job: impl FnOnce(Self) -> u8) -> u8 {
        job(Self::default())
    }

    /// From 0.
    pub fn rank(self) -> usize {
        self.rank
    }

    pub fn size(self) -> usize {
        self.others + 1
    }

    /// The first rank, which alone writes the job's files and talks to the user.
    pub fn is_lead(self) -> bool {
        self.rank == 0
    }

    pub(crate) fn local_rank(self) -> usize {
        self.local_rank
    }

    /// This rank's run of `items`. The runs follow the ranks' order, and differ in length by at most one.
    pub fn share<T>(self, items: &[T]) -> &[T] {
        &items[self.rank * items.len() / self.size()..(self.rank + 1) * items.len() / self.size()]
    }

    /// Every rank's bytes, in order. It returns only when all ranks have called it.
    pub fn gather(self, own: &[u8]) -> Vec<Vec<u8>> {
        #[cfg(feature = "mpi")]
        if self.others > 0 {
            // One byte more, as an empty slice's address is 1, which Open MPI takes for MPI_IN_PLACE.
            let (world, own, mut counts) = (SimpleCommunicator::world(), [&[0], own].concat(), vec![0; self.size()]);
            world.all_gather_into(&i32::try_from(own.len()).expect("a message is under 2 GiB"), &mut counts[..]);
            let starts: Vec<i32> =
                counts.iter().scan(0, |end, count| Some(std::mem::replace(end, *end + count))).collect();
            let mut all = vec![0; counts.iter().map(|&count| count as usize).sum()];
            world.all_gather_varcount_into(&own[..], &mut PartitionMut::new(&mut all[..], &counts[..], &starts[..]));
            return starts
                .iter()
                .zip(&counts)
                .map(|(&start, &count)| all[start as usize..][1..count as usize].into())
                .collect();
        }
        vec![own.into()]
    }

    /// Writes the sum of every rank's `own`.
    pub(crate) fn sum(self, own: &[f32], total: &mut [f32]) {
        #[cfg(feature = "mpi")]
        if self.others > 0 {
            return SimpleCommunicator::world().all_reduce_into(own, total, SystemOperation::sum());
        }
        total.copy_from_slice(own);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shares_are_all_the_items_once_in_order() {
        for (count, size) in (0..20).flat_map(|count| (1..9).map(move |size| (count, size))) {
            let items = Vec::from_iter(0..count);
            let shares =
                Vec::from_iter((0..size).map(|rank| Team { rank, others: size - 1, local_rank: 0 }.share(&items)));
            assert_eq!(shares.concat(), items);
            assert!(shares.iter().all(|share| (count / size..=count.div_ceil(size)).contains(&share.len())));
        }
    }
}
