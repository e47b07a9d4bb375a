//! A person rates two models' captions from 1 to 5, without knowing whose each is (Dognin et al., figure 3).

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::extract::{Path, State};
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router};
use limn::{Context, Error, Result};
use limn_data::{ContentKey, ImageReader, ImageRef, Source, split};
use limn_metrics::paired_bootstrap;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::failure::{Failure, no_such_thing};
use crate::ledger::Ledger;
use crate::pages::{blocking, photo};

const SCALE: std::ops::RangeInclusive<u8> = 1..=5;

/// Each pair is in the order in which the two sources were given.
#[derive(Clone, Serialize, Deserialize)]
struct Line {
    image: String,
    captions: [String; 2],
    ratings: Option<[u8; 2]>,
}

impl Line {
    fn hash(&self) -> ContentKey {
        ContentKey::of(format!("{} {:?}", self.image, self.captions).as_bytes())
    }

    /// From the sources' order to the page's, or back.
    fn turned<T>(&self, [first, second]: [T; 2]) -> [T; 2] {
        if self.hash().as_bytes()[15].is_multiple_of(2) { [first, second] } else { [second, first] }
    }
}

pub struct Rating {
    ledger: Mutex<Ledger<Line>>,
    names: [String; 2],
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Given {
    ratings: [u8; 2],
}

type Shared = State<(Arc<Rating>, Arc<ImageReader>)>;

impl Rating {
    pub fn open(context: &Context, sources: &[PathBuf; 2], out: PathBuf) -> Result<Self> {
        let first_captions = |path: &PathBuf| {
            let mut captions = HashMap::new();
            for record in Source::open_split(path, &context.reading, split::TEST)? {
                let record = record.map_err(|rejection| Error::Input(rejection.to_string()))?;
                if let Some(text) = record.texts.into_iter().next() {
                    captions.entry(record.image.path.canonicalize().unwrap_or(record.image.path)).or_insert(text.text);
                }
            }
            Result::<_>::Ok(captions)
        };
        let (first, mut second) = (first_captions(&sources[0])?, first_captions(&sources[1])?);
        let shared = first.into_iter().filter_map(|(image, own)| {
            Some(Line { captions: [own, second.remove(&image)?], image: image.display().to_string(), ratings: None })
        });
        let mut fresh: Vec<Line> = shared.collect();
        if fresh.is_empty() {
            return Err(Error::Input("the two sources of --rate have captions for no image in common".into()));
        }
        // In no order at all, so that the first few are a fair sample.
        fresh.sort_by_cached_key(Line::hash);
        let shared = sources[0]
            .parent()
            .iter()
            .flat_map(|folder| folder.iter())
            .zip(&sources[1])
            .take_while(|(a, b)| a == b)
            .count();
        let names = sources.each_ref().map(|path| PathBuf::from_iter(path.iter().skip(shared)).display().to_string());
        let ledger = Ledger::open(out, fresh, |old, new| old.hash() == new.hash())?.into();
        Ok(Self { ledger, names })
    }

    pub fn routes(self, images: Arc<ImageReader>) -> Router {
        Router::new()
            .route(
                "/api/rate",
                get(async |State((rating, _)): Shared| blocking(move || Ok(Json(rating.progress()))).await),
            )
            .route(
                "/api/rate/summary",
                get(async |State((rating, _)): Shared| blocking(move || Ok(Json(rating.summary()))).await),
            )
            .route("/api/rate/{place}", get(item).put(rate))
            .route("/api/rate/{place}/photo", get(image))
            .with_state((Arc::new(self), images))
    }

    fn ledger(&self) -> MutexGuard<'_, Ledger<Line>> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn line(&self, place: usize) -> Result<Line, Failure> {
        self.ledger().lines().get(place).cloned().ok_or_else(no_such_thing)
    }

    fn progress(&self) -> Value {
        let ledger = self.ledger();
        let done = || ledger.lines().iter().map(|line| line.ratings.is_some());
        let (count, next) = (done().filter(|&done| done).count(), done().position(|done| !done));
        json!({ "total": done().len(), "done": count, "next": next, "out": ledger.path.to_string_lossy() })
    }

    fn summary(&self) -> Value {
        let rated: Vec<[u8; 2]> = self.ledger().lines().iter().filter_map(|line| line.ratings).collect();
        let ratings = [0, 1].map(|model| Vec::from_iter(rated.iter().map(|pair| f64::from(pair[model]))));
        let models = self.names.iter().zip(&ratings).map(|(name, own)| {
            let counts =
                Vec::from_iter(SCALE.map(|rating| own.iter().filter(|&&given| given == f64::from(rating)).count()));
            json!({ "name": name, "counts": counts, "mean": own.iter().sum::<f64>() / own.len() as f64 })
        });
        json!({ "count": rated.len(), "models": Vec::from_iter(models), "gain": paired_bootstrap(&ratings[0], &ratings[1], 0) })
    }
}

async fn item(State((rating, _)): Shared, Path(place): Path<usize>) -> Result<Json<Value>, Failure> {
    let line = blocking(move || rating.line(place)).await?;
    Ok(Json(
        json!({ "captions": line.turned(line.captions.clone()), "ratings": line.ratings.map(|ratings| line.turned(ratings)) }),
    ))
}

async fn image(State((rating, images)): Shared, Path(place): Path<usize>) -> Result<impl IntoResponse, Failure> {
    let name = blocking(move || rating.line(place)).await?.image;
    photo(images, ImageRef { path: name.clone().into(), name }).await
}

async fn rate(
    State((rating, _)): Shared,
    Path(place): Path<usize>,
    Json(given): Json<Given>,
) -> Result<Json<Value>, Failure> {
    if !given.ratings.iter().all(|rating| SCALE.contains(rating)) {
        return Err(Failure::bad_request("a rating is from 1 to 5"));
    }
    let saved = blocking(move || {
        let line = rating.line(place)?;
        rating.ledger().replace(place, Line { ratings: Some(line.turned(given.ratings)), ..line })?;
        Ok(Json(rating.progress()))
    });
    saved.await
}
