//! A CUDA device. The driver, NVRTC and cuBLASLt are loaded at run time, so building needs no toolkit.
//!
//! All work goes to the default stream, from whichever thread. The stream's order is then all that keeps reused memory
//! safe, and the host runs ahead until it reads a result. A CUDA call that fails after the start panics with its cause.

#![allow(unsafe_code)]

mod blas;
mod check;
mod compile;
mod memory;
mod nccl;
pub(crate) mod ops;

use std::collections::HashMap;
use std::ffi::{CString, c_void};
use std::sync::{Arc, Mutex, OnceLock};

use cudarc::driver::sys::{self, CUdevice_attribute};
use cudarc::driver::{DriverError, result};

use self::blas::Blas;
pub(crate) use self::check::compare_with_cpu;
pub use self::compile::compile_kernels;
pub(crate) use self::memory::Allocation;
use self::memory::Shelves;
pub(crate) use self::nccl::Nccl;

const BLOCK_THREADS: usize = 128;
const WARP_THREADS: usize = 32;
/// bf16 products need it.
const OLDEST_ARCHITECTURE: i32 = 80;
const STREAM: sys::CUstream = std::ptr::null_mut();

/// How many items a kernel has, and what works on each. That count is the kernel's first argument.
#[derive(Clone, Copy)]
pub(crate) enum Work {
    Threads(usize),
    Warps(usize),
}

/// A kernel's argument, laid out as C has it. A `usize` is a `u64` there, and an address is one too.
pub(crate) trait Argument {}
impl<T: bytemuck::Pod> Argument for T {}

pub(crate) struct Gpu {
    pub name: String,
    context: sys::CUcontext,
    kernels: HashMap<&'static str, sys::CUfunction>,
    blas: Mutex<Blas>,
    shelves: Mutex<Shelves>,
    pub nccl: OnceLock<Option<Nccl>>,
}

// SAFETY: the driver's handles may be used from any thread, and cuBLASLt's are behind a lock.
unsafe impl Send for Gpu {}
unsafe impl Sync for Gpu {}

impl Gpu {
    /// The `index`-th device, counting round. It is opened once for a process, as weights that are on it stay there.
    pub fn open(index: usize) -> Result<Arc<Self>, String> {
        static OPENED: Mutex<Vec<(usize, Arc<Gpu>)>> = Mutex::new(Vec::new());
        let mut opened = OPENED.lock().expect("opening does not panic");
        match opened.iter().find(|own| own.0 == index) {
            Some((_, gpu)) => Ok(gpu.clone()),
            None => Ok(opened.push_mut((index, Self::start(index)?.into())).1.clone()),
        }
    }

    fn start(index: usize) -> Result<Self, String> {
        // SAFETY: these only try to load the libraries. Any other call would panic without them.
        let (has_driver, has_blas) = unsafe { (sys::is_culib_present(), cudarc::cublaslt::sys::is_culib_present()) };
        let failed = |error: DriverError| format!("NVIDIA's driver gives {:?}", error.0);
        if !has_driver {
            return Err("NVIDIA's driver (libcuda) is not installed".into());
        }
        let count = result::init().and_then(|()| result::device::get_count()).map_err(failed)?;
        let ordinal = (index as i32).checked_rem(count).ok_or("NVIDIA's driver finds no GPU")?;
        let device = result::device::get(ordinal).map_err(failed)?;
        // SAFETY: `device` has just come from the driver.
        let attribute = |which| unsafe { result::device::get_attribute(device, which) }.map_err(failed);
        let architecture = 10 * attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
            + attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;
        let name = result::device::get_name(device).map_err(failed)?;
        if architecture < OLDEST_ARCHITECTURE {
            return Err(format!("the {name} is sm_{architecture}, and limn needs sm_{OLDEST_ARCHITECTURE} or later"));
        }
        if !has_blas {
            return Err(missing("libcublasLt", "nvidia-cublas"));
        }
        let image = compile_kernels(architecture)?;
        // SAFETY: the context is current before it is used, the image is NVRTC's, and the module is never unloaded.
        unsafe {
            let context = result::primary_ctx::retain(device).map_err(failed)?;
            let module =
                result::ctx::set_current(context).and_then(|()| result::module::load_data(image.as_ptr().cast()));
            let module = module.map_err(failed)?;
            let find = |name: &'static str| {
                Ok((name, result::module::get_function(module, CString::new(name).expect("a C name"))?))
            };
            let kernels = compile::kernel_names().map(find).collect::<Result<_, _>>().map_err(failed)?;
            Ok(Self {
                name,
                context,
                kernels,
                blas: Blas::new()?.into(),
                shelves: Mutex::default(),
                nccl: OnceLock::new(),
            })
        }
    }

    /// Calls the driver, from any thread.
    fn call<T>(&self, what: &str, call: impl FnOnce() -> Result<T, DriverError>) -> T {
        // SAFETY: the primary context is never released.
        let result = unsafe { result::ctx::set_current(self.context) }.and_then(|()| call());
        result.unwrap_or_else(|error| panic!("CUDA gives {:?} for {what}", error.0))
    }

    /// The arguments must be the kernel's own, after its count, and each address must have room for all that it touches.
    pub fn launch(&self, kernel: &str, work: Work, arguments: &[&dyn Argument]) {
        let (count, threads) = match work {
            Work::Threads(count) => (count, count),
            Work::Warps(count) => (count, count * WARP_THREADS),
        };
        let pointer = |argument: &dyn Argument| std::ptr::from_ref(argument).cast::<c_void>().cast_mut();
        let mut pointers =
            Vec::from_iter([pointer(&count)].into_iter().chain(arguments.iter().map(|&own| pointer(own))));
        let (grid, block) = ((threads.div_ceil(BLOCK_THREADS) as u32, 1, 1), (BLOCK_THREADS as u32, 1, 1));
        if count > 0 {
            // SAFETY: the driver copies the arguments before it returns. The tests check each list against its kernel.
            self.call(kernel, || unsafe {
                result::launch_kernel(self.kernels[kernel], grid, block, 0, STREAM, &mut pointers)
            });
        }
    }
}

fn missing(library: &str, package: &str) -> String {
    format!("{library} of CUDA 12 or 13 is not on LD_LIBRARY_PATH; the CUDA toolkit and PyPI's {package} have it")
}
