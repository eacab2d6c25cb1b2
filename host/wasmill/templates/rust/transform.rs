//! Keeps the large payments, in cents.

use serde::{Deserialize, Serialize};
use wasmill_sdk::{Event, Number, Output, Result, Transform};

/// The step's `config`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Large {
    at_least: Number,
}

#[derive(Deserialize)]
struct Payment {
    amount: Number,
}

#[derive(Serialize)]
struct Cents {
    cents: Number,
}

impl Transform for Large {
    fn apply(&self, event: Event, out: &mut Output) -> Result<()> {
        let Payment { amount } = event.value()?;
        if amount >= self.at_least {
            out.emit(&Cents { cents: amount.times(100.into())? })?;
        }
        Ok(())
    }
}

wasmill_sdk::export_transform!(Large);

#[cfg(test)]
mod tests {
    use super::*;
    use wasmill_sdk::json;
    use wasmill_sdk::testing::{Harness, Input};

    #[test]
    fn keeps_large_amounts() -> Result<()> {
        let payments = [5, 30].map(|amount| Input::new("ada", json!({ "amount": amount })));
        let kept = Harness::new().apply(&Large { at_least: 20.into() }, &payments)?;
        assert_eq!((kept.len(), &kept[0].value), (1, &json!({ "cents": 3000 })));
        Ok(())
    }
}
