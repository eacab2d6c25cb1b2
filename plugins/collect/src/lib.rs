//! Lists each key's values in the order in which they were folded.

use serde::{Deserialize, Serialize};
use wasmill_sdk::{Aggregate, Event, Result, Verbatim};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Collect {}

impl Aggregate for Collect {
    type Acc = Vec<Verbatim>;
    const MERGES: bool = true;
    const SUBTRACTS: bool = true;

    fn fold(&self, values: &mut Vec<Verbatim>, event: Event) -> Result<()> {
        values.push(event.verbatim()?);
        Ok(())
    }

    fn merge(&self, values: &mut Vec<Verbatim>, later: &Vec<Verbatim>) -> Result<()> {
        values.extend_from_slice(later);
        Ok(())
    }

    fn subtract(&self, values: &mut Vec<Verbatim>, event: Event) -> Result<()> {
        let gone = event.verbatim()?;
        if let Some(first) = values.iter().position(|value| value.get() == gone.get()) {
            values.remove(first);
        }
        Ok(())
    }

    fn result(&self, values: &Vec<Verbatim>) -> impl Serialize {
        values
    }
}

wasmill_sdk::export_aggregate!(Collect);
