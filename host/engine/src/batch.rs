//! Rows between steps, held in the columns in which they cross to a plugin.

use crate::{Column, Fields};
use std::borrow::Cow;
use std::num::NonZeroU64;
use std::ops::Range;
use std::sync::Arc;
use wasmill_formats::{Datum, Place, Pointer};
use wasmill_state::Window;

/// The last millisecond of the year 9999. Sums of a few times and durations cannot overflow.
pub const TIME_MAX: i64 = 253_402_300_799_999;

/// The most that one node may produce from one batch.
pub(crate) const OUTPUT_BYTES_MAX: usize = 128 << 20;

/// Past this, a larger batch saves nothing and only leaves the processor's cache.
pub const BATCH_ROWS_MAX: usize = 512;

/// Past this, growing as needed costs little beside the copying.
const ROOM_MAX: usize = 256 << 10;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Row<'a> {
    pub key: Option<Datum<'a>>,
    pub value: Option<Datum<'a>>,
    pub headers: &'a [u8],
    pub time: i64,
    pub window: Option<Window>,
    /// The key that it had before it was regrouped, where that still matters.
    pub member: Option<Datum<'a>>,
    /// The key as its topic has it, if steps get it spelled otherwise. Else empty.
    pub spelling: &'a [u8],
    /// The partition and the key that a table's row has come from, where its own key does not tell.
    pub writer: Option<NonZeroU64>,
    pub dating: Dating,
    /// Which of the receiving step's inputs it came from.
    pub input: u8,
    /// The number of the task's input record that caused it. Merging by it makes the output the
    /// same wherever batches are cut.
    pub cause: u32,
}

/// What a row's time means. Envelopes hold these numbers.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Dating {
    #[default]
    Event = 0,
    /// It is from a table's snapshot, and so has held since before any record's time.
    Snapshot = 1,
    /// It comes of a tombstone, which has no value to take an event time from.
    Unknown = 2,
    /// It revises what a table's row was at that time, and leaves the present row as it is.
    Past = 3,
    /// It stands for several rows, and has the newest of their times: see [`crate::combined`].
    Combined = 4,
}

impl Row<'_> {
    /// Whether it is a tombstone whose time says nothing of event time.
    #[inline]
    pub(crate) fn is_untimed(&self) -> bool {
        self.dating == Dating::Unknown && self.value.is_none()
    }

    /// See [`crate::operators::gaps`].
    #[inline]
    pub(crate) fn is_gap(&self) -> bool {
        self.dating == Dating::Past && self.window.is_some()
    }

    /// From when a table's row applies.
    #[inline]
    pub(crate) fn since(&self) -> i64 {
        if self.dating == Dating::Snapshot { 0 } else { self.time }
    }

    /// The row, dated as the result of joining it to `other`.
    pub(crate) fn dated_with(self, other: Option<Row>) -> Self {
        let Some(other) = other else { return self };
        match (self.dating, other.dating) {
            (Dating::Snapshot, Dating::Snapshot) => Row { time: self.time.max(other.time), ..self },
            (Dating::Snapshot, _) => Row { time: other.time, dating: Dating::Event, ..self },
            _ => Row { time: self.time.max(other.since()), ..self },
        }
    }
}

#[derive(Debug, Clone, Default)]
pub struct Batch {
    pub keys: Column,
    pub values: Column,
    pub headers: Column,
    pub times: Vec<i64>,
    /// Start and end for every row, or empty. Only a join's merged sides have gaps, filled with -1.
    pub windows: Vec<[i64; 2]>,
    pub inputs: Vec<u8>,
    causes: Vec<u32>,
    extras: Option<Box<Extras>>,
    /// Where its source looks for them as it decodes. They count only if every row has them.
    pub(crate) fields: Option<Box<Fields>>,
}

/// Unlike a closure, it is always inlined, so that a caller gets only the parts of a row that it uses.
struct Rows<'a>(&'a Batch, Range<usize>);

impl<'a> Iterator for Rows<'a> {
    type Item = Row<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Row<'a>> {
        Some(self.0.row(self.1.next()?))
    }
}

/// What most rows lack, up to the last row that has any of it.
#[derive(Debug, Clone, Default)]
struct Extras {
    members: Column,
    spellings: Column,
    writers: Vec<Option<NonZeroU64>>,
    datings: Vec<Dating>,
}

impl Extras {
    fn len(&self) -> usize {
        self.datings.len()
    }

    fn push(&mut self, row: &Row) {
        self.members.push(row.member);
        self.spellings.push(Some(Datum::raw(row.spelling)));
        self.writers.push(row.writer);
        self.datings.push(row.dating);
    }

    fn truncate(&mut self, rows: usize) {
        self.members.truncate(rows);
        self.spellings.truncate(rows);
        self.writers.truncate(rows);
        self.datings.truncate(rows);
    }
}

impl Batch {
    pub fn len(&self) -> usize {
        self.times.len()
    }

    pub fn is_empty(&self) -> bool {
        self.times.is_empty()
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        const FIXED_BYTES_PER_ROW: usize = 28;
        let data = self.keys.data.len()
            + self.values.data.len()
            + self.headers.data.len()
            + self.extras.as_ref().map_or(0, |it| it.members.data.len() + it.spellings.data.len());
        data + self.len() * FIXED_BYTES_PER_ROW
    }

