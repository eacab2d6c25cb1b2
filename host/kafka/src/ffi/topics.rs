//! Requests about topics. The rdkafka crate drops the errors of single topics, and their reasons.

use super::admin::ask;
use super::{Owned, check, items, string};
use crate::context::Context;
use rdkafka::bindings::*;
use rdkafka::client::Client;
use rdkafka::error::RDKafkaErrorCode as Code;
use std::collections::BTreeMap;
use std::ffi::CString;
use std::ptr;
use std::time::Duration;
use wasmill_runtime::log::Denied;

/// Else a request goes to the broker that was once named as the controller, alive or not.
///
/// # Safety
/// `options` is live.
unsafe fn address(options: *mut rd_kafka_AdminOptions_t, broker: i32) {
    if broker >= 0 {
        // SAFETY: the caller's promise. A null error buffer of size 0 is not written to.
        unsafe { rd_kafka_AdminOptions_set_broker(options, broker, ptr::null_mut(), 0) };
    }
}

pub(crate) fn topic_id_and_rights(
    client: &Client<Context>,
    broker: i32,
    topic: &str,
    timeout: Duration,
) -> Result<(Option<u128>, Denied), Code> {
    let topic = CString::new(topic).map_err(|_| Code::InvalidTopic)?;
    // SAFETY: the request copies its arguments. All that is read from the result belongs to `event`,
    // and is copied before that is freed.
    unsafe {
        let topics = Owned(
            rd_kafka_TopicCollection_of_topic_names(&mut topic.as_ptr(), 1),
            rd_kafka_TopicCollection_destroy,
        );
        let api = rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_DESCRIBETOPICS;
        let event = ask(client, api, timeout, |options, queue| {
            let error = rd_kafka_AdminOptions_set_include_authorized_operations(options, 1);
            drop(Owned(error, rd_kafka_error_destroy));
            address(options, broker);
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

pub(crate) fn topic_config(
    client: &Client<Context>,
    broker: i32,
    topic: &str,
    timeout: Duration,
) -> Result<BTreeMap<String, String>, Code> {
    let topic = CString::new(topic).map_err(|_| Code::InvalidTopic)?;
    // SAFETY: as in `topic_id_and_rights`.
    unsafe {
        let mut resource = Owned(
            rd_kafka_ConfigResource_new(
                rd_kafka_ResourceType_t::RD_KAFKA_RESOURCE_TOPIC,
                topic.as_ptr(),
            ),
            rd_kafka_ConfigResource_destroy,
        );
        if resource.0.is_null() {
            return Err(Code::InvalidTopic);
        }
        let api = rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_DESCRIBECONFIGS;
        let event = ask(client, api, timeout, |options, queue| {
            address(options, broker);
            rd_kafka_DescribeConfigs(client.native_ptr(), &mut resource.0, 1, options, queue);
        })?;
        let mut count = 0;
        let result = rd_kafka_event_DescribeConfigs_result(event.0);
        let found = rd_kafka_DescribeConfigs_result_resources(result, &mut count);
        let found = *items(found, count).first().ok_or(Code::UnknownTopic)?;
        check(rd_kafka_ConfigResource_error(found))?;
        let entries = rd_kafka_ConfigResource_configs(found, &mut count);
        let pair = |&entry| {
            (string(rd_kafka_ConfigEntry_name(entry)), string(rd_kafka_ConfigEntry_value(entry)))
        };
        Ok(items(entries, count).iter().map(pair).collect())
    }
}

/// The inner error is the cluster's refusal, with its reason. With -1 replicas, the cluster chooses.
pub(crate) fn create_topic(
    client: &Client<Context>,
    broker: i32,
    (name, partitions, replicas): (&str, u32, i32),
    settings: &BTreeMap<String, String>,
    timeout: Duration,
) -> Result<Result<(), (Code, String)>, Code> {
    let text = |text: &str| CString::new(text).map_err(|_| Code::InvalidConfig);
    let name = text(name)?;
    // SAFETY: as in `topic_id_and_rights`. A null error buffer of size 0 is not written to.
    unsafe {
        let mut topic = Owned(
            rd_kafka_NewTopic_new(name.as_ptr(), partitions as i32, replicas, ptr::null_mut(), 0),
            rd_kafka_NewTopic_destroy,
        );
        if topic.0.is_null() {
            return Err(Code::InvalidConfig);
        }
        for (key, value) in settings {
            check(rd_kafka_NewTopic_set_config(
                topic.0,
                text(key)?.as_ptr(),
                text(value)?.as_ptr(),
            ))?;
        }
        let api = rd_kafka_admin_op_t::RD_KAFKA_ADMIN_OP_CREATETOPICS;
        let event = ask(client, api, timeout, |options, queue| {
            address(options, broker);
            let millis = timeout.as_millis() as i32;
            rd_kafka_AdminOptions_set_operation_timeout(options, millis, ptr::null_mut(), 0);
            rd_kafka_CreateTopics(client.native_ptr(), &mut topic.0, 1, options, queue);
        })?;
        let mut count = 0;
        let result = rd_kafka_event_CreateTopics_result(event.0);
        let results = rd_kafka_CreateTopics_result_topics(result, &mut count);
        let result = *items(results, count).first().ok_or(Code::UnknownTopic)?;
        let reason = string(rd_kafka_topic_result_error_string(result));
        Ok(check(rd_kafka_topic_result_error(result)).map_err(|code| (code, reason)))
    }
}
