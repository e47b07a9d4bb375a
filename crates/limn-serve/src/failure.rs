//! An error as its client sees it: a status, and `{"error": "..."}`.

use axum::Json;
use axum::http::StatusCode;
use axum::http::header::RETRY_AFTER;
use axum::response::{IntoResponse, Response};
use limn::Error;
use serde_json::json;

pub struct Failure(pub StatusCode, pub String);

impl Failure {
    pub fn bad_request(problem: impl ToString) -> Self {
        Self(StatusCode::BAD_REQUEST, problem.to_string())
    }

    pub fn ours(problem: impl ToString) -> Self {
        Self(StatusCode::INTERNAL_SERVER_ERROR, problem.to_string())
    }
}

pub fn no_such_thing() -> Failure {
    Failure(StatusCode::NOT_FOUND, "this server has no such page or item".into())
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Usage(problem) => Self::bad_request(problem),
            Error::Input(problem) => Self(StatusCode::UNPROCESSABLE_ENTITY, problem),
            other => Self::ours(other),
        }
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let retry = (self.0 == StatusCode::TOO_MANY_REQUESTS).then_some([(RETRY_AFTER, "1")]);
        (self.0, retry, Json(json!({ "error": self.1 }))).into_response()
    }
}
