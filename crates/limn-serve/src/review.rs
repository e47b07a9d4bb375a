//! A person goes through what `limn clean` decided, least certain first, into a new manifest.

use std::path::{self, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::extract::{Path, State};
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router};
use limn::files::read_lines;
use limn::pipeline::{Action, CleanLine};
use limn::{Error, Result};
use limn_data::limits::MAX_TEXT_BYTES;
use limn_data::{ImageReader, ImageRef};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::failure::{Failure, no_such_thing};
use crate::ledger::Ledger;
use crate::pages::{blocking, photo};

#[derive(Clone, Serialize, Deserialize)]
struct Line {
    #[serde(flatten)]
    cleaned: CleanLine,
    reviewed: bool,
}

pub struct Review {
    ledger: Mutex<Ledger<Line>>,
    /// The lines whose images could be read, by their scores' distance from zero.
    order: Vec<usize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Decision {
    /// Null or blank drops the caption.
    caption: Value,
}

type Shared = State<(Arc<Review>, Arc<ImageReader>)>;

impl Review {
    pub fn open(cleaned: &path::Path, out: PathBuf) -> Result<Self> {
        let lines = read_lines::<CleanLine>(cleaned);
        let mut lines =
            lines.map_err(|error| Error::Input(format!("{error}; --review takes the JSON lines of `limn clean`")))?;
        let folder = path::absolute(cleaned).map_err(|error| Error::file(cleaned, error))?.with_file_name("");
        lines.iter_mut().for_each(|line| line.image = folder.join(&line.image).display().to_string());
        let doubt = |index: &usize| lines[*index].score.map_or(f64::MAX, f64::abs);
        let mut order: Vec<usize> = (0..lines.len()).filter(|&index| lines[index].score.is_some()).collect();
        order.sort_by(|a, b| doubt(a).total_cmp(&doubt(b)));
        if order.is_empty() {
            return Err(Error::file(cleaned, "it has no scored captions to review"));
        }
        let fresh = lines.into_iter().map(|cleaned| Line { cleaned, reviewed: false }).collect();
        let continues = |old: &Line, new: &Line| {
            (&old.cleaned.image, &old.cleaned.original) == (&new.cleaned.image, &new.cleaned.original)
        };
        Ok(Self { ledger: Ledger::open(out, fresh, continues)?.into(), order })
    }

    pub fn routes(self, images: Arc<ImageReader>) -> Router {
        Router::new()
            .route(
                "/api/review",
                get(async |State((review, _)): Shared| blocking(move || Ok(Json(review.progress()))).await),
            )
            .route("/api/review/{place}", get(item).put(decide))
            .route("/api/review/{place}/photo", get(image))
            .with_state((Arc::new(self), images))
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger<Line>> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn line(&self, place: usize) -> Result<(usize, Line), Failure> {
        let &index = self.order.get(place).ok_or_else(no_such_thing)?;
        Ok((index, self.ledger().lines()[index].clone()))
    }

    fn progress(&self) -> Value {
        let ledger = self.ledger();
        let done = || self.order.iter().map(|&index| ledger.lines()[index].reviewed);
        let (count, next) = (done().filter(|&done| done).count(), done().position(|done| !done));
        json!({ "total": self.order.len(), "done": count, "next": next, "out": ledger.path.to_string_lossy() })
    }
}

async fn item(State((review, _)): Shared, Path(place): Path<usize>) -> Result<Json<Line>, Failure> {
    blocking(move || Ok(Json(review.line(place)?.1))).await
}

async fn image(State((review, images)): Shared, Path(place): Path<usize>) -> Result<impl IntoResponse, Failure> {
    let name = blocking(move || Ok(review.line(place)?.1.cleaned.image)).await?;
    photo(images, ImageRef { path: name.clone().into(), name }).await
}

async fn decide(
    State((review, _)): Shared,
    Path(place): Path<usize>,
    Json(decision): Json<Decision>,
) -> Result<Json<Value>, Failure> {
    let caption = match decision.caption {
        Value::Null => None,
        Value::String(text) if text.len() <= MAX_TEXT_BYTES => Some(text).filter(|text| !text.trim().is_empty()),
        _ => {
            return Err(Failure::bad_request(format!(
                "`caption` is null, or text of at most {} KiB",
                MAX_TEXT_BYTES >> 10
            )));
        }
    };
    let saved = blocking(move || {
        let (index, Line { cleaned, .. }) = review.line(place)?;
        let action = match &caption {
            None => Action::Drop,
            Some(caption) if *caption == cleaned.original => Action::Keep,
            Some(_) => Action::Replace,
        };
        review.ledger().replace(index, Line { cleaned: CleanLine { action, caption, ..cleaned }, reviewed: true })?;
        Ok(Json(review.progress()))
    });
    saved.await
}
