//! Rewrites a message's JSON as text, so that a decimal keeps every digit. Maps come out in key order.

use crate::decimal;
use base64::{Engine, prelude::BASE64_STANDARD};
use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use std::collections::BTreeMap;

pub(super) const DECIMAL: &str = "confluent.type.Decimal";
const DEPTH_MAX: usize = 128;

type Convert = fn(&str) -> Result<String, String>;

pub(super) fn to_numbers(json: &str, message: &MessageDescriptor) -> Result<String, String> {
    rewrite(json, message, 0, |json| {
        let parts: Value = serde_json::from_str(json).map_err(|error| error.to_string())?;
        let unscaled =
            BASE64_STANDARD.decode(parts["value"].as_str().unwrap_or_default()).unwrap_or_default();
        decimal::to_json(&unscaled, parts["scale"].as_i64().unwrap_or(0))
    })
}

pub(super) fn to_messages(json: &str, message: &MessageDescriptor) -> Result<String, String> {
    rewrite(json.trim(), message, 0, |json| {
        let Some(number) = decimal::parse(json) else { return Ok(json.into()) };
        let value = BASE64_STANDARD.encode(decimal::unscaled_bytes(&number));
        Ok(json!({ "value": value, "precision": number.digits(), "scale": number.fractional_digit_count() }).to_string())
    })
}

fn members(json: &str) -> Option<BTreeMap<String, &RawValue>> {
    serde_json::from_str(json).ok()
}

fn object(
    members: impl Iterator<Item = Result<(String, String), String>>,
) -> Result<String, String> {
    let members =
        members.map(|member| member.map(|(name, json)| format!("{}:{json}", Value::from(name))));
    Ok(format!("{{{}}}", members.collect::<Result<Vec<_>, _>>()?.join(",")))
}

/// What is of another shape than the schema says stays as it is, for the crate to refuse.
fn rewrite(
    json: &str,
    message: &MessageDescriptor,
    depth: usize,
    convert: Convert,
) -> Result<String, String> {
    if message.full_name() == DECIMAL && json != "null" {
        return convert(json);
    }
    if message.package_name() == "google.protobuf" {
        let mut value: Value = serde_json::from_str(json).map_err(|error| error.to_string())?;
        value.sort_all_objects();
        return Ok(value.to_string());
    }
    let Some(members) = members(json).filter(|_| depth < DEPTH_MAX) else { return Ok(json.into()) };
    let field_of = |name: &str| {
        message.get_field_by_name(name).or_else(|| message.get_field_by_json_name(name))
    };
    let mut members: Vec<_> =
        members.into_iter().map(|(name, json)| (field_of(&name), name, json.get())).collect();
    members.sort_by_key(|(field, ..)| field.as_ref().map(FieldDescriptor::number));
    object(members.into_iter().map(|(field, name, json)| {
        Ok((
            name,
            field
                .map_or(Ok(json.into()), |field| rewrite_field(json, &field, depth + 1, convert))?,
        ))
    }))
}

fn rewrite_field(
    json: &str,
    field: &FieldDescriptor,
    depth: usize,
    convert: Convert,
) -> Result<String, String> {
    let Kind::Message(message) = field.kind() else { return Ok(json.into()) };
    if field.is_map() {
        let (Some(entries), field) = (members(json), message.map_entry_value_field()) else {
            return Ok(json.into());
        };
        return object(
            entries
                .into_iter()
                .map(|(key, value)| Ok((key, rewrite_field(value.get(), &field, depth, convert)?))),
        );
    }
    match serde_json::from_str::<Vec<&RawValue>>(json).ok().filter(|_| field.is_list()) {
        Some(items) => {
            let items = items.iter().map(|item| rewrite(item.get(), &message, depth, convert));
            Ok(format!("[{}]", items.collect::<Result<Vec<_>, _>>()?.join(",")))
        }
        None => rewrite(json, &message, depth, convert),
    }
}
