//! Joins a payment's id and amount to a country.

use serde::{Deserialize, Serialize};
use wasmill_sdk::{Event, Join, Result};

#[derive(Deserialize)]
struct Receipts {}

#[derive(Deserialize)]
struct Payment {
    id: u64,
    amount: i64,
}

#[derive(Serialize)]
struct Receipt {
    id: u64,
    amount: i64,
    country: String,
}

impl Join for Receipts {
    fn join(&self, left: Option<Event>, right: Option<Event>) -> Result<Option<impl Serialize>> {
        let Some((left, right)) = left.zip(right) else { return Ok(None) };
        let (Payment { id, amount }, country) = (left.value()?, right.value()?);
        Ok(Some(Receipt { id, amount, country }))
    }
}

wasmill_sdk::export_join!(Receipts);
