//! The entries of a host's copy of a global table.
//!
//! A row's entry is that of a join's right side. One whose latest record is bad has the byte 0xff,
//! which begins no envelope, and then what is wrong with it. Under [`GONE`], a partition and a
//! byte of its hash is the Kafka key of a recent change event that deletes a row.

use crate::global_rows::{BAD, row_key, why_bad};
use crate::operators::tables::writers::{self, Deletes, Standing, Written};
use crate::{Committed, Decoded, Failure, Fault, Origin, Record, Row, State, source, stored};
use std::sync::Arc;
use wasmill_formats::{Datum, Key};
use wasmill_pipeline::{OnError, Source};
use wasmill_state::{Descriptor, Schema};

/// See the top of this file.
const GONE: Descriptor = Descriptor::values(b'i');
/// Alone, in the copy of a global table that has ever had one. No value.
const HAS_BAD_ROWS: Descriptor = Descriptor::values(b'z');

/// For [`writers::judge`].
const ROW_KEYS: u8 = 0;
const KAFKA_KEYS: u8 = 1;

/// Applies some records of one partition. Its changes must be stored before the next update begins.
pub struct GlobalUpdate<'a> {
    source: &'a Source,
    state: State,
    partition: u32,
    deletes: Deletes,
    has_mended: bool,
}

impl<'a> GlobalUpdate<'a> {
    /// While the copy `is_loading`, one partition may be any way ahead of another.
    pub fn new(
        source: &'a Source,
        copy: Arc<dyn Committed>,
        (partition, partitions): (u32, u32),
        is_loading: bool,
    ) -> GlobalUpdate<'a> {
        let deletes = match (partitions, is_loading) {
            (1, _) => Deletes::Forget,
            (_, true) => Deletes::Keep,
            (_, false) => Deletes::KeepRecent,
        };
        let state = State::new(copy, Schema::default(), usize::MAX);
        GlobalUpdate { source, state, partition, deletes, has_mended: false }
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    /// Whether a bad row has been replaced or deleted.
    pub fn has_mended(&self) -> bool {
        self.has_mended
    }

    /// Returns what is wrong with the record, if it is bad.
    pub fn apply(&mut self, record: &Record, now: i64) -> Result<Option<Fault>, Failure> {
        self.state.forget_undo();
        let source = self.source;
        let own = source::remembers_keys(source).then(|| source::writer_key(source, record));
        let own = own.transpose()?.flatten();
        let own = own.as_ref().map(Key::datum);
        if let Some(slot) =
            own.filter(|_| record.value.is_none()).and_then(|own| self.delete_slot(own))
            && self.state.get(&slot)?.map(stored::payload).transpose()? == own.map(|own| own.bytes)
        {
            // Its delete has been weighed by its time. Any row that is left is another partition's, and newer.
            self.state.delete(&slot);
            return Ok(None);
        }
        let written = own.map(|own| Written::load(&mut self.state, own.bytes)).transpose()?;
        let known = written.as_ref().map_or(Ok(None), Written::only_row)?;
        // That row may be another partition's, and then a delete must not take its time.
        let is_spread = self.deletes != Deletes::Forget;
        let replaced = known.map(|(key, time)| (key, if is_spread { 0 } else { time }));
        let outcome = source::decode(source, (record, Decoded::NOTHING), now, replaced, |row| {
            if let Some(own) = own.filter(|_| row.value.is_none() && record.value.is_some())
                && let Some(slot) = self.delete_slot(own)
            {
                self.state.put_own(&slot, own.bytes)?;
            }
            self.write(own, row, row.value.map(|_| stored::pack_row(row)).as_deref())
        });
        let Err(Failure::Record { cause, .. }) = outcome else { return outcome.map(|_| None) };
        let origin = Origin {
            topic: source.topic.clone(),
            partition: self.partition,
            offset: record.offset,
        };
        let fault = Fault::of_source(&source.name, origin, &cause.message);
        if source.on_error != OnError::Skip {
            self.mark_bad(record, own, known.map(|(key, _)| key), now, &fault)?;
        }
        Ok(Some(fault))
    }

