use crate::{Batch, Records};
use wasmill_pipeline::Answer;

/// What starts a pass. A row's cause is its index here.
#[derive(Clone, Copy)]
pub(super) enum Feed<'a> {
    Input(&'a Records),
    /// Keys whose results a node has suppressed.
    Suppressed {
        node: usize,
        rows: &'a Batch,
    },
    /// A dead letter, as that node's input.
    Letter {
        node: usize,
        rows: &'a Batch,
    },
    /// What a sorter has held, and when each row is due.
    Held {
        node: usize,
        rows: &'a Batch,
        dues: &'a [i64],
        /// A lookup has one for each.
        answers: &'a [Answer],
    },
    /// No rows: clocks move, and what is due fires. The step that `finishes` closes all it has open.
    Time {
        finishes: Option<usize>,
        first_node: usize,
    },
}

impl Feed<'_> {
    /// Nodes before it sit the pass out. At a commit, they would hold back results that it has no more chance to send.
    pub fn first_node(self) -> usize {
        match self {
            Feed::Input(_) => 0,
            Feed::Suppressed { node, .. }
            | Feed::Letter { node, .. }
            | Feed::Held { node, .. }
            | Feed::Time { first_node: node, .. } => node,
        }
    }
}
