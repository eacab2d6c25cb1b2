//! What a task has noticed that is no error, but that its user should hear of.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use wasmill_formats::partition_of;
use wasmill_pipeline::{Node, Step};

/// So many keys that are all where murmur2 puts them are not there by chance.
const KEYS_AS_PROOF: usize = 12;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "kebab-case")]
pub enum Notice {
    Late { step: String, grace_needed: i64 },
    PartlyLate { step: String, grace_needed: i64 },
    Misplaced { step: String, input: String },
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
            Notice::Misplaced { step, input } => write!(
                f,
                "join `{step}` is missing matches: `{input}` has keys in other partitions than its other \
                 side, because its producer hashes them another way. Set repartition = true on that \
                 source, and give the step a new name"
            ),
        }
    }
}

#[derive(Default)]
pub(crate) struct Notices {
    /// By step, and whether the records were only partly late.
    grace_needed: BTreeMap<(String, bool), i64>,
    placements: BTreeMap<String, [Placement; 2]>,
}

#[derive(Default)]
struct Placement {
    /// The input's name, once one of its keys was not where murmur2 puts it.
    misplaced: Option<String>,
    is_ours: bool,
    placed: BTreeSet<u32>,
}

impl Notices {
    pub fn late(&mut self, step: &str, grace_needed: i64) {
        self.note(step, false, grace_needed);
    }

    pub fn partly_late(&mut self, step: &str, grace_needed: i64) {
        self.note(step, true, grace_needed);
    }

    fn note(&mut self, step: &str, is_partly: bool, grace_needed: i64) {
        let known = self.grace_needed.entry((step.to_owned(), is_partly)).or_default();
        *known = grace_needed.max(*known);
    }

    /// Two sides that both follow another hash may well agree, so only a difference is reported.
    pub fn saw_key(
        &mut self,
        step: &Step,
        node: &Node,
        side: usize,
        key: &[u8],
        partition: u32,
        partitions: u32,
    ) {
        if !self.placements.contains_key(&step.name) {
            let sides = node
                .sides_repartitioned
                .map(|is_ours| Placement { is_ours, ..Placement::default() });
            self.placements.insert(step.name.clone(), sides);
        }
        let Some(placement) = self.placements.get_mut(&step.name).map(|sides| &mut sides[side])
        else {
            return;
        };
        if placement.misplaced.is_some() || placement.is_ours {
            return;
        }
        if partition_of(key, partitions) != partition {
            placement.misplaced = Some(step.inputs[side].name.clone());
        } else if placement.placed.len() < KEYS_AS_PROOF {
            placement.placed.insert(partition_of(key, u32::MAX));
        }
    }

    pub fn list(&self) -> Vec<Notice> {
        let late =
            (self.grace_needed.iter()).map(|((step, is_partly), &grace_needed)| match is_partly {
                true => Notice::PartlyLate { step: step.clone(), grace_needed },
                false => Notice::Late { step: step.clone(), grace_needed },
            });
        let misplaced = self.placements.iter().filter_map(|(step, sides)| {
            let is_murmur2 = |side: &Placement| {
                side.misplaced.is_none() && (side.is_ours || side.placed.len() == KEYS_AS_PROOF)
            };
            let input = sides
                .iter()
                .find_map(|side| side.misplaced.clone())
                .filter(|_| sides.iter().any(is_murmur2))?;
            Some(Notice::Misplaced { step: step.clone(), input })
        });
        late.chain(misplaced).collect()
    }
}
