//! A stream looked up in a table, which may be versioned or global. Only the stream emits.

use super::pairs::Pairs;
use super::{as_of, versions};
use crate::operators::unplaced::Lateness;
use crate::operators::{Context, Operator, regroup, tables};
use crate::{Batch, Failure, Row, stored};
use wasmill_formats::{Datum, Key};
use wasmill_pipeline::{EdgeKind, JoinType};
use wasmill_state::{Descriptor, Queue};

pub(super) struct Lookup {
    pub keeps: JoinType,
    /// How long the stream waits for a versioned table.
    pub grace: Option<i64>,
}

impl Operator for Lookup {
    fn state(&self) -> Vec<Descriptor> {
        [&[versions::HISTORY][..], &tables::STATE].concat()
    }

    fn on_batch(&self, cx: &mut Context, rows: &Batch) -> Result<usize, Failure> {
        if as_of::applies(cx) && cx.step.takes[1].history.is_none() {
            let mut buffer = Vec::new();
            cx.prefetch(rows, |_, key, keys| {
                crate::stored::ROWS.set_key(&mut buffer, 1, key, None);
                keys.push(Some(Datum::raw(&buffer)));
            })?;
        }
        Pairs::find(cx, rows, |cx, pairs, row| apply(cx, pairs, self, row))
    }

    /// Looks up the records whose grace has passed.
    fn on_watermark(&self, cx: &mut Context, rows: &Batch) -> Result<usize, Failure> {
        let mut pairs = Pairs::default();
        for (index, row) in rows.rows().enumerate() {
            pairs.begin(index);
            look_up(cx, &mut pairs, self, row).map_err(|failure| failure.or_at(index))?;
        }
        pairs.flush(cx).map(|()| rows.len())
    }

    fn on_gap(&self, cx: &mut Context, gap: Row) -> Result<(), Failure> {
        let is_of_table = cx.step.takes[cx.side_of(gap)].kind == EdgeKind::Table;
        if is_of_table { as_of::store_gap(cx, gap) } else { Ok(()) }
    }

    fn output_time(&self, now: i64) -> Option<i64> {
        self.grace.map(|grace| now - grace)
    }
}

fn apply(cx: &mut Context, pairs: &mut Pairs, join: &Lookup, row: Row) -> Result<(), Failure> {
    match (row.input, row.key, join.grace) {
        (0, ..) if row.value.is_none() => cx.drop_row(),
        (0, Some(key), Some(grace)) => {
            as_of::note_stream(cx, row);
            if row.time + grace < cx.stream_time.now() {
                return look_up(cx, pairs, join, row);
            }
            cx.stream_time.time.serial += 1;
            let mut order = Vec::new();
            stored::push_keyed(&mut order, key.bytes, None);
            let order = stored::with_number(&order, cx.stream_time.time.serial);
            Ok(cx.state.enqueue(
                Queue::DueLeft,
                row.time + grace,
                &order,
                &stored::pack_whole_row(row),
            )?)
        }
        (0, ..) => {
            as_of::note_stream(cx, row);
            look_up(cx, pairs, join, row)
        }
        (_, None, _) => cx.keyless(row),
        (_, Some(key), _) if as_of::applies(cx) => as_of::put(cx, key.bytes, row),
        (_, Some(key), _) => match cx.step.takes[1].history {
            Some(history) => versions::put(cx, key.bytes, row, history),
            None => as_of::replace(cx, key.bytes, row),
        },
    }
}

fn look_up(cx: &mut Context, pairs: &mut Pairs, join: &Lookup, row: Row) -> Result<(), Failure> {
    let extracted;
    let given = row;
    // With `on`, the record keeps its own key. If it was moved, it came as the member.
    let (lookup, row): (Option<Datum>, _) = match (cx.step.group_by(), cx.global) {
        (None, _) => (row.key, row),
        (Some(_), Some(_)) => {
            extracted = regroup::group_of(cx.step, row)?;
            (extracted.as_ref().map(Key::datum), row)
        }
        (Some(_), _) => (row.key, Row { key: row.member, ..row }),
    };
    let Some(key) = lookup.map(|key| key.bytes) else {
        return if join.keeps.keeps(0) {
            pairs.add(cx, 0, Some(row), None, row)
        } else {
            cx.drop_row()
        };
    };
    // No stored row is empty.
    let mut found = std::mem::take(&mut pairs.buffers[1]);
    found.clear();
    match (cx.global, cx.step.takes[1].history) {
        (Some(global), _) => {
            found = crate::global_rows::look_up(global, key)?;
        }
        _ if as_of::applies(cx) => {
            if as_of::is_in_gap(cx, key, row.time)? {
                return cx.late(given, Lateness::Gap);
            }
            if let Some(behind) = as_of::get(cx, key, row.time, &mut pairs.buffers[0], &mut found)?
            {
                return cx.late(given, Lateness::History(behind));
            }
        }
        (None, Some(history)) => {
            found = versions::get(cx, key, row.time, history)?.unwrap_or_default();
        }
        (None, None) => {
            found.extend_from_slice(
                cx.borrow_row(1, key, row, &mut pairs.buffers[0])?.unwrap_or_default(),
            );
        }
    }
    let partner = (!found.is_empty()).then(|| stored::unpack_row(key, &found)).transpose()?;
    let partner = partner.filter(|partner| partner.value.is_some());
    cx.out.tally.missed += u64::from(partner.is_none());
    if partner.is_some() || join.keeps.keeps(0) {
        pairs.add(cx, 0, Some(row), partner, row)?;
    }
    pairs.buffers[1] = found;
    Ok(())
}
