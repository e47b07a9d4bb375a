//! What a model keeps about its training features: their scale, and the k-means codes that label regions.

use limn_engine::{Device, Linear, ParamId, Params, Tape};
use rand::Rng;
use rayon::prelude::*;

use super::architecture::Architecture;
use crate::features::{Detection, Layout, Regions};
use crate::nn::builder::Builder;
use crate::seed::Random;

const KMEANS_ROUNDS: usize = 8;

#[derive(Clone)]
pub struct Statistics {
    pub(super) values: Params,
    layout: Layout,
    is_standardised: bool,
    /// Each has a row for a grid's whole-image region and a row for all others, whose features differ in kind.
    mean: ParamId,
    scale: ParamId,
    /// Centres as weights, with biases that make the largest output the nearest centre. The first codebook gives
    /// "objects". The second quantises what the first leaves over, and gives "attributes".
    codebooks: [Linear; 2],
}

impl Statistics {
    pub(super) fn new(architecture: &Architecture, layout: Layout) -> Self {
        let mut builder = Builder::default();
        let [mean, scale] = ["mean", "scale"].map(|name| builder.matrix(name, 2, layout.width));
        let codebooks = [("objects", architecture.object_codes), ("attributes", architecture.attribute_codes)]
            .map(|(name, codes)| builder.linear(name, layout.width, codes));
        builder.params.values_mut(scale).fill(1.0);
        Self { values: builder.params, layout, is_standardised: architecture.standardise, mean, scale, codebooks }
    }

    /// Fits everything to the features of a sample of images.
    pub fn fit(&mut self, device: &Device, mut features: Vec<f32>, random: &mut Random) {
        let width = self.layout.width;
        let kinds = if self.is_standardised { self.kind(0)..2 } else { 0..0 };
        for kind in kinds {
            let all = || features.chunks(self.layout.row()).enumerate();
            let rows = || all().filter(|(row, _)| self.kind(*row) == kind).map(|(_, row)| row);
            let mean = column_means(rows(), width, |_, value| value);
            let variance = column_means(rows(), width, |col, value| (value - mean[col]).powi(2));
            // A value that barely varies in the sample must not be blown up when it does vary later.
            let floor = 0.01 * variance.iter().sum::<f32>() / width as f32 + 1e-6;
            let scale: Vec<f32> = variance.iter().map(|variance| 1.0 / (variance + floor).sqrt()).collect();
            self.values.values_mut(self.mean)[kind * width..][..width].copy_from_slice(&mean);
            self.values.values_mut(self.scale)[kind * width..][..width].copy_from_slice(&scale);
        }
        if !self.layout.classes().contains(&0) {
            return;
        }
        self.standardise(&mut features);
        let mut features = self.layout.features(&features).into_owned();
        for codebook in self.codebooks {
            self.fit_codebook(device, codebook, &features, random);
            self.subtract_nearest(device, codebook, &mut features);
        }
    }

    fn kind(&self, row: usize) -> usize {
        usize::from(!(matches!(self.layout.kind, Regions::Grid(_)) && row.is_multiple_of(self.layout.regions())))
    }

    /// What a grid's whole-image feature is multiplied by.
    pub(super) fn whole_scale(&self) -> &[f32] {
        self.values.get(self.scale).row(0)
    }

    /// Takes whole images' features.
    pub fn standardise(&self, features: &mut [f32]) {
        features.par_chunks_mut(self.layout.row()).with_min_len(64).enumerate().for_each(|(index, row)| {
            let [mean, scale] = [self.mean, self.scale].map(|id| self.values.get(id).row(self.kind(index)));
            row.iter_mut()
                .zip(mean.iter().zip(scale))
                .for_each(|(value, (mean, scale))| *value = (*value - mean) * scale);
        });
    }

