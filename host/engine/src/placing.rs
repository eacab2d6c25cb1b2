//! The keys by which records were given their partitions.

use crate::Record;
use crate::source;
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
