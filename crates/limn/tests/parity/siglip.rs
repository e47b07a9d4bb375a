use limn::Context;
use limn::features::Extractor;
use limn::nn::weights::WeightFile;
use limn_data::Picture;
use limn_engine::Device;

use crate::{fixture, read, relative_error};

#[test]
fn features_match_transformers() {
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
