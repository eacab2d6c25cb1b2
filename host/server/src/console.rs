//! The console's files, which the binary carries.

use axum::http::{StatusCode, Uri, header};
use axum::response::IntoResponse;
use include_dir::{Dir, include_dir};

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/console");

pub async fn file(uri: Uri) -> Result<impl IntoResponse, StatusCode> {
    let name = uri.path().strip_prefix("/console/").unwrap_or("index.html");
    let kind = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => return Err(StatusCode::NOT_FOUND),
    };
    let file = FILES.get_file(name).ok_or(StatusCode::NOT_FOUND)?;
    Ok(([(header::CONTENT_TYPE, kind)], file.contents()))
}
