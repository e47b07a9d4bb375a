//! The kernels' source, through NVRTC.

use std::ffi::{CStr, CString};

use cudarc::nvrtc::{result, sys};

const SOURCE: &str = concat!(
    include_str!("kernels/common.cu"),
    include_str!("kernels/elementwise.cu"),
    include_str!("kernels/rows.cu"),
    include_str!("kernels/losses.cu"),
    include_str!("kernels/attention.cu"),
    include_str!("kernels/adamw.cu"),
);

pub(super) fn kernel_names() -> impl Iterator<Item = &'static str> {
    SOURCE.lines().filter_map(|line| Some(line.strip_prefix("KERNEL ")?.split_once('(')?.0))
}

/// Every kernel's machine code for `sm_<architecture>`. It needs NVRTC, but no GPU.
///
/// PTX would not do: a driver refuses that of a newer NVRTC.
pub fn compile_kernels(architecture: i32) -> Result<Vec<u8>, String> {
    // SAFETY: this only tries to load the library.
    if !unsafe { sys::is_culib_present() } {
        return Err(super::missing("libnvrtc", "nvidia-cuda-nvrtc"));
    }
    let (source, failed) =
        (CString::new(SOURCE).expect("the source is text"), |error| format!("NVRTC gives {error:?}"));
    let program = result::create_program(&source, Some(c"limn.cu")).map_err(failed)?;
    // SAFETY: the program lives until the end of this block, and the image has the size that NVRTC has just given.
    unsafe {
        let options = [format!("--gpu-architecture=sm_{architecture}"), "--std=c++17".into()];
        let image = result::compile_program(program, &options).and_then(|()| {
            let mut size = 0;
            sys::nvrtcGetCUBINSize(program, &mut size).result()?;
            let mut image = vec![0u8; size];
            sys::nvrtcGetCUBIN(program, image.as_mut_ptr().cast()).result().map(|()| image)
        });
        let image = image.map_err(|error| match result::get_program_log(program) {
            Ok(log) if !log.is_empty() => {
                format!("{}: {}", failed(error), CStr::from_ptr(log.as_ptr()).to_string_lossy())
            }
            _ => failed(error),
        });
        result::destroy_program(program).map_err(failed).and(image)
    }
}
