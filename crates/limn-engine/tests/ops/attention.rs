use limn_engine::{Device, Params, Place, Precision, Tape, Visibility};
use proptest::prelude::*;

use crate::support::{add_random, assert_close, devices, random, seeded};

/// Heads, the heads in a group, and their size.
type Shape = (usize, usize, usize);

fn shapes() -> impl Strategy<Value = Shape> {
    (1..3usize, 1..4usize, prop::sample::select(vec![1, 8, 16, 48, 64, 72]))
        .prop_map(|(groups, group, size)| (groups * group, group, size))
}

fn inputs((heads, group, size): Shape, queries: usize, keys: usize) -> [(Vec<f32>, usize); 2] {
    [(queries, heads * size, 1), (keys, 2 * heads / group * size, 2)]
        .map(|(rows, cols, seed)| (random(rows * cols, seed), cols))
}

/// Attention by its definition, where each query sees the listed rows.
fn plain(shape @ (heads, group, size): Shape, keys: usize, seen: &[Vec<usize>]) -> Vec<f32> {
    let ([(q, width), (kv, row)], mut expected) = (inputs(shape, seen.len(), keys), Vec::new());
    for ((query, seen), head) in seen.iter().enumerate().flat_map(|query| (0..heads).map(move |head| (query, head))) {
        let (q, key) = (&q[query * width + head * size..][..size], |key: usize| &kv[key * row + head / group * size..]);
        let score = |at: usize| q.iter().zip(key(at)).map(|(a, b)| a * b).sum::<f32>() / (size as f32).sqrt();
        let odds: Vec<f32> = seen.iter().map(|&at| score(at).exp()).collect();
        let mixed = |col: usize| seen.iter().zip(&odds).map(|(&at, odds)| odds * key(at)[row / 2 + col]).sum::<f32>();
        expected.extend((0..size).map(|col| mixed(col) / odds.iter().sum::<f32>()));
    }
    expected
}

/// In bf16 the probabilities are rounded.
fn tolerance(device: &Device) -> f32 {
    if device.precision() == Precision::F32 { 1e-5 } else { 6e-3 }
}

/// Checks the values on every path, and each path's gradients against those in f32.
fn check(shape: Shape, visibility: &Visibility, seen: &[Vec<usize>]) {
    let keys = visibility.spans.last().unwrap().keys.end;
    let (expected, [(q, width), (kv, row)], mut params) =
        (plain(shape, keys, seen), inputs(shape, seen.len(), keys), Params::default());
    let ids = [add_random(&mut params, seen.len(), width), add_random(&mut params, keys, row)];
    let mut in_f32 = None;
    for device in devices() {
        let tape = Tape::inference(&device, &params);
        let out = tape.attention(&tape.constant(&q, width), &tape.constant(&kv, row), shape.0, visibility, 0.5);
        assert_close(out.values(), &expected, tolerance(&device));

        let tape = Tape::training(&device, &params, 0);
        let out = tape.attention(&tape.param(ids[0]), &tape.param(ids[1]), shape.0, visibility, 0.2);
        tape.squared_error(out, &expected, 0.1);
        let gradients = tape.backward();
        let gradients = ids.map(|id| gradients.get(id).unwrap()).concat();
        assert_close(&gradients, in_f32.get_or_insert(gradients.clone()), tolerance(&device));
    }
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn it_is_a_softmax_over_visible_keys(
        lengths in prop::collection::vec((0..70usize, 0..90usize), 1..4),
        shape in shapes(),
        causal: bool,
    ) {
        let visibility = Visibility { causal, ..Visibility::between(lengths.iter().map(|&(q, extra)| (q, q + extra))) };
        let seen = visibility.spans.iter().flat_map(|span| {
            let unseen = move |row: usize| if causal { span.queries.end - 1 - row } else { 0 };
            span.queries.clone().map(move |row| Vec::from_iter(span.keys.start..span.keys.end - unseen(row)))
        });
        check(shape, &visibility, &seen.collect::<Vec<_>>());
    }

    #[test]
    fn a_branch_sees_the_prefix_and_itself(
        groups in prop::collection::vec((1..40usize, prop::collection::vec(0..20usize, 0..5)), 1..3),
        shape in shapes(),
    ) {
        let mut seen: Vec<Vec<usize>> = Vec::new();
        for (prefix, branches) in &groups {
            let shared = seen.len()..seen.len() + prefix;
            seen.extend(shared.clone().map(|row| Vec::from_iter(shared.start..=row)));
            for length in branches {
                let start = seen.len();
                seen.extend((start..start + length).map(|row| shared.clone().chain(start..=row).collect()));
            }
        }
        check(shape, &Visibility::branching(&groups), &seen);
    }

    #[test]
    fn a_query_reads_its_listed_rows_of_any_source(
        seen in prop::collection::vec(prop::collection::vec(0..12usize, 1..40), 1..20),
        shape in shapes(),
    ) {
        let ([(q, width), (kv, row)], params) = (inputs(shape, seen.len(), 12), Params::default());
        let place = |&at: &usize| Place { source: at as u32 / 4, row: at as u32 % 4 };
        let places: Vec<Vec<Place>> = seen.iter().map(|rows| rows.iter().map(place).collect()).collect();
        for device in devices() {
            let tape = Tape::inference(&device, &params);
            let sources: Vec<_> = kv.chunks(4 * row).map(|rows| tape.constant(rows, row)).collect();
            let out = tape.detached_attention_to(&tape.constant(&q, width), &sources, shape.0, &places);
            assert_close(out.values(), &plain(shape, 12, &seen), 1e-5);
        }
    }
}
