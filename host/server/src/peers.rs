//! Questions between hosts, at both ends. The secret shows that the right process was reached by a
//! reader of the control topic; the token gives the right, as it does for a user.

use crate::answers::{Answer, Live, blocking};
use crate::api::Api;
use crate::gate::require;
use crate::rows::ROWS_PER_QUERY;
use crate::tokens::Right;
use axum::extract::State;
use axum::{Extension, Json};
use serde_json::Value;
use std::sync::Arc;
use wasmill_runtime::Question;

pub const ROUTE: &str = "/v1/peer";

pub(crate) fn right_for(question: &Question) -> Right {
    if question.changes_the_job() { Right::Deploy } else { Right::Read }
}

pub async fn answer(
    State(api): State<Arc<Api>>,
    Live(job): Live,
    Extension(right): Extension<Right>,
    Json(question): Json<Question>,
) -> Answer<Value> {
    require(right, right_for(&question))?;
    if matches!(question, Question::Rows { .. }) {
        api.gate.queries.admit()?;
    }
    blocking(move || {
        let answer = job.answer(&question)?;
        api.gate.queries.charge(answer["rows"].as_array().map_or(0, Vec::len) / ROWS_PER_QUERY);
        Ok(answer)
    })
    .await
}
