//! Takes the schemas that Confluent's clients take. Those allow comments and any name, and look at a
//! default only when it is needed.

use super::{DEPTH_MAX, from_json, resolved, type_name};
use apache_avro::schema::{NamesRef, RecordField};
use apache_avro::types::Value;
use apache_avro::validator::{
    self, EnumSymbolNameValidator, RecordFieldNameValidator, SchemaNameValidator,
    SchemaNamespaceValidator,
};
use apache_avro::{AvroResult, Schema};
use serde_json::Value as Json;

/// Where a field's default is kept from the crate, which would check it and misread bytes.
const DEFAULT: &str = "wasmill.default";

struct AnyName;

impl SchemaNameValidator for AnyName {
    fn validate(&self, name: &str) -> AvroResult<usize> {
        Ok(name.rfind('.').map_or(0, |dot| dot + 1))
    }
}

impl SchemaNamespaceValidator for AnyName {
    fn validate(&self, _: &str) -> AvroResult<()> {
        Ok(())
    }
}

impl EnumSymbolNameValidator for AnyName {
    fn validate(&self, _: &str) -> AvroResult<()> {
        Ok(())
    }
}

impl RecordFieldNameValidator for AnyName {
    fn validate(&self, _: &str) -> AvroResult<()> {
        Ok(())
    }
}

/// The schema as the crate is to get it.
pub(super) fn prepare(text: &str) -> Result<Json, String> {
    static NAMES: std::sync::Once = std::sync::Once::new();
    NAMES.call_once(|| {
        drop(validator::set_schema_name_validator(Box::new(AnyName)));
        drop(validator::set_schema_namespace_validator(Box::new(AnyName)));
        drop(validator::set_enum_symbol_name_validator(Box::new(AnyName)));
        drop(validator::set_record_field_name_validator(Box::new(AnyName)));
    });
    let schema = serde_json::from_reader(json_comments::StripComments::new(text.as_bytes()));
    let mut schema = schema.map_err(|error| format!("it is not an Avro schema: {error}"))?;
    tidy(&mut schema);
    Ok(schema)
}

fn tidy(schema: &mut Json) {
    match schema {
        Json::Array(branches) => branches.iter_mut().for_each(tidy),
        Json::Object(members) => {
            members.remove("doc");
            if members.contains_key("fields") && members.get("type").is_some_and(|it| it == "error")
            {
                members.insert("type".into(), "record".into());
            }
            let fields =
                members.get_mut("fields").and_then(Json::as_array_mut).into_iter().flatten();
            for field in fields.filter_map(Json::as_object_mut) {
                let default = field.remove("default");
                field.extend(default.map(|default| (DEFAULT.into(), default)));
            }
            let is_part = |name: &str| ["fields", "type", "items", "values"].contains(&name);
            members.iter_mut().filter(|(name, _)| is_part(name)).for_each(|(_, part)| tidy(part));
        }
        _ => {}
    }
}

pub(super) fn has_default(field: &RecordField) -> bool {
    field.custom_attributes.contains_key(DEFAULT)
}

pub(super) fn default_of(field: &RecordField, names: &NamesRef) -> Result<Value, String> {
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
