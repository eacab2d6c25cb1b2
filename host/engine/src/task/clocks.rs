//! The clocks that a node keeps, and the inputs that it goes by.

use crate::time::combiner::WatermarkCombiner;
use crate::time::former::FormerClocks;
use crate::time::stream_time::Timeline;
use crate::watermark::Ahead;
use crate::{StoreError, Topology, Watermark, stored};
use serde::{Deserialize, Serialize};
use wasmill_pipeline::{Node, Port, Work};

/// Stored as JSON under these names. A field may be added, but never renamed.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Clocks {
    pub time: Timeline,
    #[serde(skip_serializing_if = "FormerClocks::is_empty")]
    pub former: FormerClocks,
    /// For a repartition topic's reader: the clock of each task that writes to it.
    pub upstream: Vec<Watermark>,
    /// Of `upstream`, or of a node's several inputs.
    #[serde(skip)]
    pub combiner: WatermarkCombiner,
    /// As many as `upstream`.
    #[serde(skip)]
    pub senders: Vec<Sender>,
    /// For a reader with nothing to read: its clock from the next pass on.
    #[serde(skip)]
    pub resting: Option<Watermark>,
    /// For a source. It is not stored, since after a restart timely records may be waiting.
    #[serde(skip)]
    pub ahead: Option<Ahead>,
}

/// Generations of the group, which tell the markers of a sender's present owner from an earlier one's.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Sender {
    /// The one in which it last got another owner, as far as the reader knows.
    pub moved_in: i32,
    /// That of its last marker.
    pub heard_in: i32,
}

impl Sender {
    /// Until its present owner has spoken, it may be restoring while input comes.
    pub(super) fn may_be_quiet(self) -> bool {
        self.heard_in >= self.moved_in
    }
}

impl Clocks {
    pub fn decode(value: &[u8]) -> Result<Clocks, StoreError> {
        let clocks = serde_json::from_slice(stored::payload(value)?).ok();
        clocks.filter(|it: &Clocks| it.time.is_sound()).ok_or(StoreError::Unreadable)
    }

    pub fn encode(&self) -> Vec<u8> {
        [&stored::header(0), serde_json::json!(self).to_string().as_bytes()].concat()
    }

    pub(super) fn is_stored_as(&self, stored: &Clocks) -> bool {
        (self.time, &self.upstream) == (stored.time, &stored.upstream)
    }
}

/// The inputs whose clocks a node goes by. A table does not hold back the stream that reads it.
pub(super) fn timed_inputs<'a>(topology: &Topology, node: &'a Node) -> &'a [Port] {
    if is_table_join(topology, node) { &node.inputs[..1] } else { &node.inputs }
}

pub(super) fn is_table_join(topology: &Topology, node: &Node) -> bool {
    matches!(node.work, Work::Step(step) if topology.pipeline.steps[step].is_table_join())
}
