//! How much each token attends to the condition flag (Yang et al., figure 5).

use limn_engine::{Device, Tape, Tensor, Visibility};

use super::architecture::Kind;
use super::captioner::Model;
use super::prompt::{Prompt, TextRows};
use crate::nn::sight::Sight;

/// After `[CLS]`.
const FLAG_ROW: usize = 1;

struct Probe {
    visibility: Visibility,
    layers: Vec<Vec<f32>>,
}

impl Sight for Probe {
    fn mix(&mut self, tape: &Tape, queries: &Tensor, keys_values: Tensor, heads: usize, dropout: f32) -> Tensor {
        // With values of one at the flag and zero elsewhere, what a head gathers is its attention to the flag.
        let (mut marked, cols) = (keys_values.values().to_vec(), keys_values.cols());
        marked.chunks_mut(cols).enumerate().for_each(|(row, both)| both[cols / 2..].fill(f32::from(row == FLAG_ROW)));
        let shares = tape.attention(queries, &tape.constant(&marked, cols), heads, &self.visibility, 0.0);
        let mean = |row: &[f32]| row.iter().sum::<f32>() / row.len() as f32;
        self.layers.push(shares.values().chunks(shares.cols()).map(mean).collect());
        tape.attention(queries, &keys_values, heads, &self.visibility, dropout)
    }
}

impl Model {
    /// For each of the text's self-attentions in turn, each token's attention to the flag, as the mean over heads.
    /// `None` if the model lacks that branch.
    pub fn flag_attention(
        &self,
        device: &Device,
        features: &[f32],
        tokens: &[usize],
        one_way: bool,
    ) -> Option<Vec<Vec<f32>>> {
        let (tape, prompts) = (Tape::inference(device, &self.params), [Prompt { image: 0, tokens }]);
        let (memory, rows, among_text) =
            (self.look(&tape, features), TextRows::new(&prompts), Prompt::visibility(&prompts, one_way));
        let mut probe = Probe { visibility: among_text.clone(), layers: Vec::new() };
        if one_way && !self.architecture.regions_read_text {
            self.ucm.one_way(&tape, &memory, &rows, &mut probe);
        } else if self.architecture.kind == Kind::Ucm {
            let text = self.ucm.encode_text(&tape, &memory.images, &rows, &mut probe);
            self.ucm.cross(&tape, &memory.images, &[(0, tokens.len())], text, &mut probe, false);
        }
        Some(probe.layers).filter(|layers| !layers.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use limn_engine::Device;

    use crate::testing;

    #[test]
    fn only_the_two_way_branch_lets_the_first_token_see_the_flag() {
        for regions_read_text in [false, true] {
            let (model, features) = (testing::model_with(1, regions_read_text), testing::features(1, 1));
            let [one_way, two_way] = [true, false]
                .map(|one_way| model.flag_attention(&Device::f32(), &features, &[1, 4, 8, 9], one_way).unwrap());
            assert_eq!([one_way.len(), two_way.len()], [3, 3]);
            assert!(
                one_way
                    .iter()
                    .all(|layer| layer[0] == 0.0 && layer[1..].iter().all(|share| (1e-6..1.0).contains(share)))
            );
            assert!(two_way.iter().all(|layer| layer[0] > 0.0));
        }
    }
}
