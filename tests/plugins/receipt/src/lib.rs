//! Joins a payment's id and amount to a country.

use serde::{Deserialize, Serialize};
use wasmill_sdk::{Event, Join, Pointer, Result};

#[derive(Deserialize)]
struct Receipts {
    id: Pointer,
    amount: Pointer,
}

#[derive(Serialize)]
struct Receipt<'a> {
    id: u64,
    amount: i64,
    country: &'a str,
}

impl Join for Receipts {
    fn declared_fields(&self) -> Vec<Pointer> {
        vec![self.id.clone(), self.amount.clone()]
    }

    fn join(&self, left: Option<Event>, right: Option<Event>) -> Result<Option<impl Serialize>> {
        let Some((left, right)) = left.zip(right) else { return Ok(None) };
        let (id, amount) = (left.field(&self.id)?, left.field(&self.amount)?);
        Ok(Some(Receipt { id, amount, country: right.value()? }))
    }
}

wasmill_sdk::export_join!(Receipts);
