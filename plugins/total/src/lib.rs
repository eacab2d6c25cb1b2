//! Sums one field of each key's records.

use serde::{Deserialize, Serialize};
use wasmill_sdk::{Aggregate, Event, Number, Pointer, Result};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Total {
    #[serde(default = "amount")]
    field: Pointer,
}

fn amount() -> Pointer {
    "/amount".parse().expect("a valid pointer")
}

impl Aggregate for Total {
    type Acc = Number;
    const MERGES: bool = true;
    const UNORDERED: bool = true;
    const SUBTRACTS: bool = true;

    fn declared_fields(&self) -> Vec<Pointer> {
        vec![self.field.clone()]
    }

    fn fold(&self, total: &mut Number, event: Event) -> Result<()> {
        *total = total.plus(event.optional_number(&self.field)?.unwrap_or_default())?;
        Ok(())
    }

    fn subtract(&self, total: &mut Number, event: Event) -> Result<()> {
        *total = total.minus(event.optional_number(&self.field)?.unwrap_or_default())?;
        Ok(())
    }

    fn merge(&self, total: &mut Number, later: &Number) -> Result<()> {
        *total = total.plus(*later)?;
        Ok(())
    }

    fn result(&self, total: &Number) -> impl Serialize {
        total
    }
}

wasmill_sdk::export_aggregate!(Total);
