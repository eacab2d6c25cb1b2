//! The HTTP API of a running host, and the client that the commands use.

mod admission;
mod changes;
mod client;
mod peers;
mod routes;
mod rows;
mod server;

pub use client::{Client, Postponed};
pub use peers::{HttpPeers, contact};
pub use server::{bind, serve};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// What is left out stays as it is.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DeployRequest {
    pub component: Option<Upload>,
    pub builtin: Option<String>,
    pub config: Option<serde_json::Value>,
    #[serde(default)]
    pub shadow: bool,
    pub probation_ms: Option<u64>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PromoteRequest {
    pub probation_ms: Option<u64>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SkipRequest {
    pub partition: u32,
    #[serde(default)]
    pub dead_letter: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Upload {
    pub name: String,
    pub base64: String,
}

impl Upload {
    pub fn new(name: String, bytes: &[u8]) -> Upload {
        Upload { name, base64: BASE64_STANDARD.encode(bytes) }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RowsRequest {
    pub key: Option<String>,
    pub prefix: Option<String>,
    pub from_key: Option<String>,
    pub to_key: Option<String>,
    /// Whether those four are in base64.
    #[serde(default)]
    pub base64: bool,
    #[serde(default)]
    pub standby: bool,
    pub limit: Option<usize>,
    /// Bounds on window starts.
    pub from: Option<i64>,
    pub to: Option<i64>,
    /// The `next` of the page before.
    pub after: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct RowsPage {
    pub rows: Vec<Box<RawValue>>,
    pub next: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub staleness_ms: Option<u64>,
}

#[derive(Serialize, Deserialize)]
struct Problem {
    error: String,
}
