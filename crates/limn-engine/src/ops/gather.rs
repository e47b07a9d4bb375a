//! Picking rows: embedding look-up, target rows for a head, and a decoder's cache all use this one op.

use rayon::prelude::*;

use crate::device::task_rows;
use crate::gpu::ops::rows as on_gpu;
use crate::lanes::accumulate;
use crate::tape::Tape;
use crate::tensor::Tensor;

impl Tape<'_> {
    /// The listed rows of `source`, which may repeat.
    pub fn gather(&self, source: &Tensor, rows: &[usize]) -> Tensor {
        self.gather_stacked(&[source], rows)
    }

    /// The listed rows of `sources`, numbered as if they were stacked in order.
    pub fn gather_stacked(&self, sources: &[&Tensor], rows: &[usize]) -> Tensor {
        let (device, cols) = (self.device, sources[0].cols());
        assert!(sources.iter().all(|source| source.cols() == cols), "widths of stacked tensors");
        let heights: Vec<usize> = sources.iter().map(|source| source.rows()).collect();
        if let Some(gpu) = &self.device.gpu {
            return on_gpu::gather(gpu, self, sources, rows.iter().map(|&row| locate(&heights, row)).collect());
        }
        let mut out = device.buffer(rows.len() * cols);
        out.par_chunks_mut(cols).zip(rows).with_min_len(task_rows(cols)).for_each(|(out, &row)| {
            let (source, row) = locate(&heights, row);
            out.copy_from_slice(sources[source].row(row));
        });

        let slots: Vec<Option<usize>> = sources.iter().map(|source| source.slot).collect();
        if slots.iter().all(Option::is_none) {
            return Tensor::constant(out, cols);
        }
        let rows = rows.to_vec();
        self.record(out, cols, move |gradient, gradients| {
            for (source, slot) in slots.into_iter().enumerate() {
                let Some(slot) = slot else { continue };
                // Each task owns a band of the source's rows, so repeated rows add up in a fixed order.
                let band = heights[source].div_ceil(rayon::current_num_threads()).max(1);
                let (target, started) = gradients.target(slot, heights[source] * cols);
                target.par_chunks_mut(band * cols).enumerate().for_each(|(index, target)| {
                    if !started {
                        target.fill(0.0);
                    }
                    for (gradient, &row) in gradient.chunks(cols).zip(&rows) {
                        let (from, row) = locate(&heights, row);
                        if from == source && row / band == index {
                            accumulate(device.level, &mut target[row % band * cols..][..cols], gradient, 1.0);
                        }
                    }
                });
            }
        })
    }
}

/// The source that holds a row of the stack, and its row there.
fn locate(heights: &[usize], mut row: usize) -> (usize, usize) {
    for (source, &height) in heights.iter().enumerate() {
        if row < height {
            return (source, row);
        }
        row -= height;
    }
    panic!("a gathered row lies {row} past the end")
}
