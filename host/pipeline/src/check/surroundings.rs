//! `[kafka]`, `[topics]`, `[registry]`, `[savepoints]`, and where schemas come from.

use super::{Checked, within};
use crate::file::{RegistryTable, SavepointsTable, SchemaTable, Setting, Tables};
use crate::values::OrFile;
use crate::*;
use std::ops::Range;
use std::path::Path;
use std::time::Duration;
use toml::Spanned;
use wasmill_formats::Format;

/// State would be lost or changed with other values.
const MANAGED_TOPIC_SETTINGS: [&str; 4] =
    ["cleanup.policy", "retention.ms", "retention.bytes", "message.timestamp.type"];

fn properties(table: &Tables<toml::Value>) -> Checked<Vec<KafkaProperty>> {
    let mut all = Vec::new();
    for (name, value) in &table.0 {
        flatten(name.get_ref(), value, &name.span(), &mut all)?;
    }
    Ok(all)
}

/// Without quotes, TOML reads `bootstrap.servers` as a table.
fn flatten(
    name: &str,
    value: &toml::Value,
    span: &Range<usize>,
    all: &mut Vec<KafkaProperty>,
) -> Checked<()> {
    let value = match value {
        toml::Value::Table(table) => {
            return table.iter().try_for_each(|(part, value)| {
                flatten(&format!("{name}.{part}"), value, span, all)
            });
        }
        toml::Value::Array(_) => {
            return Err(Diagnostic::at(span.clone(), format!("`{name}` cannot be a list"))
                .help("write one string, with commas between the items"));
        }
        toml::Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    all.push(KafkaProperty { name: name.to_owned(), value: Secret(value), span: span.clone() });
    Ok(())
}

pub(super) fn kafka(table: &Tables<toml::Value>, folder: &Path) -> Checked<Vec<KafkaProperty>> {
    let mut all = properties(table)?;
    for KafkaProperty { name, value: Secret(value), .. } in &mut all {
        let is_path = name.ends_with(".location") || name.ends_with(".keytab");
        if is_path && !["", "probe"].contains(&value.as_str()) {
            *value = folder.join(&value).to_string_lossy().into_owned();
        }
    }
    Ok(all)
}

pub(super) fn topics(table: &Tables<toml::Value>) -> Checked<TopicSettings> {
    let mut topics = TopicSettings::default();
    for KafkaProperty { name, value: Secret(value), span } in properties(table)? {
        let refuse = |message: String| Diagnostic::at(span.clone(), message);
        match name.as_str() {
            "create" => {
                topics.are_provided =
                    !value.parse::<bool>().map_err(|_| refuse("write true or false".into()))?
            }
            "replication_factor" | "replication.factor" => {
                let factor = value.parse().ok().filter(|factor| (1..=100).contains(factor));
                topics.replication_factor =
                    Some(factor.ok_or_else(|| refuse("write a number from 1 to 100".into()))?);
            }
            _ if MANAGED_TOPIC_SETTINGS.contains(&name.as_str()) => {
                return Err(refuse(format!("Wasmill sets `{name}` itself")).help("remove it"));
            }
            _ if name.contains('.') || name == "preallocate" => {
                drop(topics.settings.insert(name, value))
            }
            _ => {
                return Err(refuse(format!("unknown key `{name}`"))
                    .suggest(&name, &["create", "replication_factor"]));
            }
        }
    }
    Ok(topics)
}

pub(super) fn registry(
    spanned: &Spanned<RegistryTable>,
    folder: &Path,
) -> Checked<RegistrySettings> {
    let (table, refuse) =
        (spanned.get_ref(), |message: &str| Diagnostic::at(spanned.span(), message));
    let url = |url: &str| match url.trim().trim_end_matches('/') {
        url if url.contains('@') => Err(refuse("the registry's `url` holds a login")
            .help("move it to `username` and `password`")),
        url if url.starts_with("http://") || url.starts_with("https://") => Ok(url.to_owned()),
        _ => Err(refuse("the registry's `url` must begin with http:// or https://")),
    };
    let urls = table.url.split(',').map(url).collect::<Checked<_>>()?;
    let credentials = credentials(table, spanned.span(), folder)?;
    Ok(RegistrySettings { urls, credentials, span: spanned.span() })
}

pub(super) fn is_header_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_.".contains(&it))
}

