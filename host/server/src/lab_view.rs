//! What the lab takes and shows, as JSON.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use wasmill_runtime::Job;

// Each has braces, or serde would pass over unknown fields.
#[derive(Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "kebab-case", deny_unknown_fields)]
pub enum Action {
    Pay {
        user: String,
        amount: u32,
    },
    /// A payment by each of 5,000 customers.
    Crowd {},
    /// A few payments every second.
    Traffic {
        on: bool,
    },
    Crash {},
    Wipe {},
    Start {},
    /// Deploys the plugin that is not live.
    Swap {},
}

#[derive(Serialize, JsonSchema)]
pub struct View {
    pub node: NodeState,
    pub has_disk: bool,
    pub has_traffic: bool,
    /// The live plugin, then the other.
    pub plugins: [String; 2],
    /// How much of the changelog a node that is starting has read.
    pub restored: f64,
    pub topics: Topics,
    /// How many users the store had when it was last read.
    pub stored_users: usize,
    /// Once every payment has its result: for how many users the store differs from plain addition.
    pub wrong_totals: Option<usize>,
    /// The latest few.
    pub users: Vec<User>,
    /// The newest first.
    pub story: Vec<Happening>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum NodeState {
    Running,
    Restoring,
    Down,
}

#[derive(Serialize, JsonSchema)]
pub struct Topics {
    pub sent: u64,
    pub results: u64,
    pub changelog_records: u64,
    /// The newest first.
    pub changelog_latest: Vec<ChangelogRecord>,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct ChangelogRecord {
    pub partition: u32,
    pub offset: i64,
    pub user: String,
    pub state_version: u32,
}

#[derive(Serialize, JsonSchema)]
pub struct User {
    pub name: String,
    pub paid: u64,
    /// The plugin's result, as JSON text.
    pub stored: Option<String>,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct Happening {
    pub at: i64,
    pub text: String,
}

/// The recovery lab, as its routes need it.
pub trait Lab: Send + Sync {
    /// Nothing while its node is down.
    fn job(&self) -> Option<Arc<Job>>;

    fn view(&self) -> View;

    fn act(&self, action: Action) -> wasmill_runtime::Result<View>;
}
