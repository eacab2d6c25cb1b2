//! An aggregate that does next to nothing, to measure what surrounds it. State version 2.

use serde::{Deserialize, Serialize};
use wasmill_sdk::{Aggregate, Event, Result, state::Map};

const COUNTS: Map<u64> = Map::new("counts");

#[derive(Deserialize)]
struct Idle {
    #[serde(default)]
    use_state: bool,
}

impl Aggregate for Idle {
    type Acc = u64;
    const STATE_VERSION: u32 = 2;

    fn fold(&self, bytes: &mut u64, event: Event) -> Result<()> {
        *bytes += event.value_bytes().map_or(0, <[u8]>::len) as u64;
        if self.use_state {
            let key = event.key_bytes().unwrap_or_default();
            COUNTS.put(key, &(COUNTS.get(key)?.unwrap_or(0) + 1))?;
        }
        Ok(())
    }

    fn result(&self, bytes: &u64) -> impl Serialize {
        bytes
    }
}

wasmill_sdk::export_aggregate!(Idle);
