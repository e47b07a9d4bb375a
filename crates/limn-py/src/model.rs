//! One stage of a run.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use limn::pipeline::{Captioner, Desk, Errand, Journal, Reply, Request, Wishes};
use limn::{Context, Error, Result};
use limn_data::ImageRef;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::session::{Options, Session, collect};

/// Images whose bytes are held at once.
const IMAGES_AT_ONCE: usize = 256;

#[pyclass(frozen, module = "limn._native")]
pub struct Model {
    session: Session,
    pub captioner: Captioner,
    /// Opened by the first call that needs the extractor to stay in memory.
    desk: Mutex<Option<Desk>>,
}

#[derive(FromPyObject)]
enum Image {
    Bytes(PyBackedBytes),
    Path(PathBuf),
}

/// A `dict` with these keys.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Writing {
    style: Option<String>,
    n: usize,
    beam: Option<usize>,
    top_k: Option<usize>,
    region_mask: Option<f64>,
    seed: Option<u64>,
}

#[pymethods]
impl Model {
    #[new]
    fn new(py: Python, run: PathBuf, stage: Option<&str>, extractor: Option<&str>, options: Options) -> PyResult<Self> {
        let session = Session::new(options)?;
        let captioner = session.run(py, |_| Ok(Captioner::open(&run, stage)?.with_extractor(extractor)))?;
        Ok(Self { session, captioner, desk: None.into() })
    }

    fn describe(&self, py: Python) -> PyResult<String> {
        self.session
            .run_to_json(py, |_| Ok((self.captioner.stage(), self.captioner.styles(), self.captioner.run.summary())))
    }

    fn caption(&self, py: Python, images: Vec<Image>, writing: Writing) -> PyResult<String> {
        let errands = vec![Errand::Caption(self.request(writing)); images.len()];
        self.session.run_to_json(py, |context| self.work(context, &images, &errands))
    }

    fn ask(&self, py: Python, images: Vec<Image>, questions: Vec<String>) -> PyResult<String> {
        self.session.run_to_json(py, |context| {
            self.work(context, &images, &Vec::from_iter(questions.into_iter().map(Errand::Ask)))
        })
    }

    fn score(&self, py: Python, images: Vec<Image>, captions: Vec<String>) -> PyResult<String> {
        self.session.run_to_json(py, |context| {
            self.work(context, &images, &Vec::from_iter(captions.into_iter().map(Errand::Score)))
        })
    }

    fn caption_sources(&self, py: Python, sources: Vec<PathBuf>, writing: Writing) -> PyResult<String> {
        let request = self.request(writing);
        self.session.run_to_json(py, |context| {
            collect(|each| self.captioner.caption(context, &sources, &request, &mut Journal::default(), each))
        })
    }

    fn ask_sources(&self, py: Python, sources: Vec<PathBuf>, question: Option<&str>) -> PyResult<String> {
        self.session.run_to_json(py, |context| {
            collect(|each| self.captioner.ask(context, &sources, question, &mut Journal::default(), each))
        })
    }

    #[staticmethod]
    fn is_image(path: PathBuf) -> bool {
        limn_data::is_image_file(&path)
    }
}

impl Model {
    fn request(&self, Writing { style, n, beam, top_k, region_mask, seed }: Writing) -> Request {
        self.captioner.default_request().with(Wishes { style, count: Some(n), beam, top_k, region_mask, seed })
    }

    /// Each image's replies. The first image that fails is the error.
    fn work(&self, context: &Context, images: &[Image], errands: &[Errand]) -> Result<Vec<Vec<Reply>>> {
        // An interrupted call leaves the desk as good as before.
        let mut desk = self.desk.lock().unwrap_or_else(PoisonError::into_inner);
        let desk = match &mut *desk {
            Some(desk) => desk,
            empty => empty.insert(Desk::open(context, self.captioner.clone())?),
        };
        let mut replies = Vec::new();
        for (images, errands) in images.chunks(IMAGES_AT_ONCE).zip(errands.chunks(IMAGES_AT_ONCE)) {
            let bytes = images.iter().map(|image| image.read(context)).collect::<Result<Vec<_>>>()?;
            let orders: Vec<_> = bytes.iter().map(Vec::as_slice).zip(errands).collect();
            for (image, result) in images.iter().zip(desk.work(context, &orders)) {
                replies.push(result.map_err(|error| match (error, image) {
                    (Error::Input(reason), Image::Path(path)) => Error::Input(format!("{}: {reason}", path.display())),
                    (Error::Input(reason), Image::Bytes(_)) => {
                        Error::Input(format!("image {}: {reason}", replies.len()))
                    }
                    (other, _) => other,
                })?);
            }
        }
        Ok(replies)
    }
}

impl Image {
    fn read(&self, context: &Context) -> Result<Vec<u8>> {
        match self {
            Self::Bytes(bytes) => Ok(bytes.to_vec()),
            Self::Path(path) => {
                let image = ImageRef { name: path.display().to_string(), path: path.clone() };
                context.images.read(&image).map_err(|rejection| Error::file(path, rejection.reason))
            }
        }
    }
}
