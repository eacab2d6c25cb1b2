//! The JSON Schema of a pipeline file. Tables derive theirs; these are the values that parse themselves.

use crate::Start;
use crate::file::File;
use crate::values::{Names, Size, Span};
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::Value;
use std::borrow::Cow;

pub fn schema() -> Value {
    let settings = SchemaSettings::draft07().with_transform(RecursiveTransform(without_null));
    let mut schema = settings.into_generator().into_root_schema_for::<File>();
    schema.insert("title".into(), "Wasmill pipeline".into());
    schema.into()
}

/// TOML has none.
fn without_null(schema: &mut Schema) {
    for keyword in ["type", "anyOf", "enum"] {
        if let Some(Value::Array(choices)) = schema.get_mut(keyword) {
            choices.retain(|it| !it.is_null() && it != "null" && it["type"] != "null");
        }
    }
}

pub(crate) struct Pointer;
pub(crate) struct KeyPath;

#[derive(JsonSchema)]
#[schemars(untagged)]
#[expect(dead_code, reason = "it only describes")]
pub(crate) enum SchemaSetting {
    File(String),
    Table(crate::file::SchemaTable),
}

macro_rules! described {
    ($($type:ident: $name:literal = $schema:tt;)+) => {$(
        impl JsonSchema for $type {
            fn schema_name() -> Cow<'static, str> {
                $name.into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    )+};
}

described! {
    Span: "Duration" = { "type": "string", "pattern": "^ *[0-9$]", "examples": ["250ms", "10s", "7d"] };
    Size: "Size" = { "type": "string", "pattern": "^ *[0-9$]", "examples": ["64MiB"] };
    Pointer: "Pointer" = { "type": "string", "pattern": "^($|[/$])", "examples": ["/user/id"] };
    KeyPath: "Pointers" = { "type": ["string", "array"], "items": { "type": "string" }, "examples": ["/user/id"] };
    Names: "Names" = { "type": ["string", "array"], "items": { "type": "string" } };
    Start: "Start" = {
        "type": ["string", "integer", "object"],
        "properties": { "group": { "type": "string" } },
        "examples": ["earliest", "latest", "2026-03-01T09:30:00Z", { "group": "other" }]
    };
}
