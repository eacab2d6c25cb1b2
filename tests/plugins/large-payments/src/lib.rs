//! Keeps the payments from some amount on, and only some of their fields.

use serde::{Deserialize, Serialize};
use wasmill_sdk::{Event, Output, Result, Transform};

#[derive(Deserialize)]
struct LargePayments {
    at_least: i64,
}

#[derive(Deserialize, Serialize)]
struct Payment<'a> {
    id: u64,
    amount: i64,
    currency: &'a str,
}

impl Transform for LargePayments {
    fn apply(&self, event: Event, out: &mut Output) -> Result<()> {
        let payment: Payment = event.value()?;
        if payment.amount >= self.at_least {
            out.emit(&payment)?;
        }
        Ok(())
    }
}

wasmill_sdk::export_transform!(LargePayments);
