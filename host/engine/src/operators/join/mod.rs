//! Joins. The host finds the pairs, and the logic combines or drops them.

mod as_of;
pub(crate) mod foreign_key;
mod lookup;
mod pairs;
pub(crate) mod streams;
mod tables;
pub(crate) mod versions;

pub(super) use foreign_key::ForeignKeyAnswers;

use super::Operator;
use wasmill_pipeline::{Join, Matching};

pub(super) fn of(&Join { ref matching, keeps, .. }: &Join) -> Box<dyn Operator> {
    match *matching {
        Matching::Streams { window } => Box::new(streams::StreamJoin { keeps, window }),
        Matching::StreamTable { grace, .. } => Box::new(lookup::Lookup { keeps, grace }),
        Matching::StreamGlobal { .. } => Box::new(lookup::Lookup { keeps, grace: None }),
        Matching::Tables { .. } => Box::new(tables::TableJoin { keeps }),
        Matching::ForeignKey { .. } => Box::new(foreign_key::ForeignKeyJoin { keeps }),
    }
}
