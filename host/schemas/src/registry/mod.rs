//! The requests of Confluent's schema registry API that Wasmill needs.

mod nodes;
mod rules;

use crate::sources::{Sources, Text};
use crate::{Error, Purpose};
use nodes::Nodes;
use rules::RuleSet;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::collections::BTreeMap;
use wasmill_formats::Format;
use wasmill_pipeline::RegistrySettings;
use wasmill_web::{Request, TlsError};

const CONTENT_TYPE: &str = "application/vnd.schemaregistry.v1+json";
const REFERENCES_MAX: usize = 256;

pub struct Registry {
    nodes: Nodes,
}

/// A number holds within one context of a registry, and a GUID everywhere.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum SchemaId {
    Number(u32),
    Guid(u128),
}

impl std::fmt::Display for SchemaId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match *self {
            SchemaId::Number(number) => number.fmt(f),
            SchemaId::Guid(guid) => apache_avro::Uuid::from_u128(guid).fmt(f),
        }
    }
}

#[derive(Deserialize)]
struct Registered {
    schema: String,
    #[serde(rename = "schemaType")]
    kind: Option<String>,
    references: Option<Vec<Reference>>,
    id: Option<u32>,
    version: Option<i64>,
    subject: Option<String>,
    #[serde(rename = "ruleSet")]
    rules: Option<RuleSet>,
}

