//! Prints texts' unit vectors as JSON: `text_vectors f32|auto siglip|first|mean NAME_OR_FOLDER TEXT...`.
//!
//! `reference/check_pretrained.py` compares them with transformers'.

use limn::Context;
use limn::features::{TextModel, TextVectors};
use limn_engine::Device;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    let (model, source, texts) = match arguments.get(1..).unwrap_or_default() {
        ["siglip", source, texts @ ..] => (TextModel::Siglip, source, texts),
        ["first", source, texts @ ..] => (TextModel::BertFirst, source, texts),
        ["mean", source, texts @ ..] => (TextModel::BertMean, source, texts),
        _ => return Err("usage: text_vectors f32|auto siglip|first|mean NAME_OR_FOLDER TEXT...".into()),
    };
    let device = if arguments[0] == "f32" { Device::f32() } else { Device::fastest() };
    let context = Context { device, ..Context::quiet(limn_data::default_cache_dir()?) };
    let vectors = TextVectors::open(&context, model, source)?.embed(&context.device, texts)?;
    println!("{}", serde_json::to_string(&vectors)?);
    Ok(())
}
