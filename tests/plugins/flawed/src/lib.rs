//! A sum with whichever of an author's mistakes its config names.

use serde::{Deserialize, Serialize};
use std::sync::atomic::{AtomicI64, Ordering};
use wasmill_sdk::{Aggregate, Event, Migrations, Result};

static CALLS: AtomicI64 = AtomicI64::new(0);

#[derive(Deserialize)]
struct Flawed {
    flaw: String,
}

#[derive(Default, Serialize, Deserialize)]
struct Sum {
    sum: i64,
    #[serde(skip)]
    unstored: i64,
}

impl Aggregate for Flawed {
    type Acc = Sum;
    const STATE_VERSION: u32 = 2;
    const MERGES: bool = true;

    fn migrations(&self) -> Migrations<Sum> {
        let [fails_up, fails_down, drifts] = ["up", "down", "drift"].map(|flaw| self.flaw == flaw);
        let unless = |fails: bool, sum: i64| if fails { Err("told to fail") } else { Ok(sum) };
        Migrations::new()
            .up(1, move |sum: i64| {
                Ok(Sum { sum: unless(fails_up, sum)? + i64::from(drifts), unstored: 0 })
            })
            .down(1, move |Sum { sum, .. }| Ok(unless(fails_down, sum)?))
    }

    fn fold(&self, acc: &mut Sum, event: Event) -> Result<()> {
        let amount: i64 = event.field(&"/amount".parse()?)?;
        match &self.flaw[..] {
            "codec" => acc.unstored += amount,
            "static" => acc.sum += CALLS.fetch_add(1, Ordering::Relaxed),
            _ => acc.sum += amount,
        }
        Ok(())
    }

    fn merge(&self, acc: &mut Sum, later: &Sum) -> Result<()> {
        acc.sum = if self.flaw == "merge" { later.sum } else { acc.sum + later.sum };
        acc.unstored += later.unstored;
        Ok(())
    }

    fn result(&self, acc: &Sum) -> impl Serialize {
        acc.sum + acc.unstored
    }
}

wasmill_sdk::export_aggregate!(Flawed);
