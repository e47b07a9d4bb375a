use std::fs;

use limn_data::{ContentKey, write_atomic};
use serde_json::json;

#[test]
fn a_key_is_the_start_of_the_blake3_hash_in_hex() {
    let key = ContentKey::of(b"");
    assert_eq!(json!(key), "af1349b9f5f9a1a6a0404dea36dcc949");
    assert_eq!(serde_json::from_value::<ContentKey>(json!(key)).unwrap(), key);
}

#[test]
fn a_key_keeps_leading_zeros_and_refuses_other_strings() {
    let parse = |hex: &str| serde_json::from_value::<ContentKey>(json!(hex));
    let small = format!("{:032}", 7);
    assert_eq!(parse(&small).unwrap().to_string(), small);
    for hex in ["7", &"g".repeat(32), &format!("+{:031}", 7)] {
        assert!(parse(hex).is_err(), "{hex}");
    }
}

#[test]
fn an_atomic_write_replaces_the_file_with_an_ordinary_one() {
    let dir = tempfile::tempdir().unwrap();
    let (path, plain) = (dir.path().join("a"), dir.path().join("b"));
    write_atomic(&path, b"the old content").unwrap();
    write_atomic(&path, b"new").unwrap();
    fs::write(&plain, "").unwrap();
    assert_eq!(fs::read(&path).unwrap(), b"new");
    assert_eq!(fs::metadata(path).unwrap().permissions(), fs::metadata(plain).unwrap().permissions());
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 2);
}
