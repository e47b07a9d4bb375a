//! Linear layers and convolutions.

use std::sync::Arc;

use super::NULL;
use crate::buffer::Buffer;
use crate::device::{Device, Precision};
use crate::gpu::blas::Shape;
use crate::gpu::{Gpu, Work};
use crate::noise::Mask;
use crate::{Activation, Epilogue, Linear, Sweep, Tape, Tensor};

/// A matrix in the form that products read.
#[derive(Clone)]
struct Operand(Arc<Buffer>, Shape);

impl Operand {
    /// A tensor's bf16 copy is made once, and is all that a backward pass keeps of it.
    fn of(gpu: &Arc<Gpu>, device: &Device, tensor: &Tensor) -> Self {
        let (rows, cols, is_bf16) = (tensor.rows(), tensor.cols(), device.float_precision() == Precision::Bf16);
        // Tensor cores want each row to start at a multiple of 16 bytes.
        let stride = if is_bf16 { cols.next_multiple_of(8) } else { cols };
        let round = || {
            let mut out = gpu.buffer(rows * stride / 2);
            gpu.launch(
                "to_bf16",
                Work::Threads(rows * stride),
                &[&out.at_mut(gpu), &tensor.values.at(gpu), &cols, &stride],
            );
            Arc::new(out)
        };
        let values = if is_bf16 { tensor.packed[Tensor::GPU_BF16].get_or_init(round) } else { &tensor.values };
        Self(values.clone(), Shape { rows, cols, stride, is_bf16, transposed: false })
    }

    fn transposed(&self) -> Self {
        Self(self.0.clone(), Shape { transposed: true, ..self.1 })
    }
}

/// Adds left x right to `total`, or starts that with it.
fn add_product(gpu: &Arc<Gpu>, device: &Device, total: &mut Option<Buffer>, left: &Operand, right: &Operand) {
    let ([rows, inner], [also_inner, cols], is_started) = (left.1.read(), right.1.read(), total.is_some());
    assert_eq!(inner, also_inner, "inner sizes of a product");
    device.count(device.float_precision(), rows * inner * cols);
    let total = total.get_or_insert_with(|| if inner == 0 { gpu.zeros(rows * cols) } else { gpu.buffer(rows * cols) });
    if rows * inner > 0 {
        gpu.multiply(total.at_mut(gpu), [left, right].map(|own| (own.0.at(gpu), own.1)), is_started);
    }
}

#[derive(Default)]
pub(super) struct Finish<'a> {
    pub bias: Option<&'a Tensor>,
    pub activation: Option<Activation>,
    pub slopes: Option<&'a mut Buffer>,
    pub mask: Option<Mask>,
    pub residual: Option<&'a Tensor>,
}

impl Finish<'_> {
    pub fn apply(self, gpu: &Arc<Gpu>, values: &mut Buffer) {
        let [bias, residual] = [self.bias, self.residual].map(|own| own.map_or(NULL, |tensor| tensor.values.at(gpu)));
        let (cols, kind) = (self.bias.map_or(1, Tensor::cols), self.activation.map_or(0, |own| own as usize + 1));
        let (slopes, mask) = (self.slopes.map_or(NULL, |slopes| slopes.at_mut(gpu)), self.mask.unwrap_or(Mask::NONE));
        gpu.launch(
            "finish",
            Work::Threads(values.len()),
            &[&values.at_mut(gpu), &cols, &bias, &kind, &slopes, &mask, &residual],
        );
    }
}

pub fn linear<'a>(gpu: &'a Arc<Gpu>, tape: &Tape<'a>, x: &Tensor, layer: Linear, epilogue: Epilogue) -> Tensor {
    let (device, Epilogue { activation, dropout, residual }, bias) =
        (tape.device, epilogue, tape.params.get(layer.bias));
    let [input, weight] = [x, tape.params.get(layer.weight)].map(|tensor| Operand::of(gpu, device, tensor));
    let (cols, mask, mut out) = (bias.cols(), tape.draw_mask(dropout), None);
    add_product(gpu, device, &mut out, &input, &weight.transposed());
    let mut out = out.expect("a product was started");
    let mut slopes = (tape.is_training() && activation.is_some()).then(|| gpu.buffer(out.len()));
    Finish { bias: Some(bias), activation, slopes: slopes.as_mut(), mask, residual }.apply(gpu, &mut out);

    let [weight_slot, bias_slot] = [layer.weight, layer.bias].map(|id| tape.slot_of(id));
    let (input_slot, residual_slot) = (x.slot, residual.and_then(|residual| residual.slot));
    tape.record(out, cols, move |gradient, gradients| {
        let outer = Tensor::constant(gradient, cols);
        let inner = (slopes.is_some() || mask.is_some()).then(|| {
            let (mut inner, slopes) = (gpu.buffer(outer.len()), slopes.as_ref().map_or(NULL, |slopes| slopes.at(gpu)));
            let mask = mask.unwrap_or(Mask::NONE);
            gpu.launch(
                "undo_finish",
                Work::Threads(outer.len()),
                &[&inner.at_mut(gpu), &outer.values.at(gpu), &slopes, &mask],
            );
            Tensor::constant(inner, cols)
        });
        gradients.add(bias_slot, gpu.column_sums(&inner.as_ref().unwrap_or(&outer).values, cols));
        let operand = Operand::of(gpu, device, inner.as_ref().unwrap_or(&outer));
        for (slot, left, right) in [(weight_slot, operand.transposed(), input), (input_slot, operand, weight)] {
            slot.into_iter().for_each(|slot| add_product(gpu, device, &mut gradients.slots[slot], &left, &right));
        }
        gradients.add(residual_slot, outer.into_buffer(device));
    })
}

fn sweep_with(gpu: &Arc<Gpu>, kernel: &str, map: &Tensor, sweep: Sweep, cols: usize) -> Tensor {
    let (mut out, Sweep { height, width, size, stride }) = (gpu.buffer(sweep.places(map) * cols), sweep);
    gpu.launch(
        kernel,
        Work::Threads(out.len()),
        &[&out.at_mut(gpu), &map.values.at(gpu), &[height, width, size, stride, map.cols()]],
    );
    Tensor::constant(out, cols)
}

pub fn convolution<'a>(
    gpu: &'a Arc<Gpu>,
    tape: &Tape<'a>,
    map: &Tensor,
    sweep: Sweep,
    layer: Linear,
    residual: Option<&Tensor>,
    rectify: bool,
) -> Tensor {
    let windows = sweep_with(gpu, "windows", map, sweep, sweep.size.pow(2) * map.cols());
    let out = linear(gpu, tape, &windows, layer, Epilogue { residual, ..Epilogue::default() });
    let (cols, mut out) = (out.cols(), out.into_buffer(tape.device));
    if rectify {
        Finish { activation: Some(Activation::Relu), ..Finish::default() }.apply(gpu, &mut out);
    }
    Tensor::constant(out, cols)
}

pub fn max_pool(gpu: &Arc<Gpu>, map: &Tensor, sweep: Sweep) -> Tensor {
    sweep_with(gpu, "max_pool", map, sweep, map.cols())
}
