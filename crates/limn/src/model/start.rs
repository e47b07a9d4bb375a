//! Starting weights from BERT or LXMERT, in transformers' layout.

use std::fs;
use std::path::Path;

use serde_json::Value;

use super::architecture::{Architecture, Kind, RegionInput};
use super::captioner::{Model, copy_by_label};
use crate::context::Context;
use crate::error::{Error, InFile, Result};
use crate::features::Layout;
use crate::files::read_json;
use crate::nn::layers::NormPlace;
use crate::nn::weights::{WeightFile, renamed};
use crate::pretrained::{bert, hub};
use crate::text::{Pieces, plain_answer};

const WORDS: &str = "embeddings.word_embeddings.weight";
/// The names of the answer head's outputs, one a line. A checkpoint does not hold them.
const ANSWERS: &str = "answers.txt";

/// Applied in turn to our names, once their layers' parts are in BERT's words.
const BACKBONE: [(&str, &str); 14] = [
    ("text.norm", "embeddings.LayerNorm"),
    ("text.layers", "encoder.layer"),
    ("regions.layers", "encoder.r_layers"),
    ("regions.features_norm", "encoder.visn_fc.visn_layer_norm"),
    ("regions.features", "encoder.visn_fc.visn_fc"),
    ("regions.boxes_norm", "encoder.visn_fc.box_layer_norm"),
    ("regions.boxes", "encoder.visn_fc.box_fc"),
    ("heads.pooler", "pooler.dense"),
    (".text.", ".lang_"),
    (".regions.", ".visn_"),
    ("lang_attention", "lang_self_att"),
    ("visn_attention", "visn_self_att"),
    ("_intermediate", "_inter"),
    ("cross.", "encoder.x_layers."),
];

/// Applied after those, in the cross layers only.
const SHARED_ATTENTION: [(&str, &str); 2] =
    [(".attention.self", ".visual_attention.att"), (".attention.output", ".visual_attention.output")];

const HEADS: &[(&str, &[&str])] = &[
    ("heads.words.transform", &["cls.predictions.transform.dense"]),
    ("heads.words.norm", &["cls.predictions.transform.LayerNorm"]),
    ("heads.words.bias", &["cls.predictions.bias"]),
    ("heads.matching", &["cls.seq_relationship"]),
    ("heads.regions.transform", &["obj_predict_head.transform.dense"]),
    ("heads.regions.norm", &["obj_predict_head.transform.LayerNorm"]),
    ("heads.objects", &["obj_predict_head.decoder_dict.obj"]),
    ("heads.attributes", &["obj_predict_head.decoder_dict.attr"]),
    ("heads.features", &["obj_predict_head.decoder_dict.feat"]),
    ("heads.answer.transform", &["answer_head.logit_fc.0"]),
    ("heads.answer.norm", &["answer_head.logit_fc.2"]),
    ("heads.answer.output", &["answer_head.logit_fc.3"]),
];

pub struct Start {
    file: WeightFile,
    is_lxmert: bool,
    /// The names of the word table's rows and of the answer head's.
    tokens: Vec<String>,
    answers: Vec<String>,
}

impl Start {
    /// Checks that the checkpoint at `source`, whose word pieces are `pieces`, fits a model of this make.
    pub fn open(context: &Context, source: &str, ours: &Architecture, layout: Layout, pieces: &Pieces) -> Result<Self> {
        let path = hub::fetch(context, source, hub::CONFIG)?;
        let config: Value = read_json(&path)?;
        let is_lxmert = config["model_type"] == "lxmert";
        if !is_lxmert {
            bert::BertConfig::read(&path)?;
        }
        let size = |key: &str| config[key].as_u64().unwrap_or_default() as usize;
        let equal = |key: &str, value: usize, theirs: &str| (value == size(theirs), format!("{key}={}", size(theirs)));
        let at_most = |key: &str, value: usize, theirs: &str| {
            (value <= size(theirs), format!("{key} of at most {}", size(theirs)))
        };
        let mut needs = vec![
            (ours.kind == Kind::Ucm, "model.kind=ucm".into()),
            (ours.norm == NormPlace::Post, "model.norm=post".into()),
            equal("model.width", ours.width, "hidden_size"),
            equal("model.heads", ours.heads, "num_attention_heads"),
            equal("model.inner", ours.inner, "intermediate_size"),
            at_most("model.max_tokens", ours.max_tokens, "max_position_embeddings"),
            (pieces.names().len() == size("vocab_size"), "its own vocab.txt as text.pieces".into()),
        ];
        if is_lxmert {
            needs.extend([
                equal("model.text_layers", ours.text_layers, "l_layers"),
                equal("model.region_layers", ours.region_layers, "r_layers"),
                equal("model.cross_layers", ours.cross_layers, "x_layers"),
                (!ours.standardise, "model.standardise=false".into()),
                (!ours.image_in_words, "model.image_in_words=false".into()),
                (layout.width == size("visual_feat_dim"), "its own detector's regions as features.extractor".into()),
            ]);
        } else {
            needs.push(at_most("model.text_layers", ours.text_layers, "num_hidden_layers"));
        }
        let unmet: Vec<String> = needs.into_iter().filter(|(is_met, _)| !is_met).map(|(_, need)| need).collect();
        if !unmet.is_empty() {
            return Err(Error::Usage(format!("start_from={source} needs {}", unmet.join(", "))));
        }
        let list = Path::new(source).join(ANSWERS);
        let answers = if list.is_file() { fs::read_to_string(&list).in_file(&list)? } else { String::new() };
        let answers = answers.trim_start_matches('\u{feff}').lines().map(plain_answer).collect();
        let file = WeightFile::open(&hub::fetch(context, source, hub::WEIGHTS)?)?;
        Ok(Self { file, is_lxmert, tokens: pieces.names().to_vec(), answers })
    }

