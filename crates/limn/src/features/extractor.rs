//! Pictures to region features.

use limn_data::Picture;
use limn_engine::Device;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::layout::Layout;
use super::sketch;
use crate::context::Context;
use crate::error::{Error, InFile, Result};
use crate::nn::weights::WeightFile;
use crate::pretrained::hub;
use crate::pretrained::siglip::{SiglipConfig, TowerConfig, VisionTower};

/// The name of the extractor that needs no download.
pub const SKETCH: &str = "sketch";

/// What a model keeps of the extractor that it was trained on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ExtractorSpec {
    /// `sketch`, a hub name or a folder.
    pub source: String,
    /// Covers the weights, the preprocessing and the layout, but not where the weights came from.
    pub identity: String,
    pub layout: Layout,
}

/// An extractor that was found and identified. Its weights are read only if an image needs them.
pub struct Extractor {
    pub spec: ExtractorSpec,
    siglip: Option<(TowerConfig, WeightFile)>,
}

impl Extractor {
    pub fn needs_download(source: &str) -> Result<bool> {
        Ok(source != SKETCH && hub::local(source, hub::WEIGHTS)?.is_none())
    }

    pub fn find(context: &Context, source: &str, grid: usize) -> Result<Self> {
        if source == SKETCH {
            let layout = Layout { grid, width: sketch::WIDTH };
            let spec = ExtractorSpec { source: source.into(), identity: format!("sketch-1 grid-{grid}"), layout };
            return Ok(Self { spec, siglip: None });
        }
        let config = SiglipConfig::read(&hub::fetch(context, source, hub::CONFIG)?)?.vision_config;
        if grid > config.side() {
            return Err(Error::Usage(format!(
                "features.grid is {grid}, and {source} has {} patches a side",
                config.side()
            )));
        }
        let file = WeightFile::open(&hub::fetch(context, source, hub::WEIGHTS)?)?;
        let identity =
            format!("siglip-1 {} bicubic-{} grid-{grid}", file.fingerprint(VisionTower::PREFIX)?, config.image_size);
        // A run is used from other folders than the one it was started in.
        let folder = std::path::Path::new(source);
        let source = if folder.is_dir() {
            std::path::absolute(folder).in_file(folder)?.display().to_string()
        } else {
            source.into()
        };
        let spec = ExtractorSpec { source, identity, layout: Layout { grid, width: config.hidden_size } };
        Ok(Self { spec, siglip: Some((config, file)) })
    }

    pub fn load(&self) -> Result<LoadedExtractor> {
        let tower = self.siglip.as_ref().map(|(config, file)| VisionTower::load(config.clone(), file)).transpose()?;
        Ok(LoadedExtractor { layout: self.spec.layout, tower })
    }
}

impl ExtractorSpec {
    /// A model given another extractor's features would write fluent nonsense.
    pub(crate) fn expect_same(&self, trained_on: &Self) -> Result<()> {
        if self.identity == trained_on.identity {
            return Ok(());
        }
        Err(Error::Input(format!(
            "the model was trained on features from {} ({}), and {} gives others ({})",
            trained_on.source, trained_on.identity, self.source, self.identity
        )))
    }
}

pub struct LoadedExtractor {
    layout: Layout,
    tower: Option<VisionTower>,
}

impl LoadedExtractor {
    /// The part of the work that is done for each picture alone. Its result is small, whatever the picture's size.
    pub fn prepare(&self, picture: &Picture) -> Vec<f32> {
        match &self.tower {
            Some(tower) => {
                let side = tower.config.image_size as u32;
                tower.patches_of(picture.resized(side, side).rgb())
            }
            None => sketch::extract(picture, self.layout.grid),
        }
    }

    /// Each prepared picture's features, `[regions, width]`.
    pub fn extract(&self, device: &Device, prepared: Vec<Vec<f32>>) -> Vec<Vec<f32>> {
        let Some(tower) = &self.tower else { return prepared };
        let output = tower.forward(device, &prepared.concat());
        let side = tower.config.side();
        let images = output.patches.values().par_chunks(side * side * self.layout.width).enumerate();
        images.map(|(image, patches)| [output.pooled.row(image), &self.layout.pool(patches, side)].concat()).collect()
    }
}
