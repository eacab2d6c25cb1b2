//! The mean of a whole number, rounded down.

use serde::{Deserialize, Serialize};
use wasmill_sdk::{Aggregate, Codec, Event, Pointer, Result};

#[derive(Deserialize)]
struct Average {
    field: Pointer,
}

impl Aggregate for Average {
    type Acc = (i64, i64);
    const CODEC: Codec = Codec::Compact;
    const MERGES: bool = true;
    const UNORDERED: bool = true;

    fn declared_fields(&self) -> Vec<Pointer> {
        vec![self.field.clone()]
    }

    fn fold(&self, (sum, count): &mut (i64, i64), event: Event) -> Result<()> {
        *sum += event.number(&self.field)?.as_whole().ok_or("not a whole number")? as i64;
        *count += 1;
        Ok(())
    }

    fn merge(&self, (sum, count): &mut (i64, i64), later: &(i64, i64)) -> Result<()> {
        (*sum, *count) = (*sum + later.0, *count + later.1);
        Ok(())
    }

    fn result(&self, (sum, count): &(i64, i64)) -> impl Serialize {
        sum.checked_div(*count)
    }
}

wasmill_sdk::export_aggregate!(Average);
