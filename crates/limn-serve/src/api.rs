//! Captions, answers and scores for an image in the request's body.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{Query, Request};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::routing::{get, post};
use axum::{Json, Router};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use limn::pipeline::{self, Captioner, Errand, Wishes};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::failure::Failure;
use crate::queue::Queue;

const MOST_BODY_BYTES: usize = 20 << 20;
/// A slow sender would otherwise keep its place in the queue for ever.
const BODY_TIME: Duration = Duration::from_secs(30);
/// Of `n`, `beam` and `top_k`: one request must not hold up the others for long.
const MOST_TEXTS: usize = 32;

struct Api {
    queue: Queue,
    usual: pipeline::Request,
}

/// In the query, or in a JSON body.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Keys {
    image: Option<String>,
    question: Option<String>,
    caption: Option<String>,
    style: Option<String>,
    n: Option<usize>,
    beam: Option<usize>,
    top_k: Option<usize>,
    seed: Option<u64>,
}

/// From the model's usual request, and the client's keys.
type ErrandOf = fn(&pipeline::Request, Keys) -> Errand;

pub fn routes(captioner: &Captioner, queue: Queue) -> Router {
    let (styles, answers) = (captioner.styles(), captioner.answers_questions());
    let health = json!({ "status": "ok", "stage": captioner.stage(), "styles": styles, "answers_questions": answers });
    let api = Arc::new(Api { queue, usual: captioner.default_request() });
    let errands: [(&str, ErrandOf); 3] = [
        ("/api/caption", |usual, Keys { style, n, beam, top_k, seed, .. }| {
            Errand::Caption(usual.clone().with(Wishes { style, count: n, beam, top_k, seed, region_mask: None }))
        }),
        ("/api/ask", |_, keys| Errand::Ask(keys.question.unwrap_or_default())),
        ("/api/score", |_, keys| Errand::Score(keys.caption.unwrap_or_default())),
    ];
    errands.into_iter().fold(Router::new().route("/health", get(async || Json(health))), |routes, (path, errand_of)| {
        let api = api.clone();
        routes.route(path, post(async move |request: Request| handle(&api, errand_of, request).await))
    })
}

async fn handle(api: &Api, errand_of: ErrandOf, request: Request) -> Result<Json<Value>, Failure> {
    let (head, body) = request.into_parts();
    let place = api.queue.reserve();
    let body = timeout(BODY_TIME, read(body, place.is_ok())).await;
    let body = body.map_err(|_| Failure(StatusCode::REQUEST_TIMEOUT, "the body took too long to arrive".into()))??;
    let place = place?;
    let is_json = head.headers.get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"application/json"));
    let (keys, image) = if is_json {
        let mut keys: Keys = serde_json::from_slice(&body).map_err(Failure::bad_request)?;
        let image = keys.image.take().and_then(|image| STANDARD.decode(image).ok());
        (keys, image.ok_or_else(|| Failure::bad_request("`image` must be the image's bytes in base64"))?.into())
    } else {
        (Query::try_from_uri(&head.uri).map_err(Failure::bad_request)?.0, body)
    };
    if [keys.n, keys.beam, keys.top_k].into_iter().any(|count| count > Some(MOST_TEXTS)) {
        return Err(Failure::bad_request(format!("n, beam and top_k are at most {MOST_TEXTS}")));
    }
    let errand = errand_of(&api.usual, keys);
    let is_caption = matches!(errand, Errand::Caption(_));
    let replies = api.queue.submit(place, image, errand).await?;
    // By way of text, so that an f32 keeps its few digits.
    let replies =
        serde_json::to_string(&replies).and_then(|text| serde_json::from_str::<Value>(&text)).map_err(Failure::ours)?;
    let mut first = replies[0].clone();
    if is_caption {
        first["captions"] = replies;
    }
    Ok(Json(first))
}

/// A body that is refused is still read to its end, and dropped: a client that is cut off as it sends sees no status.
async fn read(mut body: Body, keep: bool) -> Result<Bytes, Failure> {
    let too_large =
        || Failure(StatusCode::PAYLOAD_TOO_LARGE, format!("the body is over {} MiB", MOST_BODY_BYTES >> 20));
    if body.size_hint().lower() > 16 * MOST_BODY_BYTES as u64 {
        return Err(too_large());
    }
    let (mut kept, mut length) = (Vec::new(), 0);
    while let Some(frame) = std::future::poll_fn(|waker| std::pin::Pin::new(&mut body).poll_frame(waker)).await {
        let part = frame.map_err(Failure::bad_request)?.into_data().unwrap_or_default();
        length += part.len();
        kept.extend_from_slice(if keep && length <= MOST_BODY_BYTES { &part } else { &[] });
    }
    if length > MOST_BODY_BYTES { Err(too_large()) } else { Ok(kept.into()) }
}
