//! What savepoints need of a folder or a bucket.

use crate::Result;
use std::collections::BTreeMap;

/// Objects by name. A name may have one folder before a slash.
pub trait Archive: Send + Sync {
    /// For messages.
    fn location(&self) -> String;

    /// The objects directly in a folder, with their sizes. The top one is the empty string.
    fn list(&self, folder: &str) -> Result<BTreeMap<String, u64>>;

    fn get(&self, name: &str) -> Result<Option<Vec<u8>>>;

    /// Durably, and whole or not at all.
    fn put(&self, name: &str, bytes: Vec<u8>) -> Result<()>;

    /// It need not exist.
    fn delete(&self, name: &str) -> Result<()>;
}
