//! Keys as a step stores and compares them.

use super::tables::newest;
use crate::{Batch, Row};
use std::borrow::Cow;
use wasmill_formats::{Key, Kind};
use wasmill_pipeline::{Node, Step, Work};

/// A key's spelling in its topic goes through transforms only, since one row of state may stand
/// for several spellings. So does a writer that no repartition has had to weigh.
pub(crate) fn prepare<'a>(step: &Step, node: &Node, rows: Cow<'a, Batch>) -> Cow<'a, Batch> {
    let passes_on = !step.op().is_stateful() || matches!(node.work, Work::Forward(_));
    let quotes = step.quotes_keys() && matches!(node.work, Work::Forward(_));
    if !quotes && (passes_on || !rows.has_spellings_or_writers()) {
        return rows;
    }
    let mut prepared = Batch::with_room(rows.size());
    for row in rows.rows() {
        let text = row.key.filter(|key| quotes && key.kind == Kind::Text);
        let quoted = text.map(|key| Key::from(key).quoted());
        let key = quoted.as_ref().map(Key::datum).or(row.key);
        prepared.push(Row {
            key,
            spelling: &[],
            writer: row.writer.filter(|&it| passes_on || newest::is_origin(it)),
            ..row
        });
    }
    Cow::Owned(prepared)
}
