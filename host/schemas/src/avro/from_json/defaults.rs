//! The defaults of a record's fields.

use crate::avro::{DEPTH_MAX, from_json, resolved, type_name};
use apache_avro::Schema;
use apache_avro::schema::{NamesRef, RecordField};
use apache_avro::types::Value;
use serde_json::Value as Json;

/// Where a field's default is kept from the crate, which would check it and misread bytes.
pub(crate) const DEFAULT: &str = "wasmill.default";

pub(crate) fn has_default(field: &RecordField) -> bool {
    field.custom_attributes.contains_key(DEFAULT)
}

pub(crate) fn default_of(field: &RecordField, names: &NamesRef) -> Result<Value, String> {
    let default =
        field.custom_attributes.get(DEFAULT).ok_or("the field is missing, and has no default")?;
    Defaults { names, steps_left: 1 << 16 }.value(default, &field.schema, 0).ok_or_else(|| {
        format!("the field is missing, and its default is no {}", type_name(&field.schema))
    })
}

struct Defaults<'a> {
    names: &'a NamesRef<'a>,
    /// Records may default to each other.
    steps_left: usize,
}

impl<'a> Defaults<'a> {
    fn value(&mut self, json: &Json, schema: &'a Schema, depth: usize) -> Option<Value> {
        self.steps_left = self.steps_left.checked_sub(1).filter(|_| depth < DEPTH_MAX)?;
        // Each character stands for one byte.
        let bytes =
            || json.as_str()?.chars().map(|it| u8::try_from(it).ok()).collect::<Option<Vec<_>>>();
        let (schema, depth) = (resolved(schema, self.names), depth + 1);
        Some(match schema {
            Schema::Union(union) => {
                let mut fitting = |json| {
                    let mut branches = (0..).zip(union.variants());
                    branches.find_map(|(index, it)| {
                        Some(Value::Union(index, self.value(json, it, depth)?.into()))
                    })
                };
                fitting(json).or_else(|| fitting(&Json::Null).filter(|_| json == "null"))?
            }
            Schema::Bytes => Value::Bytes(bytes()?),
            Schema::Fixed(fixed) => {
                Value::Fixed(fixed.size, bytes().filter(|it| it.len() == fixed.size)?)
            }
            Schema::Decimal(_) if json.is_string() => {
                Value::Decimal(apache_avro::Decimal::new(bytes()?).ok()?)
            }
            Schema::Array(array) => {
                let items =
                    json.as_array()?.iter().map(|item| self.value(item, &array.items, depth));
                Value::Array(items.collect::<Option<_>>()?)
            }
            Schema::Map(map) => {
                let entry = |(name, item): (&String, _)| {
                    Some((name.clone(), self.value(item, &map.types, depth)?))
                };
                Value::Map(json.as_object()?.iter().map(entry).collect::<Option<_>>()?)
            }
            Schema::Record(record) => {
                let members = json.as_object()?;
                let field = |field: &'a RecordField| {
                    let given =
                        members.get(&field.name).or(field.custom_attributes.get(DEFAULT))?;
                    Some((field.name.clone(), self.value(given, &field.schema, depth)?))
                };
                Value::Record(record.fields.iter().map(field).collect::<Option<_>>()?)
            }
            _ => from_json::read(&json.to_string(), schema, self.names).ok()?,
        })
    }
}
