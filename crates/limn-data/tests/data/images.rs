use std::io::Cursor;

use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::PngEncoder;
use image::{DynamicImage, GrayImage, ImageBuffer, ImageEncoder, ImageFormat, Luma, Rgb, RgbImage, RgbaImage};
use limn_data::{ImageRef, Picture, decode, limits};
use proptest::prelude::*;
use proptest::sample::{Index, select};

fn encoded(image: impl Into<DynamicImage>, format: ImageFormat) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    image.into().write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

fn busy() -> RgbImage {
    RgbImage::from_fn(40, 24, |x, y| Rgb([(x * 37 + y * y) as u8, (x * y) as u8, (y * 91) as u8]))
}

/// Little-endian EXIF data with one tag.
fn exif(orientation: u8) -> Vec<u8> {
    [b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0".as_slice(), &[orientation], &[0; 7]].concat()
}

#[test]
fn lossless_formats_give_their_pixels() {
    for format in [ImageFormat::Png, ImageFormat::WebP, ImageFormat::Tiff, ImageFormat::Bmp] {
        assert_eq!(decode(&encoded(busy(), format)).unwrap().rgb(), busy().as_raw(), "{format:?}");
    }
}

#[test]
fn grey_and_deep_images_become_rgb8() {
    let grey = GrayImage::from_pixel(8, 8, Luma([128]));
    let deep = ImageBuffer::from_pixel(8, 8, Rgb([0x8080u16; 3]));
    for bytes in
        [encoded(grey.clone(), ImageFormat::Jpeg), encoded(grey, ImageFormat::Png), encoded(deep, ImageFormat::Png)]
    {
        assert_eq!(decode(&bytes).unwrap().rgb(), [128; 8 * 8 * 3]);
    }
}

/// A flat 8 x 8 Adobe JPEG of four components, which `image` cannot encode. Transform 0 is CMYK and 2 is YCCK.
fn four_component_jpeg(transform: u8) -> Vec<u8> {
    let segment =
        |marker, parts: &[&[u8]]| [vec![0xff, marker, 0, parts.concat().len() as u8 + 2], parts.concat()].concat();
    let only_code = |table, symbol| segment(0xc4, &[&[table, 1], &[0; 15], &[symbol]]);
    // With one code in each table, a block is one byte: a zero bit, six bits of level, and a zero bit to end it.
    let blocks = [20, 32, 40, 60].map(|level| level << 1);
    [
        vec![0xff, 0xd8],
        segment(0xee, &[b"Adobe\0\x64\0\0\0\0", &[transform]]),
        segment(0xdb, &[&[0], &[16; 64]]),
        segment(0xc0, &[&[8, 0, 8, 0, 8, 4], &[1, 0x11, 0, 2, 0x11, 0, 3, 0x11, 0, 4, 0x11, 0]]),
        only_code(0x00, 6),
        only_code(0x10, 0),
        segment(0xda, &[&[4, 1, 0, 2, 0, 3, 0, 4, 0], &[0, 63, 0]]),
        blocks.to_vec(),
        vec![0xff, 0xd9],
    ]
    .concat()
}

#[test]
fn cmyk_and_ycck_get_the_colours_pillow_gives() {
    for (transform, colour) in [(0, [41, 187, 202]), (2, [98, 248, 97])] {
        assert_eq!(decode(&four_component_jpeg(transform)).unwrap().rgb(), colour.repeat(64));
    }
}

#[test]
fn transparency_is_laid_on_white() {
    let image = RgbaImage::from_raw(3, 1, vec![9, 80, 200, 0, 0, 255, 55, 51, 9, 80, 200, 255]).unwrap();
    assert_eq!(decode(&encoded(image, ImageFormat::Png)).unwrap().rgb(), [255, 255, 255, 204, 255, 215, 9, 80, 200]);
}

#[test]
fn a_png_colour_key_is_transparency_too() {
    let mut bytes = encoded(GrayImage::from_raw(2, 1, vec![7, 8]).unwrap(), ImageFormat::Png);
    let body = b"tRNS\0\x07";
    let after_header = 33;
    bytes.splice(after_header..after_header, [&[0, 0, 0, 2], &body[..], &crc32fast::hash(body).to_be_bytes()].concat());
    assert_eq!(decode(&bytes).unwrap().rgb(), [255, 255, 255, 8, 8, 8]);
}

#[test]
fn all_eight_orientations_are_applied() {
    let image = GrayImage::from_fn(24, 16, |x, y| Luma([if x < 8 && y < 8 { 255 } else { 0 }]));
    // The corner, as column and row, where the stored top left belongs.
    let corners = [(0, 0), (1, 0), (1, 1), (0, 1), (0, 0), (1, 0), (1, 1), (0, 1)];
    for (orientation, (column, row)) in (1..).zip(corners) {
        let (mut jpeg, mut png) = (Vec::new(), Vec::new());
        let mut encoder = JpegEncoder::new(&mut jpeg);
        encoder.set_exif_metadata(exif(orientation)).unwrap();
        image.write_with_encoder(encoder).unwrap();
        let mut encoder = PngEncoder::new(&mut png);
        encoder.set_exif_metadata(exif(orientation)).unwrap();
        image.write_with_encoder(encoder).unwrap();

        for picture in [jpeg, png].map(|bytes| decode(&bytes).unwrap()) {
            let (width, height) = (picture.width(), picture.height());
            assert_eq!((width, height), if orientation <= 4 { (24, 16) } else { (16, 24) });
            let corner = row * (height - 1) * width + column * (width - 1);
            assert!(picture.rgb()[corner as usize * 3] > 200, "orientation {orientation}");
        }
    }
}

#[test]
fn a_jpeg_may_have_trailing_bytes_and_stray_padding() {
    let bytes = encoded(busy(), ImageFormat::Jpeg);
    let tables = bytes.windows(2).position(|pair| pair == b"\xff\xdb").unwrap();
    let untidy = [&bytes[..tables], b"stray bytes", &bytes[tables..], b"a phone's \xff\xd8 video clip"].concat();
    assert_eq!(decode(&untidy).unwrap(), decode(&bytes).unwrap());
}

#[test]
fn a_huge_image_is_refused_from_its_header() {
    let mut bytes = encoded(busy(), ImageFormat::Jpeg);
    let frame = bytes.windows(2).position(|pair| pair == b"\xff\xc0").unwrap();
    bytes[frame + 5..frame + 9].fill(0xf0);
    assert!(decode(&bytes).unwrap_err().contains("61680 x 61680 pixels is over the limit"));

    let mut bytes = encoded(busy(), ImageFormat::Bmp);
    bytes[18..26].copy_from_slice(&[20_000u32.to_le_bytes(); 2].concat());
    assert!(decode(&bytes).unwrap_err().contains("20000 x 20000 pixels is over the limit"));
}

#[test]
fn what_is_no_image_gets_a_reason() {
    assert!(decode(b"").unwrap_err().contains("empty"));
    assert!(decode(b"<html>Not found</html>").unwrap_err().contains("not a JPEG"));

    let dir = tempfile::tempdir().unwrap();
    let reason = |name: &str| ImageRef { name: name.into(), path: dir.path().join(name) }.read().unwrap_err().reason;
    std::fs::File::create(dir.path().join("huge.jpg")).unwrap().set_len(limits::MAX_IMAGE_BYTES + 1).unwrap();
    assert!(reason("gone.jpg").contains("does not exist"));
    assert!(reason(".").contains("not a regular file"));
    assert!(reason("huge.jpg").contains("limit"));
}

#[test]
fn resizing_matches_pillow() {
    // Pillow's BICUBIC on the same pixels. The sharp edges clip, so the order of the passes shows.
    let grey = [0, 255, 0, 255, 255, 0, 90, 0, 255, 255, 0, 30];
    let expected: [u8; 20] = [0, 209, 133, 52, 255, 160, 103, 63, 69, 93, 255, 126, 62, 46, 0, 255, 255, 131, 0, 33];
    let resized = Picture::from_rgb(4, 3, grey.iter().flat_map(|&value| [value; 3]).collect()).resized(5, 4);
    assert_eq!((resized.width(), resized.height()), (5, 4));
    for (pixel, expected) in resized.rgb().chunks(3).zip(expected) {
        assert!(pixel.iter().all(|value| value.abs_diff(expected) <= 1), "{pixel:?} is not {expected}");
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_file_cut_short_is_refused(format in select(&[ImageFormat::Jpeg, ImageFormat::Png]), cut: Index) {
        let bytes = encoded(busy(), format);
        // The last bytes are checksums and end markers, which hold no pixels.
        let end = cut.index(bytes.len() - 24);
        prop_assert!(decode(&bytes[..end]).is_err());
    }
}