impl Registered {
    fn refuse_rules(&self, purpose: Purpose) -> Result<(), String> {
        self.rules.iter().try_for_each(|rules| rules.refuse(purpose))
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Reference {
    name: String,
    subject: String,
    version: i64,
}

fn escaped(subject: &str) -> String {
    let escape = |byte: u8| match byte {
        _ if byte.is_ascii_alphanumeric() || b"-._".contains(&byte) => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    subject.bytes().map(escape).collect()
}

fn subject_path(subject: &str) -> String {
    format!("/subjects/{}", escaped(subject))
}

/// `:.NAME:` of a subject that begins so. Empty for the default context.
fn context_of(subject: &str) -> &str {
    let end = subject.strip_prefix(":.").and_then(|rest| rest.find(':'));
    &subject[..end.map_or(0, |end| end + 3)]
}

/// A reference is in the context of the schema that makes it, unless it names its own.
fn beside(parent: &str, subject: &str) -> String {
    format!("{}{subject}", if context_of(subject).is_empty() { context_of(parent) } else { "" })
}

impl Registry {
    pub fn new(settings: &RegistrySettings) -> Result<Registry, TlsError> {
        Nodes::new(settings).map(|nodes| Registry { nodes })
    }

    /// A login with the least rights is `Forbidden` this, and only a wrong one `Denied`.
    pub fn probe(&self) -> Result<(), Error> {
        self.find("/schemas/ids/1", &Request::Get).map(drop)
    }

    fn find(&self, path: &str, request: &Request) -> Result<Option<Registered>, Error> {
        let unreadable = |error| {
            Error::Unavailable(format!("the schema registry's answer cannot be read: {error}"))
        };
        self.nodes
            .ask(path, request)?
            .map(|body| serde_json::from_value(body).map_err(unreadable))
            .transpose()
    }

    pub(crate) fn by_id(
        &self,
        id: SchemaId,
        subject: &str,
        purpose: Purpose,
    ) -> Result<Sources, Error> {
        let get = |path: String| self.find(&path, &Request::Get);
        let found = match id {
            SchemaId::Guid(_) => get(format!("/schemas/guids/{id}")),
            SchemaId::Number(_) => {
                match get(format!("/schemas/ids/{id}?subject={}", escaped(subject))) {
                    // Producers may name subjects after their records, and not after the topic.
                    Ok(None) | Err(Error::Forbidden(_)) if context_of(subject).is_empty() => {
                        get(format!("/schemas/ids/{id}"))
                    }
                    outcome => outcome,
                }
            }
        };
        let found = found?.ok_or_else(|| format!("the registry has no schema {id}"))?;
        found.refuse_rules(purpose)?;
        let format = match found.kind.as_deref() {
            None | Some("AVRO") => Format::Avro,
            Some("PROTOBUF") => Format::Protobuf,
            Some("JSON") => Format::JsonSchema,
            Some(other) => return Err(format!("its schema is of the type {other}").into()),
        };
        let (mut imported, home) =
            (Vec::new(), found.subject.clone().unwrap_or_else(|| subject.into()));
        let root =
            self.gather("wasmill-root.proto", &home, found, &mut Vec::new(), &mut imported)?;
        Ok(Sources { format, imported, root })
    }

    /// For a sink.
    fn find_latest(&self, subject: &str) -> Result<Option<Registered>, Error> {
        let found =
            self.find(&format!("{}/versions/latest", subject_path(subject)), &Request::Get)?;
        found.iter().try_for_each(|found| found.refuse_rules(Purpose::Writing))?;
        Ok(found)
    }

    pub(crate) fn latest(&self, subject: &str) -> Result<(u32, Sources), Error> {
        let missing = || {
            format!(
                "the registry has no subject `{subject}`; register its schema, or give the sink a `schema` file"
            )
        };
        let id = self.find_latest(subject)?.and_then(|found| found.id).ok_or_else(missing)?;
        // Not every registry gives the type there.
        Ok((id, self.by_id(SchemaId::Number(id), subject, Purpose::Writing)?))
    }

    fn gather(
        &self,
        name: &str,
        home: &str,
        found: Registered,
        seen: &mut Vec<String>,
        imported: &mut Vec<Text>,
    ) -> Result<Text, Error> {
        let references = found.references.unwrap_or_default();
        for Reference { name, subject, version } in &references {
            if seen.contains(name) {
                continue;
            }
            if seen.len() == REFERENCES_MAX {
                return Err(
                    format!("its schema refers to more than {REFERENCES_MAX} others").into()
                );
            }
            seen.push(name.clone());
            let subject = &beside(home, subject);
            let found = self.find(
                &format!("{}/versions/{version}?deleted=true", subject_path(subject)),
                &Request::Get,
            )?;
            let found = found
                .ok_or_else(|| format!("the registry has no version {version} of `{subject}`"))?;
            let text = self.gather(name, subject, found, seen, imported)?;
            imported.push(text);
        }
        Ok(Text {
            name: name.into(),
            text: found.schema,
            imports: references.into_iter().map(|it| it.name).collect(),
        })
    }

    /// Imported files go under their own names, as Confluent's serializers put them.
    pub(crate) fn register(&self, subject: &str, sources: &Sources) -> Result<u32, Error> {
        // An older version may have the same text, and lack the rules that hold now.
        self.find_latest(subject)?;
        let mut known = BTreeMap::new();
        for text in &sources.imported {
            let (_, version) =
                self.register_one(&beside(subject, &text.name), text, sources.format, &known)?;
            known.insert(
                &*text.name,
                Reference { name: text.name.clone(), subject: text.name.clone(), version },
            );
        }
        Ok(self.register_one(subject, &sources.root, sources.format, &known)?.0)
    }

    /// Returns its id and version. One that is there already needs no right to write.
    fn register_one(
        &self,
        subject: &str,
        text: &Text,
        format: Format,
        known: &BTreeMap<&str, Reference>,
    ) -> Result<(u32, i64), Error> {
        let references: Vec<_> =
            text.imports.iter().filter_map(|name| known.get(&**name)).collect();
        let kind = if format == Format::JsonSchema {
            "JSON".into()
        } else {
            format.to_string().to_uppercase()
        };
        let body = json!({ "schema": text.text, "schemaType": kind, "references": references });
        let (path, request) = (subject_path(subject), Request::Post(CONTENT_TYPE, &body));
        let look_up = || {
            let found = self.find(&path, &request)?;
            found.iter().try_for_each(|found| found.refuse_rules(Purpose::Writing))?;
            Ok::<_, Error>(found.and_then(|found| found.id.zip(found.version)))
        };
        if let Some(found) = look_up()? {
            return Ok(found);
        }
        let answer = self.nodes.ask(&format!("{path}/versions"), &request)?;
        let id = answer.and_then(|answer| u32::try_from(answer["id"].as_u64()?).ok());
        if let Some(found) = look_up()? {
            return Ok(found);
        }
        // A new version inherits the subject's metadata, and a lookup without that does not find it.
        let latest = self.find_latest(subject)?.filter(|latest| latest.id == id);
        latest.and_then(|latest| latest.id.zip(latest.version)).ok_or_else(|| {
            Error::Unavailable(format!(
                "the schema registry does not show the new version of `{subject}` yet"
            ))
        })
    }
}
