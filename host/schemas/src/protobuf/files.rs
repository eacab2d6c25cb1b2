//! Compiles .proto files, with those that a registry takes for granted.

use crate::schema::{Sources, Text, read_text};
use base64::{Engine, prelude::BASE64_STANDARD};
use prost_reflect::FileDescriptor;
use prost_reflect::prost_types::FileDescriptorProto;
use protox::file::{File, FileResolver, GoogleFileResolver};
use protox::{Compiler, Error};
use std::collections::BTreeMap;
use std::path::Path;
use wasmill_formats::Format;

/// Each file with its package and what it defines.
const GRANTED: [(&str, &str, &str); 8] = [
    (
        "confluent/meta.proto",
        "confluent",
        r#"import "google/protobuf/descriptor.proto";
        message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
        extend google.protobuf.FileOptions { Meta file_meta = 1088; }
        extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
        extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
        extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
        extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }"#,
    ),
    ("confluent/type/decimal.proto", "confluent.type", DECIMAL),
    ("confluent/types/decimal.proto", "confluent.type", DECIMAL),
    (
        "google/type/date.proto",
        "google.type",
        "message Date { int32 year = 1; int32 month = 2; int32 day = 3; }",
    ),
    ("google/type/decimal.proto", "google.type", "message Decimal { string value = 1; }"),
    (
        "google/type/latlng.proto",
        "google.type",
        "message LatLng { double latitude = 1; double longitude = 2; }",
    ),
    (
        "google/type/money.proto",
        "google.type",
        "message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }",
    ),
    (
        "google/type/timeofday.proto",
        "google.type",
        "message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }",
    ),
];
const DECIMAL: &str = "message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }";
const FILES_MAX: usize = 256;

fn granted(name: &str) -> Result<File, Error> {
    match GRANTED.iter().find(|(file, ..)| *file == name) {
        Some((_, package, body)) => {
            File::from_source(name, &format!("syntax = \"proto3\"; package {package}; {body}"))
        }
        None => GoogleFileResolver::new().open_file(name),
    }
}

/// Some registries keep a schema as its client sent it, which may be a descriptor in base64.
fn open(name: &str, text: &str) -> Result<File, Error> {
    let descriptor =
        BASE64_STANDARD.decode(text).ok().and_then(|bytes| prost::Message::decode(&*bytes).ok());
    match descriptor {
        Some(file) => Ok(File::from_file_descriptor_proto(FileDescriptorProto {
            name: Some(name.into()),
            ..file
        })),
        None => File::from_source(name, text),
    }
}

struct Texts(BTreeMap<String, String>);

impl FileResolver for Texts {
    fn open_file(&self, name: &str) -> Result<File, Error> {
        self.0.get(name).map_or_else(|| granted(name), |text| open(name, text))
    }
}

/// Its `Debug` has the line and column.
fn explain(error: Error) -> String {
    format!("it is not a Protobuf schema: {error:?}")
}

pub(super) fn compile(Sources { imported, root, .. }: &Sources) -> Result<FileDescriptor, String> {
    let texts = imported.iter().chain([root]).map(|it| (it.name.clone(), it.text.clone()));
    let mut compiler = Compiler::with_file_resolver(Texts(texts.collect()));
    compiler.open_file(&root.name).map_err(explain)?;
    compiler
        .descriptor_pool()
        .get_file_by_name(&root.name)
        .ok_or_else(|| "it defines nothing".into())
}

/// Imports are looked for in the file's folder, and in those above it.
pub(crate) fn read_files(file: &Path) -> Result<Sources, String> {
    let (name, mut imported) = (file.file_name().unwrap_or_default().to_string_lossy(), Vec::new());
    let whole = std::path::absolute(file).map_err(|error| error.to_string())?;
    let root = read_file(&name, file, &whole, &mut Vec::new(), &mut imported)?;
    Ok(Sources { format: Format::Protobuf, imported, root })
}

fn read_file(
    name: &str,
    file: &Path,
    root: &Path,
    seen: &mut Vec<String>,
    imported: &mut Vec<Text>,
) -> Result<Text, String> {
    let text = read_text(file)?;
    let imports = open(name, &text).map_err(explain)?.file_descriptor_proto().dependency.clone();
    for import in imports.iter().filter(|import| granted(import).is_err()) {
        if seen.contains(import) {
            continue;
        }
        if seen.len() == FILES_MAX {
            return Err(format!("it imports more than {FILES_MAX} files"));
        }
        seen.push(import.clone());
        let found =
            root.ancestors().skip(1).map(|folder| folder.join(import)).find(|it| it.is_file());
        let found = found.ok_or_else(|| {
            format!("{name} imports {import}, which is not in its folder or above")
        })?;
        let text = read_file(import, &found, root, seen, imported)?;
        imported.push(text);
    }
    Ok(Text { name: name.into(), text, imports })
}
