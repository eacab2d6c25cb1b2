//! What a pipeline says of the cluster, the registry and the schemas around it.

use crate::Secret;
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;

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
    pub login: Option<Login>,
    pub oauth: Option<Oauth>,
    pub headers: BTreeMap<String, Secret>,
    pub ca: Option<PathBuf>,
    /// A certificate and its key.
    pub identity: Option<[PathBuf; 2]>,
    pub span: Range<usize>,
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
    pub message: Option<String>,
    pub subject: String,
    pub id: Option<u32>,
    pub is_framed: bool,
    pub is_of_keys: bool,
    pub span: Range<usize>,
}
