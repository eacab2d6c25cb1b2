//! For hash tables that keep 32 bits of each key's hash.

/// A table goes by the lowest bits and the highest.
#[inline]
pub(crate) fn spread(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}
