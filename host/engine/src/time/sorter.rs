//! The rows that a sorter holds. They are entries of a queue, in the order of their turns.

use crate::{Dating, Failure, Row, State, StoreError, Watermark, stored};
use serde::{Deserialize, Serialize};
use wasmill_pipeline::Step;
use wasmill_state::{DUE_MAX, Descriptor, Item, Owner, Queue, Queued};

/// Keyed by input, then a writer (u64) and a member: the last of a row's updates that a sorter
/// holds. Value: when it is due, its number, and when the one before it is due (i64 each).
/// Alone, it has the stored names of the sorter's inputs, as JSON.
pub(crate) const HELD: Descriptor = Descriptor::values(b'f').of(Owner::Keyed);

/// How far a sorter has got. Rows are numbered as they arrive. It is stored as JSON under these names.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SorterProgress {
    /// The number of the last row that it has held.
    pub held: i64,
    /// All rows up to this number have gone on.
    pub released: i64,
    /// The latest time at which a row is due that has been held since it was last empty.
    pub(crate) until: i64,
}

/// A row's place in a sorter's order: when it is due, and its number.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub(crate) due: i64,
    pub(crate) number: i64,
}

impl Position {
    pub(crate) const END: Position = Position { due: DUE_MAX, number: i64::MAX };
}

/// A row's own time, except that a snapshot comes first and that no row waits for the future.
pub(crate) fn due(row: Row, wall: i64) -> i64 {
    if row.dating == Dating::Snapshot { 0 } else { row.time.min(wall) }
}

/// A sorter's clock does not pass the rows that it holds, the first of which is due then.
#[inline]
pub(crate) fn held_back(clock: Watermark, first_due: i64) -> Watermark {
    match first_due {
        i64::MAX => clock,
        _ => Watermark { time: clock.time.min(first_due), quiet: false, ..clock },
    }
}

impl SorterProgress {
    pub(crate) fn hold(&mut self, state: &mut State, row: Row, due: i64) -> Result<(), Failure> {
        self.enqueue(state, row, due, false).map(drop)
    }

    /// For a table's row, whose updates from one partition keep their order whatever their times.
    /// Returns when it is due.
    pub(crate) fn hold_update(
        &mut self,
        state: &mut State,
        row: Row,
        due: i64,
    ) -> Result<i64, Failure> {
        let key = last_update_key(row);
        let earlier_due = match LastUpdate::load(state, &key)? {
            Some(last) if last.position.due > due && last.redate(state, row, due)? => due,
            last => last.map_or(0, |last| last.position.due),
        };
        let position = self.enqueue(state, row, due.max(earlier_due), true)?;
        LastUpdate { position, earlier_due }.store(state, &key).map(|()| position.due)
    }

    /// Has the next update of this row come no sooner than `due`.
    pub(crate) fn delay(state: &mut State, row: Row, due: i64) -> Result<(), Failure> {
        let key = last_update_key(row);
        let due = LastUpdate::load(state, &key)?.map_or(due, |last| last.position.due.max(due));
        LastUpdate { position: Position { due, number: 0 }, earlier_due: due }.store(state, &key)
    }

    fn enqueue(
        &mut self,
        state: &mut State,
        row: Row,
        due: i64,
        is_update: bool,
    ) -> Result<Position, Failure> {
        let position = Position { due: due.max(0), number: self.held + 1 };
        state.enqueue(
            Queue::Held,
            due,
            &order(position, row, is_update),
            &stored::pack_whole_row(row),
        )?;
        (self.held, self.until) = (position.number, self.until.max(due));
        Ok(position)
    }

    /// Counts the rows that were stored without it, where each is due no sooner than the one before.
    pub(crate) fn cover(&mut self, state: &mut State) -> Result<(), StoreError> {
        let mut after = Position { due: self.until, number: self.held };
        while let Some(last) = Held::peek(state, Some(after), crate::BATCH_ROWS_MAX)?.last() {
            after = last.position()?;
        }
        (self.held, self.until) = (self.held.max(after.number), after.due);
        Ok(())
    }

