//! The recovery lab's routes.

use crate::Subject;
use crate::answers::{Answer, blocking};
use crate::api::Api;
use crate::lab_view::{Action, Lab, View};
use crate::rejection::Rejection;
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use std::sync::Arc;

fn lab_of(api: &Api) -> Result<Arc<dyn Lab>, Rejection> {
    match &api.subject {
        Subject::Lab(lab) => Ok(lab.clone()),
        Subject::Job(_) | Subject::Host { .. } => {
            Err(Rejection(StatusCode::NOT_FOUND, "this host is no lab".into()))
        }
    }
}

pub async fn view(State(api): State<Arc<Api>>) -> Answer<View> {
    blocking(move || Ok(lab_of(&api)?.view())).await
}

pub async fn act(State(api): State<Arc<Api>>, Json(action): Json<Action>) -> Answer<View> {
    blocking(move || Ok(lab_of(&api)?.act(action)?)).await
}
