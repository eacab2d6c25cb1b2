//! The recovery lab's routes.

use super::answers::{Answer, Rejection, blocking};
use super::routes::{Api, Subject};
use crate::lab::{Action, Lab, View};
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use std::sync::Arc;

fn lab_of(api: &Api) -> Result<Arc<Lab>, Rejection> {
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
