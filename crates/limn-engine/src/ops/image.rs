//! The parts of a frozen convolutional network. A feature map has a row for each pixel and a column for each channel.

use fearless_simd::prelude::*;
use rayon::prelude::*;

use super::Linear;
use crate::device::task_rows;
use crate::gpu::ops::linear as on_gpu;
use crate::product::{Operand, Out, Product, View};
use crate::tape::Tape;
use crate::tensor::Tensor;

/// Pixels whose windows are gathered, multiplied and finished while they are in cache.
const BLOCK_PIXELS: usize = 96;

/// A square window of odd `size` that moves by `stride` over a map of `height` x `width`, padded with zeros.
#[derive(Clone, Copy, Debug)]
pub struct Sweep {
    pub height: usize,
    pub width: usize,
    pub size: usize,
    pub stride: usize,
}

impl Sweep {
    /// The height and width of the result.
    pub fn output(self) -> (usize, usize) {
        (self.height.div_ceil(self.stride), self.width.div_ceil(self.stride))
    }

    pub(crate) fn places(self, map: &Tensor) -> usize {
        assert!(map.rows() == self.height * self.width && self.size % 2 == 1, "a map of {self:?}");
        self.output().0 * self.output().1
    }

    /// For each row of the window at `place` that meets the map: its first cell there, and the pixels from that on.
    fn runs(self, map: &Tensor, place: usize) -> impl Iterator<Item = (usize, &[f32])> {
        let (reach, across) = (self.size / 2, self.output().1);
        let (centre_y, centre_x) = (place / across * self.stride, place % across * self.stride);
        let (left, right) = (centre_x.saturating_sub(reach), (centre_x + reach + 1).min(self.width));
        (centre_y.saturating_sub(reach)..(centre_y + reach + 1).min(self.height)).map(move |y| {
            let cell = (y + reach - centre_y) * self.size + left + reach - centre_x;
            (cell, &map.values()[(y * self.width + left) * map.cols()..][..(right - left) * map.cols()])
        })
    }
}

impl Tape<'_> {
    /// `layer` on each window's pixels, side by side and row by row; plus `shortcut`; and with `rectify`, no less than
    /// zero. No gradient passes back.
    pub fn detached_convolution(
        &self,
        map: &Tensor,
        sweep: Sweep,
        layer: Linear,
        shortcut: Option<&Tensor>,
        rectify: bool,
    ) -> Tensor {
        if let Some(gpu) = &self.device.gpu {
            return on_gpu::convolution(gpu, self, map, sweep, layer, shortcut, rectify);
        }
        let (device, channels, bias) = (self.device, map.cols(), self.params.get(layer.bias).values());
        let (weights, cols) = (&Operand::frozen(device, self.params.get(layer.weight)), bias.len());
        let (mut out, window_len) = (device.buffer(sweep.places(map) * cols), sweep.size.pow(2) * channels);
        out.par_chunks_mut(BLOCK_PIXELS * cols).enumerate().for_each(|(index, block)| {
            let (first, len) = (index * BLOCK_PIXELS, block.len() / cols * window_len);
            let gathered = (sweep.size > 1 || sweep.stride > 1).then(|| {
                let mut windows = device.zeros(len);
                for (place, window) in (first..).zip(windows.chunks_mut(window_len)) {
                    for (cell, pixels) in sweep.runs(map, place) {
                        window[cell * channels..][..pixels.len()].copy_from_slice(pixels);
                    }
                }
                windows
            });
            let windows = gathered.as_deref().unwrap_or_else(|| &map.values()[first * channels..][..len]);
            let base = shortcut.map(|shortcut| &shortcut.values()[first * cols..][..block.len()]);
            Product::new(device, View::new(windows, window_len), weights)
                .compute_block(0, Out { bias: Some(bias), base, ..Out::new(block, cols) });
            if rectify {
                rectify_block(device.level, block);
            }
        });
        Tensor::constant(out, cols)
    }

    /// Each channel's largest value in each window, or zero if that is larger. No gradient passes back.
    pub fn detached_max_pool(&self, map: &Tensor, sweep: Sweep) -> Tensor {
        if let Some(gpu) = &self.device.gpu {
            return on_gpu::max_pool(gpu, map, sweep);
        }
        let (cols, mut out) = (map.cols(), self.device.zeros(sweep.places(map) * map.cols()));
        out.par_chunks_mut(cols).with_min_len(task_rows(cols)).enumerate().for_each(|(place, out)| {
            for pixel in sweep.runs(map, place).flat_map(|(_, pixels)| pixels.chunks(cols)) {
                out.iter_mut().zip(pixel).for_each(|(largest, value)| *largest = largest.max(*value));
            }
        });
        Tensor::constant(out, cols)
    }
}

kernel! {
    fn rectify_block(simd, values: &mut [f32]) {
        for_lanes!(simd, values.len(), |at| at.store(values, at.load(values).max(0.0)));
    }
}
