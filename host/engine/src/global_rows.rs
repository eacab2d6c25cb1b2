//! The rows of a host's copy of a global table. `crate::global` has their format, and writes them.

use crate::stored::ROWS;
use crate::{Committed, Failure, stored};
use wasmill_formats::excerpt;

pub(crate) const BAD: u8 = 0xff;

/// The row's entry, or nothing. It fails if the row's latest record is bad.
pub(crate) fn look_up(copy: &dyn Committed, key: &[u8]) -> Result<Vec<u8>, Failure> {
    let found = copy.get(&row_key(key))?.unwrap_or_default();
    checked(key, &found)?;
    Ok(found)
}

pub(crate) fn checked<'a>(key: &[u8], entry: &'a [u8]) -> Result<&'a [u8], Failure> {
    match why_bad(entry) {
        Some(why) => Err(format!(
            "the latest row for the key `{}` is bad, until the topic has a good one: {}",
            excerpt(&String::from_utf8_lossy(key)),
            String::from_utf8_lossy(why)
        )
        .into()),
        None => Ok(entry),
    }
}

pub(crate) fn row_key(key: &[u8]) -> Vec<u8> {
    ROWS.key(1, key, None)
}

pub(crate) fn why_bad(entry: &[u8]) -> Option<&[u8]> {
    stored::payload(entry).ok()?.strip_prefix(&[BAD])
}
