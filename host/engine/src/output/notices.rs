//! What a task has noticed that is no error, but that its user should hear of.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "kebab-case")]
pub enum Notice {
    Late { step: String, grace_needed: i64 },
    PartlyLate { step: String, grace_needed: i64 },
    Overtaken { step: String },
}

impl Notice {
    /// Whether the other is of the same kind and step, and needs less than `times` its grace.
    pub fn covers(&self, other: &Notice, times: i64) -> bool {
        use Notice::{Late, PartlyLate};
        match (self, other) {
            (Late { step, grace_needed: own }, Late { step: of, grace_needed })
            | (PartlyLate { step, grace_needed: own }, PartlyLate { step: of, grace_needed }) => {
                step == of && (grace_needed == own || *grace_needed < times * own)
            }
            _ => self == other,
        }
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Notice::Late { step, grace_needed } => {
                let grace = wasmill_pipeline::duration_text(*grace_needed);
                write!(
                    f,
                    "step `{step}` had late records; grace = \"{grace}\" would have kept them"
                )
            }
            Notice::PartlyLate { step, grace_needed } => {
                let grace = wasmill_pipeline::duration_text(*grace_needed);
                write!(
                    f,
                    "step `{step}` had records that were too late for some of their windows; grace = \"{grace}\" would have put them in all"
                )
            }
            Notice::Overtaken { step } => write!(
                f,
                "step `{step}` had updates that were written after it had taken later ones for their keys; \
                 lookups find them only from that later time on, and those in between are late. \
                 If a load has pauses, give its sources a `quiet` that outlasts them"
            ),
        }
    }
}

#[derive(Default)]
pub(crate) struct Notices {
    /// By step, and whether the records were only partly late.
    grace_needed: BTreeMap<(String, bool), i64>,
    overtaken: BTreeSet<String>,
}

impl Notices {
    pub fn late(&mut self, step: &str, grace_needed: i64) {
        self.note(step, false, grace_needed);
    }

    pub fn partly_late(&mut self, step: &str, grace_needed: i64) {
        self.note(step, true, grace_needed);
    }

    pub fn overtaken(&mut self, step: &str) {
        self.overtaken.insert(step.to_owned());
    }

    fn note(&mut self, step: &str, is_partly: bool, grace_needed: i64) {
        let known = self.grace_needed.entry((step.to_owned(), is_partly)).or_default();
        *known = grace_needed.max(*known);
    }

    pub fn list(&self) -> Vec<Notice> {
        let late =
            (self.grace_needed.iter()).map(|((step, is_partly), &grace_needed)| match is_partly {
                true => Notice::PartlyLate { step: step.clone(), grace_needed },
                false => Notice::Late { step: step.clone(), grace_needed },
            });
        late.chain(self.overtaken.iter().map(|step| Notice::Overtaken { step: step.clone() }))
            .collect()
    }
}
