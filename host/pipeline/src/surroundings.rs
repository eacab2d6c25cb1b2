//! What a pipeline says of the cluster, the registry and the schemas around it.

use crate::Secret;
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

#[derive(Debug, Clone)]
pub struct KafkaProperty {
    pub name: String,
    pub value: Secret,
    pub span: Range<usize>,
}

/// For the internal topics.
#[derive(Debug, Clone, Default)]
pub struct TopicSettings {
    /// Somebody else creates and deletes them.
    pub are_provided: bool,
    pub replication_factor: Option<u16>,
    pub settings: BTreeMap<String, String>,
}

#[derive(Debug, Clone)]
pub struct RegistrySettings {
    /// With no user or password, and no slash at the end.
    pub urls: Vec<String>,
    pub credentials: Credentials,
    pub span: Range<usize>,
}

/// How a client and an HTTP server come to trust each other.
#[derive(Debug, Clone, Default)]
pub struct Credentials {
    pub login: Option<Login>,
    pub oauth: Option<Oauth>,
    pub headers: BTreeMap<String, Secret>,
    pub ca: Option<PathBuf>,
    /// A certificate and its key.
    pub identity: Option<[PathBuf; 2]>,
}

#[derive(Debug, Clone)]
pub struct SavepointSettings {
    pub location: Location,
    pub every: Duration,
    pub keep: usize,
}

/// Where savepoints are kept.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Location {
    Folder(PathBuf),
    /// The path has no slash at either end.
    S3 {
        bucket: String,
        path: String,
    },
}

impl Location {
    /// A relative path goes from `folder`.
    pub fn parse(text: &str, folder: &Path) -> Result<Location, String> {
        match text.trim().split_once("://") {
            None if text.trim().is_empty() => Err("give a folder or s3://BUCKET/PATH".into()),
            None => Ok(Location::Folder(folder.join(text.trim()))),
            Some(("file", path)) => Ok(Location::Folder(folder.join(path))),
            Some((scheme, rest)) if ["s3", "s3a"].contains(&&*scheme.to_lowercase()) => {
                let (bucket, path) = rest.split_once('/').unwrap_or((rest, ""));
                let is_allowed = |it: char| it.is_ascii_alphanumeric() || "-._".contains(it);
                if bucket.is_empty() || !bucket.chars().all(is_allowed) {
                    return Err("write s3://BUCKET/PATH; a login and an endpoint go into \
                                AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL"
                        .into());
                }
                Ok(Location::S3 { bucket: bucket.into(), path: path.trim_matches('/').into() })
            }
            Some((scheme, _)) => Err(format!(
                "savepoints cannot be kept at a `{}://` URL; give a folder or s3://BUCKET/PATH",
                scheme.escape_debug()
            )),
        }
    }
}

impl std::fmt::Display for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Location::Folder(path) => write!(f, "{}", path.display()),
            Location::S3 { bucket, path } if path.is_empty() => write!(f, "s3://{bucket}"),
            Location::S3 { bucket, path } => write!(f, "s3://{bucket}/{path}"),
        }
    }
}

/// Where bearer tokens come from.
#[derive(Debug, Clone)]
pub struct Oauth {
    pub url: String,
    pub login: Option<Login>,
    pub scope: Option<String>,
}

#[derive(Debug, Clone)]
pub enum Login {
    /// `user:password`.
    Basic(Secret),
    Bearer(Secret),
}

/// Where the schema of a topic's keys or values comes from.
#[derive(Debug, Clone)]
pub struct SchemaSettings {
    pub file: Option<PathBuf>,
    /// What that file and its imports hold, if that has come with an `apply`. The file is then not read.
    pub contents: Option<serde_json::Value>,
    pub message: Option<String>,
    pub subject: String,
    pub id: Option<u32>,
    pub is_framed: bool,
    pub is_of_keys: bool,
    pub span: Range<usize>,
}
