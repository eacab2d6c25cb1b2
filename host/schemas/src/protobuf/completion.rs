//! What the crate leaves undone in a message: proto2's required fields, and an `Any` whose type the
//! schema lacks. In JSON such an `Any` holds a `wasmill.Opaque`, which has its two fields.

use prost::Message;
use prost_reflect::prost_types::Any;
use prost_reflect::{DescriptorPool, DynamicMessage, ReflectMessage, Value};

const ANY: &str = "google.protobuf.Any";
const OPAQUE: &str = "type.googleapis.com/wasmill.Opaque";
const DEPTH_MAX: usize = 100;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Towards {
    Json,
    Binary,
}

pub(super) fn is_needed(pool: &DescriptorPool) -> bool {
    pool.all_messages()
        .any(|it| it.full_name() == ANY || it.fields().any(|field| field.is_required()))
}

pub(super) fn complete(
    message: &mut DynamicMessage,
    towards: Towards,
    depth: usize,
) -> Result<(), String> {
    let descriptor = message.descriptor();
    if depth == DEPTH_MAX {
        return Err(format!("it is nested more than {DEPTH_MAX} deep"));
    }
    if descriptor.full_name() == ANY {
        return complete_any(message, towards, depth);
    }
    for field in descriptor.fields().filter(|it| it.is_required() && towards == Towards::Binary) {
        match (message.has_field(&field), &field.field_descriptor_proto().default_value) {
            (true, _) => {}
            (false, Some(_)) => message.set_field(&field, Value::default_value_for_field(&field)),
            (false, None) => {
                return Err(format!("it lacks the required field {}", field.full_name()));
            }
        }
    }
    message.fields_mut().try_for_each(|(_, value)| complete_value(value, towards, depth + 1))
}

fn complete_value(value: &mut Value, towards: Towards, depth: usize) -> Result<(), String> {
    match value {
        Value::Message(message) => complete(message, towards, depth),
        Value::List(items) => {
            items.iter_mut().try_for_each(|it| complete_value(it, towards, depth))
        }
        Value::Map(entries) => {
            entries.values_mut().try_for_each(|it| complete_value(it, towards, depth))
        }
        _ => Ok(()),
    }
}

fn complete_any(
    message: &mut DynamicMessage,
    towards: Towards,
    depth: usize,
) -> Result<(), String> {
    let unreadable = |error: prost::DecodeError| error.to_string();
    let any: Any = message.transcode_to().map_err(unreadable)?;
    let name = any.type_url.rsplit_once('/').map_or("", |(_, name)| name);
    let any = match message.descriptor().parent_pool().get_message_by_name(name) {
        _ if any.type_url == OPAQUE && towards == Towards::Binary => {
            Any::decode(&*any.value).map_err(unreadable)?
        }
        None => Any { type_url: OPAQUE.into(), value: any.encode_to_vec() },
        Some(known) => {
            let mut inner = DynamicMessage::decode(known, &*any.value).map_err(unreadable)?;
            complete(&mut inner, towards, depth + 1)?;
            Any { value: inner.encode_to_vec(), ..any }
        }
    };
    message.clear();
    message.transcode_from(&any).map_err(unreadable)
}
