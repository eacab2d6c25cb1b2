//! One allocator for Rust, librdkafka and RocksDB.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The crate names only some of the options.
const PURGE_DELAY: libmimalloc_sys::mi_option_t = 15;

/// By default freed memory stays resident for a second, in which a busy worker frees much of a small
/// `memory`. With enough of that, it stays until the next commit can use it again.
#[allow(unsafe_code)]
pub fn fit_to(memory: usize) {
    let millis = if memory < 256 << 20 { 5 } else { 200 };
    // SAFETY: it only stores a number, and no other thread is running yet.
    unsafe { libmimalloc_sys::mi_option_set_default(PURGE_DELAY, millis) }
}
