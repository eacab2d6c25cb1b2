//! Sums each user's payments. As a `Number`, a total stays exact.

use serde::{Deserialize, Serialize};
use wasmill_sdk::{Aggregate, Event, Number, Result};

/// The step's `config`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Total {}

#[derive(Deserialize)]
struct Payment {
    #[serde(deserialize_with = "Number::optional")]
    amount: Option<Number>,
}

impl Aggregate for Total {
    type Acc = Number;
    const MERGES: bool = true;

    fn fold(&self, total: &mut Number, event: Event) -> Result<()> {
        if event.is_tombstone() {
            return Ok(());
        }
        let amount = event.value::<Payment>()?.amount.unwrap_or_default();
        self.merge(total, &amount)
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

#[cfg(test)]
mod tests {
    use super::*;
    use wasmill_sdk::json;
    use wasmill_sdk::testing::{Harness, Input};

    #[test]
    fn sums_amounts() -> Result<()> {
        let payments = [19.99, 4.99].map(|amount| Input::new("ada", json!({ "amount": amount })));
        assert_eq!(Harness::new().fold(&Total {}, &payments)?, 24.98);
        Ok(())
    }
}
