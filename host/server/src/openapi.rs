//! The OpenAPI description, from the routes and from the types that they take and give.

use crate::bodies::Problem;
use crate::gate::Class;
use crate::route::{Gives, Route};
use schemars::SchemaGenerator;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

/// A type that is read may leave out more than one that is written.
pub struct Description {
    taken: SchemaGenerator,
    given: SchemaGenerator,
}

impl Description {
    pub fn of(routes: &[Route]) -> Value {
        let settings = SchemaSettings::draft2020_12()
            .with(|it| it.definitions_path = "/components/schemas".into());
        let mut description = Description {
            taken: settings.clone().for_deserialize().into_generator(),
            given: settings.for_serialize().into_generator(),
        };
        let public = routes.iter().filter(|route| route.class != Class::Peer);
        let item = |route: &Route| {
            let method = route.method.as_str().to_ascii_lowercase();
            (route.path.to_owned(), json!({ method: description.operation(route) }))
        };
        let paths: Map<_, _> = public.map(item).collect();
        let mut schemas = description.given.take_definitions(true);
        schemas.extend(description.taken.take_definitions(true));
        let bearer = |what| json!({ "type": "http", "scheme": "bearer", "description": what });
        json!({
            "openapi": "3.1.0",
            "info": {
                "title": "Wasmill",
                "version": env!("CARGO_PKG_VERSION"),
                "description": "Any host answers for the whole job. One that listens on loopback may need no token.",
            },
            "paths": paths,
            "components": {
                "schemas": schemas,
                "securitySchemes": { "read": bearer("A read token"), "deploy": bearer("A deploy token, which may also read") },
            },
        })
    }

    fn operation(&mut self, route: &Route) -> Value {
        let content = |schema| json!({ "application/json": { "schema": schema } });
        let mut done = json!({ "description": "Done" });
        match route.gives {
            Gives::Nothing => {}
            Gives::Text => {
                done["content"] = json!({ "text/plain": { "schema": { "type": "string" } } })
            }
            Gives::Json(schema) => done["content"] = content(schema(&mut self.given)),
        }
        let mut responses = json!({ "200": done });
        for (status, meaning) in refusals(route) {
            responses[status] = json!({ "description": meaning, "content": content(self.given.subschema_for::<Problem>()) });
        }
        let mut operation = json!({
            "operationId": route.path.rsplit('/').next().unwrap_or_default().replace(['.', '-'], "_"),
            "summary": route.summary,
            "parameters": self.parameters(route),
            "security": match route.class {
                Class::Open => json!([]),
                Class::Read | Class::Query => json!([{ "read": [] }, { "deploy": [] }]),
                Class::Change | Class::Peer => json!([{ "deploy": [] }]),
            },
            "responses": responses,
        });
        if let Some(schema) = route.body {
            operation["requestBody"] =
                json!({ "required": true, "content": content(schema(&mut self.taken)) });
        }
        operation
    }

    fn parameters(&mut self, route: &Route) -> Vec<Value> {
        let in_path = route.path.split(['{', '}']).nth(1).map(|name| {
            json!({
                "name": name, "in": "path", "required": true,
                "schema": { "type": "string", "pattern": "^[A-Za-z0-9_-]+$" },
            })
        });
        let query =
            route.query.map(|schema| schema(&mut self.taken).to_value()).unwrap_or_default();
        let parameter = |(name, schema): (&String, &Value)| {
            let mut schema = schema.clone();
            // A URL has no null: the parameter is left out.
            if let Some(kind) = schema["type"].get(0).cloned() {
                schema["type"] = kind;
            }
            json!({ "name": name, "in": "query", "schema": schema })
        };
        let query = query["properties"].as_object().into_iter().flatten().map(parameter);
        in_path.into_iter().chain(query).collect()
    }
}

fn refusals(route: &Route) -> impl Iterator<Item = (&'static str, &'static str)> {
    let (is_guarded, has_body) = (route.class != Class::Open, route.body.is_some());
    let all = [
        ("400", is_guarded, "The request cannot be read"),
        ("401", is_guarded, "No token, or an unknown one"),
        (
            "403",
            true,
            "The token lacks the right, or the request comes from a page of another origin",
        ),
        ("404", route.path.contains('{'), "There is no such step or savepoint"),
        ("408", has_body, "The body took too long to arrive"),
        ("409", route.class == Class::Change, "A sweep has to finish first"),
        ("413", is_guarded, "The body is too large"),
        ("415", has_body, "The body is not declared as JSON"),
        ("422", is_guarded, "Refused, for the reason given"),
        ("429", is_guarded, "Too many requests; try again shortly"),
        ("500", is_guarded, "Stored data cannot be read"),
        (
            "503",
            is_guarded || route.path.ends_with("ready"),
            "Not now, as while tasks move; try again shortly",
        ),
    ];
    all.into_iter().filter(|(_, applies, _)| *applies).map(|(status, _, meaning)| (status, meaning))
}
