//! The pages, which are fixed files, and the photos on them.

use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;
use limn_data::{ImageReader, ImageRef};

use crate::failure::Failure;

const PHOTO_PIXELS: u32 = 900;
const FRAME: &str = include_str!("../pages/frame.html");

pub fn routes() -> Router {
    let page = |name: &str, content: &str| ("text/html", FRAME.replace("{page}", name).replace("{content}", content));
    let script = |text: &str| ("text/javascript", text.to_owned());
    let files = [
        ("/", page("try", include_str!("../pages/try.html"))),
        ("/review", page("review", include_str!("../pages/review.html"))),
        ("/rate", page("rate", include_str!("../pages/rate.html"))),
        ("/try.js", script(include_str!("../pages/try.js"))),
        ("/review.js", script(include_str!("../pages/review.js"))),
        ("/rate.js", script(include_str!("../pages/rate.js"))),
        ("/shared.js", script(include_str!("../pages/shared.js"))),
        ("/style.css", ("text/css", [limn::pipeline::STYLE, include_str!("../pages/style.css")].concat())),
    ];
    files.into_iter().fold(Router::new(), |routes, (path, (kind, text))| {
        routes.route(path, get(async move || ([(CONTENT_TYPE, format!("{kind}; charset=utf-8"))], text)))
    })
}

/// The pixels, encoded afresh: whatever file a manifest names, nothing but a picture leaves the machine.
pub async fn photo(images: Arc<ImageReader>, image: ImageRef) -> Result<impl IntoResponse, Failure> {
    let jpeg = blocking(move || {
        let picture =
            images.read(&image).map_err(|rejection| rejection.reason).and_then(|bytes| limn_data::decode(&bytes));
        picture.map(|picture| picture.small_jpeg(PHOTO_PIXELS)).map_err(|reason| Failure(StatusCode::NOT_FOUND, reason))
    });
    Ok(([(CONTENT_TYPE, "image/jpeg")], jpeg.await?))
}

/// Work on files and pixels, away from the thread that serves connections.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Failure> + Send + 'static,
) -> Result<T, Failure> {
    tokio::task::spawn_blocking(work).await.map_err(Failure::ours)?
}
