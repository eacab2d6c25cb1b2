//! What hosts have found of a shadow version.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;

pub(crate) const DIFFERENCES_KEPT: usize = 5;

/// What hosts have found since each began to run the shadow.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct ShadowStatus {
    pub id: String,
    pub logic: String,
    pub digest: Option<String>,
    pub config: serde_json::Value,
    pub batches: u64,
    pub batches_skipped: u64,
    pub results: u64,
    pub differing: u64,
    /// The latest few.
    pub differences: VecDeque<Difference>,
    /// Batches that it failed on.
    pub errors: u64,
    pub last_error: Option<String>,
    /// Its time over the live version's: the median of recent batches.
    pub relative_cpu: Option<f64>,
}

/// JSON texts, cut short if long.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Difference {
    pub key: String,
    pub input: String,
    pub live: String,
    pub shadow: String,
}

impl ShadowStatus {
    /// Adds another host's findings on the same shadow.
    pub(crate) fn add(&mut self, other: ShadowStatus) {
        if self.id != other.id {
            return;
        }
        if other.batches > self.batches {
            self.relative_cpu = other.relative_cpu.or(self.relative_cpu);
        }
        self.batches += other.batches;
        self.batches_skipped += other.batches_skipped;
        self.results += other.results;
        self.differing += other.differing;
        self.errors += other.errors;
        self.differences.extend(other.differences);
        self.differences.truncate(DIFFERENCES_KEPT);
        self.last_error = self.last_error.take().or(other.last_error);
    }
}
