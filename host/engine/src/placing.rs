//! The keys by which records and stored entries were given their partitions.

use crate::Record;
use crate::state::stored::{self, ACCUMULATOR, GROUP, HISTORY, JOINED, LATEST, ROW, WINDOW};
use crate::steps::source;
use std::borrow::Cow;
use wasmill_formats::Format;
use wasmill_pipeline::Source;

/// The bytes of a Kafka key that a partitioner must have hashed, for all records that steps take
/// to have this key to be in one partition. Nothing for a key that no step will see.
#[inline]
pub fn placing_key<'a>(source: &Source, key: &'a [u8]) -> Option<Cow<'a, [u8]>> {
    let format = source.encoding.key;
    let is_respelled =
        format == Format::Json || (format == Format::Text && source.envelope.is_some());
    let record = Record { key: Some(key), ..Record::default() };
    // Under a pointer, a tombstone must meet the rows of its Kafka key however that is spelled.
    if source.key.is_some() && format == Format::Json && source.envelope.is_none() {
        return Some(source::writer_key(source, &record).ok()??.into_bytes());
    }
    if source.key.is_some() || !is_respelled {
        return Some(key.into());
    }
    Some(source::own_key(source, &record, source.keying).ok()?.0?.into_bytes())
}

/// Whose state an entry of a store is.
pub enum Owner {
    Key(Vec<u8>),
    /// A plugin has chosen the entry's key, which need not be a record's.
    Unknown,
}

/// Nothing for an entry that only goes with others, or is the task's own.
pub fn owner_of(entry: &[u8]) -> Option<Owner> {
    match entry {
        [ACCUMULATOR, key @ ..] => Some(Owner::Key(key.to_vec())),
        [GROUP | HISTORY | JOINED | LATEST | ROW | WINDOW, _side, escaped @ ..] => {
            let (mut bytes, mut key) = (escaped.iter().copied(), Vec::new());
            loop {
                match bytes.next()? {
                    0 if bytes.next()? == 0 => return Some(Owner::Key(key)),
                    byte => key.push(byte),
                }
            }
        }
        [stored::CELL, ..] => Some(Owner::Unknown),
        _ => None,
    }
}
