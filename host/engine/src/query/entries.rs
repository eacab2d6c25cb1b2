//! Reads the state that is not an aggregate's results: tables' rows, waiting records, cells and timers.

use super::selection::{Details, Page, Selection, StoredRow, View};
use crate::global_rows::why_bad;
use crate::operators::join::streams::JOINED;
use crate::operators::join::versions::HISTORY;
use crate::operators::process::WAITING;
use crate::operators::tables::entries::MEMBERS;
use crate::stored::ROWS;
use crate::{Committed, Failure, Row, Running, StoreError, stored};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use std::collections::BTreeMap;
use wasmill_formats::{Datum, Format, Kind, write_json};
use wasmill_pipeline::{EdgeKind, JoinKind, Op, Step};
use wasmill_state::{CELLS, CellKey, PACKS, Queue, Queued, SCOPED, TimedRow, open_pack};

const PAGE_ROWS: usize = 64;
/// A page ends early once its values are this large.
const PAGE_BYTES_MAX: usize = 8 << 20;

/// The sorts of state that a step can have. The first is the one that is shown unless another is asked for.
pub fn views_of(step: &Step) -> Vec<View> {
    let takes_table = step.takes.iter().any(|edge| edge.kind != EdgeKind::Stream);
    match (step.op(), step.join().map(|join| join.kind())) {
        (Op::Transform, _) => Vec::new(),
        (Op::Lookup, _) => vec![View::Buffer],
        (Op::Process, _) => vec![View::Cells, View::Timers, View::Buffer],
        (Op::Aggregate, _) if takes_table => {
            vec![View::Results, View::Table, View::Buffer, View::Cells]
        }
        (Op::Aggregate, _) => vec![View::Results, View::Buffer, View::Cells],
        (_, Some(JoinKind::StreamGlobal)) => vec![View::Table, View::Cells],
        _ if takes_table => vec![View::Table, View::Buffer, View::Cells],
        _ => vec![View::Buffer, View::Cells],
    }
}

/// Reads one partition of one of a step's stores.
pub struct Browser<'a> {
    pub step: &'a Step,
    /// Which of the step's stores it is. Positions begin with this.
    pub ordinal: u8,
    pub partition: u32,
    pub selection: &'a Selection,
    /// How many entries may be read and not returned.
    pub passed_max: usize,
}

