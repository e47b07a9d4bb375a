use limn::Context;
use limn::features::{Extractor, Settings, TextModel, TextVectors};
use limn::nn::weights::WeightFile;
use limn_data::Picture;
use limn_engine::Device;

use crate::{fixture, read, relative_error};

#[test]
fn each_extractors_regions_match_transformers() {
    for (name, size, (count, width, height)) in
        [("siglip", 0, (2, 20, 20)), ("dinov2", 20, (2, 20, 20)), ("detr", 45, (1, 70, 45))]
    {
        let expected = WeightFile::open(&fixture(name).join("expected.safetensors")).unwrap();
        let settings = Settings { extractor: fixture(name).display().to_string(), grid: 2, regions: 4, size };
        let network = Extractor::find(&Context::quiet("unused".into()), &settings).unwrap().load().unwrap().unwrap();
        let len = (width * height * 3) as usize;
        let bytes: Vec<u8> = read(&expected, "pictures", count * len).into_iter().map(|value| value as u8).collect();
        let pictures: Vec<_> =
            bytes.chunks(len).map(|rgb| network.prepare(&Picture::from_rgb(width, height, rgb.to_vec()))).collect();
        // In bf16, a random detector's queries may be ranked in another order.
        for (device, tolerance) in [(Device::f32(), 1e-5), (Device::fastest(), if name == "detr" { 0.2 } else { 0.02 })]
        {
            let features = Vec::from_iter(pictures.iter().flat_map(|picture| network.extract(&device, picture)));
            let error = relative_error(&features, &read(&expected, "features", features.len()));
            assert!(error < tolerance, "{name} in {:?}: {error}", device.precision());
        }
    }
}

#[test]
fn text_vectors_match_transformers() {
    // The last is longer than the models take, and the first comes twice.
    let texts = [
        "a red circle",
        "cross",
        "a blue square at the top left and a green triangle at the top right",
        "a red circle",
    ];
    for (model, folder, name) in [
        (TextModel::Siglip, "siglip", "texts"),
        (TextModel::BertFirst, "bert", "first"),
        (TextModel::BertMean, "bert", "mean"),
    ] {
        let expected = read(&WeightFile::open(&fixture(folder).join("expected.safetensors")).unwrap(), name, 3 * 16);
        // The cache holds 16-bit floats.
        for (device, tolerance) in [(Device::f32(), 5e-4), (Device::fastest(), 2e-2)] {
            let cache = tempfile::tempdir().unwrap();
            let context = Context { device: device.clone(), ..Context::quiet(cache.path().into()) };
            let mut vectors = TextVectors::open(&context, model, fixture(folder).to_str().unwrap()).unwrap();
            let embedded = vectors.embed(&device, &texts).unwrap();
            let error = relative_error(&embedded[..3].concat(), &expected);
            assert!(error < tolerance && embedded[3] == embedded[0], "{model:?} in {:?}: {error}", device.precision());

            let stored =
                std::fs::read_dir(cache.path()).unwrap().flatten().map(|folder| folder.path().join("values.f16"));
            vectors.embed(&device, &texts).unwrap();
            let bytes: u64 = stored.filter_map(|path| path.metadata().ok()).map(|file| file.len()).sum();
            assert_eq!(bytes, 3 * 16 * 2, "each distinct text is embedded once");
        }
    }
}
