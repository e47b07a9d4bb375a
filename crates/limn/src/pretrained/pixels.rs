//! Pictures as the numbers that pretrained networks take.

use limn_data::Picture;
use rayon::prelude::*;

/// Red, green or blue as a network that was trained with ImageNet's statistics expects it.
pub fn imagenet(channel: usize, value: u8) -> f32 {
    (f32::from(value) / 255.0 - [0.485, 0.456, 0.406][channel]) / [0.229, 0.224, 0.225][channel]
}

/// Square pictures as rows of patches, each channel by channel, with every value `scaled`.
pub fn patches(pictures: &[Picture], patch_size: usize, scaled: impl Fn(usize, u8) -> f32 + Sync) -> Vec<f32> {
    let mut patches = vec![0.0; pictures.iter().map(|picture| picture.rgb().len()).sum()];
    let (size, picture_len) = (pictures[0].width() as usize, pictures[0].rgb().len());
    patches.par_chunks_mut(picture_len).zip(pictures).for_each(|(out, picture)| {
        for (index, out) in out.chunks_mut(patch_size).enumerate() {
            let (patch, channel, y) = (index / (3 * patch_size), index / patch_size % 3, index % patch_size);
            let corner = (patch / (size / patch_size) * size + patch % (size / patch_size)) * patch_size;
            let pixels = picture.rgb()[3 * (corner + y * size)..].chunks_exact(3);
            out.iter_mut().zip(pixels).for_each(|(out, pixel)| *out = scaled(channel, pixel[channel]));
        }
    });
    patches
}