    #[inline(always)]
    pub fn row(&self, index: usize) -> Row<'_> {
        let extras = self.extras.as_deref().filter(|extras| index < extras.len());
        Row {
            key: self.keys.get(index),
            value: self.values.get(index),
            headers: self.headers.get(index).map_or(&[], |packed| packed.bytes),
            time: self.times[index],
            window: self
                .windows
                .get(index)
                .filter(|bounds| bounds[0] >= 0)
                .map(|&[start, end]| Window { start, end }),
            member: extras.and_then(|it| it.members.get(index)),
            spelling: extras.and_then(|it| it.spellings.get(index)).map_or(&[], |key| key.bytes),
            writer: extras.and_then(|it| it.writers[index]),
            dating: extras.map_or(Dating::Event, |it| it.datings[index]),
            input: self.inputs[index],
            cause: self.causes[index],
        }
    }

    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        Rows(self, 0..self.len())
    }

    #[inline(always)]
    pub fn push(&mut self, row: Row) {
        if let Some(window) = row.window {
            self.windows.resize(self.len(), [-1; 2]);
            self.windows.push([window.start, window.end]);
        }
        if row.member.is_some()
            || !row.spelling.is_empty()
            || row.writer.is_some()
            || row.dating != Dating::Event
        {
            let extras = self.extras.get_or_insert_default();
            (extras.len()..self.times.len()).for_each(|_| extras.push(&Row::default()));
            extras.push(&row);
        }
        self.keys.push(row.key);
        self.values.push(row.value);
        self.headers.push((!row.headers.is_empty()).then(|| Datum::raw(row.headers)));
        self.times.push(row.time);
        self.inputs.push(row.input);
        self.causes.push(row.cause);
    }

    pub fn slice(&self, rows: Range<usize>) -> Batch {
        rows.map(|index| self.row(index)).collect()
    }

    /// As [`slice`](Self::slice), without a copy if that is all of it.
    pub fn part(&self, rows: Range<usize>) -> Cow<'_, Batch> {
        if rows.len() == self.len() { Cow::Borrowed(self) } else { Cow::Owned(self.slice(rows)) }
    }

    /// Empty, with room for this [`size`](Self::size) and a little more.
    pub(crate) fn with_room(size: [usize; 3]) -> Batch {
        let [rows, key_bytes, value_bytes] = size.map(|count| (count + count / 8).min(ROOM_MAX));
        let column = |bytes| Column::with_room(rows, bytes);
        Batch {
            keys: column(key_bytes),
            values: column(value_bytes),
            headers: column(0),
            times: Vec::with_capacity(rows),
            inputs: Vec::with_capacity(rows),
            causes: Vec::with_capacity(rows),
            ..Batch::default()
        }
    }

    pub fn truncate(&mut self, rows: usize) {
        self.keys.truncate(rows);
        self.values.truncate(rows);
        self.headers.truncate(rows);
        self.times.truncate(rows);
        self.windows.truncate(rows);
        self.inputs.truncate(rows);
        self.causes.truncate(rows);
        self.extras.iter_mut().for_each(|extras| extras.truncate(rows));
        self.fields.iter_mut().for_each(|fields| fields.truncate(rows));
    }

    /// Each row's key from before it was regrouped.
    pub fn members(&self) -> Column {
        let mut members = self.extras.as_ref().map(|it| it.members.clone()).unwrap_or_default();
        (members.len()..self.len()).for_each(|_| members.push(None));
        members
    }

    /// Those that its source has found, or else by a pass of their own.
    pub fn fields(&self, pointers: &Arc<[Pointer]>) -> Cow<'_, Fields> {
        let fits = |it: &&Fields| it.pointers() == pointers && it.has(self.len());
        let known = self.fields.as_deref().filter(fits);
        known.map_or_else(|| Cow::Owned(Fields::find(&self.values, pointers)), Cow::Borrowed)
    }

    /// Call after each row, with where the fields are in its value.
    #[inline]
    pub(crate) fn note_fields(&mut self, places: &[Place]) {
        let row = self.len() - 1;
        if let Some(fields) = self.fields.as_mut().filter(|fields| fields.has(row)) {
            fields.push(self.values.get(row).map_or(&[], |value| value.bytes), places);
        }
    }

    pub(crate) fn has_spellings_or_writers(&self) -> bool {
        let extras = self.extras.as_deref();
        extras.is_some_and(|it| {
            !it.spellings.data.is_empty() || it.writers.iter().any(Option::is_some)
        })
    }

    pub(crate) fn has_any(&self, dating: Dating) -> bool {
        self.extras.as_deref().is_some_and(|it| it.datings.contains(&dating))
    }

    /// Rows, and bytes of keys and of values.
    pub(crate) fn size(&self) -> [usize; 3] {
        [self.len(), self.keys.data.len(), self.values.data.len()]
    }

    /// Interleaves a step's inputs by cause, ties in the order of the inputs.
    pub(crate) fn merge(inputs: &[&Batch]) -> Batch {
        let mut order: Vec<(u32, u8, usize)> = Vec::new();
        for (batch, input) in inputs.iter().zip(0..=u8::MAX) {
            let causes = batch.causes.iter().enumerate();
            order.extend(causes.map(|(index, &cause)| (cause, input, index)));
        }
        order.sort_by_key(|&(cause, input, _)| (cause, input));
        let mut merged =
            Batch::with_room([0, 1, 2].map(|part| inputs.iter().map(|it| it.size()[part]).sum()));
        for (_, input, index) in order {
            merged.push(Row { input, ..inputs[usize::from(input)].row(index) });
        }
        merged
    }
}

impl<'a> FromIterator<Row<'a>> for Batch {
    fn from_iter<I: IntoIterator<Item = Row<'a>>>(rows: I) -> Batch {
        let mut batch = Batch::default();
        rows.into_iter().for_each(|row| batch.push(row));
        batch
    }
}
