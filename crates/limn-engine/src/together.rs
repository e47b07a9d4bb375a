//! Data-parallel training: several ranks' passes, as one pass over all their rows.

use std::collections::BTreeMap;

use crate::buffer::Buffer;
use crate::gpu::Nccl;
use crate::tape::{Gradients, Tape};

/// A loss that is a mean over some count of targets. Among ranks, its gradients wait here until all counts are known.
pub(crate) struct Mean {
    name: &'static str,
    count: f32,
    gradients: Vec<(Option<usize>, Buffer)>,
}

impl Tape<'_> {
    /// Says that the loss ops up to the next call are divided by `count`, this rank's number of targets for `name`.
    pub fn begin_mean(&self, name: &'static str, count: f32) {
        if self.device.team().size() > 1 {
            self.means.borrow_mut().push(Mean { name, count, gradients: Vec::new() });
        }
    }

    /// Takes the gradient of a loss op's input, and gives the sum of its rows' `losses`.
    pub(crate) fn add_loss(&self, slot: Option<usize>, gradient: Buffer, losses: &[f32]) -> f32 {
        match self.means.borrow_mut().last_mut() {
            Some(mean) => mean.gradients.push((slot, gradient)),
            None => self.gradients.borrow_mut().add(slot, gradient),
        }
        losses.iter().fold(0.0, |total, &loss| total + f64::from(loss)) as f32
    }

    /// Rescales each mean to one over all ranks' targets, and gives this rank's share of those by name. Every rank calls
    /// it once before [`Self::backward`], even one with no rows. A process by itself gets no names.
    pub fn share_means(&self) -> BTreeMap<&'static str, f32> {
        let means = self.means.take();
        let own: String = means.iter().map(|mean| format!("{} {}\n", mean.name, mean.count)).collect();
        let all = String::from_utf8(self.device.team().gather(own.as_bytes()).concat()).expect("the counts are text");
        let count_of = |name: &str, line: &str| line.strip_prefix(name)?.strip_prefix(' ')?.parse::<f32>().ok();
        let shares = means.into_iter().map(|Mean { name, count, gradients }| {
            let share = count / all.lines().filter_map(|line| count_of(name, line)).sum::<f32>().max(f32::MIN_POSITIVE);
            for (slot, mut gradient) in gradients {
                self.device.scale(&mut gradient, share);
                self.gradients.borrow_mut().add(slot, gradient);
            }
            (name, share)
        });
        shares.collect()
    }
}

impl Gradients {
    /// Replaces each weight's gradient by the sum of all ranks'. One that no rank has stays absent.
    pub fn sum_over_ranks(&mut self) {
        let (device, team) = (&self.device, self.device.team());
        if team.size() == 1 {
            return;
        }
        let own = self.slots.iter().flat_map(|slot| (slot.as_ref().map_or(0, Buffer::len) as u64).to_le_bytes());
        for lens in team.gather(&Vec::from_iter(own)) {
            for (slot, len) in self.slots.iter_mut().zip(lens.as_chunks().0.iter().copied().map(u64::from_le_bytes)) {
                if slot.is_none() && len > 0 {
                    *slot = Some(
                        device.gpu.as_ref().map_or_else(|| device.zeros(len as usize), |gpu| gpu.zeros(len as usize)),
                    );
                }
            }
        }
        let gradients = self.slots.iter_mut().flatten();
        match device.gpu.as_ref().and_then(|gpu| Some((gpu, gpu.nccl.get_or_init(|| Nccl::join(gpu, &team)).as_ref()?)))
        {
            Some((gpu, nccl)) => nccl.sum(gpu, &Vec::from_iter(gradients.map(|own| (own.at_mut(gpu), own.len())))),
            None => gradients.for_each(|own| {
                let mut total = device.buffer(own.len());
                team.sum(own, &mut total);
                *own = total;
            }),
        }
    }
}
