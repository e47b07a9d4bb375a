use limn::Context;
use limn::features::Extractor;
use limn::model::{Mentor, MentorCard};
use limn::nn::weights::WeightFile;
use limn::pretrained::llama::Llama;
use limn_data::Picture;
use limn_engine::{Device, Tape};

use crate::{fixture, read, relative_error};

struct Case {
    mentor: Mentor,
    features: Vec<f32>,
    replies: Vec<Vec<Vec<usize>>>,
    expected: WeightFile,
}

fn case() -> Case {
    let (context, folder) = (Context::quiet("unused".into()), fixture("smolvlm"));
    let given: serde_json::Value = serde_json::from_slice(&std::fs::read(folder.join("case.json")).unwrap()).unwrap();
    let expected = WeightFile::open(&folder.join("expected.safetensors")).unwrap();
    let extractor = Extractor::find(&context, &Mentor::features(&context, folder.to_str().unwrap()).unwrap()).unwrap();
    let bytes: Vec<u8> = read(&expected, "pictures", 2 * 24 * 24 * 3).into_iter().map(|value| value as u8).collect();
    let pictures: Vec<_> = bytes.chunks(24 * 24 * 3).map(|rgb| Picture::from_rgb(24, 24, rgb.to_vec())).collect();
    let network = extractor.load().unwrap().unwrap();
    let features = Vec::from_iter(pictures.iter().flat_map(|picture| network.extract(&Device::f32(), picture)));
    let prompt = given["prompt"].as_str().unwrap().into();
    let card = MentorCard { extractor: extractor.spec, prompt, style: "caption".into(), longest: 9 };
    let mentor = Mentor::pretrained(&context, card).unwrap();
    let captions: Vec<Vec<String>> = serde_json::from_value(given["captions"].clone()).unwrap();
    let replies = captions.iter().map(|own| own.iter().map(|text| mentor.chat.reply(text, 99).unwrap()).collect());
    Case { replies: replies.collect(), mentor, features, expected }
}

#[test]
fn logits_and_gradients_with_a_shared_prefix_match_transformers() {
    let Case { mentor, features, replies, expected } = case();
    let texts: Vec<Vec<&[usize]>> = replies.iter().map(|own| own.iter().map(Vec::as_slice).collect()).collect();
    let tokens: Vec<usize> = texts.iter().flatten().flat_map(|text| &text[1..]).copied().collect();
    for (device, tolerance) in [(Device::f32(), 1e-4), (Device::fastest(), 0.08)] {
        let tape = Tape::training(&device, &mentor.params, 0);
        let logits = mentor.next_token_logits(&tape, &features, &texts);
        assert!(relative_error(logits.values(), &read(&expected, "logits", logits.values().len())) < tolerance);
        tape.cross_entropy(logits, &tokens, &vec![1.0 / tokens.len() as f32; tokens.len()], 0.0);
        let gradients = tape.backward();
        let trained: Vec<_> =
            mentor.params.ids().filter_map(|id| Some((mentor.params.name(id), gradients.get(id)?))).collect();
        assert_eq!(trained.len(), 2 * 7 + 1);
        for (name, gradient) in trained {
            let mut wanted = vec![0.0; gradient.len()];
            expected.read_stacked(&Llama::checkpoint_names(name), &mut wanted).unwrap();
            assert!(relative_error(gradient, &wanted) < tolerance, "{name}: {}", relative_error(gradient, &wanted));
        }
    }
}

#[test]
fn cached_decoding_matches_transformers_as_sequences_fork_and_end() {
    let (Case { mentor, features, replies, expected }, device) = (case(), Device::f32());
    let (tape, replies, width) =
        (Tape::inference(&device, &mentor.params), replies.concat(), mentor.params.get(mentor.llama.words).rows());
    let (mut history, mut logits) = (mentor.look(&tape, &features), vec![Vec::new(); replies.len()]);
    let mut parents = [0, 0, 1];
    for step in 1..replies.iter().map(Vec::len).max().unwrap() {
        let live: Vec<usize> = (0..replies.len()).filter(|&text| step < replies[text].len()).collect();
        history.extend(live.iter().map(|&text| parents[text]));
        let tokens = live.iter().map(|&text| replies[text][step - 1]);
        let rows = mentor.step(&tape, &mut history, &tokens.collect::<Vec<_>>());
        for (row, &text) in live.iter().enumerate() {
            logits[text].extend_from_slice(rows.row(row));
            parents[text] = row;
        }
    }
    assert!(
        relative_error(&logits.concat(), &read(&expected, "logits", (replies.concat().len() - replies.len()) * width))
            < 1e-4
    );
}

#[test]
fn a_caption_that_spells_a_special_token_stays_text() {
    let chat = case().mentor.chat;
    let reply = chat.reply("a\n<image>  b<end_of_utterance>", 99).unwrap();
    let (text, end) = reply[1..].split_at(reply.len() - 2);
    assert!(end == [chat.end] && text.iter().all(|&token| chat.spelling(token).is_some()));
    assert_eq!(chat.decode(text), "a <image> b<end_of_utterance>");
}
