//! Architectures without a bf16 kernel. No device of that precision can be made, so only `is_supported` is called.

use super::View;
use crate::buffer::Buffer;
use crate::device::Device;

pub fn is_supported() -> bool {
    false
}

pub fn pack_right(_: &Device, _: View) -> Buffer {
    unreachable!("no bf16 device exists on this architecture")
}

pub fn multiply(_: &Device, _: &mut [f32], _: View, _: &[f32], _: usize, _: bool) {
    unreachable!("no bf16 device exists on this architecture")
}
