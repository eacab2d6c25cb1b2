//! The requests of Confluent's schema registry API that Wasmill needs.

use crate::Error;
use crate::schema::{Sources, Text};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use wasmill_formats::Format;
use wasmill_pipeline::RegistrySettings;
use wasmill_web::{Answer, Request, Service};

const CONTENT_TYPE: &str = "application/vnd.schemaregistry.v1+json";
const REFERENCES_MAX: usize = 256;

pub struct Registry {
    urls: Vec<String>,
    service: Service,
}

#[derive(Deserialize)]
struct Registered {
    schema: String,
    #[serde(rename = "schemaType")]
    kind: Option<String>,
    references: Option<Vec<Reference>>,
    id: Option<u32>,
    version: Option<i64>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Reference {
    name: String,
    subject: String,
    version: i64,
}

fn subject_path(subject: &str) -> String {
    let escape = |byte: u8| match byte {
        _ if byte.is_ascii_alphanumeric() || b"-._".contains(&byte) => char::from(byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    format!("/subjects/{}", subject.bytes().map(escape).collect::<String>())
}

impl Registry {
    pub fn new(settings: &RegistrySettings) -> Result<Registry, String> {
        let service = Service::new(
            settings.login.as_ref(),
            settings.ca.as_deref(),
            settings.identity.as_ref(),
        )?;
        Ok(Registry { urls: settings.urls.clone(), service })
    }

    /// Whether it answers this client at all.
    pub fn probe(&self) -> Result<(), Error> {
        self.find("/schemas/ids/1", &Request::Get).map(drop)
    }

    /// Nothing only if the registry itself says that there is no such thing. A proxy's 404 is an outage.
    fn ask(&self, path: &str, request: &Request) -> Result<Option<Value>, Error> {
        let (mut outcome, mut unknown_to) = (Ok(None), 0);
        for url in &self.urls {
            let unavailable = |why| {
                Error::Unavailable(format!("the schema registry at {url} does not answer: {why}"))
            };
            let Answer { status, body } = match self.service.ask(&format!("{url}{path}"), request) {
                Ok(answer) => answer,
                Err(why) if why.contains("certificate") => {
                    outcome = Err(Error::Denied(format!(
                        "TLS with the schema registry at {url} failed: {why}; check `ca`, `certificate` and `key` under [registry]"
                    )));
                    continue;
                }
                Err(why) => {
                    outcome = Err(unavailable(why));
                    continue;
                }
            };
            let message = format!(
                "{:.1000}",
                body["message"].as_str().unwrap_or_default().replace(char::is_control, " ")
            );
            outcome = match (status, body["error_code"].as_u64()) {
                (200, _) if !body.is_null() => return Ok(Some(body)),
                // Another node may have heard of it.
                (404, Some(40401..=40403)) => {
                    unknown_to += 1;
                    continue;
                }
                (400 | 409 | 422, Some(_)) if !matches!(request, Request::Get) => {
                    return Err(format!("the schema registry refuses it: {message}").into());
                }
                (401 | 403, _) => Err(Error::Denied(format!(
                    "the schema registry at {url} refuses this client ({status}); check the login under [registry]"
                ))),
                _ => Err(unavailable(format!("status {status} for {path}"))),
            };
        }
        // An unknown id makes a bad record, so every node has to have said so.
        let is_doubtful = path.starts_with("/schemas/ids/") && unknown_to < self.urls.len();
        if unknown_to == 0 || is_doubtful { outcome } else { Ok(None) }
    }

    fn find(&self, path: &str, request: &Request) -> Result<Option<Registered>, Error> {
        let unreadable = |error| {
            Error::Unavailable(format!("the schema registry's answer cannot be read: {error}"))
        };
        self.ask(path, request)?
            .map(|body| serde_json::from_value(body).map_err(unreadable))
            .transpose()
    }

    pub(crate) fn by_id(&self, id: u32) -> Result<Sources, Error> {
        let found = self.find(&format!("/schemas/ids/{id}"), &Request::Get)?;
        self.with_references(found.ok_or_else(|| format!("the registry has no schema {id}"))?)
    }

    pub(crate) fn latest(&self, subject: &str) -> Result<(u32, Sources), Error> {
        let found =
            self.find(&format!("{}/versions/latest", subject_path(subject)), &Request::Get)?;
        let missing = || {
            format!(
                "the registry has no subject `{subject}`; register its schema, or give the sink a `schema` file"
            )
        };
        let id = found.and_then(|found| found.id).ok_or_else(missing)?;
        // Not every registry gives the type there.
        Ok((id, self.by_id(id)?))
    }

    fn with_references(&self, found: Registered) -> Result<Sources, Error> {
        let format = match found.kind.as_deref() {
            None | Some("AVRO") => Format::Avro,
            Some("PROTOBUF") => Format::Protobuf,
            Some(other) => return Err(format!("its schema is of the type {other}").into()),
        };
        let mut imported = Vec::new();
        let root = self.gather("wasmill-root.proto", found, &mut Vec::new(), &mut imported)?;
        Ok(Sources { format, imported, root })
    }

    fn gather(
        &self,
        name: &str,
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
            let found = self.find(
                &format!("{}/versions/{version}?deleted=true", subject_path(subject)),
                &Request::Get,
            )?;
            let found = found
                .ok_or_else(|| format!("the registry has no version {version} of `{subject}`"))?;
            let text = self.gather(name, found, seen, imported)?;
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
        let mut known = BTreeMap::new();
        for text in &sources.imported {
            let (_, version) = self.register_one(&text.name, text, sources.format, &known)?;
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
        let body = json!({ "schema": text.text, "schemaType": format.to_string().to_uppercase(), "references": references });
        let (path, request) = (subject_path(subject), Request::Post(CONTENT_TYPE, &body));
        let look_up = || {
            Ok::<_, Error>(
                self.find(&path, &request)?.and_then(|found| found.id.zip(found.version)),
            )
        };
        if let Some(found) = look_up()? {
            return Ok(found);
        }
        self.ask(&format!("{path}/versions"), &request)?;
        look_up()?.ok_or_else(|| {
            Error::Unavailable(format!(
                "the schema registry does not show the new version of `{subject}` yet"
            ))
        })
    }
}
