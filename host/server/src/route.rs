//! One route: its handler, its guard and what its description says.

use crate::admission::BODY_BYTES_MAX;
use crate::api::Api;
use crate::gate::Class;
use axum::handler::Handler;
use axum::http::Method;
use axum::routing::{MethodRouter, get, post};
use schemars::{JsonSchema, SchemaGenerator};
use std::sync::Arc;

pub struct Route {
    pub method: Method,
    pub path: &'static str,
    pub class: Class,
    pub summary: &'static str,
    pub query: Option<Schema>,
    pub body: Option<Schema>,
    pub gives: Gives,
    pub(crate) body_bytes_max: usize,
    pub(crate) handler: MethodRouter<Arc<Api>>,
}

impl Route {
    pub(crate) fn new<T: 'static>(
        class: Class,
        path: &'static str,
        handler: impl Handler<T, Arc<Api>>,
        gives: Gives,
        summary: &'static str,
    ) -> Route {
        let (method, handler) = match class {
            Class::Change | Class::Peer => (Method::POST, post(handler)),
            Class::Open | Class::Read | Class::Query => (Method::GET, get(handler)),
        };
        Route {
            method,
            path,
            class,
            summary,
            query: None,
            body: None,
            gives,
            body_bytes_max: BODY_BYTES_MAX,
            handler,
        }
    }

    pub(crate) fn query<T: JsonSchema>(self) -> Route {
        Route { query: Some(T::json_schema), ..self }
    }

    pub(crate) fn body<T: JsonSchema>(self) -> Route {
        Route { body: Some(|schemas| schemas.subschema_for::<T>()), ..self }
    }
}

pub type Schema = fn(&mut SchemaGenerator) -> schemars::Schema;

#[derive(Clone, Copy)]
pub enum Gives {
    Nothing,
    Text,
    Json(Schema),
}
