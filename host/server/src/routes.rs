//! One table of routes, from which come the router, each route's guard, and the OpenAPI description.

use crate::admission::{self, BODY_BYTES_MAX};
use crate::api::Api;
use crate::bodies::*;
use crate::gate::{Class, Gate};
use crate::openapi::Description;
use crate::route::{Gives, Route};
use crate::{
    Subject, answers, changes, console, edits, erasing, lab, letters, metrics, peers, reads, rows,
    savepoints, topology,
};
use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderName, HeaderValue, Method, header};
use axum::middleware::{from_fn_with_state, map_response};
use axum::response::Response;
use schemars::JsonSchema;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Semaphore;
use tower_http::cors::CorsLayer;
use wasmill_runtime::report::Status;
use wasmill_runtime::{COMPONENT_BYTES_MAX, Deployed, EditOutline, EditProgress, History, Piece};

type AnyObject = serde_json::Map<String, serde_json::Value>;

fn json<T: JsonSchema>() -> Gives {
    Gives::Json(|schemas| schemas.subschema_for::<T>())
}

#[rustfmt::skip]
fn table(is_lab: bool) -> Vec<Route> {
    use Class::*;
    let (route, deployed) = ("/v1/steps/{step}/deploy", json::<Deployed>());
    let deploy = Route::new(Change, route, changes::deploy, deployed,
        "Swaps a step's logic or config, and answers once every task runs it").body::<DeployRequest>();
    let edit = Route::new(Change, "/v1/edits", edits::propose, json::<edits::Proposed>(),
        "Proposes other sources, steps and sinks, which the job takes once all hosts are ready").body::<edits::EditRequest>();
    let plan = Route::new(Change, "/v1/edits/plan", edits::plan, json::<EditOutline>(),
        "What an edit would do, unless it would be refused").body::<edits::EditRequest>();
    let mut routes = vec![
        Route::new(Open, "/v1/live", reads::live, Gives::Nothing, "Fails only if a restart would help"),
        Route::new(Open, "/v1/ready", reads::ready, Gives::Nothing, "Whether this host's tasks have arrived and run"),
        Route::new(Open, "/v1/openapi.json", reads::description, json::<AnyObject>(), "This description"),
        Route::new(Read, "/metrics", metrics::scrape, Gives::Text, "This host's metrics, for Prometheus"),
        Route::new(Read, "/v1/status", reads::status, json::<Status>(),
            "Hosts, tasks, lag, versions and errors").query::<reads::StatusRequest>(),
        Route::new(Read, "/v1/topology", topology::topology, json::<topology::Topology>(),
            "Sources, steps and sinks, and what feeds each"),
        Route::new(Query, "/v1/dead-letters", letters::latest, json::<letters::Letters>(), "The latest dead letters"),
        Route::new(Query, "/v1/steps/{step}/rows", rows::rows, json::<RowsPage>(),
            "A page of a step's committed state").query::<RowsRequest>(),
        Route::new(Query, "/v1/steps/{step}/history", reads::history, json::<History>(),
            "A step's versions, with the offsets at which each took over"),
        Route::new(Read, "/v1/steps/{step}/incident", reads::incident, json::<AnyObject>(),
            "A failing call, for `wasmill test --incident`").query::<reads::IncidentRequest>(),
        Route { body_bytes_max: COMPONENT_BYTES_MAX / 3 * 4 + BODY_BYTES_MAX, ..deploy },
        Route::new(Change, "/v1/steps/{step}/promote", changes::promote, deployed,
            "Makes the shadow the live version").body::<PromoteRequest>(),
        Route::new(Change, "/v1/steps/{step}/discard", changes::discard, deployed, "Ends the shadow"),
        Route::new(Change, "/v1/steps/{step}/rollback", changes::roll_back, deployed,
            "Takes back the last deploy").query::<changes::RollbackRequest>(),
        Route::new(Change, "/v1/steps/{step}/skip", changes::skip, json::<wasmill_runtime::Passed>(),
            "Gets a paused task past its record. The step may be a source").body::<SkipRequest>(),
        Route::new(Change, "/v1/steps/{step}/erase", erasing::erase, json::<erasing::ErasedKey>(),
            "Removes a key from a step's state").body::<erasing::EraseRequest>(),
        plan,
        Route { body_bytes_max: COMPONENT_BYTES_MAX / 3 * 4 + BODY_BYTES_MAX, ..edit },
        Route::new(Read, "/v1/edits/{id}", edits::progress, json::<EditProgress>(), "How far an edit has got"),
        Route::new(Change, "/v1/savepoints", savepoints::begin, json::<savepoints::Begun>(),
            "Begins a savepoint, which its caller has to fetch and store"),
        Route::new(Change, "/v1/savepoints/{id}/next", savepoints::next, json::<Piece>(),
            "The next chunks of a savepoint, and at last its manifest"),
        Route::new(Change, "/v1/savepoints/{id}/abandon", savepoints::abandon, json::<savepoints::Begun>(),
            "Gives up a savepoint"),
        Route::new(Peer, peers::ROUTE, peers::answer, Gives::Nothing, "Between hosts"),
    ];
    if is_lab {
        routes.extend([
            Route::new(Read, "/v1/lab", lab::view, json::<crate::lab_view::View>(), "What the lab shows"),
            Route::new(Change, "/v1/lab/actions", lab::act, json::<crate::lab_view::View>(),
                "Does something in the lab").body::<crate::lab_view::Action>(),
        ]);
    }
    routes
}

pub fn router(subject: Subject, gate: Gate) -> Router {
    let routes = table(matches!(subject, Subject::Lab(_)));
    let description = Description::of(&routes);
    let sharing = (!gate.origins.is_empty()).then(|| {
        let layer =
            CorsLayer::new().allow_origin(gate.origins.clone()).allow_methods([Method::GET]);
        layer.allow_headers([header::AUTHORIZATION]).max_age(Duration::from_secs(600))
    });
    let api = Arc::new(Api {
        subject,
        gate,
        takings: Default::default(),
        description,
        lag_lookups: Semaphore::new(2).into(),
    });
    let pages = ["/", "/console/{*file}"]
        .map(|path| Route::new(Class::Open, path, console::file, Gives::Text, ""));
    let router = routes.into_iter().chain(pages).fold(Router::new(), |router, route| {
        let guard =
            from_fn_with_state((api.clone(), route.class, route.body_bytes_max), admission::admit);
        router.route(route.path, route.handler.route_layer(guard))
    });
    let router = router
        .layer(DefaultBodyLimit::disable())
        .layer(map_response(answers::as_problem))
        .layer(map_response(for_browsers))
        .with_state(api);
    sharing.into_iter().fold(router, Router::layer)
}

/// No answer may be framed, cached, taken for another type, or made to load anything from elsewhere.
async fn for_browsers(mut response: Response) -> Response {
    let policy = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";
    let headers = [
        (header::CONTENT_SECURITY_POLICY, policy),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
        (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
    ];
    response
        .headers_mut()
        .extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
