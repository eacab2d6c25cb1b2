//! The foreign-key join. A left row subscribes to the right row that it refers to, and gets that
//! row back now and on each change. An answer names its right key as its member, and is discarded
//! if the left row refers to another by then.

use super::pairs::Pairs;
use crate::operators::{Context, Operator, holding, regroup, tables};
use crate::{Batch, Failure, Row, SorterProgress, StoreError, stored};
use wasmill_formats::{Datum, Key, Kind};
use wasmill_pipeline::JoinType;
use wasmill_state::{Descriptor, Owner, Queue, Role, Shape};

/// Keyed: a foreign-key join has a result out for this left row. No value.
const EMITTED: Descriptor = Descriptor::values(b'e').of(Owner::Keyed);
/// Keyed by the right key, then a left key that refers to it. Value: that key's kind.
pub(crate) const SUBSCRIBERS: Descriptor =
    Descriptor::new(b's', Shape::Lists, Role::Own).of(Owner::Keyed);

const PAGE_FIRINGS: usize = 512;
/// A large answer counts as several, which bounds a pass by bytes too.
const BYTES_PER_FIRING: usize = 8 << 10;

/// On the right row's partition: input 0 is subscriptions, and input 1 the right table.
pub(crate) struct ForeignKeyAnswers;

impl Operator for ForeignKeyAnswers {
    fn state(&self) -> Vec<Descriptor> {
        [&[SUBSCRIBERS][..], &tables::STATE].concat()
    }

    fn on_batch(&self, cx: &mut Context, rows: &Batch) -> Result<usize, Failure> {
        cx.each_row(rows, |cx, _, row| answer(cx, row))
    }

    fn on_watermark(&self, cx: &mut Context, rests: &Batch) -> Result<usize, Failure> {
        answer_more(cx, rests)
    }

    /// Nothing says which left rows referred to the right one at the time.
    fn on_gap(&self, cx: &mut Context, gap: Row) -> Result<(), Failure> {
        if gap.input == 1 { cx.out.push(0, Row { key: None, input: 0, ..gap }) } else { Ok(()) }
    }
}

fn answer(cx: &mut Context, row: Row) -> Result<(), Failure> {
    let Some(right_key) = row.key else {
        return cx.drop_row();
    };
    let answer = Row { member: Some(right_key), input: 0, ..row };
    if let Some(left_key) = row.member.filter(|_| row.input == 0) {
        let mut subscription = SUBSCRIBERS.key(0, right_key.bytes, None);
        subscription.extend_from_slice(left_key.bytes);
        cx.set_entry(
            &subscription,
            row.value.map(|_| [left_key.kind as u8]).as_ref().map(|kind| &kind[..]),
            row,
        )?;
        if row.value.is_none() {
            return Ok(());
        }
        let right = cx.row(1, right_key.bytes, row)?;
        let right = right.as_deref().map(|right| stored::unpack_row(&[], right)).transpose()?;
        cx.note_if_overtaken(Row { key: Some(left_key), ..row }, right);
        let value = right.and_then(|right| right.value);
        return cx.out.push(0, Row { key: Some(left_key), value, ..answer.dated_with(right) });
    }
    if !cx.is_current(1, right_key.bytes, row)? {
        return Ok(());
    }
    cx.set_row(1, right_key.bytes, row)?;
    answer_page(cx, right_key, answer, &[])
}

/// Goes on with an update that has more subscribers than one page. Input waits meanwhile.
fn answer_more(cx: &mut Context, rests: &Batch) -> Result<usize, Failure> {
    for rest in rests.rows() {
        let (right_key, from) = rest.key.zip(rest.value).ok_or(StoreError::Unreadable)?;
        let right = cx.row(1, right_key.bytes, rest)?;
        let right = right.as_deref().map(|right| stored::unpack_row(&[], right)).transpose()?;
        let answer = Row { member: rest.key, value: right.and_then(|right| right.value), ..rest };
        answer_page(cx, right_key, answer, from.bytes)?;
    }
    Ok(rests.len())
}

