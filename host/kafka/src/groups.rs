//! Questions to a consumer group's coordinator.

use crate::context::Context;
use crate::errors::classify;
use crate::{
    KafkaLog, OFFSET_MARK, REQUEST_TIMEOUT, SHORT_TIMEOUT, admin_options, ffi, partition_list,
    settings,
};
use rdkafka::Offset;
use rdkafka::client::Client;
use rdkafka::consumer::Consumer;
use rdkafka::error::RDKafkaErrorCode as Code;
use std::time::{Duration, Instant};
use wasmill_runtime::log::{GroupOffset, Member, Partition};
use wasmill_runtime::{Error, Result};

/// Asks again while the coordinator is moving or loading, as it is on a cluster's first use.
fn ask<T>(
    log: &KafkaLog,
    action: &str,
    question: impl Fn(&Client<Context>) -> Result<T, Code>,
) -> Result<T> {
    let began = Instant::now();
    loop {
        let known = log.group_client.lock().take();
        let client = known.map_or_else(|| log.settings.group_client(), Ok)?;
        while client.poll(Duration::ZERO).is_some() {}
        let answer = question(client.client());
        if let Err(
            Code::NotCoordinator | Code::CoordinatorNotAvailable | Code::CoordinatorLoadInProgress,
        ) = answer
        {
            // The client is dropped, or it would go on asking the coordinator that it has cached.
            if began.elapsed() < REQUEST_TIMEOUT {
                std::thread::sleep(Duration::from_millis(50));
                continue;
            }
        } else if matches!(answer, Ok(_) | Err(Code::UnstableOffsetCommit)) {
            let _replaced = log.group_client.lock().replace(client);
        }
        return answer.map_err(|code| match code {
            Code::UnstableOffsetCommit => {
                Error::retry("waiting for the last owner's transaction to end (if that takes minutes, look for it with `kafka-transactions.sh find-hanging`)")
            }
            code => classify(action, code),
        });
    }
}

pub(crate) fn offsets(
    log: &KafkaLog,
    group: &str,
    of: Option<&[Partition]>,
) -> Result<Vec<GroupOffset>> {
    let wanted = of
        .map(|of| partition_list(of.iter().map(|partition| (partition, Offset::Invalid))))
        .transpose()?;
    let action = format!("read the offsets of group `{group}`");
    let found = ask(log, &action, |client| {
        ffi::group_offsets(client, group, wanted.as_ref(), SHORT_TIMEOUT)
    })?;
    let offset = |(partition, offset, metadata): (_, _, Vec<u8>)| {
        let metadata = String::from_utf8_lossy(&metadata);
        let (mark, note) = metadata.split_once(' ').unwrap_or((&metadata, ""));
        GroupOffset { partition, offset, ours: mark == OFFSET_MARK, note: note.to_owned() }
    };
    Ok(found.into_iter().map(offset).collect())
}

pub(crate) fn members(log: &KafkaLog, group: &str) -> Result<Vec<Member>> {
    let action = format!("list the members of group `{group}`");
    let found = ask(log, &action, |client| match ffi::members(client, group, REQUEST_TIMEOUT) {
        Err(Code::GroupIdNotFound) => Ok(Vec::new()),
        answer => answer,
    })?;
    Ok(found
        .into_iter()
        .map(|(id, client)| Member { id, host: settings::host_of(&client) })
        .collect())
}

pub(crate) fn delete(log: &KafkaLog, group: &str) -> Result<()> {
    let answer = futures_executor::block_on(log.admin.delete_groups(&[group], &admin_options()));
    let code = match answer {
        Ok(mut results) => results.pop().and_then(Result::err).map(|(_, code)| code),
        Err(error) => Some(error.rdkafka_error_code().unwrap_or(Code::Unknown)),
    };
    match code {
        None | Some(Code::GroupIdNotFound) => Ok(()),
        Some(code) => Err(classify(&format!("delete group `{group}`"), code)),
    }
}
