//! A request that fails, as its caller is told.

use crate::bodies::Problem;
use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use wasmill_runtime::{Error, ErrorKind};

pub struct Rejection(pub StatusCode, pub String);

impl IntoResponse for Rejection {
    fn into_response(self) -> Response {
        let mut response = (self.0, Json(Problem { error: self.1 })).into_response();
        let hint = match self.0 {
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
            StatusCode::TOO_MANY_REQUESTS => Some((header::RETRY_AFTER, "1")),
            _ => None,
        };
        response
            .headers_mut()
            .extend(hint.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}

impl From<Error> for Rejection {
    fn from(error: Error) -> Rejection {
        let status = match error.kind {
            ErrorKind::Retry | ErrorKind::Restart => StatusCode::SERVICE_UNAVAILABLE,
            ErrorKind::Refused | ErrorKind::Invalid => StatusCode::UNPROCESSABLE_ENTITY,
            ErrorKind::Postponed => StatusCode::CONFLICT,
            ErrorKind::Damaged => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Rejection(status, error.message)
    }
}
