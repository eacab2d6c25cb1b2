pub(super) mod defaults;

use super::{DEPTH_MAX, default_of, resolved, times, type_name};
use crate::decimal;
use apache_avro::Schema;
use apache_avro::schema::{
    DecimalSchema, InnerDecimalSchema, NamesRef, RecordField, RecordSchema, UnionSchema,
};
use apache_avro::types::Value;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use serde_json::value::RawValue;
use std::collections::BTreeMap;
use wasmill_formats::{excerpt, float_in, whole_in};

/// Where in the value it does not fit, and how.
struct Misfit(String, String);

type Members<'a> = BTreeMap<String, &'a RawValue>;

pub(super) fn read(json: &str, schema: &Schema, names: &NamesRef) -> Result<Value, String> {
    let mut reader = Reader { names, depth: 0, bytes_left: (1 << 20) + json.len() * 4 * DEPTH_MAX };
    reader.value(json.trim(), schema).map_err(|Misfit(place, reason)| match place.is_empty() {
        true => reason,
        false => format!("at {place}, {reason}"),
    })
}

struct Reader<'a> {
    names: &'a NamesRef<'a>,
    depth: usize,
    /// Trying the branches of nested unions could otherwise take for ever.
    bytes_left: usize,
}

fn misfit(reason: String) -> Misfit {
    Misfit(String::new(), reason)
}

fn inside(name: impl std::fmt::Display) -> impl FnOnce(Misfit) -> Misfit {
    move |Misfit(place, reason)| Misfit(format!("/{name}{place}"), reason)
}

fn parsed<'a, T: Deserialize<'a>>(json: &'a str) -> Option<T> {
    serde_json::from_str(json).ok()
}

impl<'a> Reader<'a> {
    fn value(&mut self, json: &str, schema: &'a Schema) -> Result<Value, Misfit> {
        self.bytes_left = self.bytes_left.saturating_sub(json.len() + 1);
        if self.depth == DEPTH_MAX || self.bytes_left == 0 {
            return Err(misfit(format!(
                "it is nested more than {DEPTH_MAX} deep, or in too many unions"
            )));
        }
        let schema = resolved(schema, self.names);
        self.depth += 1;
        let value = self.container(json, schema).or_else(|| self.leaf(json, schema).map(Ok));
        self.depth -= 1;
        value.unwrap_or_else(|| {
            Err(misfit(format!("{} does not fit the type {}", excerpt(json), type_name(schema))))
        })
    }

    /// Nothing if the JSON is of another shape.
    fn container(&mut self, json: &str, schema: &'a Schema) -> Option<Result<Value, Misfit>> {
        Some(match schema {
            Schema::Union(union) => self.branch(json, union)?,
            Schema::Record(record) => self.record(parsed(json)?, record),
            Schema::Array(array) => {
                let item = |(index, item): (usize, &RawValue)| {
                    self.value(item.get(), &array.items).map_err(inside(index))
                };
                parsed::<Vec<_>>(json)?
                    .into_iter()
                    .enumerate()
                    .map(item)
                    .collect::<Result<_, _>>()
                    .map(Value::Array)
            }
            Schema::Map(map) => {
                let entry = |(name, item): (String, &RawValue)| {
                    let value = self.value(item.get(), &map.types).map_err(inside(&name))?;
                    Ok((name, value))
                };
                parsed::<Members>(json)?
                    .into_iter()
                    .map(entry)
                    .collect::<Result<_, _>>()
                    .map(Value::Map)
            }
            _ => return None,
        })
    }

    /// The one that `{"NAME":…}` names, or else the first that fits without losing anything.
    fn branch(&mut self, json: &str, union: &'a UnionSchema) -> Option<Result<Value, Misfit>> {
        let mut branches: Vec<_> = (0..).zip(union.variants()).collect();
        let only = parsed::<Members>(json)
            .filter(|it| it.len() == 1)
            .and_then(|mut only| only.pop_first());
        let named = only.filter(|_| !is_optional(union)).and_then(|(name, inner)| {
            Some((branches.iter().find(|(_, it)| type_name(it) == name)?, inner))
        });
        if let Some((&(index, schema), inner)) = named {
            return Some(self.value(inner.get(), schema).map(|it| Value::Union(index, it.into())));
        }
        branches.sort_by_key(|(_, schema)| reluctance(json, resolved(schema, self.names)));
        let mut deepest = None::<Misfit>;
        for (index, schema) in branches {
            match self.value(json, schema) {
                Ok(value) => return Some(Ok(Value::Union(index, value.into()))),
                Err(found) if found.0.len() > deepest.as_ref().map_or(0, |it| it.0.len()) => {
                    deepest = Some(found)
                }
                Err(_) => {}
            }
        }
        deepest.map(Err)
    }