impl Browser<'_> {
    pub fn browse(&self, store: &dyn Committed, running: &mut Running) -> Result<Page, Failure> {
        let resumed = match self.selection.after.as_deref() {
            Some([ordinal, ..]) if *ordinal > self.ordinal => return Ok(Page::default()),
            Some([ordinal, key @ ..]) if *ordinal == self.ordinal => stored::after(key),
            _ => Vec::new(),
        };
        let (mut rows, mut passed, mut bytes) = (Vec::new(), 0, 0);
        for (start, end) in self.ranges(store)? {
            let mut from = start.max(resumed.clone());
            while from < end
                && let page @ [.., (last, _)] =
                    &store.scan(&from, &end, PAGE_ROWS.min(self.selection.limit))?[..]
            {
                for (key, value) in page {
                    let (position, before) = ([&[self.ordinal], &key[..]].concat(), rows.len());
                    self.decode(key, value, running, &mut |row| {
                        let is_wanted = self.selection.keys.has(&row.key) && self.is_in_time(&row);
                        if is_wanted {
                            bytes += row.value.len();
                            rows.push(StoredRow { position: position.clone(), ..row });
                        }
                    })?;
                    // A pack's rows count too.
                    passed += if rows.len() == before { 1 + value.len() / 256 } else { 0 };
                    if rows.len() >= self.selection.limit {
                        return Ok(Page { rows, stopped_at: None });
                    }
                    if passed > self.passed_max || bytes > PAGE_BYTES_MAX {
                        return Ok(Page { rows, stopped_at: Some(position) });
                    }
                }
                from = stored::after(last);
            }
        }
        Ok(Page { rows, stopped_at: None })
    }

    fn is_in_time(&self, row: &StoredRow) -> bool {
        let time = row.window.map(|window| window.start).or(row.details.timestamp);
        time.is_none_or(|time| self.selection.window_starts.contains(&time))
    }

    /// By their first keys: the ends of the ranges that may have its rows.
    fn ranges(&self, store: &dyn Committed) -> Result<BTreeMap<Vec<u8>, Vec<u8>>, StoreError> {
        let keyed = |prefix: [u8; 2]| self.selection.keys.bounds(&prefix, true);
        let whole = |prefix: &[u8]| (prefix.to_vec(), stored::end_of(prefix));
        let queued = |queue: Queue| whole(&queue.prefix());
        Ok(match (self.selection.view, self.step.join().map(|join| join.kind())) {
            (View::Results, _) => BTreeMap::new(),
            (View::Table, _) => {
                [[HISTORY.space, 1], [MEMBERS.space, 0], [ROWS.space, 0], [ROWS.space, 1]]
                    .map(keyed)
                    .into()
            }
            (View::Buffer, Some(JoinKind::Streams)) => [
                keyed([JOINED.space, 0]),
                keyed([JOINED.space, 1]),
                queued(Queue::Held),
                whole(&[PACKS.space]),
            ]
            .into(),
            (View::Buffer, Some(JoinKind::StreamTable)) => {
                [Queue::DueLeft, Queue::Held].map(queued).into()
            }
            (View::Buffer, _) if self.step.op() == Op::Process => {
                [WAITING, Queue::Held].map(queued).into()
            }
            (View::Buffer, _) => [queued(Queue::Held)].into(),
            (View::Timers, _) => [Queue::DueLeft, Queue::DueWall].map(queued).into(),
            (View::Cells, _) => self.cell_ranges(store)?,
        })
    }

    fn cell_ranges(&self, store: &dyn Committed) -> Result<BTreeMap<Vec<u8>, Vec<u8>>, StoreError> {
        /// A plugin may make up a cell for each key. The rest are then read one entry after another.
        const CELLS_MAX: usize = 64;
        let bounds = |name: &str| {
            Some(self.selection.keys.bounds(&CellKey::prefix(name)?, name.starts_with(SCOPED)))
        };
        if let Some(name) = &self.selection.cell {
            return Ok([bounds(name), bounds(&format!("{SCOPED}{name}"))]
                .into_iter()
                .flatten()
                .collect());
        }
        let (mut ranges, mut from, end) =
            (BTreeMap::new(), vec![CELLS.space], vec![CELLS.space + 1]);
        while let Some((first, _)) = store.scan(&from, &end, 1)?.pop() {
            let cell = CellKey::of(&first).ok_or(StoreError::Unreadable)?;
            if ranges.len() == CELLS_MAX {
                ranges.insert(from, end);
                break;
            }
            ranges.extend(bounds(cell.name));
            from = stored::end_of(&first[..first.len() - cell.key.len()]);
        }
        Ok(ranges)
    }

    fn decode(
        &self,
        key: &[u8],
        value: &[u8],
        running: &mut Running,
        take: &mut dyn FnMut(StoredRow),
    ) -> Result<(), Failure> {
        if let Some(cell) = CellKey::of(key) {
            take(self.of_cell(cell, &running.access.in_own_layout(key, value)?));
            return Ok(());
        }
        if let Some(Queued { queue, due, order }) = Queued::of(key) {
            take(match self.selection.view {
                View::Timers => of_timer(queue, due, order),
                _ if queue == Queue::Held => {
                    self.of_row(order.get(8).copied(), stored::unpack_whole_row(value)?)
                }
                _ => self.of_row(Some(0), stored::unpack_whole_row(value)?),
            });
            return Ok(());
        }
        let (side, owner) =
            (key.get(1).copied(), |key: &[u8]| ROWS.record_key(key).ok_or(StoreError::Unreadable));
        match key[0] {
            space if space == PACKS.space => {
                for packed in open_pack(value)?.1 {
                    let owner = owner(&[&[JOINED.space, 0], packed.key].concat())?;
                    take(self.of_row(side, stored::unpack_timed_row(&owner, packed.row)?));
                }
            }
            space if space == JOINED.space => {
                let ([time, serial], value) = (stored::last_numbers(key)?, stored::payload(value)?);
                take(self.of_row(
                    side,
                    stored::unpack_timed_row(&owner(key)?, TimedRow { time, serial, value })?,
                ));
            }
            _ if why_bad(value).is_some() => {}
            space => {
                let owner = owner(key)?;
                let row = stored::unpack_row(&owner, value)?;
                let mut found = self.of_row(side, row);
                let member = stored::after_key(key).filter(|_| space == MEMBERS.space);
                let member =
                    member.and_then(|it| it.get(row.window.map_or(0, |it| size_of_val(&it))..));
                found.details.entry = member.map(text_or_base64);
                // Among a row's versions a delete says something. A lookup keeps its last one only for a while.
                if row.value.is_some() || space == HISTORY.space {
                    take(found);
                }
            }
        }
        Ok(())
    }

    fn of_row(&self, side: Option<u8>, row: Row) -> StoredRow {
        let is_known = self.step.join().is_some() || self.step.inputs.len() == 1;
        let input =
            side.filter(|_| is_known).and_then(|side| self.step.inputs.get(usize::from(side)));
        let details = Details {
            input: input.map(|input| input.name.clone()),
            timestamp: Some(row.time),
            ..Details::default()
        };
        StoredRow {
            window: row.window,
            ..stored_row(row.key.unwrap_or(Datum::json("")), row.value, details)
        }
    }

    fn of_cell(&self, cell: CellKey, value: &[u8]) -> StoredRow {
        let scope = cell.scope();
        let (key, entry) =
            scope.as_ref().map_or((cell.key, &[][..]), |(key, entry)| (&key[..], *entry));
        let details = Details {
            cell: Some(cell.shown_name().into()),
            entry: Some(entry).filter(|it| !it.is_empty()).map(text_or_base64),
            partition: scope.is_none().then_some(self.partition),
            ..Details::default()
        };
        stored_row(
            text_or_bytes(key),
            Some(Format::Json.decode(value).unwrap_or(Datum::raw(value))),
            details,
        )
    }
}

