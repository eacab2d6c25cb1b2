//! Nexmark's query 8: keeps a person and an auction of theirs that began in the same period.

use serde::{Deserialize, Serialize};
use std::num::NonZeroU32;
use wasmill_sdk::{Event, Join, Result, Verbatim};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewSeller {
    period_ms: NonZeroU32,
}

#[derive(Serialize)]
struct Seller {
    name: Verbatim,
    reserve: u64,
}

impl Join for NewSeller {
    fn join(&self, name: Option<Event>, reserve: Option<Event>) -> Result<Option<impl Serialize>> {
        let period = |event: &Event| event.timestamp() / i64::from(self.period_ms.get());
        match name.zip(reserve) {
            Some((name, reserve)) if period(&name) == period(&reserve) => {
                Ok(Some(Seller { name: name.verbatim()?, reserve: reserve.value()? }))
            }
            _ => Ok(None),
        }
    }
}

wasmill_sdk::export_join!(NewSeller);
