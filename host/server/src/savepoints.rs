//! The routes by which a caller fetches a savepoint. The host writes none of it anywhere, so a request can name no
//! path or bucket for it to use.

use crate::answers::{Answer, Live, blocking};
use crate::api::Api;
use crate::rejection::Rejection;
use crate::takings::Lent;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::time::{Duration, Instant};
use wasmill_runtime::{Error, Piece, Result};

/// It answers this often, even with no chunk.
const ANSWER_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize, schemars::JsonSchema)]
pub struct Begun {
    pub id: String,
}

pub async fn begin(State(api): State<Arc<Api>>, Live(job): Live) -> Answer<Begun> {
    blocking(move || {
        let random = getrandom::u64().map_err(|error| Error::retry(error.to_string()))?;
        let id = format!("{random:016x}");
        api.takings.add(id.clone(), &job)?;
        Ok(Begun { id })
    })
    .await
}

fn borrow(api: &Api, id: &str) -> Result<Lent, Rejection> {
    api.takings.borrow(id).ok_or_else(|| {
        let why = "this host is taking no such savepoint; if it has restarted, take it again";
        Rejection(StatusCode::NOT_FOUND, why.into())
    })
}

pub async fn next(State(api): State<Arc<Api>>, Path(id): Path<String>) -> Answer<Piece> {
    blocking(move || {
        let mut lent = borrow(&api, &id)?;
        let piece = next_piece(&mut lent);
        let goes_on = piece.as_ref().is_ok_and(|piece| piece.manifest.is_none());
        api.takings.give_back(id, goes_on.then_some(lent));
        Ok(piece?)
    })
    .await
}

/// No worker is left waiting for the caller's next request.
fn next_piece(Lent { job, taking }: &mut Lent) -> Result<Piece> {
    let reopened =
        || Error::refused("the job has been opened again meanwhile; take the savepoint again");
    let (job, began) = (job.upgrade().ok_or_else(reopened)?, Instant::now());
    loop {
        std::thread::sleep(taking.rest(&job));
        let piece = taking.step(&job)?;
        let has_news = !piece.chunks.is_empty() || piece.manifest.is_some();
        if has_news || (began.elapsed() > ANSWER_INTERVAL && !taking.is_holding()) {
            return Ok(piece);
        }
    }
}

pub async fn abandon(State(api): State<Arc<Api>>, Path(id): Path<String>) -> Answer<Begun> {
    blocking(move || {
        let Lent { job, mut taking } = borrow(&api, &id)?;
        job.upgrade().inspect(|job| taking.abandon(job));
        api.takings.give_back(id.clone(), None);
        Ok(Begun { id })
    })
    .await
}
