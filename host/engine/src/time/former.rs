//! The clocks that a step's keys had before its state was moved to other partitions.
//!
//! A new partition has keys from several old ones, and its clock starts at the lowest of theirs, so that no record
//! is late for the move. A key whose old clock was further on may have lost its closed windows already. So a
//! record is late by its key's **former** clock too, until the new one has passed that.

use serde::{Deserialize, Serialize};
use std::sync::Arc;
use wasmill_pipeline::Home;

/// One for each move. It is stored as JSON under these names.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<Layout>", into = "Vec<Layout>")]
pub(crate) struct FormerClocks(Option<Arc<[Layout]>>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Layout {
    pub home: Home,
    /// By partition.
    pub times: Vec<i64>,
}

impl Layout {
    fn is_passed(&self, now: i64) -> bool {
        self.times.iter().all(|&time| time <= now)
    }
}

impl From<Vec<Layout>> for FormerClocks {
    fn from(layouts: Vec<Layout>) -> FormerClocks {
        FormerClocks((!layouts.is_empty()).then(|| layouts.into()))
    }
}

impl From<FormerClocks> for Vec<Layout> {
    fn from(clocks: FormerClocks) -> Vec<Layout> {
        clocks.layouts().to_vec()
    }
}

impl FormerClocks {
    /// Those of them that a clock at `now` has yet to pass.
    pub fn new(mut layouts: Vec<Layout>, now: i64) -> FormerClocks {
        layouts.retain(|layout| !layout.is_passed(now));
        layouts.into()
    }

    pub fn layouts(&self) -> &[Layout] {
        self.0.as_deref().unwrap_or_default()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn forget_passed(&mut self, now: i64) {
        if self.layouts().iter().any(|layout| layout.is_passed(now)) {
            *self = FormerClocks::new(self.layouts().to_vec(), now);
        }
    }

    #[inline]
    pub fn time_of(&self, key: &[u8]) -> i64 {
        let time = |Layout { home, times }: &Layout| {
            times.get(home.partition_of(key, times.len() as u32) as usize).copied()
        };
        self.layouts().iter().filter_map(time).max().unwrap_or(-1)
    }
}
