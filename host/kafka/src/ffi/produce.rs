//! Queues records for a topic that has been looked up once.

use super::{Owned, check};
use crate::context::Context;
use rdkafka::bindings::rd_kafka_vtype_t::*;
use rdkafka::bindings::*;
use rdkafka::client::Client;
use rdkafka::error::RDKafkaErrorCode as Code;
use std::ffi::{CString, c_void};
use std::ptr;
use std::time::Duration;
use wasmill_engine::Record;
use wasmill_formats::headers;

/// It must be dropped before its client.
pub(crate) struct Outlet {
    topic: Owned<rd_kafka_topic_t>,
    client: *mut rd_kafka_t,
}

// SAFETY: librdkafka's clients and topics may be used from any thread.
unsafe impl Send for Outlet {}

fn parts(bytes: Option<&[u8]>) -> (*mut c_void, usize) {
    bytes.map_or((ptr::null_mut(), 0), |bytes| (bytes.as_ptr().cast_mut().cast(), bytes.len()))
}

/// Has what is queued sent at once, for this long at the most. It serves no delivery reports.
pub(crate) fn flush(client: &Client<Context>, wait: Duration) {
    // SAFETY: the client is live. The answer is only whether records are left.
    unsafe { rd_kafka_flush(client.native_ptr(), wait.as_millis() as i32) };
}

impl Outlet {
    pub fn open(client: &Client<Context>, topic: &str) -> Result<Outlet, Code> {
        let (client, name) =
            (client.native_ptr(), CString::new(topic).map_err(|_| Code::InvalidTopic)?);
        // SAFETY: the client is live, and copies the name. No settings means the client's.
        let topic = Owned(
            unsafe { rd_kafka_topic_new(client, name.as_ptr(), ptr::null_mut()) },
            rd_kafka_topic_destroy,
        );
        if topic.0.is_null() { Err(Code::InvalidTopic) } else { Ok(Outlet { topic, client }) }
    }

    pub fn send(&self, record: &Record) -> Result<(), Code> {
        let ((key, key_bytes), (value, value_bytes)) = (parts(record.key), parts(record.value));
        // SAFETY: each argument has the type that its tag names. Key and value are copied, as are
        // the headers' parts, and the list of those is the callee's only if it succeeds.
        unsafe {
            let list =
                if record.headers.is_empty() { ptr::null_mut() } else { rd_kafka_headers_new(4) };
            let list = Owned(list, rd_kafka_headers_destroy);
            for (name, value) in headers::iter(record.headers) {
                let (value, bytes) = parts(value);
                check(rd_kafka_header_add(
                    list.0,
                    name.as_ptr().cast(),
                    name.len() as isize,
                    value,
                    bytes as isize,
                ))?;
            }
            let error = rd_kafka_producev(
                self.client,
                RD_KAFKA_VTYPE_RKT,
                self.topic.0,
                RD_KAFKA_VTYPE_PARTITION,
                record.partition.map_or(-1, |partition| partition as i32),
                RD_KAFKA_VTYPE_MSGFLAGS,
                RD_KAFKA_MSG_F_COPY,
                RD_KAFKA_VTYPE_KEY,
                key,
                key_bytes,
                RD_KAFKA_VTYPE_VALUE,
                value,
                value_bytes,
                RD_KAFKA_VTYPE_TIMESTAMP,
                record.time,
                RD_KAFKA_VTYPE_HEADERS,
                list.0,
                RD_KAFKA_VTYPE_END,
            );
            check(error).map(|()| std::mem::forget(list))
        }
    }

    /// Sends keys and values to one partition, stamped now, and has the last one's delivery report
    /// carry `tag`. If not all were taken, it says how many were and why.
    pub fn send_run<'a>(
        &self,
        partition: u32,
        run: impl Iterator<Item = Record<'a>>,
        tag: usize,
    ) -> Result<(), (usize, Code)> {
        let message = |record: Record| {
            let ((key, key_len), (payload, len)) = (parts(record.key), parts(record.value));
            let (err, rkt) = (rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR, ptr::null_mut());
            rd_kafka_message_t {
                err,
                rkt,
                partition: 0,
                payload,
                len,
                key,
                key_len,
                offset: 0,
                _private: ptr::null_mut(),
            }
        };
        let mut messages: Vec<_> = run.map(message).collect();
        messages
            .last_mut()
            .into_iter()
            .for_each(|last| last._private = ptr::without_provenance_mut(tag));
        // SAFETY: the topic is live, and keys and values outlive the call, which copies them.
        let taken = unsafe {
            rd_kafka_produce_batch(
                self.topic.0,
                partition as i32,
                RD_KAFKA_MSG_F_COPY,
                messages.as_mut_ptr(),
                messages.len() as i32,
            )
        };
        if taken as usize == messages.len() {
            return Ok(());
        }
        (messages.iter().enumerate())
            .try_for_each(|(index, message)| check(message.err).map_err(|code| (index, code)))
    }
}
