//! Prints committed sink records and dead letters as JSON Lines.

use crate::log::EmbeddedLog;
use anyhow::{Context, Result};
use std::io::{self, Write};
use std::sync::Arc;
use wasmill_engine::{Record, Topology, WINDOW_HEADERS};
use wasmill_formats::{Datum, Format, PrintedRecord, headers};

pub struct Output {
    log: EmbeddedLog,
    /// It has no buffer, so what it has taken is printed.
    out: Box<dyn Write>,
}

impl Output {
    /// Call before the first commit.
    pub fn new(topology: Arc<Topology>, log: EmbeddedLog, out: Box<dyn Write>) -> Output {
        log.spool_output(Box::new(move |topic, record, text| {
            render(&topology, topic, record, text)
        }));
        Output { log, out }
    }

    /// That includes what an earlier run has left.
    pub fn print_committed(&mut self) -> Result<()> {
        loop {
            let pieces = self.log.unprinted()?;
            if pieces.is_empty() {
                return Ok(());
            }
            for piece in pieces {
                let (written, outcome) = write_counting(&mut self.out, &piece.text);
                // A line that was cut short is printed again, whole.
                let end = piece.text[..written].iter().rposition(|&byte| byte == b'\n');
                self.log.mark_printed(&piece, end.map_or(0, |end| end + 1))?;
                outcome.context("cannot write the output")?;
            }
        }
    }
}

/// As `write_all`, and says how far it got.
fn write_counting(out: &mut impl Write, text: &[u8]) -> (usize, io::Result<()>) {
    let mut written = 0;
    while written < text.len() {
        match out.write(&text[written..]) {
            Ok(0) => return (written, Err(io::ErrorKind::WriteZero.into())),
            Ok(count) => written += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return (written, Err(error)),
        }
    }
    (written, Ok(()))
}

fn render(topology: &Topology, topic: &str, record: Record, text: &mut Vec<u8>) {
    // Dead letters have none.
    let encoding =
        topology.pipeline.sinks.iter().find(|sink| sink.writes(topic)).map(|sink| sink.encoding);
    let (headers, window) = split_window(record.headers);
    let printed = PrintedRecord {
        window,
        topic,
        key: record.key.map(|key| datum(key, encoding.map(|it| it.key), &[Format::Text])),
        value: (record.value)
            .map(|value| datum(value, encoding.map(|it| it.value), &[Format::Json, Format::Text])),
        timestamp: record.time,
        headers,
    };
    // Writing to memory cannot fail.
    let _ = printed.write_line(text);
}

/// With no format, it takes the first of `guesses` that fits.
fn datum<'a>(bytes: &'a [u8], format: Option<Format>, guesses: &[Format]) -> Datum<'a> {
    match format {
        Some(format) => Datum { kind: format.kind(), bytes },
        None => {
            guesses.iter().find_map(|guess| guess.decode(bytes).ok()).unwrap_or(Datum::raw(bytes))
        }
    }
}

/// A window's bounds are the last two headers.
fn split_window(packed: &[u8]) -> (&[u8], Option<[i64; 2]>) {
    let all: Vec<_> = headers::iter(packed).collect();
    let Some(last) = all.last_chunk().filter(|last| last.map(|(name, _)| name) == WINDOW_HEADERS)
    else {
        return (packed, None);
    };
    let bound = |(_, value): (_, Option<&[u8]>)| str::from_utf8(value?).ok()?.parse().ok();
    let bytes: usize =
        last.iter().map(|(name, value)| 8 + name.len() + value.map_or(0, <[u8]>::len)).sum();
    (&packed[..packed.len() - bytes], bound(last[0]).zip(bound(last[1])).map(<[i64; 2]>::from))
}
