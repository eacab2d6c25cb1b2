//! Questions about groups.

use super::admin::ask;
use super::epochs::position_of;
use super::{Owned, check, items, string};
use crate::context::Context;
use rdkafka::TopicPartitionList;
use rdkafka::bindings::*;
use rdkafka::client::Client;
use rdkafka::error::RDKafkaErrorCode as Code;
use std::ffi::CString;
use std::ptr;
use std::time::Duration;
use wasmill_runtime::log::{Partition, Position};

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

/// Each committed offset with its metadata: of all partitions, or of these once they are stable.
pub(crate) fn group_offsets(
    client: &Client<Context>,
    group: &str,
    of: Option<&TopicPartitionList>,
    timeout: Duration,
) -> Result<Vec<(Partition, Position, Vec<u8>)>, Code> {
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
                if let Some((partition, position)) = position_of(entry) {
                    offsets.push((
                        partition,
                        position,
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

/// Commits a member's offsets. The crate's call has no deadline.
pub(crate) fn commit(
    client: &Client<Context>,
    offsets: &TopicPartitionList,
    timeout: Duration,
) -> Result<(), Code> {
    // SAFETY: the client is live. The request copies the list, and holds its own reference to the queue.
    unsafe {
        let queue = Owned(rd_kafka_queue_new(client.native_ptr()), rd_kafka_queue_destroy);
        check(rd_kafka_commit_queue(
            client.native_ptr(),
            offsets.ptr(),
            queue.0,
            None,
            ptr::null_mut(),
        ))?;
        let event =
            Owned(rd_kafka_queue_poll(queue.0, timeout.as_millis() as i32), rd_kafka_event_destroy);
        if event.0.is_null() {
            Err(Code::OperationTimedOut)
        } else {
            check(rd_kafka_event_error(event.0))
        }
    }
}

pub(crate) fn delete_group(
    client: &Client<Context>,
    group: &str,
    timeout: Duration,
) -> Result<(), Code> {
    let group = CString::new(group).map_err(|_| Code::InvalidGroupId)?;
    // SAFETY: as in `group_offsets`.
    unsafe {
        let mut request =
            Owned(rd_kafka_DeleteGroup_new(group.as_ptr()), rd_kafka_DeleteGroup_destroy);
        let api = rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_DELETEGROUPS;
        let event = ask(client, api, timeout, |options, queue| {
            rd_kafka_DeleteGroups(client.native_ptr(), &mut request.0, 1, options, queue);
        })?;
        let mut count = 0;
        let groups = rd_kafka_DeleteGroups_result_groups(
            rd_kafka_event_DeleteGroups_result(event.0),
            &mut count,
        );
        items(groups, count)
            .iter()
            .try_for_each(|&it| check(rd_kafka_error_code(rd_kafka_group_result_error(it))))
    }
}
