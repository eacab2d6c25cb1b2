//! Avro. The crate reads and writes the binary; JSON is our own, with bare unions and exact decimals.

mod evolve;
mod from_json;
mod lenience;
mod times;
mod to_json;

use crate::sources::{Sources, Text};
use apache_avro::Schema;
use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::schema::{
    DecimalSchema, InnerDecimalSchema, NamesRef, ResolvedSchema, SchemaKind, UuidSchema,
};
use apache_avro::writer::datum::GenericDatumWriter;
use from_json::defaults::default_of;
use prost::encoding::{decode_varint, encode_varint, encoded_len_varint};
use serde_json::json;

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
        // As the fields of one record, each can use all that those before it define.
        let field = |(text, number): (&Text, u32)| {
            Ok(json!({ "name": format!("f{number}"), "type": lenience::prepare(&text.text)? }))
        };
        let fields = sources.imported.iter().chain([&sources.root]).zip(0..).map(field);
        let fields = fields.collect::<Result<Vec<_>, String>>()?;
        let unfit = |error| format!("it is not an Avro schema: {}", brief(error));
        let all = json!({ "type": "record", "name": "wasmill-schemas", "fields": fields });
        let mut imported: Vec<_> = match Schema::parse(all).map_err(unfit)? {
            Schema::Record(all) => all.fields.into_iter().map(|field| field.schema).collect(),
            _ => Vec::new(),
        };
        let root = imported.pop().ok_or("it is not an Avro schema")?;
        Avro::try_new(Parsed { root, imported }, Parsed::prepare).map_err(unfit)
    }

    pub fn has_map(&self) -> bool {
        fn has_map(schema: &Schema) -> bool {
            match schema {
                Schema::Array(array) => has_map(&array.items),
                Schema::Union(union) => union.variants().iter().any(has_map),
                Schema::Record(record) => record.fields.iter().any(|field| has_map(&field.schema)),
                _ => matches!(schema, Schema::Map(_)),
            }
        }
        let Parsed { root, imported } = self.borrow_owner();
        imported.iter().chain([root]).any(has_map)
    }

    /// In Confluent's format, a value that is only bytes has no length before it, whatever they mean.
    fn is_bare(&self, is_framed: bool) -> bool {
        is_framed
            && matches!(
                self.borrow_owner().root,
                Schema::Bytes
                    | Schema::BigDecimal
                    | Schema::Uuid(UuidSchema::Bytes)
                    | Schema::Decimal(DecimalSchema { inner: InnerDecimalSchema::Bytes, .. })
            )
    }

    /// With a `reader`'s schema, the JSON has that one's fields and defaults.
    pub fn read(
        &self,
        body: &[u8],
        is_framed: bool,
        reader: Option<&Avro>,
    ) -> Result<String, String> {
        let (root, Prepared { names, reader: decoder, .. }) =
            (&self.borrow_owner().root, self.borrow_dependent());
        let mut with_length = Vec::new();
        if self.is_bare(is_framed) {
            encode_varint((body.len() as u64) << 1, &mut with_length);
            with_length.extend(body);
        }
        let mut body = if with_length.is_empty() { body } else { &with_length };
        let value = decoder.read_value(&mut body);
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
        let start = out.len();
        writer.write_value_ref(out, &value).map_err(brief)?;
        if self.is_bare(is_framed) {
            let length = decode_varint(&mut &out[start..]).map_err(|error| error.to_string())?;
            out.drain(start..start + encoded_len_varint(length));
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