    /// What ends a round that begins now. Nothing if there is no need for one.
    pub(crate) fn round(self, state: &State) -> Option<Position> {
        let first = Some(state.next_due(Queue::Held)).filter(|&due| due < i64::MAX);
        let due = first.map_or(self.until, |first| first.max(self.until));
        (self.held > self.released || first.is_some())
            .then_some(Position { due, number: self.held })
    }

    pub(crate) fn end_round(&mut self, state: &State, last: Position) {
        self.released = last.number.min(self.held);
        if state.next_due(Queue::Held) == i64::MAX {
            self.until = 0;
        }
    }
}

/// The stored names of all inputs that a sorter has had. A held row's input is its place in this
/// list, since the step's own may be edited while the row waits.
pub(crate) struct Inputs(Vec<String>);

impl Inputs {
    /// Empty for a join, whose sides are fixed.
    pub fn of(step: &Step, state: &mut State) -> Result<Inputs, Failure> {
        let known = state.get(&[HELD.space])?.map(stored::payload).transpose()?;
        let known = known.map(serde_json::from_slice).transpose();
        let mut names: Vec<String> = known.map_err(|_| StoreError::Unreadable)?.unwrap_or_default();
        let before = names.len();
        for input in step.inputs.iter().filter(|_| step.join().is_none()) {
            if !names.contains(&input.stored) {
                names.push(input.stored.clone());
            }
        }
        if names.len() > before {
            state.put_own(&[HELD.space], serde_json::json!(names).to_string().as_bytes())?;
        }
        Ok(Inputs(names))
    }

    pub fn to_held<'a>(&self, step: &Step, row: Row<'a>) -> Row<'a> {
        let name = step.inputs.get(usize::from(row.input)).map(|input| &input.stored);
        let place = self.0.iter().position(|known| Some(known) == name);
        Row { input: place.map_or(row.input, |place| place as u8), ..row }
    }

    /// A row of an input that has gone counts as one of the first, as it does in a repartition topic.
    pub fn to_step<'a>(&self, step: &Step, row: Row<'a>) -> Row<'a> {
        let Some(name) = self.0.get(usize::from(row.input)) else { return row };
        let place = step.inputs.iter().position(|input| input.stored == *name);
        Row { input: place.unwrap_or(0) as u8, ..row }
    }
}

/// A row that has been taken from the queue, and must be [finished](Self::finish) or [put back](Self::put_back).
pub(crate) struct Held(Item);

impl Held {
    /// Up to `limit` of the first rows, as far as `last`.
    pub fn take(state: &mut State, last: Position, limit: usize) -> Result<Vec<Held>, Failure> {
        let items = state.take_due(Queue::Held, last.due, limit)?;
        let mut taken = Vec::with_capacity(items.len());
        for held in items.into_iter().map(Held) {
            match held.position()? <= last {
                true => taken.push(held),
                false => held.put_back(state)?,
            }
        }
        Ok(taken)
    }

    /// Up to `limit` of those after this position, which stay in the queue.
    pub fn peek(
        state: &mut State,
        after: Option<Position>,
        limit: usize,
    ) -> Result<Vec<Held>, StoreError> {
        let first = Position { due: state.next_due(Queue::Held), number: -1 };
        let Position { due, number } = after.map_or(first, |after| after.max(first));
        let start = Queue::Held.key(due, &(number + 1).to_be_bytes());
        let held = |(key, value): (Vec<u8>, _)| {
            let Queued { due, order, .. } = Queued::of(&key).ok_or(StoreError::Unreadable)?;
            Ok(Held(Item { due, order: order.to_vec(), value }))
        };
        state
            .scan(&start, &stored::end_of(&Queue::Held.prefix()), limit)?
            .into_iter()
            .map(held)
            .collect()
    }

    pub fn bytes(&self) -> usize {
        self.0.value.len()
    }

    pub fn due(&self) -> i64 {
        self.0.due
    }