fn of_timer(queue: Queue, due: i64, key: &[u8]) -> StoredRow {
    let domain = Some(if queue == Queue::DueWall { "wall" } else { "event" }.into());
    stored_row(
        text_or_bytes(key),
        None,
        Details { timestamp: Some(due), domain, ..Details::default() },
    )
}

fn stored_row(key: Datum, value: Option<Datum>, mut details: Details) -> StoredRow {
    // A plugin upstream may have called anything JSON.
    let is_sound = |it: &Datum| it.kind != Kind::Json || Format::Json.decode(it.bytes).is_ok();
    let (value, mut json) =
        (value.map(|it| if is_sound(&it) { it } else { Datum::raw(it.bytes) }), Vec::new());
    let _a_vec_takes_all = write_json(&mut json, value);
    details.value_base64 = value.filter(|it| it.kind == Kind::Bytes).map(|_| true);
    let (position, key_kind, key) = (Vec::new(), key.kind, key.bytes.to_vec());
    StoredRow { position, key, key_kind, window: None, value: json, details }
}

/// Nothing says what a plugin's key is.
fn text_or_bytes(bytes: &[u8]) -> Datum<'_> {
    let is_text = str::from_utf8(bytes).is_ok_and(|text| !text.contains(char::is_control));
    Datum { kind: if is_text { Kind::Text } else { Kind::Bytes }, bytes }
}

fn text_or_base64(bytes: &[u8]) -> String {
    match text_or_bytes(bytes).kind {
        Kind::Bytes => BASE64_STANDARD.encode(bytes),
        _ => String::from_utf8_lossy(bytes).into(),
    }
}
