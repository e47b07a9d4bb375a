//! A turn writes texts for every image.

use limn::Result;
use limn::generate::{Decoding, Writer};
use limn_data::style::{CAPTION, DENSE};
use limn_engine::Device;

use crate::Serve;
use crate::material::Material;

/// Each style, the paper's number of its texts, and the tokens in an average one.
const LABELS: [(&str, usize, usize); 2] = [(CAPTION, 5, 12), (DENSE, 10, 4)];

/// Top-5 sampling, with as many regions hidden as the recipe says.
pub fn labels(device: &Device, mut material: Material, serve: Serve) -> Result<()> {
    let (keys, decoding) = (material.keys(), &Decoding { top_k: 5, ..material.recipe.self_train.decode.clone() });
    let Material { model, bank, .. } = &mut material;
    serve(&mut || {
        if !model.architecture.regions_read_text {
            let writers = LABELS.map(|(style, count, _)| Writer { device, model, style, count, decoding, seed: 0 });
            return Writer::write_together(&writers, bank, &keys, drop).map(drop);
        }
        // The untrained model would never end a text.
        LABELS.into_iter().try_for_each(|(style, count, tokens)| {
            model.architecture.max_tokens = tokens + 2;
            Writer { device, model, style, count, decoding, seed: 0 }.write(bank, &keys, drop).map(drop)
        })
    })
}

pub fn beam(device: &Device, material @ Material { recipe, model, bank, .. }: &Material, serve: Serve) -> Result<()> {
    let writer = Writer { device, model, style: CAPTION, count: 1, decoding: &recipe.decode, seed: 0 };
    serve(&mut || writer.write(bank, &material.keys(), drop).map(drop))
}
