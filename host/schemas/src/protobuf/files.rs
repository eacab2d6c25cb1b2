//! Compiles .proto files.

use super::granted::{META, OWN, granted};
use crate::sources::{Sources, Text, read_text};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use prost_reflect::FileDescriptor;
use prost_reflect::prost_types::FileDescriptorProto;
use protox::file::{File, FileResolver};
use protox::{Compiler, Error};
use std::collections::BTreeMap;
use std::path::Path;
use wasmill_formats::Format;

const FILES_MAX: usize = 256;

/// Some registries keep a schema as its client sent it, which may be a descriptor in base64.
fn descriptor_in(text: &str) -> Option<FileDescriptorProto> {
    prost::Message::decode(&*BASE64_STANDARD.decode(text).ok()?).ok()
}

/// Whether it has a message of its own for the entries of each map.
pub(super) fn spells_out_map_entries(text: &str) -> bool {
    text.contains("map_entry") || descriptor_in(text).is_some()
}

fn open(name: &str, text: &str) -> Result<File, Error> {
    match descriptor_in(text) {
        Some(file) => Ok(File::from_file_descriptor_proto(FileDescriptorProto {
            name: Some(name.into()),
            ..file
        })),
        // Kafka Connect uses Confluent's options without importing them.
        None if text.contains("(confluent.") && !text.contains(META) => {
            File::from_source(name, &format!("{text}\nimport \"{META}\";"))
        }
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
    compiler.open_files([&root.name, OWN]).map_err(explain)?;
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
