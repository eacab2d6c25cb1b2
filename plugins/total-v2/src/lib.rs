//! The successor of `total`: it also keeps each key's largest amount, so its state has a new layout.

use serde::{Deserialize, Serialize};
use wasmill_sdk::{Aggregate, Event, Migrations, Number, Pointer, Result};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TotalV2 {
    #[serde(default = "amount")]
    field: Pointer,
}

fn amount() -> Pointer {
    "/amount".parse().expect("a valid pointer")
}

#[derive(Default, Serialize, Deserialize)]
struct Totals {
    total: Number,
    largest: Option<Number>,
}

impl Aggregate for TotalV2 {
    type Acc = Totals;
    const STATE_VERSION: u32 = 2;
    const MERGES: bool = true;

    fn migrations(&self) -> Migrations<Totals> {
        Migrations::new()
            .up(1, |total: Number| Ok(Totals { total, largest: None }))
            .down(1, |totals: Totals| Ok(totals.total))
    }

    fn fold(&self, totals: &mut Totals, event: Event) -> Result<()> {
        let amount = event.optional_number(&self.field)?;
        self.merge(totals, &Totals { total: amount.unwrap_or_default(), largest: amount })
    }

    fn merge(&self, totals: &mut Totals, later: &Totals) -> Result<()> {
        totals.total = totals.total.plus(later.total)?;
        totals.largest = totals.largest.max(later.largest);
        Ok(())
    }

    fn result(&self, totals: &Totals) -> impl Serialize {
        totals
    }
}

wasmill_sdk::export_aggregate!(TotalV2);
