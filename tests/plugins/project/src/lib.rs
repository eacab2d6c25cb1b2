//! The benchmark's filters and maps.

use serde::{Deserialize, Serialize};
use std::sync::LazyLock;
use wasmill_sdk::{Event, Output, Pointer, Result, Transform};

#[derive(Deserialize)]
#[serde(tag = "to", rename_all = "kebab-case")]
enum Project {
    LargePayments { at_least: i64 },
    IdAndAmount,
    Amount,
    Country,
}

static ID: LazyLock<Pointer> = LazyLock::new(|| pointer("/id"));
static AMOUNT: LazyLock<Pointer> = LazyLock::new(|| pointer("/amount"));
static CURRENCY: LazyLock<Pointer> = LazyLock::new(|| pointer("/currency"));
static COUNTRY: LazyLock<Pointer> = LazyLock::new(|| pointer("/country"));

fn pointer(text: &str) -> Pointer {
    text.parse().expect("a valid pointer")
}

#[derive(Serialize)]
struct Payment<'a> {
    id: u64,
    amount: i64,
    currency: &'a str,
}

impl Transform for Project {
    fn declared_fields(&self) -> Vec<Pointer> {
        match self {
            Project::LargePayments { .. } => vec![AMOUNT.clone(), ID.clone(), CURRENCY.clone()],
            Project::IdAndAmount => vec![ID.clone(), AMOUNT.clone()],
            Project::Amount => vec![AMOUNT.clone()],
            Project::Country => vec![COUNTRY.clone()],
        }
    }

    fn apply(&self, event: Event, out: &mut Output) -> Result<()> {
        match self {
            Project::LargePayments { at_least } => {
                let amount = event.field(&AMOUNT)?;
                if amount >= *at_least {
                    let (id, currency) = (event.field(&ID)?, event.field(&CURRENCY)?);
                    out.emit(&Payment { id, amount, currency })?;
                }
            }
            Project::IdAndAmount => {
                out.emit(&(event.field::<u64>(&ID)?, event.field::<i64>(&AMOUNT)?))?;
            }
            Project::Amount => _ = out.emit(&event.field::<i64>(&AMOUNT)?)?,
            Project::Country => drop(out.emit_text(event.field(&COUNTRY)?)),
        }
        Ok(())
    }
}

wasmill_sdk::export_transform!(Project);
