//! The JSON Schema of a pipeline file, for editors.

use crate::file::File;
use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::Value;

pub fn schema() -> Value {
    let settings = SchemaSettings::draft07().with_transform(RecursiveTransform(without_null));
    let mut schema = settings.into_generator().into_root_schema_for::<File>();
    schema.insert("title".into(), "Wasmill pipeline".into());
    schema.into()
}

/// TOML has none.
fn without_null(schema: &mut Schema) {
    for keyword in ["type", "anyOf", "enum"] {
        if let Some(Value::Array(choices)) = schema.get_mut(keyword) {
            choices.retain(|it| !it.is_null() && it != "null" && it["type"] != "null");
        }
    }
}
