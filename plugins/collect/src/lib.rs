//! Lists each key's values in the order in which they were folded.

use serde::{Deserialize, Serialize};
use wasmill_sdk::{Aggregate, Event, Json, Result};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Collect {}

fn value_of(event: Event) -> Result<Json> {
    if event.is_tombstone() { Ok(Json::Null) } else { event.value() }
}

impl Aggregate for Collect {
    type Acc = Vec<Json>;
    const MERGES: bool = true;
    const SUBTRACTS: bool = true;

    fn fold(&self, values: &mut Vec<Json>, event: Event) -> Result<()> {
        values.push(value_of(event)?);
        Ok(())
    }

    fn merge(&self, values: &mut Vec<Json>, later: &Vec<Json>) -> Result<()> {
        values.extend_from_slice(later);
        Ok(())
    }

    fn subtract(&self, values: &mut Vec<Json>, event: Event) -> Result<()> {
        let gone = value_of(event)?;
        if let Some(first) = values.iter().position(|value| *value == gone) {
            values.remove(first);
        }
        Ok(())
    }

    fn result(&self, values: &Vec<Json>) -> impl Serialize {
        values
    }
}

wasmill_sdk::export_aggregate!(Collect);