    pub fn position(&self) -> Result<Position, StoreError> {
        let number = self.0.order.first_chunk().ok_or(StoreError::Unreadable)?;
        Ok(Position { due: self.0.due, number: i64::from_be_bytes(*number) })
    }

    pub fn row(&self) -> Result<Row<'_>, StoreError> {
        let Some(&[input, ref spelling @ .., _]) = self.0.order.get(8..) else {
            return Err(StoreError::Unreadable);
        };
        Ok(Row { input, spelling, ..stored::unpack_whole_row(&self.0.value)? })
    }

    pub fn put_back(&self, state: &mut State) -> Result<(), Failure> {
        Ok(state.enqueue(
            Queue::Held,
            self.0.due,
            &self.0.order,
            stored::payload(&self.0.value)?,
        )?)
    }

    pub fn finish(&self, state: &mut State) -> Result<(), StoreError> {
        if self.0.order.last() == Some(&1) {
            let (key, own) = (last_update_key(self.row()?), self.position()?);
            if LastUpdate::load(state, &key)?.is_some_and(|last| last.position <= own) {
                state.delete(&key);
            }
        }
        Ok(())
    }
}

/// The key's spelling is in here since an envelope has none.
fn order(position: Position, row: Row, is_update: bool) -> Vec<u8> {
    let spelling = if is_update { &[] } else { row.spelling };
    [&position.number.to_be_bytes()[..], &[row.input], spelling, &[is_update.into()]].concat()
}

/// Of the updates of one row that are held.
#[derive(Clone, Copy)]
struct LastUpdate {
    position: Position,
    /// When the one before it is due.
    earlier_due: i64,
}

impl LastUpdate {
    fn load(state: &mut State, key: &[u8]) -> Result<Option<LastUpdate>, StoreError> {
        let Some(value) = state.get(key)? else { return Ok(None) };
        let (&[due, number, earlier_due], []) = stored::payload(value)?.as_chunks() else {
            return Err(StoreError::Unreadable);
        };
        let [due, number, earlier_due] = [due, number, earlier_due].map(i64::from_le_bytes);
        Ok(Some(LastUpdate { position: Position { due, number }, earlier_due }))
    }

    fn store(self, state: &mut State, key: &[u8]) -> Result<(), Failure> {
        let numbers = [self.position.due, self.position.number, self.earlier_due];
        Ok(state.put_own(key, numbers.map(i64::to_le_bytes).as_flattened())?)
    }

    /// If it is a delete with no event time, moves it to that of the `next` update, which is `due`.
    fn redate(self, state: &mut State, next: Row, due: i64) -> Result<bool, Failure> {
        let order = order(self.position, next, true);
        let value = state.get_owned(&Queue::Held.key(self.position.due, &order))?;
        let row = value.as_deref().map(stored::unpack_whole_row).transpose()?;
        let Some(delete) = row.filter(|row| row.is_untimed() && self.earlier_due <= due) else {
            return Ok(false);
        };
        state.dequeue(Queue::Held, self.position.due, &order)?;
        let delete = stored::pack_whole_row(Row { time: next.time, ..delete });
        Ok(state.enqueue(Queue::Held, due, &order, &delete).map(|()| true)?)
    }
}

/// The value of a row's entry in [`HELD`], for rows that have got other numbers.
pub(crate) fn renumber_last_update(
    value: &[u8],
    renumber: impl Fn(i64) -> i64,
) -> Result<Vec<u8>, StoreError> {
    let (&[due, number, earlier_due], []) = stored::payload(value)?.as_chunks() else {
        return Err(StoreError::Unreadable);
    };
    let number = renumber(i64::from_le_bytes(number)).to_le_bytes();
    Ok([&stored::header(0)[..], &due, &number, &earlier_due].concat())
}

fn last_update_key(row: Row) -> Vec<u8> {
    let key = row.key.map_or(&[][..], |key| key.bytes);
    let mut stored_key = HELD.key(row.input.into(), key, row.window);
    stored_key.extend(row.writer.map_or(0, u64::from).to_be_bytes());
    stored_key.extend_from_slice(row.member.map_or(&[], |member| member.bytes));
    stored_key
}
