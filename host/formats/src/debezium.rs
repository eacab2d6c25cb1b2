//! Debezium's change events, as JSON with or without Kafka Connect's `schema` and `payload` around it.

use crate::decimal;
use crate::spelling::{fields_of, items_of, quoted};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use std::borrow::Cow;
use wasmill_json::{Pointer, excerpt};

const DECIMAL: &str = "org.apache.kafka.connect.data.Decimal";

#[derive(Debug, Clone)]
pub struct ChangeEvent<'a> {
    /// The row after the change. For a delete, as much as the event has of the row before it.
    pub row: Option<Cow<'a, str>>,
    pub is_delete: bool,
    pub is_snapshot: bool,
    /// When the database made the change, or else when the connector saw it.
    pub time: Option<i64>,
}

/// As much of Connect's schema as it takes to find the decimals.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Schema {
    name: Option<String>,
    /// Its name in the struct that holds it.
    field: Option<String>,
    parameters: Option<Parameters>,
    fields: Vec<Schema>,
    #[serde(alias = "values")]
    items: Option<Box<Schema>>,
}

#[derive(Deserialize)]
struct Parameters {
    scale: Option<String>,
}

impl Schema {
    /// Most have no decimal, and are not worth parsing.
    fn parse(json: Option<&str>) -> Result<Option<Schema>, String> {
        let schema = json.filter(|json| json.contains(DECIMAL)).map(serde_json::from_str);
        schema.transpose().map_err(|error| format!("its `schema` is not Kafka Connect's: {error}"))
    }

    fn of_field(&self, name: &str) -> Option<&Schema> {
        self.fields.iter().find(|it| it.field.as_deref() == Some(name)).or(self.items.as_deref())
    }
}

type Fields<'a> = [(Cow<'a, str>, &'a str)];

/// Null counts as absent.
fn field<'a>(fields: &Fields<'a>, name: &str) -> Option<&'a str> {
    fields.iter().rfind(|(own, _)| own == name).map(|it| it.1).filter(|&value| value != "null")
}

fn is_wrapper(fields: &Fields) -> bool {
    let has = |name: &str| fields.iter().any(|(own, _)| own == name);
    fields.len() == 2 && has("schema") && has("payload")
}

impl ChangeEvent<'_> {
    pub fn into_owned(self) -> ChangeEvent<'static> {
        ChangeEvent { row: self.row.map(|row| row.into_owned().into()), ..self }
    }

    /// Nothing for a tombstone, which some converters write as a null payload.
    pub fn read(json: &str) -> Result<Option<ChangeEvent<'_>>, String> {
        let not_an_event = |json: &str, lack: &str| {
            format!(
                "{} is not a Debezium change event, since {lack}; \
                 if the topic holds plain rows, remove the source's `envelope`",
                excerpt(json)
            )
        };
        let fields_in = |json| fields_of(json).ok_or_else(|| not_an_event(json, "it is no object"));
        let Some(mut json) = Pointer::default().find(json)?.filter(|&json| json != "null") else {
            return Ok(None);
        };
        let (mut fields, mut schema) = (fields_in(json)?, None);
        if is_wrapper(&fields) {
            let Some(payload) = field(&fields, "payload") else { return Ok(None) };
            (json, schema) = (payload, Schema::parse(field(&fields, "schema"))?);
            fields = fields_in(payload)?;
        }
        let op = field(&fields, "op").ok_or_else(|| not_an_event(json, "it has no `op`"))?;
        let side = match op {
            "\"c\"" | "\"u\"" | "\"r\"" => "after",
            "\"d\"" => "before",
            "\"t\"" => {
                return Err("it is a truncate, which does not say which rows it deletes; \
                    to empty the table here too, load it anew after `wasmill reset`"
                    .into());
            }
            _ => {
                return Err(format!(
                    "its `op` is {}, and only \"c\", \"u\", \"d\" and \"r\" change a row",
                    excerpt(op)
                ));
            }
        };
        let (row, is_delete) = (field(&fields, side), side == "before");
        let row = row.filter(|row| row.starts_with('{'));
        if row.is_none() && !is_delete {
            return Err(format!("its `op` is {op}, but its `after` is not a row"));
        }
        let schema = schema.as_ref().and_then(|schema| schema.of_field(side));
        // MySQL's snapshots have had the source time 0.
        let time_in = |fields: &Fields| field(fields, "ts_ms")?.parse().ok().filter(|&ms| ms > 0);
        let source = field(&fields, "source").and_then(fields_of);
        Ok(Some(ChangeEvent {
            row: row.map(|row| with_decimals(row, schema)).transpose()?,
            is_delete,
            is_snapshot: op == "\"r\"",
            time: source.and_then(|source| time_in(&source)).or_else(|| time_in(&fields)),
        }))
    }
}

/// A change event's key without its wrapper, or nothing if it is not a JSON object.
pub fn key_in(json: &str) -> Result<Option<Cow<'_, str>>, String> {
    let Some(fields) = fields_of(json).filter(|_| wasmill_json::is_json(json.as_bytes())) else {
        return Ok(None);
    };
    if !is_wrapper(&fields) {
        return with_decimals(json.trim_ascii(), None).map(Some);
    }
    let schema = Schema::parse(field(&fields, "schema"))?;
    with_decimals(field(&fields, "payload").unwrap_or("null"), schema.as_ref()).map(Some)
}

/// Its callers have checked the JSON, which bounds the depth.
fn with_decimals<'a>(json: &'a str, schema: Option<&Schema>) -> Result<Cow<'a, str>, String> {
    if schema.is_none() && !json.contains("\"scale\"") {
        return Ok(json.into());
    }
    if let Some(schema) = schema.filter(|it| it.name.as_deref() == Some(DECIMAL)) {
        // With decimal.format=NUMERIC it is a number already.
        if !json.starts_with('"') {
            return Ok(json.into());
        }
        let scale = schema.parameters.as_ref().and_then(|it| it.scale.as_ref()?.parse().ok());
        let scale = scale.ok_or("a decimal has no `scale` in its schema")?;
        let unscaled =
            bytes_in(json).ok_or_else(|| format!("the decimal {} is not base64", excerpt(json)))?;
        return Ok(decimal::to_json(&unscaled, scale)?.into());
    }
    let mut parts = Vec::new();
    if let Some(items) = json.starts_with('[').then(|| items_of(json)).flatten() {
        for item in items {
            parts.push(with_decimals(item, schema.and_then(|it| it.items.as_deref()))?);
        }
        return Ok(format!("[{}]", parts.join(",")).into());
    }
    let Some(fields) = json.starts_with('{').then(|| fields_of(json)).flatten() else {
        return Ok(json.into());
    };
    if let Some((unscaled, scale)) = variable_scale_decimal(&fields) {
        return Ok(decimal::to_json(&unscaled, scale)?.into());
    }
    for (name, value) in fields {
        let value = with_decimals(value, schema.and_then(|it| it.of_field(&name)))?;
        parts.push(format!("{}:{value}", quoted(&name)).into());
    }
    Ok(format!("{{{}}}", parts.join(",")).into())
}

/// Known by its form, so that it needs no schema. No other column has it: one of JSON is a string.
fn variable_scale_decimal(fields: &Fields) -> Option<(Vec<u8>, i64)> {
    let scale = field(fields, "scale").filter(|_| fields.len() == 2)?.parse().ok()?;
    Some((bytes_in(field(fields, "value")?)?, scale))
}

fn bytes_in(json: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(serde_json::from_str::<String>(json).ok()?).ok()
}