    /// The object and the attribute of each standardised row: the detector's where it gives them, else the codes.
    pub fn labels(&self, device: &Device, regions: &[f32]) -> [Vec<usize>; 2] {
        let (classes, mut labels) = (self.layout.classes(), [Vec::new(), Vec::new()]);
        if classes.contains(&0) {
            let mut rest = self.layout.features(regions).into_owned();
            labels = self.codebooks.map(|codebook| self.subtract_nearest(device, codebook, &mut rest));
        }
        for kind in (0..2).filter(|&kind| classes[kind] > 0) {
            let detections = regions.chunks(self.layout.row()).map(Detection::of);
            labels[kind] = detections.map(|found| [found.object, found.attribute][kind]).collect();
        }
        labels
    }

    fn nearest(&self, device: &Device, codebook: Linear, rows: &[f32]) -> Vec<usize> {
        let tape = Tape::inference(device, &self.values);
        let closeness = tape.linear(&tape.constant(rows, self.layout.width), codebook);
        let best = |row: &[f32]| (0..row.len()).max_by(|&a, &b| row[a].total_cmp(&row[b])).expect("there is a code");
        closeness.values().chunks(closeness.cols()).map(best).collect()
    }

    fn subtract_nearest(&self, device: &Device, codebook: Linear, rows: &mut [f32]) -> Vec<usize> {
        let codes = self.nearest(device, codebook, rows);
        for (row, &code) in rows.chunks_mut(self.layout.width).zip(&codes) {
            row.iter_mut().zip(self.values.get(codebook.weight).row(code)).for_each(|(value, centre)| *value -= centre);
        }
        codes
    }

    fn fit_codebook(&mut self, device: &Device, codebook: Linear, features: &[f32], random: &mut Random) {
        let width = self.layout.width;
        let rows: Vec<&[f32]> = features.chunks(width).collect();
        let mut members = vec![Vec::new(); self.values.get(codebook.weight).rows()];
        for _ in 0..KMEANS_ROUNDS {
            for (code, members) in members.iter_mut().enumerate() {
                if members.is_empty() {
                    members.push(rows[random.random_range(0..rows.len())]);
                }
                let centre = column_means(members.drain(..), width, |_, value| value);
                self.values.values_mut(codebook.bias)[code] =
                    -0.5 * centre.iter().map(|value| value * value).sum::<f32>();
                self.values.values_mut(codebook.weight)[code * width..][..width].copy_from_slice(&centre);
            }
            self.nearest(device, codebook, features)
                .into_iter()
                .zip(&rows)
                .for_each(|(code, row)| members[code].push(row));
        }
    }
}

pub(super) fn column_means<'a>(
    rows: impl Iterator<Item = &'a [f32]>,
    width: usize,
    term: impl Fn(usize, f32) -> f32,
) -> Vec<f32> {
    let (mut sums, mut count) = (vec![0.0; width], 0.0);
    for row in rows {
        sums.iter_mut().zip(row).enumerate().for_each(|(col, (sum, &value))| *sum += term(col, value));
        count += 1.0;
    }
    sums.into_iter().map(|sum| sum / count).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{self, LAYOUT};

    #[test]
    fn fitted_features_are_standard_and_distant_regions_get_different_objects() {
        let mut features = testing::features(60, 1);
        let is_far = |row: usize| (row / LAYOUT.regions()).is_multiple_of(2);
        for (row, values) in features.chunks_mut(LAYOUT.width).enumerate() {
            values.iter_mut().for_each(|value| *value += if is_far(row) { 50.0 } else { 10.0 });
        }
        let mut statistics = testing::model(0).statistics;
        statistics.fit(&Device::f32(), features.clone(), &mut crate::seed::stream(0, "test"));
        statistics.standardise(&mut features);
        for (power, expected) in [(1, 0.0), (2, 1.0)] {
            let moments = column_means(features.chunks(LAYOUT.width), LAYOUT.width, |_, value| value.powi(power));
            assert!(moments.iter().all(|moment| (moment - expected).abs() < 0.02), "{moments:?}");
        }
        let [objects, _] = statistics.labels(&Device::f32(), &features);
        let far: Vec<usize> = (0..objects.len()).filter(|&row| is_far(row)).map(|row| objects[row]).collect();
        assert!((0..objects.len()).all(|row| far.contains(&objects[row]) == is_far(row)));
    }
}
