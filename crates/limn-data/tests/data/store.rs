use std::ops::Range;
use std::path::PathBuf;
use std::{fs, thread};

use limn_data::{ContentKey, Error, FeatureStore};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use tempfile::{TempDir, tempdir};

fn open(dir: &TempDir) -> FeatureStore {
    FeatureStore::open(dir.path(), "maker/model", 3).unwrap()
}

fn file(dir: &TempDir, name: &str) -> PathBuf {
    fs::read_dir(dir.path()).unwrap().next().unwrap().unwrap().path().join(name)
}

fn key(number: u8) -> ContentKey {
    ContentKey::of(&[number])
}

fn values(number: u8) -> [f32; 3] {
    [f32::from(number), -0.5, 65504.0]
}

fn append(store: &mut FeatureStore, numbers: Range<u8>) {
    let items: Vec<_> = numbers.map(|number| (key(number), values(number))).collect();
    store.append(&items.iter().map(|(key, values)| (*key, &values[..])).collect::<Vec<_>>()).unwrap();
}

/// Which of `numbers` are absent, having checked the values of the rest.
fn absent(store: &FeatureStore, numbers: Range<u8>) -> Vec<u8> {
    let is_absent = |&number: &u8| {
        let mut out = [0.0; 3];
        let found = store.read(key(number), &mut out).ok().map(|()| out);
        assert_eq!(found, store.contains(key(number)).then(|| values(number)));
        found.is_none()
    };
    numbers.filter(is_absent).collect()
}

#[test]
fn items_are_readable_at_once_and_after_reopening() {
    let dir = tempdir().unwrap();
    let mut store = open(&dir);
    assert!(store.is_empty());
    append(&mut store, 0..2);
    append(&mut store, 1..4);
    for store in [store, open(&dir)] {
        assert_eq!((store.len(), absent(&store, 0..5)), (4, vec![4]));
    }
    assert!(FeatureStore::open(dir.path(), "maker model", 3).unwrap().is_empty());
}

#[test]
fn the_later_entry_wins() {
    let dir = tempdir().unwrap();
    let mut store = open(&dir);
    store.append(&[(key(0), &[9.0; 3])]).unwrap();
    append(&mut store, 0..1);
    assert!(absent(&store, 0..1).is_empty() && absent(&open(&dir), 0..1).is_empty());
}

#[test]
fn one_unstorable_value_stops_the_whole_batch() {
    let dir = tempdir().unwrap();
    let mut store = open(&dir);
    for bad in [f32::NAN, f32::INFINITY, -70_000.0] {
        let result = store.append(&[(key(0), &values(0)), (key(1), &[0.0, bad, 0.0])]);
        assert!(matches!(result, Err(Error::UnstorableValue { key: culprit, .. }) if culprit == key(1)));
    }
    assert!(open(&dir).is_empty());
}

#[test]
fn a_header_that_does_not_fit_is_refused() {
    let dir = tempdir().unwrap();
    open(&dir);
    let refusal = |size| FeatureStore::open(dir.path(), "maker/model", size).unwrap_err().to_string();
    assert!(refusal(4).contains("it holds 3 values an item"));
    for (header, problem) in [(r#"{"version": 2}"#, "format 2, newer"), ("{", "header.json is damaged")] {
        fs::write(file(&dir, "header.json"), header).unwrap();
        assert!(refusal(3).contains(problem), "{header}");
    }
}

#[test]
fn writers_at_the_same_time_lose_nothing() {
    let dir = tempdir().unwrap();
    // Each store opens its own files, so they contend for the lock just as processes do.
    thread::scope(|scope| {
        for start in [0, 50, 100, 150] {
            let dir = &dir;
            scope.spawn(move || {
                let mut store = open(dir);
                (start..start + 50).for_each(|number| append(&mut store, number..number + 1));
            });
        }
    });
    assert!(absent(&open(&dir), 0..200).is_empty());
}

/// Spoils one file of a store of four items, then checks that just the expected items are lost and can be put back.
fn check_recovery(name: &str, spoil: impl FnOnce(&mut Vec<u8>) -> Range<usize>) {
    let dir = tempdir().unwrap();
    append(&mut open(&dir), 0..4);
    let mut bytes = fs::read(file(&dir, name)).unwrap();
    let lost: Vec<_> = spoil(&mut bytes).map(|number| number as u8).collect();
    fs::write(file(&dir, name), bytes).unwrap();

    let mut store = open(&dir);
    assert_eq!(absent(&store, 0..4), lost);
    append(&mut store, 4..8);
    assert_eq!(absent(&open(&dir), 0..8), lost);
    lost.iter().for_each(|&number| append(&mut store, number..number + 1));
    assert!(absent(&store, 0..8).is_empty() && absent(&open(&dir), 0..8).is_empty());
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_cut_loses_only_what_follows(name in select(&["index.bin", "values.f16"]), at: Index) {
        check_recovery(name, |bytes| {
            let (item_bytes, at) = (bytes.len() / 4, at.index(bytes.len()));
            bytes.truncate(at);
            at / item_bytes..4
        });
    }

    #[test]
    fn a_flipped_bit_loses_one_item(name in select(&["index.bin", "values.f16"]), at: Index, bit in 0..8u8) {
        check_recovery(name, |bytes| {
            let (item_bytes, at) = (bytes.len() / 4, at.index(bytes.len()));
            bytes[at] ^= 1u8 << bit;
            at / item_bytes..at / item_bytes + 1
        });
    }
}
