//! Totals payments and takes refunds off. It stores what `total` stores, so it can replace it.

use serde::{Deserialize, Serialize};
use wasmill_sdk::{Aggregate, Event, Number, Result};

#[derive(Deserialize)]
struct Payment {
    #[serde(deserialize_with = "Number::optional")]
    amount: Option<Number>,
    #[serde(default)]
    refund: bool,
}

#[derive(Deserialize)]
struct NetTotal {}

impl Aggregate for NetTotal {
    type Acc = Number;

    fn fold(&self, total: &mut Number, event: Event) -> Result<()> {
        if !event.is_tombstone()
            && let Some(Payment { amount: Some(amount), refund }) = event.value()?
        {
            *total = if refund { total.minus(amount)? } else { total.plus(amount)? };
        }
        Ok(())
    }

    fn result(&self, total: &Number) -> impl Serialize {
        total
    }
}

wasmill_sdk::export_aggregate!(NetTotal);
