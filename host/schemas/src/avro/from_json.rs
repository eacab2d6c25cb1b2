use super::{DEPTH_MAX, resolved, times};
use crate::decimal;
use apache_avro::Schema;
use apache_avro::schema::{
    DecimalSchema, InnerDecimalSchema, NamesRef, RecordField, RecordSchema, SchemaKind, UnionSchema,
};
use apache_avro::types::Value;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use serde_json::value::RawValue;
use std::collections::BTreeMap;
use wasmill_formats::{excerpt, float_in, whole_in};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Manner {
    /// For a sink: a field that the schema lacks would be lost, so it is an error.
    Exact,
    /// By Avro's rules for another version's data: such a field is dropped, and aliases and an enum's default count.
    Evolving,
}

/// Where in the value it does not fit, and how.
struct Misfit(String, String);

type Members<'a> = BTreeMap<String, &'a RawValue>;

pub(super) fn read(
    json: &str,
    schema: &Schema,
    names: &NamesRef,
    manner: Manner,
) -> Result<Value, String> {
    let mut reader =
        Reader { names, manner, depth: 0, bytes_left: (1 << 20) + json.len() * 4 * DEPTH_MAX };
    reader.value(json.trim(), schema).map_err(|Misfit(place, reason)| match place.is_empty() {
        true => reason,
        false => format!("at {place}, {reason}"),
    })
}

struct Reader<'a> {
    names: &'a NamesRef<'a>,
    manner: Manner,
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

fn describe(schema: &Schema) -> String {
    match schema {
        Schema::Union(union) => {
            union.variants().iter().map(describe).collect::<Vec<_>>().join(" or ")
        }
        Schema::Decimal(spec) => format!("decimal({}, {})", spec.precision, spec.scale),
        _ => schema.name().map_or_else(
            || format!("{:?}", SchemaKind::from(schema)).to_lowercase(),
            ToString::to_string,
        ),
    }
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
            Err(misfit(format!("{} does not fit the type {}", excerpt(json), describe(schema))))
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

    /// The first that fits without losing anything. `{"NAME":…}` names one, as in Avro's own JSON.
    fn branch(&mut self, json: &str, union: &'a UnionSchema) -> Option<Result<Value, Misfit>> {
        let mut branches: Vec<_> = (0..).zip(union.variants()).collect();
        branches.sort_by_key(|(_, schema)| reluctance(json, resolved(schema, self.names)));
        let (manner, mut deepest) = (self.manner, None::<Misfit>);
        let is_optional = branches.len() <= 2 && union.is_nullable();
        for attempt in [Manner::Exact, manner]
            .into_iter()
            .skip(usize::from(is_optional || manner == Manner::Exact))
        {
            for &(index, schema) in &branches {
                self.manner = attempt;
                let outcome = self.value(json, schema);
                self.manner = manner;
                match outcome {
                    Ok(value) => return Some(Ok(Value::Union(index, value.into()))),
                    Err(found) if found.0.len() > deepest.as_ref().map_or(0, |it| it.0.len()) => {
                        deepest = Some(found)
                    }
                    Err(_) => {}
                }
            }
        }
        let named = parsed::<Members>(json)
            .filter(|it| it.len() == 1)
            .and_then(|mut only| only.pop_first());
        let chosen = named.and_then(|(name, inner)| {
            Some((branches.iter().find(|(_, it)| describe(it) == name)?, inner))
        });
        match chosen {
            Some((&(index, schema), inner)) => {
                Some(self.value(inner.get(), schema).map(|it| Value::Union(index, it.into())))
            }
            None => deepest.map(Err),
        }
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
        match members.pop_first().filter(|_| self.manner == Manner::Exact) {
            Some((name, _)) => Err(inside(excerpt(&name))(misfit(format!(
                "the type {} has no such field",
                record.name
            )))),
            None => Ok(Value::Record(fields)),
        }
    }

    fn absent(&mut self, field: &'a RecordField) -> Result<Value, Misfit> {
        let Some(default) = &field.default else {
            let null = (self.manner == Manner::Exact)
                .then(|| self.value("null", &field.schema).ok())
                .flatten();
            return null.ok_or_else(|| misfit("the field is missing, and has no default".into()));
        };
        let value = Value::try_from(default.clone())
            .and_then(|it| it.resolve_with_names(&field.schema, self.names));
        value
            .map_err(|error| misfit(format!("its default cannot be used: {}", super::brief(error))))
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
                let find = |name: &String| symbols.symbols.iter().position(|symbol| symbol == name);
                let default = symbols.default.as_ref().filter(|_| self.manner == Manner::Evolving);
                let index = find(&parsed(json)?).or_else(|| find(default?))?;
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
