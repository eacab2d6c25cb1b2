//! Takes a consumer's records by the batch.

use super::{Owned, check, items, string};
use crate::context::Context;
use rdkafka::bindings::*;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::RDKafkaErrorCode as Code;
use std::ffi::CStr;
use std::ops::Deref;
use std::ptr;
use std::time::Duration;
use wasmill_engine::Record;
use wasmill_formats::headers;
use wasmill_runtime::log::Partition;

/// A consumer, and the records that it last handed over.
pub(crate) struct Fetched<C: Deref<Target = BaseConsumer<Context>>> {
    messages: Vec<Message>,
    records: Owned<rd_kafka_queue_t>,
    /// Apart from the records, since a batch would print what it met of these.
    events: Owned<rd_kafka_queue_t>,
    /// Last, so that it outlives the others.
    pub consumer: C,
}

// SAFETY: librdkafka's queues and messages may be used from any thread.
unsafe impl<C: Deref<Target = BaseConsumer<Context>> + Send> Send for Fetched<C> {}

pub(crate) struct Message(Owned<rd_kafka_message_t>);

impl<C: Deref<Target = BaseConsumer<Context>>> Fetched<C> {
    /// The consumer must name a group, which gives it a queue for records.
    pub fn new(consumer: C) -> Self {
        let client = consumer.client().native_ptr();
        // SAFETY: the client is live, and each queue is a new reference.
        let (records, events) = unsafe {
            let records = Owned(rd_kafka_queue_get_consumer(client), rd_kafka_queue_destroy);
            let events = Owned(rd_kafka_queue_get_main(client), rd_kafka_queue_destroy);
            assert!(!records.0.is_null());
            rd_kafka_queue_forward(events.0, ptr::null_mut());
            (records, events)
        };
        while consumer.poll(Duration::ZERO).is_some() {}
        Fetched { messages: Vec::new(), records, events, consumer }
    }

    /// The next error that concerns no one partition. Other events go to the log.
    pub fn next_error(&self) -> Option<Code> {
        loop {
            // SAFETY: the queue is live, and an event's texts are copied before it is freed.
            unsafe {
                let event = Owned(rd_kafka_queue_poll(self.events.0, 0), rd_kafka_event_destroy);
                if event.0.is_null() {
                    return None;
                }
                if let Err(code) = check(rd_kafka_event_error(event.0)) {
                    tracing::debug!(
                        "librdkafka: {code}: {}",
                        string(rd_kafka_event_error_string(event.0))
                    );
                    return Some(if rd_kafka_event_error_is_fatal(event.0) == 0 {
                        code
                    } else {
                        Code::Fatal
                    });
                }
                let (mut facility, mut text, mut level) = (ptr::null(), ptr::null(), 0);
                if rd_kafka_event_log(event.0, &mut facility, &mut text, &mut level) == 0 {
                    tracing::debug!("librdkafka {}: {}", string(facility), string(text));
                }
            }
        }
    }

    /// Up to `limit` of those that are there, or with none there the first within `wait`. The
    /// consumer's positions are then past all of them.
    pub fn next_batch(&mut self, limit: usize, wait: Duration) -> impl Iterator<Item = Message> {
        self.take(limit, Duration::ZERO);
        if self.messages.is_empty() && !wait.is_zero() {
            self.take(1, wait);
        }
        self.messages.drain(..)
    }

    fn take(&mut self, limit: usize, wait: Duration) {
        let (mut taken, millis) =
            (Vec::with_capacity(limit), wait.as_micros().div_ceil(1000) as i32);
        // SAFETY: the queue is live, and it writes as many pointers as it returns, `limit` at most.
        unsafe {
            let count =
                rd_kafka_consume_batch_queue(self.records.0, millis, taken.as_mut_ptr(), limit);
            taken.set_len(count.max(0) as usize);
        }
        self.messages.extend(
            taken.into_iter().map(|message| Message(Owned(message, rd_kafka_message_destroy))),
        );
    }
}

impl<C: Deref<Target = BaseConsumer<Context>>> Drop for Fetched<C> {
    /// librdkafka empties the records' queue only by way of the other. Anything left in it would
    /// keep a partition alive, and the client would never finish closing.
    fn drop(&mut self) {
        // SAFETY: both queues are live.
        unsafe { rd_kafka_queue_forward(self.events.0, self.records.0) }
    }
}

impl Message {
    #[inline]
    fn fields(&self) -> &rd_kafka_message_t {
        // SAFETY: it is never null, and lives until this is dropped.
        unsafe { &*self.0.0 }
    }

    #[inline]
    pub fn check(&self) -> Result<(), Code> {
        match self.fields().err {
            rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR => Ok(()),
            error => check(error),
        }
    }

    /// The same for all records of a partition, while that is assigned.
    #[inline]
    pub fn origin(&self) -> (usize, u32) {
        (self.fields().rkt.addr(), self.fields().partition as u32)
    }

    pub fn partition(&self) -> Partition {
        Partition { topic: self.topic(), index: self.origin().1 }
    }

    /// For an error in a batch of records, that batch's first.
    pub fn offset(&self) -> i64 {
        self.fields().offset
    }

    /// librdkafka's words for its error.
    pub fn reason(&self) -> String {
        // SAFETY: the text belongs to the message.
        unsafe { string(rd_kafka_message_errstr(self.fields())) }
    }

    fn topic(&self) -> String {
        let topic = self.fields().rkt;
        // SAFETY: the message holds a reference to its topic.
        if topic.is_null() { String::new() } else { unsafe { string(rd_kafka_topic_name(topic)) } }
    }

    /// All but its topic.
    #[inline]
    pub fn record<'a>(&'a self, packed: &'a mut Vec<u8>) -> Record<'a> {
        let fields = self.fields();
        self.pack_headers(packed);
        // SAFETY: key and payload are null or as long as they say, and belong to the message.
        unsafe {
            Record {
                partition: Some(fields.partition as u32),
                offset: fields.offset,
                time: rd_kafka_message_timestamp(fields, ptr::null_mut()),
                key: (!fields.key.is_null())
                    .then(|| items(fields.key.cast::<u8>(), fields.key_len)),
                value: (!fields.payload.is_null())
                    .then(|| items(fields.payload.cast::<u8>(), fields.len)),
                headers: packed,
                ..Record::default()
            }
        }
    }

    #[inline]
    fn pack_headers(&self, packed: &mut Vec<u8>) {
        packed.clear();
        let mut list = ptr::null_mut();
        let (mut name, mut value, mut size) = (ptr::null(), ptr::null(), 0);
        let is_ok = |error| error == rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR;
        // SAFETY: the list and all that it points to belong to the message.
        unsafe {
            let mut index = 0;
            let has_any = is_ok(rd_kafka_message_headers(self.0.0, &mut list));
            while has_any
                && is_ok(rd_kafka_header_get_all(list, index, &mut name, &mut value, &mut size))
            {
                let value = (!value.is_null()).then(|| items(value.cast::<u8>(), size));
                headers::push(packed, &CStr::from_ptr(name).to_string_lossy(), value);
                index += 1;
            }
        }
    }
}
