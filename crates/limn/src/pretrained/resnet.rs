//! A frozen ResNet of bottleneck blocks (He et al. 2016), under torchvision's names. Its sizes come from the file.

use limn_engine::{Linear, Sweep, Tape, Tensor};

use crate::error::Result;
use crate::nn::builder::Builder;
use crate::nn::weights::WeightFile;

const NORM_EPSILON: f32 = 1e-5;

/// A row for each pixel, and a column for each channel.
pub struct FeatureMap {
    pub pixels: Tensor,
    pub height: usize,
    pub width: usize,
}

impl FeatureMap {
    fn sweep(&self, size: usize, stride: usize, op: impl FnOnce(&Tensor, Sweep) -> Tensor) -> Self {
        let sweep = Sweep { height: self.height, width: self.width, size, stride };
        let (height, width) = sweep.output();
        Self { pixels: op(&self.pixels, sweep), height, width }
    }
}

/// A convolution with its batch norm folded in.
struct Convolution {
    layer: Linear,
    size: usize,
    stride: usize,
}

impl Convolution {
    /// `channels` are those of its input, and become those of its output.
    fn load(
        builder: &mut Builder,
        file: &WeightFile,
        [name, norm]: [&str; 2],
        stride: usize,
        channels: &mut usize,
    ) -> Result<Self> {
        let weight = format!("{name}.weight");
        let (inputs, outputs, size) = (*channels, file.dimension(&weight, 0)?, file.dimension(&weight, 3)? | 1);
        let cells = size * size;
        let (stored, layer) =
            (file.vector(&weight, outputs * inputs * cells)?, builder.linear(name, inputs * cells, outputs));
        // The file goes channel by channel, and a window pixel by pixel.
        for (row, stored) in
            builder.params.values_mut(layer.weight).chunks_mut(inputs * cells).zip(stored.chunks(inputs * cells))
        {
            row.iter_mut().enumerate().for_each(|(at, value)| *value = stored[at % inputs * cells + at / inputs]);
        }
        let part = |part: &str| file.vector(&format!("{norm}.{part}"), outputs);
        let (gains, variances, means, biases) =
            (part("weight")?, part("running_var")?, part("running_mean")?, part("bias")?);
        let scales: Vec<f32> =
            gains.iter().zip(variances).map(|(gain, variance)| gain / (variance + NORM_EPSILON).sqrt()).collect();
        builder.scale_outputs(layer, &scales);
        for (channel, bias) in builder.params.values_mut(layer.bias).iter_mut().enumerate() {
            *bias = biases[channel] - means[channel] * scales[channel];
        }
        *channels = outputs;
        Ok(Self { layer, size, stride })
    }

    fn forward(&self, tape: &Tape, map: &FeatureMap, shortcut: Option<&FeatureMap>, rectify: bool) -> FeatureMap {
        map.sweep(self.size, self.stride, |pixels, sweep| {
            tape.detached_convolution(pixels, sweep, self.layer, shortcut.map(|map| &map.pixels), rectify)
        })
    }
}

struct Bottleneck {
    branch: [Convolution; 3],
    shortcut: Option<Convolution>,
}

pub struct ResNet {
    stem: Convolution,
    blocks: Vec<Bottleneck>,
    /// Of its output.
    pub channels: usize,
}

impl ResNet {
    pub fn load(builder: &mut Builder, file: &WeightFile, prefix: &str) -> Result<Self> {
        let mut load = |at: &str, [name, norm]: [&str; 2], stride: usize, channels: &mut usize| {
            Convolution::load(builder, file, [&format!("{at}{name}"), &format!("{at}{norm}")], stride, channels)
        };
        let (mut channels, mut blocks) = (3, Vec::new());
        let stem = load(prefix, ["conv1", "bn1"], 2, &mut channels)?;
        for stage in 1..=4 {
            let names = (0..).map(|index| format!("{prefix}layer{stage}.{index}."));
            for (index, at) in names.take_while(|at| file.contains(&format!("{at}conv1.weight"))).enumerate() {
                let stride = if stage > 1 && index == 0 { 2 } else { 1 };
                let shortcut =
                    (index == 0).then(|| load(&at, ["downsample.0", "downsample.1"], stride, &mut channels.clone()));
                let branch = [
                    load(&at, ["conv1", "bn1"], 1, &mut channels)?,
                    load(&at, ["conv2", "bn2"], stride, &mut channels)?,
                    load(&at, ["conv3", "bn3"], 1, &mut channels)?,
                ];
                blocks.push(Bottleneck { branch, shortcut: shortcut.transpose()? });
            }
        }
        Ok(Self { stem, blocks, channels })
    }

    pub fn forward(&self, tape: &Tape, picture: &FeatureMap) -> FeatureMap {
        let start = self.stem.forward(tape, picture, None, true);
        let start = start.sweep(3, 2, |pixels, sweep| tape.detached_max_pool(pixels, sweep));
        self.blocks.iter().fold(start, |map, Bottleneck { branch: [narrow, middle, widen], shortcut }| {
            let hidden = middle.forward(tape, &narrow.forward(tape, &map, None, true), None, true);
            let shortcut = shortcut.as_ref().map(|shortcut| shortcut.forward(tape, &map, None, false));
            widen.forward(tape, &hidden, Some(shortcut.as_ref().unwrap_or(&map)), true)
        })
    }
}
