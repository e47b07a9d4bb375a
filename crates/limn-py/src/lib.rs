//! The native half of the Python package. Results cross as JSON text, with the keys of the command line's.

mod model;
mod session;

use std::path::PathBuf;

use limn::Recipe;
use limn::pipeline::{self, Basis, Journal, TrainJob};
use pyo3::prelude::*;

use self::model::Model;
use self::session::{Options, Session, collect};

/// A `dict` with these keys.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Training {
    clean: Vec<PathBuf>,
    noisy: Vec<PathBuf>,
    unlabelled: Vec<PathBuf>,
    val: Vec<PathBuf>,
    init: Option<PathBuf>,
    recipe: String,
    settings: Vec<String>,
    out: PathBuf,
}

#[pyfunction]
fn train(py: Python, training: Training, options: Options) -> PyResult<()> {
    let Training { clean, noisy, unlabelled, val, init, recipe, settings, out } = training;
    Session::new(options)?.run(py, |context| {
        let recipe = Recipe::load(&recipe, &settings)?;
        pipeline::train(context, &TrainJob { clean, noisy, unlabelled, validation: val, init, recipe, out }).map(drop)
    })
}

#[pyfunction]
fn clean(
    py: Python,
    source: PathBuf,
    model: Option<&Model>,
    extractor: Option<&str>,
    threshold: f64,
    options: Options,
) -> PyResult<String> {
    let basis = model.map_or(Basis::Siglip(extractor), |model| Basis::Run(&model.captioner));
    Session::new(options)?.run_to_json(py, |context| {
        collect(|each| pipeline::clean(context, &source, basis, threshold, &mut Journal::default(), each).map(drop))
    })
}

#[pyfunction]
fn score(py: Python, predictions: PathBuf, refs: Vec<PathBuf>, options: Options) -> PyResult<String> {
    Session::new(options)?.run_to_json(py, |context| pipeline::score(context, &predictions, &refs))
}

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Model>()?;
    module.add_function(wrap_pyfunction!(train, module)?)?;
    module.add_function(wrap_pyfunction!(clean, module)?)?;
    module.add_function(wrap_pyfunction!(score, module)?)?;
    module.add("__version__", env!("CARGO_PKG_VERSION"))
}
