//! Reads the values in a file as people save it, in bounded memory.

mod cells;
mod lines;
mod sequence;
mod table;
mod unpack;

pub use unpack::unpacked;

use lines::Lines;
use sequence::Sequence;
use std::io::{self, BufReader, Cursor, Read};
use table::Table;

pub const VALUE_BYTES_MAX: usize = 16 << 20;

pub type Bytes = Box<dyn Read + Send>;
type Text = BufReader<Bytes>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Arrangement {
    /// A value on each line.
    Lines,
    /// The items of a JSON array, or JSON objects one after another.
    Json,
    /// Rows under a header, each read as a JSON object.
    Table,
}

/// What is known of a file before it is read.
#[derive(Debug, Clone, Default)]
pub struct Hints {
    pub name: String,
    /// Nothing to go by its name and its first lines.
    pub arrangement: Option<Arrangement>,
    /// More may be slow to come, so only what has arrived can be looked at.
    pub is_live: bool,
    /// Its lines need not be text.
    pub is_binary: bool,
    /// Columns that a table is expected to have.
    pub columns: Vec<String>,
    /// The one that holds times, unless the source says how they are written.
    pub time_column: Option<String>,
}

pub enum Next {
    Value,
    /// Why this row cannot be read. The next may be.
    Malformed(String),
    End,
}

pub struct Values {
    reader: Reader,
    /// What the user should hear of how the file was understood.
    pub remark: Option<String>,
}

enum Reader {
    Lines(Lines),
    Sequence(Sequence),
    Table(Box<Table>),
}

impl Values {
    /// It waits for the first line.
    pub fn open(bytes: Bytes, hints: &Hints) -> io::Result<Values> {
        let (sample, bytes) = peek(unpacked(bytes, hints)?, hints)?;
        let (text, mut remark) = (BufReader::with_capacity(256 << 10, bytes), None);
        let reader = match hints.arrangement.unwrap_or_else(|| guess(&sample, hints)) {
            Arrangement::Lines => Reader::Lines(Lines::new(text)),
            Arrangement::Json => Reader::Sequence(Sequence::new(text)),
            Arrangement::Table => {
                Reader::Table(Table::open(text, &sample, hints, &mut remark)?.into())
            }
        };
        let first_line = sample.trim_ascii().strip_prefix(b"[").map(<[u8]>::trim_ascii_start);
        if matches!(
            (&reader, hints.arrangement, first_line),
            (Reader::Lines(_), None, Some([b'{', ..]))
        ) {
            remark = Some(
                "a line's array is taken as one value; for its items, give --input-format array"
                    .into(),
            );
        }
        Ok(Values { reader, remark })
    }

    pub fn read(&mut self, value: &mut Vec<u8>) -> io::Result<Next> {
        value.clear();
        let has_value = match &mut self.reader {
            Reader::Lines(lines) => lines.read(value)?,
            Reader::Sequence(sequence) => sequence.read(value)?,
            Reader::Table(table) => return table.read(value),
        };
        Ok(if has_value { Next::Value } else { Next::End })
    }

    /// Where the value last asked for begins, from 1.
    pub fn line(&self) -> u64 {
        match &self.reader {
            Reader::Lines(lines) => lines.number,
            Reader::Sequence(sequence) => sequence.began_at,
            Reader::Table(table) => table.began_at,
        }
    }

    /// Whether another value is sure to come without waiting.
    pub fn has_more_ready(&self) -> bool {
        matches!(&self.reader, Reader::Lines(lines) if lines.has_more_ready())
    }
}

const SAMPLE_BYTES: usize = 64 << 10;

/// The start of the file, and all of it again.
fn peek(mut bytes: Bytes, hints: &Hints) -> io::Result<(Vec<u8>, Bytes)> {
    let (mut sample, mut filled) = (vec![0; SAMPLE_BYTES], 0);
    let has_line = |start: &[u8]| match hints.arrangement {
        Some(Arrangement::Lines) => start.contains(&b'\n'),
        _ => start.trim_ascii_start().contains(&b'\n'),
    };
    while filled < SAMPLE_BYTES && !(hints.is_live && has_line(&sample[..filled])) {
        match bytes.read(&mut sample[filled..]) {
            Ok(0) => break,
            Ok(count) => filled += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    sample.truncate(filled);
    Ok((sample.clone(), Box::new(Cursor::new(sample).chain(bytes))))
}

fn guess(sample: &[u8], hints: &Hints) -> Arrangement {
    let name = hints.name.to_lowercase();
    let extension = name.trim_end_matches(".gz").rsplit_once('.').map_or("", |(_, last)| last);
    let text = sample.trim_ascii();
    let first = text.split(|&byte| byte == b'\n').next().unwrap_or_default().trim_ascii_end();
    let (is_whole, is_alone) = (wasmill_json::is_json(first), first.len() == text.len());
    match first {
        _ if ["csv", "tsv", "tab"].contains(&extension) => Arrangement::Table,
        [b'[', items @ ..] if is_whole => {
            let holds_objects = items.trim_ascii_start().starts_with(b"{") && !hints.is_live;
            match is_alone && (extension == "json" || holds_objects) {
                true => Arrangement::Json,
                false => Arrangement::Lines,
            }
        }
        _ if is_whole => Arrangement::Lines,
        [b'[', ..] | [b'{'] => Arrangement::Json,
        [b'{', ..] if extension == "json" || first.contains(&b'\r') => Arrangement::Json,
        [b'{' | b'/' | b'#', ..] => Arrangement::Lines,
        _ if ["json", "jsonl", "ndjson"].contains(&extension) => Arrangement::Lines,
        _ if first.iter().any(|byte| table::SEPARATORS.contains(byte)) => Arrangement::Table,
        _ => Arrangement::Lines,
    }
}

fn too_long(what: &str, remedy: &str) -> io::Error {
    io::Error::other(format!("the {what} is longer than {} MiB; {remedy}", VALUE_BYTES_MAX >> 20))
}
