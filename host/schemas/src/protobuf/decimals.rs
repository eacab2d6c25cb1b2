//! Rewrites a message's JSON as text, so that a decimal keeps every digit. Maps come out in key order.

use crate::decimal;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use std::collections::BTreeMap;

pub(super) const DECIMAL: &str = "confluent.type.Decimal";
/// The digits with which the largest float is printed. They round up, so the crate would refuse them.
pub(super) const FLOAT_MAX: &str = "3.4028235";
const DEPTH_MAX: usize = 128;

#[derive(Clone, Copy)]
struct Way {
    is_to_binary: bool,
    convert_decimal: fn(&str) -> Result<String, String>,
}

pub(super) fn to_numbers(json: &str, message: &MessageDescriptor) -> Result<String, String> {
    let convert_decimal = |json: &str| {
        let parts: Value = serde_json::from_str(json).map_err(|error| error.to_string())?;
        let unscaled =
            BASE64_STANDARD.decode(parts["value"].as_str().unwrap_or_default()).unwrap_or_default();
        decimal::to_json(&unscaled, parts["scale"].as_i64().unwrap_or(0))
    };
    rewrite(json, message, 0, Way { is_to_binary: false, convert_decimal })
}

pub(super) fn to_messages(json: &str, message: &MessageDescriptor) -> Result<String, String> {
    let convert_decimal = |json: &str| {
        let Some(number) = decimal::parse(json) else { return Ok(json.into()) };
        let value = BASE64_STANDARD.encode(decimal::unscaled_bytes(&number));
        Ok(json!({ "value": value, "precision": number.digits(), "scale": number.fractional_digit_count() }).to_string())
    };
    rewrite(json.trim(), message, 0, Way { is_to_binary: true, convert_decimal })
}

/// For a float, or a list of them.
fn within_range(json: &str) -> String {
    let replace = |json: String, exponent| {
        json.replace(&format!("{FLOAT_MAX}{exponent}"), &format!("{:e}", f64::from(f32::MAX)))
    };
    ["e38", "e+38", "E38"].into_iter().fold(json.into(), replace)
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
    way: Way,
) -> Result<String, String> {
    if message.full_name() == DECIMAL && json != "null" {
        return (way.convert_decimal)(json);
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
            field.map_or(Ok(json.into()), |field| rewrite_field(json, &field, depth + 1, way))?,
        ))
    }))
}

fn rewrite_field(
    json: &str,
    field: &FieldDescriptor,
    depth: usize,
    way: Way,
) -> Result<String, String> {
    let message = match field.kind() {
        Kind::Message(message) => message,
        Kind::Float if way.is_to_binary => return Ok(within_range(json)),
        _ => return Ok(json.into()),
    };
    if field.is_map() {
        let (Some(entries), field) = (members(json), message.map_entry_value_field()) else {
            return Ok(json.into());
        };
        return object(
            entries
                .into_iter()
                .map(|(key, value)| Ok((key, rewrite_field(value.get(), &field, depth, way)?))),
        );
    }
    match serde_json::from_str::<Vec<&RawValue>>(json).ok().filter(|_| field.is_list()) {
        Some(items) => {
            let items = items.iter().map(|item| rewrite(item.get(), &message, depth, way));
            Ok(format!("[{}]", items.collect::<Result<Vec<_>, _>>()?.join(",")))
        }
        None => rewrite(json, &message, depth, way),
    }
}
