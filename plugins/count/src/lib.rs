//! Counts each key's records, and stores the counts in the compact codec.

use serde::{Deserialize, Serialize};
use wasmill_sdk::{Aggregate, Codec, Event, Result};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Count {}

impl Aggregate for Count {
    type Acc = u64;
    const CODEC: Codec = Codec::Compact;
    const MERGES: bool = true;
    const UNORDERED: bool = true;

    fn fold(&self, count: &mut u64, _: Event) -> Result<()> {
        *count += 1;
        Ok(())
    }

    fn merge(&self, count: &mut u64, later: &u64) -> Result<()> {
        *count += later;
        Ok(())
    }

    fn result(&self, count: &u64) -> impl Serialize {
        count
    }
}

wasmill_sdk::export_aggregate!(Count);
