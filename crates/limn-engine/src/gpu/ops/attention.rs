//! Attention. The tables here are the structs of `attention.cu`.

use std::sync::Arc;

use super::rows::row_address;
use super::{NULL, narrow};
use crate::buffer::Buffer;
use crate::gpu::{Allocation, Gpu, Work};
use crate::noise::Mask;
use crate::ops::Heads;
use crate::{Place, Tape, Tensor, Visibility};

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Pass {
    /// The incoming gradient, the log masses, the queries, the keys and values, and the sights.
    addresses: [u64; 5],
    heads: Heads,
    mask: Mask,
}

/// The output, and the logarithm of each head's softmax's sum.
fn attend(
    gpu: &Arc<Gpu>,
    queries: &Tensor,
    [keys_values, listed]: [u64; 2],
    sights: &Allocation,
    heads: Heads,
    mask: Mask,
) -> [Buffer; 2] {
    let [mut out, mut masses] = [queries.len(), queries.rows() * heads.count].map(|len| gpu.buffer(len));
    let (own, work) = (queries.values.at(gpu), Work::Warps(masses.len()));
    gpu.launch(
        "attend",
        work,
        &[&out.at_mut(gpu), &masses.at_mut(gpu), &own, &keys_values, &listed, &sights.address, &heads, &mask],
    );
    [out, masses]
}

pub fn attention<'a>(
    gpu: &'a Arc<Gpu>,
    tape: &Tape<'a>,
    [queries, keys_values]: [Tensor; 2],
    heads: Heads,
    visibility: &Visibility,
    mask: Option<Mask>,
) -> Tensor {
    let (mut sights, mut readers, mut position) = (Vec::new(), vec![[0; 2]; keys_values.rows()], 0);
    for span in &visibility.spans {
        // Dropout's positions are those of the CPU's stored scores.
        let (count, stride) = (span.queries.len(), span.score_stride());
        assert!(span.keys.len() >= if visibility.causal { count } else { 1 }, "a query sees no key");
        sights.extend(span.queries.clone().enumerate().map(|(row, query)| {
            let seen = if visibility.causal { span.keys.len() - count + row + 1 } else { span.keys.len() };
            let gap = visibility.gaps.get(query).cloned().unwrap_or_default();
            [span.keys.start, seen, gap.start, gap.end, position + row * stride, count * stride]
                .map(|number| number as u32)
        }));
        readers[span.keys.clone()].fill([span.queries.start, count].map(narrow));
        position += heads.count * count * stride;
    }
    let (sights, mask) = (gpu.upload(&sights), mask.unwrap_or(Mask::NONE));
    let [out, masses] = attend(gpu, &queries, [keys_values.values.at(gpu), NULL], &sights, heads, mask);
    tape.record(out, queries.cols(), move |gradient, gradients| {
        // Named whole, so that the closure owns the memory and not just its address.
        let sights = &sights;
        let addresses =
            [gradient.at(gpu), masses.at(gpu), queries.values.at(gpu), keys_values.values.at(gpu), sights.address];
        let (pass, mut expected, readers) =
            (Pass { addresses, heads, mask }, gpu.buffer(masses.len()), gpu.upload(&readers));
        let ([mut for_queries, mut for_keys], expected) =
            ([queries.len(), keys_values.len()].map(|len| gpu.zeros(len)), expected.at_mut(gpu));
        gpu.launch("attend_queries_back", Work::Warps(masses.len()), &[&for_queries.at_mut(gpu), &expected, &pass]);
        let groups = Work::Warps(keys_values.rows() * heads.count / heads.group);
        gpu.launch("attend_keys_back", groups, &[&for_keys.at_mut(gpu), &expected, &readers.address, &pass]);
        gradients.add(queries.slot, for_queries);
        gradients.add(keys_values.slot, for_keys);
    })
}

pub fn attention_to(
    gpu: &Arc<Gpu>,
    queries: &Tensor,
    keys_values: &[Tensor],
    heads: Heads,
    seen: &[Vec<Place>],
) -> Tensor {
    let mut end = 0;
    let sights = seen.iter().map(|places| {
        assert!(!places.is_empty(), "a query sees no key");
        end += places.len();
        [end - places.len(), places.len(), 0, 0, 0, 0].map(narrow)
    });
    let rows =
        seen.iter().flatten().map(|place| row_address(gpu, &keys_values[place.source as usize], place.row as usize));
    let (sights, rows) = (gpu.upload(&Vec::from_iter(sights)), gpu.upload(&Vec::from_iter(rows)));
    let [out, _] = attend(gpu, queries, [NULL, rows.address], &sights, heads, Mask::NONE);
    Tensor::constant(out, queries.cols())
}
