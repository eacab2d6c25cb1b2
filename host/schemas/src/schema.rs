//! A schema of any format, as text and compiled.

use crate::avro::Avro;
use crate::json_schema::JsonSchema;
use crate::protobuf::{self, Protobuf};
use crate::sources::{Sources, Text, read_text};
use serde::Deserialize;
use serde_json::Value;
use std::path::Path;
use wasmill_formats::Format;

pub(crate) enum Schema {
    Avro(Box<Avro>),
    Protobuf(Protobuf),
    /// JSON is read without its schema.
    Json(Option<JsonSchema>),
}

impl Schema {
    pub fn has_map(&self) -> bool {
        match self {
            Schema::Avro(schema) => schema.has_map(),
            Schema::Protobuf(schema) => schema.has_map(),
            Schema::Json(_) => false,
        }
    }
}

/// A schema's file with those that it imports, for a host that does not have them.
pub fn contents_of(format: Format, file: &Path) -> Result<Value, String> {
    let Sources { imported, root, .. } = Sources::read(format, file)?;
    Ok(serde_json::json!((imported, root)))
}

impl Sources {
    /// From what [`contents_of`] gives.
    pub fn unpack(format: Format, contents: &Value) -> Result<Sources, String> {
        let (imported, root) = Deserialize::deserialize(contents).map_err(|it| it.to_string())?;
        Ok(Sources { format, imported, root })
    }

    pub fn read(format: Format, file: &Path) -> Result<Sources, String> {
        if format == Format::Protobuf {
            return protobuf::read_files(file);
        }
        let root = Text { name: String::new(), text: read_text(file)?, imports: Vec::new() };
        Ok(Sources { format, imported: Vec::new(), root })
    }

    pub fn compile(&self, message: Option<&str>) -> Result<Schema, String> {
        Ok(match self.format {
            Format::Protobuf => Schema::Protobuf(Protobuf::compile(self, message)?),
            Format::JsonSchema => Schema::Json(Some(JsonSchema::compile(self)?)),
            _ => Schema::Avro(Avro::parse(self)?.into()),
        })
    }

    pub fn compile_for_reading(&self) -> Result<Schema, String> {
        if self.format == Format::JsonSchema { Ok(Schema::Json(None)) } else { self.compile(None) }
    }
}
