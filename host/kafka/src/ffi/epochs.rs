//! The leader epochs in lists of partitions, which the rdkafka crate hides.

use super::{check, items, string};
use crate::context::Context;
use rdkafka::TopicPartitionList;
use rdkafka::bindings::*;
use rdkafka::client::Client;
use rdkafka::error::RDKafkaErrorCode as Code;
use wasmill_runtime::log::{Partition, Position, Positions};

/// Nothing unless it holds a real offset.
///
/// # Safety
/// `entry` belongs to a live list.
pub(super) unsafe fn position_of(
    entry: &rd_kafka_topic_partition_t,
) -> Option<(Partition, Position)> {
    // SAFETY: the caller's promise.
    let (topic, epoch) =
        unsafe { (string(entry.topic), rd_kafka_topic_partition_get_leader_epoch(entry)) };
    let position = Position { offset: entry.offset, epoch: (epoch >= 0).then_some(epoch) };
    (entry.offset >= 0).then_some((Partition { topic, index: entry.partition as u32 }, position))
}

pub(crate) fn positions_in(list: &TopicPartitionList) -> Positions {
    // SAFETY: the list is live, and has as many entries as it says.
    unsafe {
        items((*list.ptr()).elems, list.count()).iter().filter_map(|it| position_of(it)).collect()
    }
}

/// One for each entry, in order.
pub(crate) fn set_epochs(list: &mut TopicPartitionList, epochs: impl Iterator<Item = Option<i32>>) {
    for (index, epoch) in (0..list.count()).zip(epochs) {
        // SAFETY: the list is live and ours to change, and the index is within it.
        unsafe {
            rd_kafka_topic_partition_set_leader_epoch(
                (*list.ptr()).elems.add(index),
                epoch.unwrap_or(-1),
            );
        }
    }
}

/// How far a consumer has handed over these partitions. Unlike the crate's call, it waits for no other thread.
pub(crate) fn positions(
    client: &Client<Context>,
    list: TopicPartitionList,
) -> Result<Positions, Code> {
    // SAFETY: both are live, and nothing else has the list.
    check(unsafe { rd_kafka_position(client.native_ptr(), list.ptr()) })?;
    Ok(positions_in(&list))
}
