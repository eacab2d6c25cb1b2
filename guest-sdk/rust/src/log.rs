//! Writes to the host's log, under the step's name.
//!
//! A record may be tried more than once, so a line may appear more than once.

use crate::bindings::log::{self, Level};
use std::fmt::Display;

fn write(level: Level, message: impl Display) {
    if cfg!(target_arch = "wasm32") {
        log::write(level, &message.to_string());
    } else {
        eprintln!("{message}");
    }
}

/// Detail, shown only with `--verbose`.
///
/// ```
/// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
/// log::debug(format_args!("a payment by {}", event.key()?));
/// # Ok(()) });
/// ```
pub fn debug(message: impl Display) {
    write(Level::Debug, message);
}

/// Something worth knowing.
///
/// ```
/// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
/// log::info(format_args!("a payment by {}", event.key()?));
/// # Ok(()) });
/// ```
pub fn info(message: impl Display) {
    write(Level::Info, message);
}

/// Something that may be wrong.
///
/// ```
/// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
/// log::warn(format_args!("a payment by {}", event.key()?));
/// # Ok(()) });
/// ```
pub fn warn(message: impl Display) {
    write(Level::Warn, message);
}

/// Something that is wrong, though the record goes on.
///
/// ```
/// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
/// log::error(format_args!("a payment by {}", event.key()?));
/// # Ok(()) });
/// ```
pub fn error(message: impl Display) {
    write(Level::Error, message);
}
