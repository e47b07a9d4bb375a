//! Architectures without AVX-512. Their devices multiply in f32, so they never pack an operand.

use super::view::{Out, View};
use crate::buffer::Buffer;
use crate::device::{Device, Precision};

pub fn supports(_: Precision) -> bool {
    false
}

pub fn block_len(_: usize, _: usize) -> usize {
    0
}

pub fn pack_right(_: &Device, _: Precision, _: View) -> Buffer {
    unreachable!("only f32 devices exist on this architecture")
}

pub fn stage_right<'a>(_: &Device, _: View, _: &'a mut [f32]) -> &'a [f32] {
    unreachable!("only f32 devices exist on this architecture")
}

pub fn multiply(_: &Device, _: Precision, _: Out, _: View, _: (&[f32], usize), _: &mut [f32]) {
    unreachable!("only f32 devices exist on this architecture")
}