pub(super) fn credentials(
    table: &RegistryTable,
    span: Range<usize>,
    folder: &Path,
) -> Checked<Credentials> {
    let refuse = |message: &str| Diagnostic::at(span.clone(), message);
    let login = match (&table.username, &table.password, &table.token) {
        (None, None, None) => None,
        (Some(Secret(user)), Some(Secret(password)), None) => {
            Some(Login::Basic(Secret(format!("{user}:{password}"))))
        }
        (None, None, Some(token)) => Some(Login::Bearer(token.clone())),
        _ => return Err(refuse("give `username` and `password`, or a `token`")),
    };
    if login.is_some() && table.oauth.is_some() {
        return Err(refuse("`oauth` takes the place of `username`, `password` and `token`"));
    }
    let oauth = table.oauth.as_ref().map(|oauth| {
        let client = oauth.client_id.as_ref().zip(oauth.client_secret.as_ref());
        if client.is_none() && !oauth.url.starts_with("file://") {
            return Err(refuse(
                "a token endpoint needs `oauth.client_id` and `oauth.client_secret`",
            ));
        }
        let login =
            client.map(|(id, Secret(secret))| Login::Basic(Secret(format!("{id}:{secret}"))));
        Ok(Oauth { url: oauth.url.clone(), login, scope: oauth.scope.clone() })
    });
    let (oauth, headers) = (oauth.transpose()?, table.headers.clone().unwrap_or_default());
    if let Some((name, _)) = headers
        .iter()
        .find(|(name, Secret(value))| !is_header_name(name) || value.contains(char::is_control))
    {
        return Err(refuse(&format!(
            "`{}` and its value cannot be an HTTP header",
            name.escape_debug()
        )));
    }
    let [ca, certificate, key] =
        [&table.ca, &table.certificate, &table.key].map(|it| Some(folder.join(it.as_ref()?)));
    if certificate.is_some() != key.is_some() {
        return Err(refuse("`certificate` and `key` go together"));
    }
    Ok(Credentials { login, oauth, headers, ca, identity: certificate.zip(key).map(Into::into) })
}

pub(super) fn savepoints(table: &SavepointsTable, folder: &Path) -> Checked<SavepointSettings> {
    let (hour, url) = (Duration::from_secs(3600), &table.url);
    let every = within(&table.every, |it| it.0, Duration::from_secs(1)..=hour * 720, "1s to 30d")?;
    Ok(SavepointSettings {
        location: Location::parse(url.get_ref(), folder)
            .map_err(|reason| Diagnostic::at(url.span(), reason))?,
        every: every.unwrap_or(hour),
        keep: within(&table.keep, |count| count, 1..=1000, "1 to 1000")?.unwrap_or(24),
    })
}

/// A source or a sink.
pub(super) struct End<'a> {
    pub name: &'a Spanned<String>,
    pub topic: &'a str,
    pub is_sink: bool,
    pub has_registry: bool,
    pub folder: &'a Path,
}

impl End<'_> {
    /// `part` is `key` or `value`.
    pub fn schema(
        &self,
        part: &str,
        format: Format,
        setting: &Setting<OrFile<SchemaTable>>,
    ) -> Checked<Option<SchemaSettings>> {
        let span = setting.as_ref().map_or(self.name.span(), Spanned::span);
        let (prefix, unset) = (if part == "key" { "key_" } else { "" }, SchemaTable::default());
        let table = setting.as_ref().map_or(&unset, |it| &it.get_ref().0);
        let is_framed = table.framed.unwrap_or(true);
        let fault = match table {
            _ if !format.has_schema() && setting.is_none() => return Ok(None),
            _ if !format.has_schema() => {
                format!("a schema needs {prefix}format = \"avro\", \"protobuf\" or \"json-schema\"")
            }
            SchemaTable { message: Some(_), .. } if format != Format::Protobuf => {
                "only Protobuf has a `message`".into()
            }
            SchemaTable { id: Some(_), .. } if !self.is_sink || !is_framed => {
                "`id` is for a sink that writes Confluent's header".into()
            }
            SchemaTable { subject: Some(_), .. } if !is_framed => {
                "records with no header have no `subject`".into()
            }
            SchemaTable { file: None, .. } if !is_framed => {
                "records with no header need the schema's `file`".into()
            }
            SchemaTable { file: None, .. } if !self.has_registry => {
                format!(
                    "{format} {part}s need a schema; add a [registry] with its `url`, or {prefix}schema = \"FILE\""
                )
            }
            SchemaTable { id: None, .. } if self.is_sink && is_framed && !self.has_registry => {
                format!(
                    "with no [registry] there is no id to write; give {prefix}schema = {{ file = \"FILE\", id = 1 }}, or framed = false"
                )
            }
            SchemaTable { file, message, subject, id, .. } => {
                return Ok(Some(SchemaSettings {
                    file: file.as_ref().map(|file| self.folder.join(file)),
                    contents: None,
                    message: message.clone(),
                    subject: subject.clone().unwrap_or_else(|| format!("{}-{part}", self.topic)),
                    id: *id,
                    is_framed,
                    is_of_keys: part == "key",
                    span,
                }));
            }
        };
        Err(Diagnostic::at(span, fault))
    }
}
