//! A row that stands for several of one key, which have been folded before their repartition.
//!
//! It still carries them. Its reader opens it if it runs another version, if a window has closed, or if the merge
//! fails. So a swap, a dead letter and a skip all deal in records.
//!
//! Its value is the logic's version, the number of rows, the accumulator, and then the rows. Each is how far it
//! is behind the newest, a byte with the kinds of its value and (times 4) of its member, any member, and its value
//! and its headers. The kind 0 of a value stands for the same value and headers as the row before. Numbers are LEB128, and bytes follow their length.

use crate::stored::{push_number, take_bytes, take_number};
use crate::{Batch, Dating, Row, StoreError};
use wasmill_formats::{Datum, Kind, headers};

/// Of the rows that one stands for, by [`bytes_of`].
pub(crate) const BYTES_MAX: usize = 64 << 10;

#[inline]
pub(crate) fn bytes_of(row: Row) -> usize {
    const FIXED_BYTES: usize = 16;
    let length = |datum: Option<Datum>| datum.map_or(0, |it| it.bytes.len());
    length(row.key) + length(row.value) + length(row.member) + row.headers.len() + FIXED_BYTES
}

/// All that comes before the rows.
pub(crate) struct Combined<'a> {
    pub version: u32,
    pub count: usize,
    pub accumulator: &'a [u8],
}

impl<'a> Combined<'a> {
    #[inline]
    pub fn encode<'r>(&self, out: &mut Vec<u8>, newest: i64, rows: impl Iterator<Item = Row<'r>>) {
        out.clear();
        for number in [self.version.into(), self.count as u64, self.accumulator.len() as u64] {
            push_number(out, number);
        }
        out.extend_from_slice(self.accumulator);
        let mut before = None;
        for Row { time, value, headers, member, .. } in rows {
            push_number(out, (newest - time) as u64);
            let is_new = before.replace((value, headers)) != Some((value, headers));
            out.push(Kind::code_of(value.filter(|_| is_new)) | Kind::code_of(member) << 2);
            let own = is_new.then_some([value.map_or(&[][..], |it| it.bytes), headers]);
            for part in member.map(|it| it.bytes).into_iter().chain(own.into_iter().flatten()) {
                push_number(out, part.len() as u64);
                out.extend_from_slice(part);
            }
        }
    }

    fn take(rest: &mut &'a [u8]) -> Option<Combined<'a>> {
        let version = take_number(rest)?.try_into().ok()?;
        let count = u16::try_from(take_number(rest)?).ok()?.into();
        Some(Combined { version, count, accumulator: take_bytes(rest)? })
    }

    /// Nothing for any other row.
    #[inline]
    pub fn of(row: Row<'a>) -> Result<Option<Combined<'a>>, StoreError> {
        let read = || row.value.and_then(|mut it| Combined::take(&mut it.bytes));
        (row.dating == Dating::Combined).then(|| read().ok_or(StoreError::Unreadable)).transpose()
    }
}

/// The rows that a row stands for.
pub(crate) fn open(row: Row) -> Result<Batch, StoreError> {
    if row.dating != Dating::Combined {
        return Ok([row].into_iter().collect());
    }
    let mut rest = row.value.map_or(&[][..], |it| it.bytes);
    let count = Combined::take(&mut rest).ok_or(StoreError::Unreadable)?.count;
    let (mut own, mut bytes) = (Row { value: None, dating: Dating::Event, ..row }, 0);
    let take_row = |_| {
        own.time = row.time.checked_sub_unsigned(take_number(&mut rest)?).filter(|&it| it >= 0)?;
        let kinds = *rest.split_off_first()?;
        own.member = match Kind::from_code(kinds >> 2) {
            Some(kind) => Some(Datum { kind, bytes: take_bytes(&mut rest)? }),
            None => None,
        };
        if let Some(kind) = Kind::from_code(kinds & 3) {
            own.value = Some(Datum { kind, bytes: take_bytes(&mut rest)? });
            own.headers = take_bytes(&mut rest).filter(|it| headers::is_well_formed(it))?;
        }
        bytes += bytes_of(own);
        (own.value.is_some() && bytes <= BYTES_MAX).then_some(own)
    };
    (0..count).map(take_row).collect::<Option<_>>().ok_or(StoreError::Unreadable)
}

/// How many rows a row stands for.
#[inline]
pub(crate) fn count(row: Row) -> usize {
    Combined::of(row).ok().flatten().map_or(1, |it| it.count)
}

pub(crate) fn count_all(rows: &Batch) -> usize {
    if rows.has_any(Dating::Combined) { rows.rows().map(count).sum() } else { rows.len() }
}
