//! Keeps the records that reach a threshold. The rest go to the branch `below`, if there is one.

use serde::Deserialize;
use wasmill_sdk::{Event, Number, Output, Pointer, Result, Transform};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Threshold {
    at_least: Number,
    #[serde(default)]
    field: Pointer,
}

impl Transform for Threshold {
    fn declared_fields(&self) -> Vec<Pointer> {
        vec![self.field.clone()]
    }

    fn apply(&self, event: Event, out: &mut Output) -> Result<()> {
        if event.is_tombstone() {
            return Ok(());
        }
        if event.optional_number(&self.field)?.is_some_and(|number| number >= self.at_least) {
            out.keep();
        } else if out.has_branch("below") {
            out.keep().branch("below")?;
        }
        Ok(())
    }
}

wasmill_sdk::export_transform!(Threshold);
