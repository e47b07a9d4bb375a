//! Trains on a few drawn scenes and captions new ones: `cargo run --release --example first_run`.

use limn::pipeline::{self, Captioner, Desk, Errand, TrainJob};
use limn::{Context, Event, Recipe};
use limn_data::scenes::{self, Counts};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let data = scenes::write(folder.path(), Counts { clean: 200, noisy: 0, unlabelled: 0, val: 40, test: 3 }, 0)?;

    // The library never prints: it tells an observer.
    let observer = Box::new(|event| {
        if let Event::Note(note) = event {
            eprintln!("{note}");
        }
    });
    let context = Context { observer, ..Context::quiet(folder.path().join("cache")) };
    let job = TrainJob {
        clean: vec![data.clean],
        noisy: Vec::new(),
        unlabelled: Vec::new(),
        validation: vec![data.val],
        init: None,
        recipe: Recipe::load("demo", &["train.epochs=15".into()])?,
        out: folder.path().join("run"),
    };
    pipeline::train(&context, &job)?;

    let mut desk = Desk::open(&context, Captioner::open(&job.out, None)?)?;
    let errand = Errand::Caption(desk.captioner().default_request());
    for record in limn_data::Source::open(&data.test, None)? {
        let image = record?.image.read()?;
        let replies = desk.work(&context, &[(&image, &errand)]).remove(0)?;
        println!("{}", serde_json::to_string(&replies[0])?);
    }
    Ok(())
}
