//! Avro. The crate reads and writes the binary; JSON is our own, with bare unions and exact decimals.

mod evolve;
mod from_json;
mod lenience;
mod times;
mod to_json;

use crate::schema::Sources;
use apache_avro::Schema;
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::schema::{NamesRef, ResolvedSchema, SchemaKind};
use apache_avro::types::Value;
use apache_avro::writer::datum::GenericDatumWriter;
use lenience::default_of;

/// A union counts as a level.
const DEPTH_MAX: usize = 64;

struct Parsed {
    root: Schema,
    imported: Vec<Schema>,
}

struct Prepared<'a> {
    names: NamesRef<'a>,
    reader: GenericDatumReader<'a>,
    writer: GenericDatumWriter<'a>,
}

self_cell::self_cell! {
    pub(crate) struct Avro {
        owner: Parsed,
        #[covariant]
        dependent: Prepared,
    }
}

impl Parsed {
    fn prepare(&self) -> apache_avro::AvroResult<Prepared<'_>> {
        let resolved = || {
            ResolvedSchema::new_with_schemata(self.imported.iter().chain([&self.root]).collect())
        };
        Ok(Prepared {
            names: resolved()?.get_names().clone(),
            reader: GenericDatumReader::builder(&self.root)
                .resolved_writer_schemata(resolved()?)
                .build()?,
            writer: GenericDatumWriter::builder(&self.root)
                .resolved_schemata(resolved()?)
                .validate(false)
                .build()?,
        })
    }
}

/// The crate's messages may hold a whole value and schema.
fn brief(error: apache_avro::Error) -> String {
    format!("{:.300}", error.to_string())
}

impl Avro {
    pub fn parse(sources: &Sources) -> Result<Avro, String> {
        apache_avro::util::max_allocation_bytes(crate::DECODED_BYTES_MAX);
        apache_avro::util::max_decode_recursion_depth(DEPTH_MAX);
        let imported = sources.imported.iter().map(|it| lenience::prepare(&it.text));
        let imported = imported.collect::<Result<Vec<_>, _>>()?;
        let parsed = Schema::parse_str_with_list(&lenience::prepare(&sources.root.text)?, imported);
        (parsed
            .and_then(|(root, imported)| Avro::try_new(Parsed { root, imported }, Parsed::prepare)))
        .map_err(|error| format!("it is not an Avro schema: {}", brief(error)))
    }

    /// In Confluent's format, a value that is only bytes has no length before it.
    fn is_bare(&self, is_framed: bool) -> bool {
        is_framed && matches!(self.borrow_owner().root, Schema::Bytes)
    }

    /// With a `reader`'s schema, the JSON has that one's fields and defaults.
    pub fn read(
        &self,
        mut body: &[u8],
        is_framed: bool,
        reader: Option<&Avro>,
    ) -> Result<String, String> {
        let (root, Prepared { names, reader: decoder, .. }) =
            (&self.borrow_owner().root, self.borrow_dependent());
        let value = match self.is_bare(is_framed) {
            true => Ok(Value::Bytes(std::mem::take(&mut body).into())),
            false => decoder.read_value(&mut body),
        };
        let value =
            value.map_err(|error| format!("it does not fit its Avro schema: {}", brief(error)))?;
        if !body.is_empty() {
            return Err(format!(
                "it does not fit its Avro schema: {} bytes are left over",
                body.len()
            ));
        }
        let Some(reader) = reader else { return to_json::print(&value, root, names) };
        let (wanted, known) = (&reader.borrow_owner().root, &reader.borrow_dependent().names);
        let value = evolve::Evolution { written: names, wanted: known }.value(value, root, wanted);
        to_json::print(
            &value.map_err(|reason| format!("it does not fit the source's `schema`: {reason}"))?,
            wanted,
            known,
        )
    }

    pub fn write(&self, json: &str, is_framed: bool, out: &mut Vec<u8>) -> Result<(), String> {
        let Prepared { names, writer, .. } = self.borrow_dependent();
        let value = from_json::read(json, &self.borrow_owner().root, names)?;
        match value {
            Value::Bytes(bytes) if self.is_bare(is_framed) => out.extend(bytes),
            value => drop(writer.write_value_ref(out, &value).map_err(brief)?),
        }
        Ok(())
    }
}

fn resolved<'a>(schema: &'a Schema, names: &NamesRef<'a>) -> &'a Schema {
    match schema {
        Schema::Ref { name } => names.get(name).copied().unwrap_or(schema),
        _ => schema,
    }
}

fn type_name(schema: &Schema) -> String {
    match schema {
        Schema::Union(union) => {
            union.variants().iter().map(type_name).collect::<Vec<_>>().join(" or ")
        }
        Schema::Decimal(spec) => format!("decimal({}, {})", spec.precision, spec.scale),
        _ => schema.name().map_or_else(
            || format!("{:?}", SchemaKind::from(schema)).to_lowercase(),
            ToString::to_string,
        ),
    }
}
