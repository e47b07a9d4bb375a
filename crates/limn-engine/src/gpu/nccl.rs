//! Sums between GPUs. NCCL is loaded here, as cudarc does not try `libnccl.so.2`, the one name that PyPI's build has.

use std::ffi::{c_int, c_void};

use libloading::Library;

use super::{Gpu, STREAM};
use crate::team::Team;

const FLOAT32: c_int = 7;
const SUM: c_int = 0;

#[repr(C)]
#[derive(Clone, Copy)]
struct UniqueId([u8; 128]);

type Communicator = *mut c_void;
type AllReduce =
    unsafe extern "C" fn(u64, u64, usize, c_int, c_int, Communicator, cudarc::driver::sys::CUstream) -> c_int;

pub(crate) struct Nccl {
    library: Library,
    communicator: Communicator,
}

impl Nccl {
    /// Every rank calls this together. `None`, on all of them, if any lacks NCCL or cannot join, as when two share a GPU.
    pub fn join(gpu: &Gpu, team: &Team) -> Option<Self> {
        let on_all = |is_so: bool| team.gather(&[is_so.into()]).iter().all(|own| own[0] == 1);
        // SAFETY: the signatures are those of nccl.h, and the id is the first rank's.
        unsafe {
            let (library, mut id) = (Library::new("libnccl.so.2").ok(), UniqueId([0; 128]));
            let make_id = |library: &Library| {
                library.get::<unsafe extern "C" fn(&mut UniqueId) -> c_int>(b"ncclGetUniqueId").map(|own| *own)
            };
            let is_ready = library
                .as_ref()
                .and_then(|library| make_id(library).ok())
                .is_some_and(|make| team.rank() > 0 || make(&mut id) == 0);
            let library = on_all(is_ready).then_some(library)??;
            id = UniqueId(team.gather(&id.0)[0][..].try_into().ok()?);
            let join = *library
                .get::<unsafe extern "C" fn(&mut Communicator, c_int, UniqueId, c_int) -> c_int>(b"ncclCommInitRank")
                .ok()?;
            let mut communicator = std::ptr::null_mut();
            let status =
                gpu.call("NCCL", || Ok(join(&mut communicator, team.size() as c_int, id, team.rank() as c_int)));
            on_all(status == 0).then_some(Self { library, communicator })
        }
    }

    /// Queues the sum over all ranks of each run of f32s, given by its address and length, in its own place.
    pub fn sum(&self, gpu: &Gpu, runs: &[(u64, usize)]) {
        const FOUND: &str = "NCCL has its own functions";
        // SAFETY: the signatures are those of nccl.h, and only the job's own thread uses the communicator.
        let statuses = gpu.call("NCCL", || unsafe {
            let group = |name: &[u8]| self.library.get::<unsafe extern "C" fn() -> c_int>(name).expect(FOUND)();
            let reduce = self.library.get::<AllReduce>(b"ncclAllReduce").expect(FOUND);
            let mut statuses = vec![group(b"ncclGroupStart")];
            statuses.extend(
                runs.iter()
                    .map(|&(address, len)| reduce(address, address, len, FLOAT32, SUM, self.communicator, STREAM)),
            );
            statuses.push(group(b"ncclGroupEnd"));
            Ok(statuses)
        });
        assert!(statuses.iter().all(|&status| status == 0), "NCCL has failed; NCCL_DEBUG=WARN says why");
    }
}
