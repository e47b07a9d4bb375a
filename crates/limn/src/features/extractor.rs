//! Finds and identifies what turns images into region features.

use serde::{Deserialize, Serialize};

use super::imported::{self, Import};
use super::layout::{Detection, Layout, Regions};
use super::look::Look;
use super::network::Network;
use super::sketch;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::nn::weights::WeightFile;
use crate::pretrained::detr::{Detr, DetrConfig};
use crate::pretrained::dinov2::{Dinov2, Dinov2Config};
use crate::pretrained::hub;
use crate::pretrained::siglip::{SiglipConfig, TowerConfig, VisionTower};
use crate::pretrained::smolvlm::{Eye, SmolvlmConfig};

/// The name of the extractor that needs no download.
const SKETCH: &str = "sketch";

/// The `[features]` table of a recipe.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub extractor: String,
    pub grid: usize,
    pub regions: usize,
    pub size: usize,
}

/// What a model keeps of the extractor that it was trained on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ExtractorSpec {
    /// `sketch`, a hub name or a path.
    pub source: String,
    /// Covers the weights, the preprocessing and the layout, but not where the weights came from.
    pub identity: String,
    pub layout: Layout,
}

/// An extractor that was found and identified. Its weights are read only if an image needs them.
pub struct Extractor {
    pub spec: ExtractorSpec,
    pub(super) kind: Kind,
}

pub(super) enum Kind {
    Look,
    Sketch,
    Siglip(TowerConfig, WeightFile),
    Dinov2(Dinov2Config, WeightFile, usize),
    Smolvlm(SmolvlmConfig, WeightFile),
    Detr(DetrConfig, WeightFile, usize),
    Imported(Import),
}

impl Extractor {
    pub fn needs_download(source: &str) -> Result<bool> {
        Ok(source != SKETCH && imported::files(source)?.is_empty() && hub::local(source, hub::WEIGHTS)?.is_none())
    }

    pub(super) fn of_looks() -> Self {
        let layout = Layout { kind: Regions::Grid(0), width: Look::BYTES };
        Self { spec: ExtractorSpec { source: "look".into(), identity: "look-1".into(), layout }, kind: Kind::Look }
    }

    pub fn find(context: &Context, settings: &Settings) -> Result<Self> {
        let (source, grid) = (&settings.extractor, settings.grid);
        if source == SKETCH {
            let layout = Layout { kind: Regions::Grid(grid), width: sketch::WIDTH };
            let spec = ExtractorSpec { source: source.into(), identity: format!("sketch-1 grid-{grid}"), layout };
            return Ok(Self { spec, kind: Kind::Sketch });
        }
        let (kind, identity, layout) = match imported::files(source)? {
            files if files.is_empty() => Self::find_network(context, settings)?,
            files => {
                let import = Import::new(files, settings.regions)?;
                let (identity, layout) = (import.identity(), import.layout);
                (Kind::Imported(import), identity, layout)
            }
        };
        Ok(Self { spec: ExtractorSpec { source: hub::anchored(source)?, identity, layout }, kind })
    }

    fn find_network(context: &Context, settings: &Settings) -> Result<(Kind, String, Layout)> {
        let Settings { extractor: source, grid, regions, size } = settings;
        let config_path = hub::fetch(context, source, hub::CONFIG)?;
        let weights = || WeightFile::open(&hub::fetch(context, source, hub::WEIGHTS)?);
        let size_or = |usual: usize| if *size == 0 { usual } else { *size };
        let grid_of = |side: usize, width: usize| match *grid <= side {
            true => Ok(Layout { kind: Regions::Grid(*grid), width }),
            false => Err(Error::Usage(format!("features.grid is {grid}, and {source} has {side} patches a side"))),
        };
        match hub::model_type(&config_path)?.as_str() {
            "siglip" => {
                let config = SiglipConfig::read(&config_path)?.vision_config;
                let size = config.image_size;
                if size_or(size) != size {
                    return Err(Error::Usage(format!("features.size must be 0: {source} takes {size} pixels only")));
                }
                let (layout, file) = (grid_of(config.side(), config.hidden_size)?, weights()?);
                let identity =
                    format!("siglip-1 {} bicubic-{size} grid-{grid}", file.fingerprint(VisionTower::PREFIX)?);
                Ok((Kind::Siglip(config, file), identity, layout))
            }
            "dinov2" => {
                let config = Dinov2Config::read(&config_path)?;
                let side = size_or(Dinov2::USUAL_SIZE) / config.patch_size;
                let (layout, file) = (grid_of(side, config.hidden_size)?, weights()?);
                let identity =
                    format!("dinov2-1 {} bicubic-{} grid-{grid}", file.fingerprint("")?, side * config.patch_size);
                Ok((Kind::Dinov2(config, file, side), identity, layout))
            }
            "idefics3" => {
                let config = SmolvlmConfig::read(&config_path)?;
                let (layout, file) = (grid_of(config.side(), config.text_config.hidden_size)?, weights()?);
                let size = config.vision_config.image_size;
                let identity = format!("smolvlm-1 {} lanczos-{size} grid-{grid}", file.fingerprint("")?);
                Ok((Kind::Smolvlm(config, file), identity, layout))
            }
            "detr" => {
                let (config, size) = (DetrConfig::read(&config_path)?, size_or(Detr::USUAL_SIZE));
                if *regions > config.num_queries {
                    let most = config.num_queries;
                    return Err(Error::Usage(format!("features.regions is {regions}, and {source} finds {most}")));
                }
                let file = weights()?;
                let objects = Detr::classes(&file)?;
                if objects > Detection::MOST_CLASSES {
                    return Err(Error::file(&config_path, format!("it has over {} classes", Detection::MOST_CLASSES)));
                }
                let layout = Layout {
                    kind: Regions::Detected { count: *regions, objects, attributes: 0 },
                    width: config.d_model,
                };
                let identity = format!("detr-1 {} bilinear-{size} regions-{regions}", file.fingerprint("")?);
                Ok((Kind::Detr(config, file, size), identity, layout))
            }
            _ => Err(Error::file(&config_path, "it is not a SigLIP, DINOv2, DETR or SmolVLM model")),
        }
    }

    /// `None` for imported features, which no network computes.
    pub fn load(&self) -> Result<Option<Network>> {
        let count = self.spec.layout.regions();
        let grid = (count - 1).isqrt();
        Ok(Some(match &self.kind {
            Kind::Look => Network::Look,
            Kind::Sketch => Network::Sketch { grid },
            Kind::Siglip(config, file) => Network::Siglip { tower: VisionTower::load(config.clone(), file)?, grid },
            Kind::Dinov2(config, file, side) => Network::Dinov2 { tower: Dinov2::load(config, file, *side)?, grid },
            Kind::Smolvlm(config, file) => Network::Smolvlm { eye: Eye::load(config, file)?, grid },
            Kind::Detr(config, file, size) => Network::Detr { detector: Detr::load(config, file)?, size: *size, count },
            Kind::Imported(_) => return Ok(None),
        }))
    }
}

impl ExtractorSpec {
    /// Whether each image's first region can be compared with SigLIP's text vectors.
    pub fn is_siglip(&self) -> bool {
        self.identity.starts_with("siglip-")
    }

    pub fn is_imported(&self) -> bool {
        self.identity.starts_with("imported-")
    }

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