    /// Where a change event's delete is noted for the tombstone that follows it, if there are other partitions.
    fn delete_slot(&self, own: Datum) -> Option<Vec<u8>> {
        let hash = || wasmill_formats::partition_of(own.bytes, 256) as u8;
        (self.source.envelope.is_some() && self.deletes != Deletes::Forget)
            .then(|| [&[GONE.space][..], &self.partition.to_be_bytes(), &[hash()]].concat())
    }

    /// Where the record does not say which row it is for, that is the one which its Kafka key last
    /// wrote, or else a new one of that name.
    fn mark_bad(
        &mut self,
        record: &Record,
        own: Option<Datum>,
        known: Option<Datum>,
        now: i64,
        fault: &Fault,
    ) -> Result<(), Failure> {
        let (pointed_at, kafka_key) =
            (source::pointed_key(self.source, record), source::writer_key(self.source, record)?);
        let key = match (
            pointed_at.as_ref().map(Key::datum).or(known),
            kafka_key.as_ref().map(Key::datum),
        ) {
            (Some(key), _) => key,
            (None, Some(key)) if self.source.key.is_none() => key,
            (None, Some(key)) if self.state.get(&row_key(key.bytes))?.is_none() => key,
            (None, _) => return Ok(()),
        };
        // A time from the future would keep out the row that mends it.
        let time = source::predecode(self.source, record)
            .and_then(|it| it.time)
            .filter(|time| (1..=now).contains(time));
        let time = time.unwrap_or(record.time.clamp(0, now));
        let entry = [&[BAD], fault.to_string().as_bytes()].concat();
        self.state.put_own(&[HAS_BAD_ROWS.space], &[])?;
        let row = Row { key: Some(key), value: Some(Datum::raw(&[])), time, ..Row::default() };
        self.write(own, row, Some(&entry))
    }

    fn write(&mut self, own: Option<Datum>, row: Row, entry: Option<&[u8]>) -> Result<(), Failure> {
        let writer = writers::writer(own.map(|own| own.bytes), self.partition);
        let is_spread = self.deletes != Deletes::Forget;
        if let Some(own) = own {
            let of_own = Row { key: Some(own), ..row };
            if is_spread && !self.wins(KAFKA_KEYS, of_own, writer)? {
                return Ok(());
            }
            let written = Written::load(&mut self.state, own.bytes)?;
            let replaces = row.value.is_none() || self.source.envelope.is_some();
            for (_, old) in written.rows()?.into_iter().filter(|_| replaces) {
                let tombstone = Row { key: Some(old), value: None, ..row };
                if Some(old.bytes) != row.key.map(|key| key.bytes)
                    && self.wins(ROW_KEYS, tombstone, writer)?
                {
                    self.set(old, None)?;
                }
            }
            let now = row.value.and(row.key).map(|key| (0, key));
            written.replace(&mut self.state, row.time, now.as_slice())?;
        }
        let Some(key) = row.key else { return Ok(()) };
        let is_contested = is_spread || self.source.key.is_some();
        if !is_contested || self.wins(ROW_KEYS, row, writer)? {
            self.set(key, entry)?;
        }
        Ok(())
    }

    fn wins(&mut self, table: u8, row: Row, writer: std::num::NonZeroU64) -> Result<bool, Failure> {
        let standing = writers::judge(&mut self.state, table, row, writer, self.deletes)?;
        Ok(matches!(standing, Standing::Newest(_)))
    }

    fn set(&mut self, key: Datum, entry: Option<&[u8]>) -> Result<(), Failure> {
        let key = row_key(key.bytes);
        // A copy that has never had a bad row is spared the read.
        if self.state.get(&[HAS_BAD_ROWS.space])?.is_some() {
            self.has_mended |= self.state.get(&key)?.and_then(why_bad).is_some();
        }
        match entry {
            Some(entry) => return Ok(self.state.put_own(&key, entry)?),
            None => self.state.delete(&key),
        }
        Ok(())
    }
}
