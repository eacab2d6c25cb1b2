//! Protobuf in its usual JSON, but with fields named as in the schema, defaults shown, and 64-bit
//! numbers and Confluent's decimals as numbers.

mod completion;
mod decimals;
mod files;
mod granted;

pub(crate) use files::read_files;

use crate::sources::Sources;
use completion::{Towards, complete};
use prost::Message;
use prost::encoding::{decode_varint, encode_varint};
use prost_reflect::{DynamicMessage, FileDescriptor, MessageDescriptor, SerializeOptions};

const JSON: SerializeOptions = SerializeOptions::new()
    .use_proto_field_name(true)
    .skip_default_fields(false)
    .stringify_64_bit_integers(false);

pub(crate) struct Protobuf {
    file: FileDescriptor,
    message: MessageDescriptor,
    /// The message's place in the file, as the wire format has it.
    indexes: Vec<u8>,
    counts_map_entries: bool,
    /// Whether any of its messages has a decimal, or a map, whose order must not be left to chance.
    needs_rewriting: bool,
    needs_completing: bool,
}

/// Those that have a number in the wire format. Confluent counts the messages in a schema's text,
/// where a `map` field has none for its entries.
fn nested_in(
    message: &MessageDescriptor,
    counts_map_entries: bool,
) -> impl Iterator<Item = MessageDescriptor> {
    message.child_messages().filter(move |it| counts_map_entries || !it.is_map_entry())
}

fn indexes_of(message: &MessageDescriptor, counts_map_entries: bool) -> Vec<u8> {
    let index = |message: MessageDescriptor| match message.parent_message() {
        Some(parent) => nested_in(&parent, counts_map_entries).position(|it| it == message),
        None => message.parent_file().messages().position(|it| it == message),
    };
    let inside_out = std::iter::successors(Some(message.clone()), |it| it.parent_message());
    let mut path: Vec<_> = inside_out.filter_map(index).map(|index| index as u64).collect();
    path.reverse();
    let mut bytes = Vec::new();
    let numbers = if path == [0] { path } else { [vec![path.len() as u64], path].concat() };
    numbers.iter().for_each(|number| encode_varint(number << 1, &mut bytes));
    bytes
}

/// Their count and then each, all zigzagged. A count of 0 is short for the first message.
fn take_indexes(body: &mut &[u8]) -> Result<Vec<usize>, String> {
    let mut next = || {
        let number = decode_varint(body).ok().filter(|number| number % 2 == 0 && *number < 1 << 20);
        number
            .map(|number| number as usize / 2)
            .ok_or("its header does not say which Protobuf message it is")
    };
    Ok(match next()? {
        0 => vec![0],
        count => (0..count).map(|_| next()).collect::<Result<_, _>>()?,
    })
}

impl Protobuf {
    pub fn compile(sources: &Sources, wanted: Option<&str>) -> Result<Protobuf, String> {
        let file = files::compile(sources)?;
        let all = || file.parent_pool().all_messages();
        let own =
            || all().filter(|message| message.parent_file() == file && !message.is_map_entry());
        let message = match wanted {
            Some(name) => own()
                .find(|it| it.full_name() == name)
                .or_else(|| own().find(|it| it.name() == name)),
            None => file.messages().next(),
        };
        let message = message.ok_or_else(|| {
            let names: Vec<_> = own().map(|message| message.full_name().to_owned()).collect();
            format!("it has no such message; it has: {}", names.join(", "))
        })?;
        let needs_rewriting =
            all().any(|it| it.is_map_entry() || it.full_name() == decimals::DECIMAL);
        let counts_map_entries = files::spells_out_map_entries(&sources.root.text);
        Ok(Protobuf {
            indexes: indexes_of(&message, counts_map_entries),
            counts_map_entries,
            message,
            needs_rewriting,
            needs_completing: completion::is_needed(file.parent_pool()),
            file: file.clone(),
        })
    }

    pub fn has_map(&self) -> bool {
        let (mut all, mut next) = (vec![self.message.clone()], 0);
        while let Some(message) = all.get(next).cloned() {
            for inner in message.fields().filter_map(|field| field.kind().as_message().cloned()) {
                all.extend(Some(inner).filter(|inner| !all.contains(inner)));
            }
            next += 1;
        }
        all.iter().any(MessageDescriptor::is_map_entry)
    }

    /// With a `reader`'s schema, the JSON has that one's fields.
    pub fn read_framed(
        &self,
        mut body: &[u8],
        reader: Option<&Protobuf>,
    ) -> Result<String, String> {
        let indexes = take_indexes(&mut body)?;
        let inner = |message: MessageDescriptor, &index: &usize| {
            nested_in(&message, self.counts_map_entries).nth(index)
        };
        let message = self
            .file
            .messages()
            .nth(indexes[0])
            .and_then(|outer| indexes[1..].iter().try_fold(outer, inner));
        let message = message.ok_or("its header names a message that its schema lacks")?;
        match reader {
            None => self.print(message, body),
            Some(reader) if reader.message.name() == message.name() => {
                reader.print(reader.message.clone(), body)
            }
            Some(reader) => Err(format!(
                "it is a {}, and the source's `schema` is for {}",
                message.name(),
                reader.message.name()
            )),
        }
    }

    /// With no registry, its place in the writer's file says nothing.
    pub fn read_own(&self, mut body: &[u8], is_framed: bool) -> Result<String, String> {
        if is_framed {
            take_indexes(&mut body)?;
        }
        self.print(self.message.clone(), body)
    }

    fn print(&self, descriptor: MessageDescriptor, body: &[u8]) -> Result<String, String> {
        let unfit =
            |error: &dyn std::fmt::Display| format!("it does not fit its Protobuf schema: {error}");
        let mut message =
            DynamicMessage::decode(descriptor.clone(), body).map_err(|error| unfit(&error))?;
        if self.needs_completing {
            complete(&mut message, Towards::Json, 0).map_err(|error| unfit(&error))?;
        }
        let mut json = serde_json::Serializer::new(Capped(Vec::with_capacity(body.len() * 4)));
        message.serialize_with_options(&mut json, &JSON).map_err(|error| unfit(&error))?;
        let json = String::from_utf8(json.into_inner().0).map_err(|error| unfit(&error))?;
        if self.needs_rewriting { decimals::to_numbers(&json, &descriptor) } else { Ok(json) }
    }

    pub fn write(&self, json: &str, is_framed: bool, out: &mut Vec<u8>) -> Result<(), String> {
        let needs_rewriting = self.needs_rewriting || json.contains(decimals::FLOAT_MAX);
        let rewritten =
            needs_rewriting.then(|| decimals::to_messages(json, &self.message)).transpose()?;
        let mut json = serde_json::Deserializer::from_str(rewritten.as_deref().unwrap_or(json));
        let mut message =
            DynamicMessage::deserialize(self.message.clone(), &mut json).map_err(|error| {
                format!("it is not a {}: {:.300}", self.message.full_name(), error.to_string())
            })?;
        if self.needs_completing {
            complete(&mut message, Towards::Binary, 0)?;
        }
        out.extend(self.indexes.iter().filter(|_| is_framed));
        message.encode(out).map_err(|error| error.to_string())
    }
}

/// Since defaults are shown, a few bytes can stand for much JSON.
struct Capped(Vec<u8>);

impl std::io::Write for Capped {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        if self.0.len() > crate::DECODED_BYTES_MAX {
            return Err(std::io::Error::other(format!(
                "its JSON has over {} MiB",
                crate::DECODED_BYTES_MAX >> 20
            )));
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
