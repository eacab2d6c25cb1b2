//! Questions about groups and topics.

use super::{Owned, check, items, string};
use crate::context::Context;
use rdkafka::TopicPartitionList;
use rdkafka::bindings::*;
use rdkafka::client::Client;
use rdkafka::error::RDKafkaErrorCode as Code;
use std::ffi::CString;
use std::ptr;
use std::time::Duration;
use wasmill_runtime::log::{Denied, Partition};

/// A consumer's generation and member id.
pub(crate) fn identity(client: &Client<Context>) -> Option<(i32, String)> {
    // SAFETY: the client is live, and the metadata is a copy that is read before it is freed.
    unsafe {
        let metadata = Owned(
            rd_kafka_consumer_group_metadata(client.native_ptr()),
            rd_kafka_consumer_group_metadata_destroy,
        );
        (!metadata.0.is_null()).then(|| {
            let member = string(rd_kafka_consumer_group_metadata_member_id(metadata.0));
            (rd_kafka_consumer_group_metadata_generation_id(metadata.0), member)
        })
    }
}

/// Sends one admin request and waits for its result.
fn ask(
    client: &Client<Context>,
    api: rd_kafka_admin_op_t,
    timeout: Duration,
    send: impl FnOnce(*mut rd_kafka_AdminOptions_t, *mut rd_kafka_queue_t),
) -> Result<Owned<rd_kafka_event_t>, Code> {
    let millis = timeout.as_millis() as i32;
    // librdkafka 2.16 frees a request to a coordinator twice if it times out and the coordinator is
    // reached after all. So only our wait ends, and the caller drops the client with the request.
    let (request_millis, wait_millis) = match api {
        rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS => (millis, millis + 1000),
        _ => (3_600_000, millis),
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

/// Each committed offset with its metadata: of all partitions, or of these once they are stable.
pub(crate) fn group_offsets(
    client: &Client<Context>,
    group: &str,
    of: Option<&TopicPartitionList>,
    timeout: Duration,
) -> Result<Vec<(Partition, i64, Vec<u8>)>, Code> {
    let group = CString::new(group).map_err(|_| Code::InvalidGroupId)?;
    let partitions = of.map_or(ptr::null_mut(), TopicPartitionList::ptr);
    // SAFETY: the request copies `group` and `partitions`. All that is read from the result belongs
    // to `event`, and is copied before that is freed.
    unsafe {
        let mut request = Owned(
            rd_kafka_ListConsumerGroupOffsets_new(group.as_ptr(), partitions),
            rd_kafka_ListConsumerGroupOffsets_destroy,
        );
        let api = rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_LISTCONSUMERGROUPOFFSETS;
        let event = ask(client, api, timeout, |options, queue| {
            let error =
                rd_kafka_AdminOptions_set_require_stable_offsets(options, of.is_some().into());
            drop(Owned(error, rd_kafka_error_destroy));
            rd_kafka_ListConsumerGroupOffsets(
                client.native_ptr(),
                &mut request.0,
                1,
                options,
                queue,
            );
        })?;
        let mut count = 0;
        let result = rd_kafka_event_ListConsumerGroupOffsets_result(event.0);
        let groups = rd_kafka_ListConsumerGroupOffsets_result_groups(result, &mut count);
        let mut offsets = Vec::new();
        for &group in items(groups, count) {
            check(rd_kafka_error_code(rd_kafka_group_result_error(group)))?;
            let Some(list) = rd_kafka_group_result_partitions(group).as_ref() else { continue };
            for entry in items(list.elems, list.cnt as usize) {
                check(entry.err)?;
                if entry.offset >= 0 {
                    let partition = Partition::new(&string(entry.topic), entry.partition as u32);
                    offsets.push((
                        partition,
                        entry.offset,
                        items(entry.metadata.cast::<u8>(), entry.metadata_size).to_vec(),
                    ));
                }
            }
        }
        Ok(offsets)
    }
}

/// Each member's id and client id.
pub(crate) fn members(
    client: &Client<Context>,
    group: &str,
    timeout: Duration,
) -> Result<Vec<(String, String)>, Code> {
    let group = CString::new(group).map_err(|_| Code::InvalidGroupId)?;
    // SAFETY: as in `group_offsets`.
    unsafe {
        let api = rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_DESCRIBECONSUMERGROUPS;
        let event = ask(client, api, timeout, |options, queue| {
            rd_kafka_DescribeConsumerGroups(
                client.native_ptr(),
                &mut group.as_ptr(),
                1,
                options,
                queue,
            );
        })?;
        let mut count = 0;
        let result = rd_kafka_event_DescribeConsumerGroups_result(event.0);
        let groups = rd_kafka_DescribeConsumerGroups_result_groups(result, &mut count);
        let mut members = Vec::new();
        for &group in items(groups, count) {
            check(rd_kafka_error_code(rd_kafka_ConsumerGroupDescription_error(group)))?;
            for index in 0..rd_kafka_ConsumerGroupDescription_member_count(group) {
                let member = rd_kafka_ConsumerGroupDescription_member(group, index);
                let id = string(rd_kafka_MemberDescription_consumer_id(member));
                members.push((id, string(rd_kafka_MemberDescription_client_id(member))));
            }
        }
        Ok(members)
    }
}

pub(crate) fn topic_id_and_rights(
    client: &Client<Context>,
    topic: &str,
    timeout: Duration,
) -> Result<(Option<u128>, Denied), Code> {
    let topic = CString::new(topic).map_err(|_| Code::InvalidTopic)?;
    // SAFETY: as in `group_offsets`.
    unsafe {
        let topics = Owned(
            rd_kafka_TopicCollection_of_topic_names(&mut topic.as_ptr(), 1),
            rd_kafka_TopicCollection_destroy,
        );
        let api = rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS;
        let event = ask(client, api, timeout, |options, queue| {
            let error = rd_kafka_AdminOptions_set_include_authorized_operations(options, 1);
            drop(Owned(error, rd_kafka_error_destroy));
            rd_kafka_DescribeTopics(client.native_ptr(), topics.0, options, queue);
        })?;
        let mut count = 0;
        let result = rd_kafka_event_DescribeTopics_result(event.0);
        let found = rd_kafka_DescribeTopics_result_topics(result, &mut count);
        let description = *items(found, count).first().ok_or(Code::UnknownTopic)?;
        check(rd_kafka_error_code(rd_kafka_TopicDescription_error(description)))?;
        let id = rd_kafka_TopicDescription_topic_id(description);
        let (high, low) =
            (rd_kafka_Uuid_most_significant_bits(id), rd_kafka_Uuid_least_significant_bits(id));
        let allowed = rd_kafka_TopicDescription_authorized_operations(description, &mut count);
        // A broker that does not say gives none, not even the one to describe it.
        let lacks = |operation| {
            !items(allowed, count).is_empty() && !items(allowed, count).contains(&operation)
        };
        let denied = Denied {
            read: lacks(rd_kafka_AclOperation_t::RD_KAFKA_ACL_OPERATION_READ),
            write: lacks(rd_kafka_AclOperation_t::RD_KAFKA_ACL_OPERATION_WRITE),
            describe_configs: lacks(
                rd_kafka_AclOperation_t::RD_KAFKA_ACL_OPERATION_DESCRIBE_CONFIGS,
            ),
        };
        Ok((
            Some(u128::from(high as u64) << 64 | u128::from(low as u64)).filter(|&id| id != 0),
            denied,
        ))
    }
}