/// Answers subscribers from the left key `from` on, and queues the rest.
fn answer_page(
    cx: &mut Context,
    right_key: Datum,
    answer: Row,
    from: &[u8],
) -> Result<(), Failure> {
    let prefix = SUBSCRIBERS.key(0, right_key.bytes, None);
    let bytes = answer.value.map_or(0, |value| value.bytes.len()) + answer.headers.len();
    let weight = 1 + bytes / BYTES_PER_FIRING;
    let page_rows = (PAGE_FIRINGS / weight).max(1);
    let page = cx.state.scan(&[&prefix, from].concat(), &stored::end_of(&prefix), page_rows + 1)?;
    for (subscription, value) in page.iter().take(page_rows) {
        let kind = stored::payload(value)?.first().and_then(|&code| Kind::from_code(code));
        let left_key = Datum {
            kind: kind.ok_or(StoreError::Unreadable)?,
            bytes: &subscription[prefix.len()..],
        };
        cx.out.push(0, Row { key: Some(left_key), ..answer })?;
    }
    let Some((next, _)) = page.get(page_rows) else {
        return Ok(());
    };
    cx.stream_time.spend_firings(PAGE_FIRINGS);
    let time = &mut cx.stream_time.time;
    (time.now, time.serial) = (time.now.max(0), time.serial + 1);
    let rest = Row {
        key: Some(right_key),
        value: Some(Datum::raw(&next[prefix.len()..])),
        member: None,
        ..answer
    };
    Ok(cx.state.enqueue(
        Queue::DueLeft,
        0,
        &time.serial.to_be_bytes(),
        &stored::pack_whole_row(rest),
    )?)
}

/// On the left row's partition: input 0 is the left table, and input 1 the answers.
pub(super) struct ForeignKeyJoin {
    pub keeps: JoinType,
}

impl Operator for ForeignKeyJoin {
    fn state(&self) -> Vec<Descriptor> {
        [&[EMITTED][..], &tables::STATE].concat()
    }

    fn on_batch(&self, cx: &mut Context, rows: &Batch) -> Result<usize, Failure> {
        Pairs::find(cx, rows, |cx, pairs, row| apply(cx, pairs, self.keeps, row))
    }

    fn hold(&self, cx: &mut Context, row: Row) -> Result<(), Failure> {
        let Some(delayed_to) = holding::hold(cx, row)?.filter(|_| row.input == 0) else {
            return Ok(());
        };
        // Its answer has the row's own time, and would be discarded if it came first.
        let refers_to = regroup::group_of(cx.step, row).unwrap_or_default();
        if let Some(member) = refers_to.as_ref().map(Key::datum) {
            let answer = Row { input: 1, member: Some(member), writer: None, ..row };
            SorterProgress::delay(cx.state, answer, delayed_to)?;
        }
        Ok(())
    }
}

fn apply(cx: &mut Context, pairs: &mut Pairs, keeps: JoinType, row: Row) -> Result<(), Failure> {
    let Some(key) = row.key else {
        return Ok(());
    };
    let stored_left;
    let (left, right) = if row.input == 0 {
        if !cx.is_current(0, key.bytes, row)? {
            return Ok(());
        }
        // A row whose pointer fails has been dealt with where it was to subscribe.
        let Ok(refers_to) = regroup::group_of(cx.step, row) else {
            return Ok(());
        };
        cx.set_row(0, key.bytes, row)?;
        if refers_to.is_some() {
            return Ok(());
        }
        (row.value.map(|_| row), None)
    } else {
        stored_left = cx.row(0, key.bytes, row)?;
        let Some(left) =
            stored_left.as_deref().map(|left| stored::unpack_row(key.bytes, left)).transpose()?
        else {
            return Ok(());
        };
        let refers_to = regroup::group_of(cx.step, left)?;
        if refers_to.as_ref().map(|key| key.datum().bytes) != row.member.map(|key| key.bytes) {
            return Ok(());
        }
        (Some(left), row.value.map(|_| Row { key: row.member, ..row }))
    };
    cx.note_if_overtaken(row, left);
    let result = row.dated_with(left);
    let emitted = EMITTED.key(0, key.bytes, None);
    let had_result = cx.state.get(&emitted)?.is_some();
    let has_result = left.is_some() && (right.is_some() || keeps.keeps(0));
    if has_result != had_result {
        cx.set_entry(&emitted, has_result.then_some(&[]), row)?;
    }
    match (has_result, had_result) {
        (true, _) => pairs.add(cx, 0, left, right, result),
        (false, true) => pairs.retract(cx, result),
        (false, false) => Ok(()),
    }
}
