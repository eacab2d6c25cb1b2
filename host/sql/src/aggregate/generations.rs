//! When each of a step's functions began.

use crate::StateId;
use serde::{Deserialize, Serialize};

/// A generation begins with each deploy that adds or drops a function.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Generations {
    pub latest: u32,
    /// A function that is not listed has been there from the first.
    pub births: Vec<(StateId, u32)>,
}

impl Generations {
    pub fn birth_of(&self, state: &StateId) -> u32 {
        self.births.iter().find(|(own, _)| own == state).map_or(0, |&(_, birth)| birth)
    }

    /// Whether an accumulator that was written in this generation lacks a function.
    pub fn has_grown_since(&self, generation: u32) -> bool {
        self.births.iter().any(|&(_, birth)| birth > generation)
    }
}
