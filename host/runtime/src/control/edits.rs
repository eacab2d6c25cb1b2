//! The **edits** that `apply` has made to a job's sources, steps and sinks. One is proposed, every host prepares it,
//! and then one message makes it the job's, with its steps' logic. Until then it can be recalled, and has changed nothing.

use super::messages::Edit;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// A pipeline's [definition](wasmill_pipeline::Definition), as a host needs it that lacks the file.
#[derive(Debug, Clone, Default, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Applied {
    /// TOML with the tables `source`, `step` and `sink`. Any others are ignored.
    pub pipeline: String,
    /// What the files of its schemas hold.
    #[serde(default)]
    pub schemas: BTreeMap<String, Value>,
}

#[derive(Clone, Default)]
pub(crate) struct Edits {
    pub last_number: u32,
    pub pending: Option<Arc<Edit>>,
    pub current: Option<Arc<Edit>>,
    /// Whether no roster has followed that one yet.
    pub awaits_roster: bool,
    /// The last one that was recalled, and why.
    pub recalled: Option<(Arc<Edit>, String)>,
    /// Stored names that are never used again, and whose topics and stores are deleted.
    pub dropped: BTreeSet<String>,
    /// Those that have been added, until their sources have read their history.
    pub catching_up: BTreeSet<String>,
}

impl Edits {
    /// What a host with this file is to run instead.
    pub fn in_place_of(&self, file: &str) -> Option<&Arc<Edit>> {
        self.current.as_ref().filter(|edit| edit.replaces(file) && edit.digest != file)
    }

    /// Whether an edit has replaced the logic of the flow that the roster still has.
    pub fn is_midway(&self) -> bool {
        let mut deploys = self.current.iter().flat_map(|edit| &edit.deploys);
        self.awaits_roster && deploys.any(|it| it.came_with_flow)
    }

    pub fn is_current(&self, number: u32) -> bool {
        self.current.as_ref().is_some_and(|edit| edit.number == number)
    }

    /// `name` is a store's or a repartition topic's.
    pub fn has_dropped(&self, name: &str) -> bool {
        self.dropped.contains(wasmill_pipeline::owner_of(name))
    }

    /// Returns it, if it is void.
    pub(super) fn propose(&mut self, edit: Edit) -> Option<Edit> {
        if self.pending.is_some() || edit.number != self.last_number + 1 {
            return Some(edit);
        }
        (self.last_number, self.pending) = (edit.number, Some(edit.into()));
        None
    }

    pub(super) fn take_pending(&mut self, number: u32) -> Option<Arc<Edit>> {
        self.pending.take_if(|edit| edit.number == number)
    }

    pub(super) fn enter(&mut self, edit: Arc<Edit>) {
        self.dropped.extend(edit.drops.iter().cloned());
        self.catching_up.extend(edit.adds.iter().cloned());
        self.catching_up.retain(|name| !edit.drops.contains(name));
        (self.current, self.awaits_roster) = (Some(edit), true);
    }
}
