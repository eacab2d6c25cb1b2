//! The route that reads a step's state.

use crate::answers::{Answer, Live, blocking, from_base64, step_named};
use crate::api::Api;
use crate::bodies::Row;
use crate::rejection::Rejection;
use crate::{RowsPage, RowsRequest};
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::value::RawValue;
use std::sync::Arc;
use std::time::{Duration, Instant};
use wasmill_engine::{Keys, Selection, StoredRow, View, views_of};
use wasmill_formats::{Datum, Kind, write_json};
use wasmill_runtime::{Error, ErrorKind};

const PAGE_ROWS_MAX: usize = 1000;
/// So many rows cost about as much as another query.
pub const ROWS_PER_QUERY: usize = 50;
/// Enough for a rebalance, and not for a restore.
const MOVE_WAIT_MAX: Duration = Duration::from_secs(3);

pub async fn rows(
    State(api): State<Arc<Api>>,
    Live(job): Live,
    Path(step): Path<String>,
    Query(request): Query<RowsRequest>,
) -> Answer<RowsPage> {
    blocking(move || {
        let index = step_named(&job, &step)?;
        let spec = &job.topology.pipeline.steps[index];
        let view = match (request.state, &request.cell) {
            (None | Some(View::Cells), Some(_)) => View::Cells,
            (Some(view), None) => view,
            (None, None) => views_of(spec).first().copied().unwrap_or_default(),
            (Some(_), Some(_)) => {
                return Err(Rejection(
                    StatusCode::BAD_REQUEST,
                    "a cell is only among the `cells`".into(),
                ));
            }
        };
        let has_no_times =
            view == View::Cells || (view == View::Results && spec.window().is_none());
        if request.from.or(request.to).is_some() && has_no_times {
            return Err(
                Error::refused(format!("step `{step}` has no windows to select by time")).into()
            );
        }
        let (may_be_stale, selection, began) =
            (request.standby, selection(view, request)?, Instant::now());
        let found = loop {
            let job = job.latest();
            match job.queries().query(step_named(&job, &step)?, &selection, may_be_stale) {
                Err(error) if error.kind == ErrorKind::Retry && began.elapsed() < MOVE_WAIT_MAX => {
                    std::thread::sleep(Duration::from_millis(50))
                }
                // Another host is at its limit.
                Err(error) if error.kind == ErrorKind::Postponed => {
                    return Err(Rejection(StatusCode::TOO_MANY_REQUESTS, error.message));
                }
                outcome => break outcome?,
            }
        };
        let rows_read = if found.stopped_at.is_some() { PAGE_ROWS_MAX } else { found.rows.len() };
        api.gate.queries.charge(rows_read / ROWS_PER_QUERY);
        let last = found.rows.last().filter(|_| found.rows.len() >= selection.limit);
        let unfit =
            |error: anyhow::Error| Rejection(StatusCode::INTERNAL_SERVER_ERROR, error.to_string());
        Ok(RowsPage {
            next: (last.map(|row| &row.position).or(found.stopped_at.as_ref()))
                .map(|position| BASE64_STANDARD.encode(position)),
            rows: found.rows.iter().map(row_json).collect::<Result<_, _>>().map_err(unfit)?,
            staleness_ms: found.staleness_ms,
        })
    })
    .await
}

fn selection(view: View, request: RowsRequest) -> Result<Selection, Rejection> {
    let bytes = |key: Option<String>| {
        if request.base64 { from_base64("the key", key) } else { Ok(key.map(String::into_bytes)) }
    };
    let keys = match (
        bytes(request.key)?,
        bytes(request.prefix)?,
        bytes(request.from_key)?,
        bytes(request.to_key)?,
    ) {
        (Some(key), None, None, None) => Keys::One(key),
        (None, Some(prefix), None, None) => Keys::Prefix(prefix),
        (None, None, first, last) => Keys::Between(first.unwrap_or_default(), last),
        _ => {
            return Err(Rejection(
                StatusCode::BAD_REQUEST,
                "give only one of a key, a prefix and a range".into(),
            ));
        }
    };
    Ok(Selection {
        view,
        cell: request.cell,
        keys,
        window_starts: request.from.unwrap_or(0)..=request.to.unwrap_or(i64::MAX),
        after: from_base64("`after`", request.after)?,
        limit: request.limit.unwrap_or(PAGE_ROWS_MAX).clamp(1, PAGE_ROWS_MAX),
    })
}

fn row_json(row: &StoredRow) -> anyhow::Result<Box<RawValue>> {
    let key = match row.key_kind {
        Kind::Bytes => BASE64_STANDARD.encode(&row.key),
        _ => String::from_utf8_lossy(&row.key).into_owned(),
    };
    let mut value = Vec::new();
    write_json(&mut value, Some(Datum { kind: Kind::Json, bytes: &row.value }))?;
    let row = Row {
        key,
        base64: (row.key_kind == Kind::Bytes).then_some(true),
        value: serde_json::from_slice(&value)?,
        window: row.window,
        details: row.details.clone(),
    };
    Ok(serde_json::value::to_raw_value(&row)?)
}
