//! Sums each user's payments.

use serde::{Deserialize, Serialize};
use wasmill_sdk::{Aggregate, Event, Result};

/// The step's `config`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Total {}

#[derive(Deserialize)]
struct Payment {
    amount: i64,
}

impl Aggregate for Total {
    type Acc = i64;
    const MERGES: bool = true;

    fn fold(&self, total: &mut i64, event: Event) -> Result<()> {
        let payment: Payment = event.value()?;
        self.merge(total, &payment.amount)
    }

    fn merge(&self, total: &mut i64, later: &i64) -> Result<()> {
        *total = total.checked_add(*later).ok_or("the total is too large")?;
        Ok(())
    }

    fn result(&self, total: &i64) -> impl Serialize {
        total
    }
}

wasmill_sdk::export_aggregate!(Total);

#[cfg(test)]
mod tests {
    use super::*;
    use wasmill_sdk::json;
    use wasmill_sdk::testing::{Harness, Input};

    #[test]
    fn sums_amounts() -> Result<()> {
        let payments = [30, 12].map(|amount| Input::new("ada", json!({ "amount": amount })));
        assert_eq!(Harness::new().fold(&Total {}, &payments)?, 42);
        Ok(())
    }
}
