//! The benchmark's filters and maps.

use serde::{Deserialize, Serialize};
use wasmill_sdk::{Event, Output, Result, Transform};

#[derive(Deserialize)]
#[serde(tag = "to", rename_all = "kebab-case")]
enum Project {
    LargePayments { at_least: i64 },
    IdAndAmount,
    Amount,
    Country,
}

#[derive(Deserialize, Serialize)]
struct Payment<'a> {
    id: u64,
    amount: i64,
    currency: &'a str,
}

#[derive(Deserialize)]
struct Address<'a> {
    country: &'a str,
}

impl Transform for Project {
    fn apply(&self, event: Event, out: &mut Output) -> Result<()> {
        match self {
            Project::LargePayments { at_least } => {
                let payment: Payment = event.value()?;
                if payment.amount >= *at_least {
                    out.emit(&payment)?;
                }
            }
            Project::IdAndAmount => {
                let Payment { id, amount, .. } = event.value()?;
                out.emit(&(id, amount))?;
            }
            Project::Amount => _ = out.emit(&event.value::<Payment>()?.amount)?,
            Project::Country => drop(out.emit_text(event.value::<Address>()?.country)),
        }
        Ok(())
    }
}

wasmill_sdk::export_transform!(Project);
