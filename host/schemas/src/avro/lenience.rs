//! Takes the schemas that Confluent's clients take. Those allow comments and any name, and look at a
//! default only when it is needed.

use crate::avro::from_json::defaults::DEFAULT;
use apache_avro::AvroResult;
use apache_avro::validator::{
    self, EnumSymbolNameValidator, RecordFieldNameValidator, SchemaNameValidator,
    SchemaNamespaceValidator,
};
use serde_json::Value as Json;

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
