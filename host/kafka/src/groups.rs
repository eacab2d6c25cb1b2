//! Questions to a consumer group's coordinator.

use crate::policy::{CHANGE_DEADLINE, DEADLINE};
use crate::{KafkaLog, OFFSET_MARK, ffi, partition_list, settings};
use rdkafka::Offset;
use rdkafka::consumer::Consumer;
use rdkafka::error::RDKafkaErrorCode as Code;
use wasmill_runtime::Result;
use wasmill_runtime::log::{GroupOffset, Member, Partition, Position};

pub(crate) fn offsets(
    log: &KafkaLog,
    group: &str,
    of: Option<&[Partition]>,
) -> Result<Vec<GroupOffset>> {
    let wanted = of
        .map(|of| partition_list(of.iter().map(|partition| (partition, Offset::Invalid))))
        .transpose()?;
    let found =
        log.group_client.ask(&format!("read the offsets of group `{group}`"), |client| {
            ffi::group_offsets(client.client(), group, wanted.as_ref(), DEADLINE)
        })?;
    let offset = |(partition, Position { offset, epoch }, metadata): (_, _, Vec<u8>)| {
        let metadata = String::from_utf8_lossy(&metadata);
        let (mark, note) = metadata.split_once(' ').unwrap_or((&metadata, ""));
        GroupOffset { partition, offset, epoch, ours: mark == OFFSET_MARK, note: note.to_owned() }
    };
    Ok(found.into_iter().map(offset).collect())
}

pub(crate) fn members(log: &KafkaLog, group: &str) -> Result<Vec<Member>> {
    let action = format!("list the members of group `{group}`");
    let found = log.group_client.ask(&action, |client| {
        match ffi::members(client.client(), group, DEADLINE) {
            Err(Code::GroupIdNotFound) => Ok(Vec::new()),
            answer => answer,
        }
    })?;
    Ok(found
        .into_iter()
        .map(|(id, client)| Member { id, host: settings::host_of(&client) })
        .collect())
}

pub(crate) fn delete(log: &KafkaLog, group: &str) -> Result<()> {
    log.group_client.ask(&format!("delete group `{group}`"), |client| {
        match ffi::delete_group(client.client(), group, CHANGE_DEADLINE) {
            Err(Code::GroupIdNotFound) => Ok(()),
            answer => answer,
        }
    })
}
