//! What a built-in's stored columns mean, where that depends on its config, and which other configs can take them over.
//!
//! Each deploy that adds or drops a function begins a **generation**, and an accumulator has the one in which it was
//! written. So state that was dropped is never taken for that of a function which has come back since.

use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use wasmill_sql::{Generations, StateId};

/// The control topic holds it under these names.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    /// The state that each column is worked out from.
    pub columns: BTreeMap<String, BTreeSet<StateId>>,
    /// Stands for its `where`.
    pub admission: StateId,
    pub growth: Growth,
    /// They depend on the deploys before it; see [`succeed`](Self::succeed).
    pub generations: Generations,
}

/// What a function covers that a deploy adds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Growth {
    /// None can be added or dropped.
    Never,
    /// The records of a stream from then on.
    FromNow,
    /// All rows of a table, which the step has stored.
    FromRows,
}

const NEW_STEP: &str = "add a step with a new name and fresh = true, and to have it catch up on the past, a source of its own";

impl Layout {
    pub(crate) fn fixed(name: &str, state: StateId) -> Layout {
        Layout {
            columns: [(name.into(), [state].into())].into(),
            admission: StateId::default(),
            growth: Growth::Never,
            generations: Generations::default(),
        }
    }

    pub(crate) fn states(&self) -> BTreeSet<&StateId> {
        self.columns.values().flatten().collect()
    }

    /// Whether going back to the other would lose nothing that it had.
    pub fn covers(&self, other: &Layout) -> bool {
        self.growth == Growth::FromRows || self.states().is_superset(&other.states())
    }

    /// Fits `next` to what the step has stored under `current`. If it cannot take that over, this says why, and what to do.
    pub fn succeed(current: Option<&Layout>, next: Option<&mut Layout>) -> Result<(), String> {
        let (current, next) = match (current, next) {
            (Some(current), Some(next)) => (current, next),
            (None, None) => return Ok(()),
            _ => {
                return Err(format!(
                    "what it has stored means nothing to the new logic; {NEW_STEP}"
                ));
            }
        };
        let (before, after) = (current.states(), next.states());
        let lacks_rows = match current.growth {
            Growth::Never => before != after,
            Growth::FromNow => false,
            Growth::FromRows => current.admission != next.admission,
        };
        if lacks_rows {
            return Err(format!(
                "the new config stores something else, which cannot be worked out for the rows that the step has; {NEW_STEP}"
            ));
        }
        let latest = current.generations.latest + u32::from(before != after);
        let birth = |state: &StateId| match before.contains(state) {
            true => current.generations.birth_of(state),
            false => latest,
        };
        for (name, states) in &next.columns {
            if current.columns.get(name).is_some_and(|before| before != states) {
                let cost = if next.growth == Growth::FromNow {
                    ", which starts it from nothing"
                } else {
                    ""
                };
                return Err(format!(
                    "this `select` or `where` changes what the stored column `{name}` means; give the column a new name{cost}, or {NEW_STEP}"
                ));
            }
            let births: BTreeSet<_> = states.iter().map(birth).collect();
            if next.growth == Growth::FromNow && births.len() > 1 {
                return Err(format!(
                    "the column `{name}` would mix state that began with different deploys, and so covers different records; \
                     use avg if it is a mean, or {NEW_STEP}"
                ));
            }
        }
        let births = after.iter().map(|&state| (*state, birth(state))).collect();
        next.generations = Generations { latest, births };
        Ok(())
    }
}
