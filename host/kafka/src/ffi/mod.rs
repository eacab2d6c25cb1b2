//! The librdkafka calls that the rdkafka crate lacks, would panic in, or makes one record at a time.
#![allow(unsafe_code)]

mod admin;
mod consume;
mod epochs;
mod groups;
mod login;
mod produce;
mod topics;

pub(crate) use consume::{Fetched, Message};
pub(crate) use epochs::{positions, positions_in, set_epochs};
pub(crate) use groups::{commit, delete_group, group_offsets, identity, members};
pub(crate) use login::{set_sasl_plugins, set_token};
pub(crate) use produce::{Outlet, flush};
pub(crate) use topics::{create_topic, topic_config, topic_id_and_rights};

use rdkafka::bindings::rd_kafka_resp_err_t;
use rdkafka::error::RDKafkaErrorCode as Code;
use std::ffi::{CStr, c_char};
use std::slice;

/// A pointer that librdkafka has handed over, and the function that frees it.
struct Owned<T>(*mut T, unsafe extern "C" fn(*mut T));

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        if !self.0.is_null() {
            // SAFETY: each `Owned` is made from a fresh pointer and its own destructor.
            unsafe { self.1(self.0) }
        }
    }
}

/// # Safety
/// `text` is null or a live C string.
unsafe fn string(text: *const c_char) -> String {
    if text.is_null() {
        return String::new();
    }
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
}

/// # Safety
/// `start` is null, or points to `count` items that outlive `'a`.
unsafe fn items<'a, T>(start: *const T, count: usize) -> &'a [T] {
    if start.is_null() {
        return &[];
    }
    // SAFETY: the caller's promise.
    unsafe { slice::from_raw_parts(start, count) }
}

fn check(error: rd_kafka_resp_err_t) -> Result<(), Code> {
    match Code::from(error) {
        Code::NoError => Ok(()),
        code => Err(code),
    }
}