    fn record(&mut self, mut members: Members, record: &'a RecordSchema) -> Result<Value, Misfit> {
        let mut fields = Vec::with_capacity(record.fields.len());
        for field in &record.fields {
            let given = std::iter::once(&field.name)
                .chain(&field.aliases)
                .find_map(|name| members.remove(name));
            let value = match given {
                Some(given) => self.value(given.get(), &field.schema),
                None => self.absent(field),
            };
            fields.push((field.name.clone(), value.map_err(inside(&field.name))?));
        }
        match members.pop_first() {
            Some((name, _)) => Err(inside(excerpt(&name))(misfit(format!(
                "the type {} has no such field",
                record.name
            )))),
            None => Ok(Value::Record(fields)),
        }
    }

    fn absent(&mut self, field: &'a RecordField) -> Result<Value, Misfit> {
        let null = (!defaults::has_default(field))
            .then(|| self.value("null", &field.schema).ok())
            .flatten();
        null.map_or_else(|| default_of(field, self.names).map_err(misfit), Ok)
    }

    fn leaf(&self, json: &str, schema: &Schema) -> Option<Value> {
        let bytes = || BASE64_STANDARD.decode(parsed::<String>(json)?).ok();
        Some(match schema {
            Schema::Null => (json == "null").then_some(Value::Null)?,
            Schema::Boolean => Value::Boolean(parsed(json)?),
            Schema::Int => Value::Int(whole_in(json)?),
            Schema::Long => Value::Long(whole_in(json)?),
            Schema::Float => Value::Float(
                float_in(json).filter(|&it| it.is_finite() == (it as f32).is_finite())? as f32,
            ),
            Schema::Double => Value::Double(float_in(json)?),
            Schema::String => Value::String(parsed(json)?),
            Schema::Uuid(_) => Value::Uuid(parsed::<String>(json)?.parse().ok()?),
            Schema::Bytes => Value::Bytes(bytes()?),
            Schema::Fixed(fixed) => {
                Value::Fixed(fixed.size, bytes().filter(|it| it.len() == fixed.size)?)
            }
            Schema::Enum(symbols) => {
                let name: String = parsed(json)?;
                let index = symbols.symbols.iter().position(|symbol| *symbol == name)?;
                Value::Enum(index as u32, symbols.symbols[index].clone())
            }
            Schema::Decimal(spec) => scaled(json, spec)?,
            Schema::BigDecimal => Value::BigDecimal(decimal::parse(json)?),
            Schema::Duration(_) => {
                let parts: BTreeMap<&str, u32> = parsed(json)?;
                let [months, days, millis] = ["months", "days", "millis"]
                    .map(|name| parts.get(name).map(|it| it.to_le_bytes()));
                Value::Duration(
                    <[u8; 12]>::try_from([months?, days?, millis?].as_flattened()).ok()?.into(),
                )
            }
            _ => times::from_json(json, schema)?,
        })
    }
}

/// Whether it has one type at most, beside null.
pub(super) fn is_optional(union: &UnionSchema) -> bool {
    union.variants().len() <= 1 + usize::from(union.is_nullable())
}

/// Types that would take the JSON only by converting it go last.
fn reluctance(json: &str, schema: &Schema) -> u8 {
    let is_text = json.starts_with('"');
    match schema {
        Schema::Int | Schema::Long if json.contains(['.', 'e', 'E']) => 2,
        Schema::Float => 3,
        Schema::Double if is_text || !json.contains(['.', 'e', 'E']) => 1,
        Schema::Decimal(_) | Schema::BigDecimal if is_text => 2,
        Schema::Bytes | Schema::Fixed(_) => 2,
        Schema::Map(_) | Schema::String => 1,
        _ => 0,
    }
}

/// It is never rounded.
fn scaled(json: &str, spec: &DecimalSchema) -> Option<Value> {
    let given = decimal::parse(json)?;
    let number = given.with_scale(i64::try_from(spec.scale).ok().filter(|&scale| scale <= 1000)?);
    if number != given || number.digits() > usize::from(spec.precision) as u64 {
        return None;
    }
    let mut bytes = decimal::unscaled_bytes(&number);
    if let InnerDecimalSchema::Fixed(fixed) = &spec.inner {
        let sign = if bytes[0] < 0x80 { 0 } else { 0xff };
        bytes.splice(..0, std::iter::repeat_n(sign, fixed.size.checked_sub(bytes.len())?));
    }
    apache_avro::Decimal::new(bytes).ok().map(Value::Decimal)
}
