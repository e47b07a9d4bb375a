//! The parts of a frozen convolutional network. A feature map has a row for each pixel and a column for each channel.

use rayon::prelude::*;

use crate::device::{TASK_VALUES, task_rows};
use crate::tape::Tape;
use crate::tensor::Tensor;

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

    /// For each row of the window at `place` that meets the map: its first cell there, and the pixels from that on.
    fn runs(self, place: usize) -> impl Iterator<Item = (usize, std::ops::Range<usize>)> {
        let (reach, across) = (self.size / 2, self.output().1);
        let (centre_y, centre_x) = (place / across * self.stride, place % across * self.stride);
        let (left, right) = (centre_x.saturating_sub(reach), (centre_x + reach + 1).min(self.width));
        (centre_y.saturating_sub(reach)..(centre_y + reach + 1).min(self.height)).map(move |y| {
            let cell = (y + reach - centre_y) * self.size + left + reach - centre_x;
            (cell, y * self.width + left..y * self.width + right)
        })
    }
}

impl Tape<'_> {
    /// Each window's pixels side by side, row by row, so that a linear layer on the result is a convolution.
    /// No gradient passes back.
    pub fn detached_windows(&self, map: &Tensor, sweep: Sweep) -> Tensor {
        let channels = map.cols();
        self.sweep(map, sweep, sweep.size.pow(2) * channels, |out, cell, pixels| {
            out[cell * channels..][..pixels.len()].copy_from_slice(pixels);
        })
    }

    /// Each channel's largest value in each window, or zero if that is larger. No gradient passes back.
    pub fn detached_max_pool(&self, map: &Tensor, sweep: Sweep) -> Tensor {
        self.sweep(map, sweep, map.cols(), |out, _, pixels| {
            for pixel in pixels.chunks(out.len()) {
                out.iter_mut().zip(pixel).for_each(|(largest, value)| *largest = largest.max(*value));
            }
        })
    }

    /// Sets negative values to zero. No gradient passes back.
    pub fn detached_relu(&self, x: Tensor) -> Tensor {
        let cols = x.cols();
        let mut out = x.into_buffer(self.device);
        out.par_chunks_mut(TASK_VALUES).for_each(|chunk| chunk.iter_mut().for_each(|value| *value = value.max(0.0)));
        Tensor::constant(out, cols)
    }

    fn sweep(
        &self,
        map: &Tensor,
        sweep: Sweep,
        cols: usize,
        take: impl Fn(&mut [f32], usize, &[f32]) + Sync,
    ) -> Tensor {
        assert!(map.rows() == sweep.height * sweep.width && sweep.size % 2 == 1, "a map of {sweep:?}");
        let ((height, width), channels) = (sweep.output(), map.cols());
        let mut out = self.device.buffer(height * width * cols);
        out.par_chunks_mut(cols).with_min_len(task_rows(cols)).enumerate().for_each(|(place, out)| {
            out.fill(0.0);
            for (cell, pixels) in sweep.runs(place) {
                take(out, cell, &map.values()[pixels.start * channels..pixels.end * channels]);
            }
        });
        Tensor::constant(out, cols)
    }
}
