//! Admin requests, each with its own queue and deadline.

use super::{Owned, check};
use crate::context::Context;
use rdkafka::bindings::*;
use rdkafka::client::Client;
use rdkafka::error::RDKafkaErrorCode as Code;
use std::ptr;
use std::time::Duration;

/// Sends one admin request and waits for its result.
pub(super) fn ask(
    client: &Client<Context>,
    api: rd_kafka_admin_op_t,
    timeout: Duration,
    send: impl FnOnce(*mut rd_kafka_AdminOptions_t, *mut rd_kafka_queue_t),
) -> Result<Owned<rd_kafka_event_t>, Code> {
    let millis = timeout.as_millis() as i32;
    // librdkafka 2.16 frees a request to a coordinator twice if it times out and the coordinator is
    // reached after all. So only our wait ends, and the caller drops the client with the request.
    let (request_millis, wait_millis) = match api {
        rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_LISTCONSUMERGROUPOFFSETS
        | rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_DELETEGROUPS
        | rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_DESCRIBECONSUMERGROUPS => (3_600_000, millis),
        _ => (millis, millis + 1000),
    };
    // SAFETY: the client is live. A request copies its options, and holds its own reference to the
    // queue. A null error buffer of size 0 is not written to.
    unsafe {
        let queue = Owned(rd_kafka_queue_new(client.native_ptr()), rd_kafka_queue_destroy);
        let options = Owned(
            rd_kafka_AdminOptions_new(client.native_ptr(), api),
            rd_kafka_AdminOptions_destroy,
        );
        check(rd_kafka_AdminOptions_set_request_timeout(
            options.0,
            request_millis,
            ptr::null_mut(),
            0,
        ))?;
        send(options.0, queue.0);
        let event = Owned(rd_kafka_queue_poll(queue.0, wait_millis), rd_kafka_event_destroy);
        if event.0.is_null() {
            return Err(Code::OperationTimedOut);
        }
        check(rd_kafka_event_error(event.0))?;
        Ok(event)
    }
}
