//! Avro's schema resolution. The crate's own would keep a decimal's digits under another scale.

use super::{default_of, from_json, resolved, to_json, type_name};
use apache_avro::Schema;
use apache_avro::schema::{NamesRef, RecordSchema, SchemaKind};
use apache_avro::types::Value;

pub(super) struct Evolution<'a> {
    pub written: &'a NamesRef<'a>,
    pub wanted: &'a NamesRef<'a>,
}

/// Whether a union's branch is the one for a value of that type, with no promotion.
fn is_same(from: &Schema, to: &Schema) -> bool {
    let name = from.name().map(|name| name.name());
    let mut aliases = to.aliases().into_iter().flatten();
    SchemaKind::from(from) == SchemaKind::from(to)
        && (name == to.name().map(|name| name.name())
            || aliases.any(|alias| Some(alias.name()) == name))
}

impl<'a> Evolution<'a> {
    pub fn value(&self, value: Value, from: &'a Schema, to: &'a Schema) -> Result<Value, String> {
        use Value::*;
        let (from, to) = (resolved(from, self.written), resolved(to, self.wanted));
        Ok(match (value, from, to) {
            (Union(index, inner), Schema::Union(union), _) => {
                self.value(*inner, union.get_variant(index as usize).map_err(super::brief)?, to)?
            }
            (value, _, Schema::Union(union)) => {
                let branches =
                    || (0..).zip(union.variants().iter().map(|it| resolved(it, self.wanted)));
                if let Some((index, branch)) = branches().find(|(_, branch)| is_same(from, branch))
                {
                    return Ok(Union(index, self.value(value, from, branch)?.into()));
                }
                let promoted =
                    branches().filter(|_| !from.is_named()).find_map(|(index, branch)| {
                        Some(Union(index, self.value(value.clone(), from, branch).ok()?.into()))
                    });
                promoted.ok_or_else(|| format!("a {} is no {}", type_name(from), type_name(to)))?
            }
            (Record(fields), Schema::Record(from), Schema::Record(to)) => {
                self.record(fields, from, to)?
            }
            (Array(items), Schema::Array(from), Schema::Array(to)) => Array(
                items
                    .into_iter()
                    .map(|item| self.value(item, &from.items, &to.items))
                    .collect::<Result<_, _>>()?,
            ),
            (Map(entries), Schema::Map(from), Schema::Map(to)) => {
                let entry = |(key, value)| {
                    self.value(value, &from.types, &to.types).map(|value| (key, value))
                };
                Map(entries.into_iter().map(entry).collect::<Result<_, _>>()?)
            }
            (Enum(_, symbol), _, Schema::Enum(to))
                if !to.symbols.contains(&symbol) && to.default.is_some() =>
            {
                Enum(0, to.default.clone().unwrap_or_default())
            }
            (Bytes(bytes), _, Schema::String) => {
                String(bytes.try_into().map_err(|_| "its bytes are no string")?)
            }
            (String(text), _, Schema::Bytes) => Bytes(text.into()),
            // A logical type that one side lacks says only how the other takes the same bytes.
            (Decimal(number), _, Schema::Bytes | Schema::Fixed(_)) => {
                Bytes(number.try_into().map_err(super::brief)?)
            }
            (Bytes(bytes) | Fixed(_, bytes), _, Schema::Decimal(_)) => {
                Decimal(apache_avro::Decimal::new(bytes).map_err(super::brief)?)
            }
            (Date(number) | TimeMillis(number), _, Schema::Int | Schema::Long) => {
                Long(number.into())
            }
            (
                TimeMicros(number)
                | TimestampMillis(number)
                | TimestampMicros(number)
                | TimestampNanos(number)
                | LocalTimestampMillis(number)
                | LocalTimestampMicros(number)
                | LocalTimestampNanos(number),
                _,
                Schema::Long,
            ) => Long(number),
            // By way of JSON, a number or a time keeps its meaning, or is refused.
            (value, ..) => {
                from_json::read(&to_json::print(&value, from, self.written)?, to, self.wanted)?
            }
        })
    }

    fn record(
        &self,
        fields: Vec<(String, Value)>,
        from: &'a RecordSchema,
        to: &'a RecordSchema,
    ) -> Result<Value, String> {
        let mut values: Vec<_> = fields.into_iter().map(|(_, value)| Some(value)).collect();
        let mut evolved = Vec::with_capacity(to.fields.len());
        for field in &to.fields {
            let index = std::iter::once(&field.name)
                .chain(&field.aliases)
                .find_map(|name| from.fields.iter().position(|written| written.name == *name));
            let value = match index.and_then(|index| {
                Some((values.get_mut(index)?.take()?, &from.fields[index].schema))
            }) {
                Some((value, schema)) => self.value(value, schema, &field.schema),
                None => default_of(field, self.wanted),
            };
            evolved.push((
                field.name.clone(),
                value.map_err(|reason| format!("in `{}`, {reason}", field.name))?,
            ));
        }
        Ok(Value::Record(evolved))
    }
}
