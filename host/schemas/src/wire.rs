//! Confluent's wire format: a zero byte and the schema's id, or a one and its GUID, then for Protobuf
//! which of its messages.

use crate::catalog::Catalog;
use crate::registry::SchemaId;
use crate::schema::Schema;
use crate::sources::Sources;
use crate::{Error, Purpose, Registry};
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use wasmill_formats::{Datum, Format, Transcoder, Undecoded};
use wasmill_pipeline::SchemaSettings;

struct Wire {
    format: Format,
    is_framed: bool,
    /// The file's schema, or a sink's.
    own: Option<Arc<Schema>>,
    id: u32,
    fingerprint: String,
    /// For a source with a registry, which has the schema that each record was written in.
    catalog: Option<Arc<Catalog>>,
}

/// With no registry it goes by the file alone, so there must be one.
pub fn transcoder(
    format: Format,
    settings: &SchemaSettings,
    purpose: Purpose,
    registry: Option<&Arc<Registry>>,
) -> Result<Arc<dyn Transcoder>, Error> {
    let SchemaSettings { file, message, subject, is_framed, .. } = settings;
    let registry = registry.filter(|_| *is_framed);
    let to_write = registry.filter(|_| purpose == Purpose::Writing);
    let read = |file: &PathBuf| match &settings.contents {
        Some(contents) => Sources::unpack(format, contents),
        None => Sources::read(format, file),
    };
    let (mut id, mut sources) = (settings.id, file.as_ref().map(read).transpose()?);
    // Even with a file, since the registry may have rules for that id.
    if let Some(registry) = to_write.filter(|_| sources.is_none() || id.is_some()) {
        let by_id = |id| Ok((id, registry.by_id(SchemaId::Number(id), subject, purpose)?));
        let (number, found) = id.map_or_else(|| registry.latest(subject), by_id)?;
        if found.format != format {
            return Err(format!("schema {number} is {}, not {format}", found.format).into());
        }
        (id, sources) = (Some(number), sources.or(Some(found)));
    }
    let own = sources.as_ref().map(|sources| sources.compile(message.as_deref())).transpose()?;
    if purpose == Purpose::Writing && settings.is_of_keys && own.iter().any(Schema::has_map) {
        return Err(Error::Invalid(
            "it has a map, whose entries have no fixed order, so equal keys would get unlike bytes \
             and partitions; use a list or a record there"
                .into(),
        ));
    }
    if let (Some(registry), Some(sources), None) = (to_write, &sources, id) {
        id = Some(registry.register(subject, sources)?);
    }
    let texts: Vec<_> = sources
        .iter()
        .flat_map(|it| it.imported.iter().chain([&it.root]))
        .map(|it| &it.text)
        .collect();
    Ok(Arc::new(Wire {
        fingerprint: serde_json::json!([format.to_string(), is_framed, message, texts]).to_string(),
        format,
        is_framed: *is_framed,
        own: own.map(Arc::new),
        id: id.unwrap_or(0),
        catalog: registry
            .filter(|_| purpose == Purpose::Reading)
            .map(|it| Catalog::new(it.clone(), subject.clone())),
    }))
}

impl fmt::Debug for Wire {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.format.fmt(f)
    }
}

impl Transcoder for Wire {
    fn fingerprint(&self) -> String {
        self.fingerprint.clone()
    }

    fn is_framed(&self) -> bool {
        self.is_framed
    }

    fn decode(&self, bytes: &[u8]) -> Result<String, Undecoded> {
        let (id, body) = match (bytes, self.is_framed) {
            (_, false) => (None, bytes),
            (&[0, a, b, c, d, ref body @ ..], _) if a < 0x80 => {
                (Some(SchemaId::Number(u32::from_be_bytes([a, b, c, d]))), body)
            }
            ([1, rest @ ..], _) if let Some((guid, body)) = rest.split_first_chunk() => {
                (Some(SchemaId::Guid(u128::from_be_bytes(*guid))), body)
            }
            _ => {
                let remedy = "if the topic's records have none, give its schema `framed = false`";
                return Err(format!(
                    "it lacks the header of Confluent's {} format; {remedy}",
                    self.format
                )
                .into());
            }
        };
        let written =
            self.catalog.as_ref().zip(id).map(|(catalog, id)| catalog.get(id)).transpose()?;
        let json = match (written.as_deref(), self.own.as_deref(), self.format) {
            (Some(Schema::Avro(written)), Some(Schema::Avro(own)), _) => {
                written.read(body, self.is_framed, Some(own))
            }
            (Some(Schema::Avro(only)), None, Format::Avro)
            | (None, Some(Schema::Avro(only)), _) => only.read(body, self.is_framed, None),
            (Some(Schema::Protobuf(written)), Some(Schema::Protobuf(own)), _) => {
                written.read_framed(body, Some(own))
            }
            (Some(Schema::Protobuf(only)), None, Format::Protobuf) => only.read_framed(body, None),
            (None, Some(Schema::Protobuf(own)), _) => own.read_own(body, self.is_framed),
            (None | Some(Schema::Json(_)), own, Format::JsonSchema) => {
                let json = Format::Json.decode(body).and_then(Datum::as_str)?;
                match own {
                    Some(Schema::Json(Some(own))) => own.check(json).map(|()| json.to_owned()),
                    _ => Ok(json.to_owned()),
                }
            }
            _ => Err(format!("its schema is not {}", self.format)),
        };
        Ok(json?)
    }

    fn encode(&self, json: &str) -> Result<Vec<u8>, String> {
        let mut bytes = Vec::with_capacity(json.len());
        if self.is_framed {
            bytes.push(0);
            bytes.extend(self.id.to_be_bytes());
        }
        match self.own.as_deref().ok_or("there is no schema to write it in")? {
            Schema::Avro(schema) => schema.write(json, self.is_framed, &mut bytes)?,
            Schema::Json(schema) => {
                schema.iter().try_for_each(|schema| schema.check(json))?;
                bytes.extend(json.bytes());
            }
            Schema::Protobuf(schema) => schema.write(json, self.is_framed, &mut bytes)?,
        }
        Ok(bytes)
    }
}
