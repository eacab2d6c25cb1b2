//! The keys of a plugin's cells.
//!
//! A cell whose name begins with `key:` is **scoped**: each of its keys is a record's key, escaped as in the keyed
//! form, and then anything. The SDKs write them so. That lets the host move, list and erase them by the record's key.

use crate::{CELLS, encoding};
use std::borrow::Cow;

pub const SCOPED: &str = "key:";

/// A stored key, in its parts.
#[derive(Clone, Copy)]
pub struct CellKey<'a> {
    pub name: &'a str,
    /// The plugin's.
    pub key: &'a [u8],
}

impl<'a> CellKey<'a> {
    /// Nothing for any other entry.
    pub fn of(stored: &'a [u8]) -> Option<CellKey<'a>> {
        let (&length, rest) = stored.strip_prefix(&[CELLS.space])?.split_first()?;
        let (name, key) = rest.split_at_checked(length.into())?;
        Some(CellKey { name: str::from_utf8(name).ok()?, key })
    }

    /// What all stored keys of the cell begin with. Nothing if the name is too long.
    pub fn prefix(name: &str) -> Option<Vec<u8>> {
        Some([&[CELLS.space, u8::try_from(name.len()).ok()?], name.as_bytes()].concat())
    }

    /// In a scoped cell: the record's key, and what follows it.
    pub fn scope(self) -> Option<(Cow<'a, [u8]>, &'a [u8])> {
        self.name.strip_prefix(SCOPED)?;
        let (escaped, rest) = self.key.split_at(encoding::escaped_length(self.key));
        Some((encoding::unescape(escaped.strip_suffix(&[0, 0])?), rest))
    }

    /// As the plugin's author wrote it.
    pub fn shown_name(self) -> &'a str {
        self.name.strip_prefix(SCOPED).unwrap_or(self.name)
    }
}
