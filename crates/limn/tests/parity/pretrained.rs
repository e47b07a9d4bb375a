use limn::Context;
use limn::features::{Extractor, TextModel, TextVectors};
use limn::nn::weights::WeightFile;
use limn_data::Picture;
use limn_engine::Device;

use crate::{fixture, read, relative_error};

#[test]
fn siglip_features_match_transformers() {
    let expected = WeightFile::open(&fixture("siglip/expected.safetensors")).unwrap();
    let context = Context::quiet("unused".into());
    let extractor = Extractor::find(&context, fixture("siglip").to_str().unwrap(), 2).unwrap().load().unwrap();
    let bytes: Vec<u8> = read(&expected, "pictures", 2 * 1200).into_iter().map(|value| value as u8).collect();
    let prepared: Vec<_> =
        bytes.chunks(1200).map(|rgb| extractor.prepare(&Picture::from_rgb(20, 20, rgb.to_vec()))).collect();
    for (device, tolerance) in [(Device::f32(), 1e-5), (Device::fastest(), 2e-2)] {
        let features = extractor.extract(&device, prepared.clone()).concat();
        let error = relative_error(&features, &read(&expected, "features", features.len()));
        assert!(error < tolerance, "{:?}: {error}", device.precision());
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
            let context = Context::quiet(cache.path().into());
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
