//! What each store holds, as the nodes that use it have declared.

use crate::operators::{self, tables};
use crate::stored::{CLOCKS, OFFSETS, REPLAYED, SUPPRESSED, SWEEP, VERSIONS};
use crate::time::sorter::HELD;
use wasmill_pipeline::{Node, PhysicalPlan, Pipeline};
use wasmill_state::Schema;

pub fn schema_of(pipeline: &Pipeline, plan: &PhysicalPlan, store: usize) -> Schema {
    let of_node = |node: &Node| match operators::of(pipeline, node.work) {
        Some(operator) => operator.state(),
        // A reader weighs the rows of a table that come from several partitions.
        None => tables::STATE.to_vec(),
    };
    let nodes = plan.stages.iter().flat_map(|stage| &stage.nodes);
    Schema::default()
        .with([CLOCKS, HELD, OFFSETS, REPLAYED, SUPPRESSED, SWEEP, VERSIONS])
        .with(nodes.filter(|node| node.store == Some(store)).flat_map(of_node))
}
