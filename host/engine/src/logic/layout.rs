//! What a built-in's stored columns mean, where that depends on its config, and which other configs can take them over.

use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use wasmill_sql::StateId;

/// The control topic holds it under these names.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    /// The state that each column is worked out from.
    pub columns: BTreeMap<String, BTreeSet<StateId>>,
    /// No state can be added or dropped. Over a table, new state would be asked to subtract rows that it never had.
    pub is_fixed: bool,
}

const NEW_STEP: &str = "add a step with a new name and fresh = true, and to have it catch up on the past, a source of its own";

impl Layout {
    pub(crate) fn fixed(name: &str, state: StateId) -> Layout {
        Layout { columns: [(name.into(), [state].into())].into(), is_fixed: true }
    }

    fn states(&self) -> BTreeSet<&StateId> {
        self.columns.values().flatten().collect()
    }

    /// Whether it has all the state of the other.
    pub fn covers(&self, other: &Layout) -> bool {
        self.states().is_superset(&other.states())
    }

    /// Says why logic with the layout `next` cannot take over what the step has stored, and what to do.
    /// `history` has the layout of each of its versions, the current one first.
    pub fn check_succession(
        history: &[Option<&Layout>],
        next: Option<&Layout>,
    ) -> Result<(), String> {
        let (current, next) = match (history.first().copied().flatten(), next) {
            (Some(current), Some(next)) => (current, next),
            (None, None) => return Ok(()),
            _ => {
                return Err(format!(
                    "what it has stored means nothing to the new logic; {NEW_STEP}"
                ));
            }
        };
        let stored: Vec<_> = history.iter().flatten().map(|it| it.states()).collect();
        let age = |state: &StateId| stored.iter().take_while(|it| it.contains(state)).count();
        let is_dropped =
            |state: &StateId| age(state) == 0 && stored.iter().any(|it| it.contains(state));
        if current.is_fixed && current.states() != next.states() {
            return Err(format!(
                "the new config stores something else, which cannot be worked out for the rows that the step has; {NEW_STEP}"
            ));
        }
        for (name, states) in &next.columns {
            if current.columns.get(name).is_some_and(|before| before != states) {
                return Err(format!(
                    "this changes what the stored column `{name}` means; give the column a new name, \
                     and it starts from nothing, or {NEW_STEP}"
                ));
            }
            if states.iter().any(is_dropped) {
                return Err(format!(
                    "the column `{name}` needs state that an earlier deploy has dropped, and that only some keys still have; {NEW_STEP}"
                ));
            }
            if states.iter().map(age).collect::<BTreeSet<_>>().len() > 1 {
                return Err(format!(
                    "the column `{name}` would mix state that began with different deploys, and so covers different records; \
                     use avg if it is a mean, or {NEW_STEP}"
                ));
            }
        }
        Ok(())
    }
}