    pub fn fingerprint(&self) -> Result<String> {
        self.file.fingerprint("")
    }

    /// Copies every weight that has a counterpart. A head that the checkpoint lacks, or has in another size, stays new.
    pub fn copy_into(&self, model: &mut Model) -> Result<()> {
        let (file, width) = (&self.file, model.architecture.width);
        let prefix =
            ["bert.", "lxmert."].into_iter().find(|prefix| file.contains(&format!("{prefix}{WORDS}"))).unwrap_or("");
        let table = |name: &str| {
            let name = format!("{prefix}embeddings.{name}_embeddings.weight");
            file.vector(&name, file.dimension(&name, 0)? * width)
        };
        // The flags take the rows that BERT left unused.
        let (mut tokens, flags) = (model.vocabulary.tokens().to_vec(), model.vocabulary.flags());
        tokens[flags].iter_mut().enumerate().for_each(|(index, flag)| *flag = format!("[unused{index}]"));

        for id in model.params.ids() {
            let name = model.params.name(id).to_owned();
            let (target, is_head) = (model.params.values_mut(id), name.starts_with("heads."));
            let sources = checkpoint_names(file, prefix, &name);
            let by_label = |target: &mut [f32], ours: &[String], theirs: &[String]| {
                let source = file.vector(&sources[0], target.len() / ours.len() * theirs.len());
                source.map(|source| copy_by_label(target, ours, &source, theirs))
            };
            match name.as_str() {
                "text.words" => copy_by_label(target, &tokens, &table("word")?, &self.tokens),
                "text.positions" => {
                    // Every token is in the first segment, so that segment's row joins each position's.
                    let (positions, segments) = (table("position")?, table("token_type")?);
                    target.iter_mut().enumerate().for_each(|(at, value)| *value = positions[at] + segments[at % width]);
                }
                _ if !file.contains(&sources[0]) && (is_head || !(self.is_lxmert || name.starts_with("text."))) => {}
                "heads.words.bias" => by_label(target, &tokens, &self.tokens)?,
                _ if name.starts_with("heads.answer.output") && self.answers.is_empty() => {}
                _ if name.starts_with("heads.answer.output") => {
                    by_label(target, model.vocabulary.answers(), &self.answers)?
                }
                _ if is_head && file.vector(&sources[0], target.len()).is_err() => {}
                _ => file.read_stacked(&sources, target)?,
            }
        }
        if self.is_lxmert && model.architecture.region_input == RegionInput::Paper {
            to_papers_region_input(model);
        }
        Ok(())
    }
}

fn checkpoint_names(file: &WeightFile, prefix: &str, name: &str) -> Vec<String> {
    if HEADS.iter().any(|(ours, _)| name.starts_with(ours)) {
        return renamed(name, HEADS).into_iter().map(|name| bert::as_spelt_in(file, name)).collect();
    }
    let shared = if name.starts_with("cross.") { &SHARED_ATTENTION[..] } else { &[] };
    let names = renamed(name, bert::LAYER_NAMES).into_iter().map(|name| {
        let name = BACKBONE.iter().chain(shared).fold(name, |name, (ours, theirs)| name.replace(ours, theirs));
        bert::as_spelt_in(file, format!("{prefix}{name}"))
    });
    names.collect()
}

/// The same function of a region, as a sum over its position and size instead of a mean over its corners.
fn to_papers_region_input(model: &mut Model) {
    let embedding = &model.ucm.region_embedding;
    for id in [embedding.features.1, embedding.boxes.1].into_iter().flat_map(|norm| [norm.weight, norm.bias]) {
        model.params.values_mut(id).iter_mut().for_each(|value| *value /= 2.0);
    }
    for [x1, y1, x2, y2] in model.params.values_mut(embedding.boxes.0.weight).as_chunks_mut().0 {
        (*x1, *y1) = (*x1 + *x2, *y1 + *y2);
    }
}
