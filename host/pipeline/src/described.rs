//! How the values that have a parser of their own look in the JSON Schema.

use crate::Start;
use crate::values::{Length, Names, Shift, Size, Span};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use std::borrow::Cow;

pub(crate) struct Pointer;
pub(crate) struct KeyPath;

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
    Length: "WindowLength" = { "type": "string", "pattern": "^ *[0-9$]", "examples": ["10s", "1d", "1w", "1mo"] };
    Shift: "WindowOffset" = { "type": "string", "pattern": "^[-+]? *[0-9$]", "examples": ["6h", "-1d"] };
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
