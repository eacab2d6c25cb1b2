//! What is read from keys, times, files and change events, against known answers.

#![allow(clippy::unwrap_used)]

mod change_events;
mod files;
mod keys;
mod times;

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(outcome: Result<T, String>, cause: &str) {
    let reason = outcome.unwrap_err();
    assert!(reason.contains(cause), "`{cause}` is not in: {reason}");
}
