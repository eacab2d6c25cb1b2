use super::{from_json, resolved, times, type_name};
use crate::decimal;
use apache_avro::Schema;
use apache_avro::schema::{NamesRef, UnionSchema};
use apache_avro::types::Value;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;
use wasmill_formats::float_to_json;

pub(super) fn print(value: &Value, schema: &Schema, names: &NamesRef) -> Result<String, String> {
    let mut printer = Printer { names, out: Vec::with_capacity(256) };
    printer.value(value, schema)?;
    String::from_utf8(printer.out).map_err(|error| error.to_string())
}

struct Printer<'a> {
    names: &'a NamesRef<'a>,
    out: Vec<u8>,
}

impl<'a> Printer<'a> {
    fn value(&mut self, value: &Value, schema: &'a Schema) -> Result<(), String> {
        use Value::*;
        let schema = resolved(schema, self.names);
        match (value, schema) {
            (Union(index, inner), Schema::Union(union)) => {
                self.branch(inner, *index, union, schema)?;
            }
            (Record(fields), Schema::Record(record)) => {
                let fields = fields.iter().zip(&record.fields);
                self.list(
                    b"{}",
                    fields.map(|((name, value), field)| (Some(name), value, &field.schema)),
                )?;
            }
            (Array(items), Schema::Array(array)) => {
                self.list(b"[]", items.iter().map(|it| (None, it, &*array.items)))?
            }
            (Map(entries), Schema::Map(map)) => {
                let mut entries: Vec<_> =
                    entries.iter().map(|(name, value)| (Some(name), value, &*map.types)).collect();
                entries.sort_by_key(|(name, ..)| *name);
                self.list(b"{}", entries.into_iter())?;
            }
            (Null, _) => self.out.extend(b"null"),
            (Boolean(flag), _) => self.plain(flag),
            (String(text) | Enum(_, text), _) => self.plain(text),
            (Uuid(id), _) => self.plain(&id.to_string()),
            (Bytes(bytes) | Fixed(_, bytes), _) => self.plain(&BASE64_STANDARD.encode(bytes)),
            (Float(number), _) => self.out.extend(float_to_json(*number).bytes()),
            (Double(number), _) => self.out.extend(float_to_json(*number).bytes()),
            (Int(number) | Date(number) | TimeMillis(number), _) => {
                self.whole((*number).into(), schema)
            }
            (
                Long(number)
                | TimeMicros(number)
                | TimestampMillis(number)
                | TimestampMicros(number)
                | TimestampNanos(number)
                | LocalTimestampMillis(number)
                | LocalTimestampMicros(number)
                | LocalTimestampNanos(number),
                _,
            ) => self.whole(*number, schema),
            (Decimal(number), Schema::Decimal(spec)) => {
                let unscaled = Vec::try_from(number).map_err(super::brief)?;
                self.out.extend(decimal::to_json(&unscaled, spec.scale as i64)?.bytes());
            }
            (BigDecimal(number), _) => self.out.extend(decimal::print(number)?.bytes()),
            (Duration(span), _) => {
                let parts: [u32; 3] =
                    [span.months().into(), span.days().into(), span.millis().into()];
                self.plain(&json!({ "months": parts[0], "days": parts[1], "millis": parts[2] }));
            }
            _ => return Err("it does not fit its Avro schema".into()),
        }
        Ok(())
    }

    /// With its name, unless the value alone says which it is.
    fn branch(
        &mut self,
        value: &Value,
        index: u32,
        union: &'a UnionSchema,
        whole: &Schema,
    ) -> Result<(), String> {
        let (branch, start) =
            (union.get_variant(index as usize).map_err(super::brief)?, self.out.len());
        self.value(value, branch)?;
        if from_json::is_optional(union) || matches!(value, Value::Null | Value::Boolean(_)) {
            return Ok(());
        }
        let is_record =
            |schema: &&'a Schema| matches!(resolved(schema, self.names), Schema::Record(_));
        let is_found_again = || {
            let again =
                from_json::read(&String::from_utf8_lossy(&self.out[start..]), whole, self.names);
            matches!(again, Ok(Value::Union(found, _)) if found == index)
        };
        if (is_record(&branch) && union.variants().iter().filter(is_record).count() > 1)
            || !is_found_again()
        {
            self.out.splice(start..start, format!("{{{}:", json!(type_name(branch))).into_bytes());
            self.out.push(b'}');
        }
        Ok(())
    }

    fn whole(&mut self, number: i64, schema: &Schema) {
        match times::to_text(number, schema) {
            Some(text) => self.plain(&text),
            None => self.plain(&number),
        }
    }

    fn plain(&mut self, value: &impl serde::Serialize) {
        let _infallible = serde_json::to_writer(&mut self.out, value);
    }

    fn list<'v>(
        &mut self,
        brackets: &[u8; 2],
        items: impl Iterator<Item = (Option<&'v String>, &'v Value, &'a Schema)>,
    ) -> Result<(), String> {
        self.out.push(brackets[0]);
        for (index, (name, value, schema)) in items.enumerate() {
            self.out.extend((index > 0).then_some(b','));
            if let Some(name) = name {
                self.plain(name);
                self.out.push(b':');
            }
            self.value(value, schema)?;
        }
        self.out.push(brackets[1]);
        Ok(())
    }
}
