//! A record's own key: as steps get it, and as its partitioner did.

use super::refuse_frame;
use crate::{Failure, Record};
use std::borrow::Cow;
use wasmill_formats::{Datum, Format, KEY_SCHEMA_HEADER, Key, Keying, Undecoded, debezium};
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
        return Some(writer_key(source, &record).ok()??.into_bytes());
    }
    if source.key.is_some() || !is_respelled {
        return Some(key.into());
    }
    Some(own_key(source, &record, source.keying).ok()?.0?.into_bytes())
}

/// The record's own key as steps get it, and its JSON in the topic if that is spelled otherwise.
#[inline]
pub(crate) fn own_key<'a>(
    source: &Source,
    record: &Record<'a>,
    keying: Keying,
) -> Result<(Option<Key<'a>>, Cow<'a, [u8]>), Undecoded> {
    let Some(bytes) = record.key else { return Ok((None, Cow::default())) };
    let (format, is_enveloped) = (source.encoding.key, source.envelope.is_some());
    let Some(transcoder) = &source.transcoders.key else {
        refuse_frame(format, record.key, "key_format").map_err(unfit_key)?;
        let given = format.decode(bytes).map_err(unfit_key)?;
        if is_enveloped
            && format != Format::Bytes
            && let Some(json) = debezium::key_in(given.as_str()?).map_err(unfit_key)?
        {
            let key = keying.field(&json).map_err(unfit_key)?.map(|key| match format {
                Format::Json => key.quoted().into_owned(),
                _ => Key::from(Datum { kind: given.kind, ..key.datum() }).into_owned(),
            });
            return Ok((key, Cow::default()));
        }
        let key = keying.spell(given);
        let is_respelled = format == Format::Json && key.datum().bytes != bytes;
        return Ok((Some(key), if is_respelled { bytes.into() } else { Cow::default() }));
    };
    let mut json =
        transcoder.decode_part(bytes, record.headers, KEY_SCHEMA_HEADER).map_err(|undecoded| {
            match undecoded {
                Undecoded::Bad(reason) => unfit_key(reason).into(),
                waiting => waiting,
            }
        })?;
    if is_enveloped
        && let Some(bare) = debezium::key_in(&json).map_err(unfit_key)?.map(Cow::into_owned)
    {
        json = bare;
    }
    // As a pointer would give it, so that such keys meet in joins.
    let key = keying.field(&json).map_err(unfit_key)?.map(Key::into_owned);
    let is_respelled = keying == Keying::ByValue
        && json.starts_with(['{', '['])
        && key.as_ref().is_some_and(|key| key.datum().bytes != json.as_bytes());
    Ok((key, if is_respelled { json.into_bytes().into() } else { Cow::default() }))
}

/// The record's own key, where it only tells writers apart. So it need not fit `key_format`.
pub(crate) fn writer_key<'a>(
    source: &Source,
    record: &Record<'a>,
) -> Result<Option<Key<'a>>, Failure> {
    let keying = if source.key.is_some() { Keying::ByValue } else { source.keying };
    match own_key(source, record, keying) {
        Ok((key, _)) => Ok(key),
        Err(Undecoded::Bad(_)) => Ok(record.key.map(|bytes| Datum::raw(bytes).into())),
        Err(Undecoded::Waiting) => Err(Failure::Waiting),
    }
}

pub(crate) fn unfit_key(reason: String) -> String {
    format!("its key does not fit `key_format`: {reason}")
}
