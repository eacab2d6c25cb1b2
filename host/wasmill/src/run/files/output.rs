//! Prints committed sink records and dead letters as JSON Lines.

use anyhow::{Context, Result};
use std::io::{BufWriter, Write};
use std::sync::Arc;
use std::time::Duration;
use wasmill_engine::{Blueprint, Records, WINDOW_HEADERS};
use wasmill_formats::{Datum, Encoding, Format, PrintedRecord, headers};
use wasmill_pipeline::TopicRole;
use wasmill_runtime::Log;
use wasmill_runtime::embedded::EmbeddedLog;
use wasmill_runtime::log::{Partition, Reader, Subscription};

pub struct Output {
    blueprint: Arc<Blueprint>,
    log: EmbeddedLog,
    reader: Box<dyn Reader>,
    /// By topic. Dead letters have none.
    encodings: Vec<Option<Encoding>>,
    inbox: [Records; 1],
    out: BufWriter<Box<dyn Write>>,
}

impl Output {
    pub fn new(blueprint: Arc<Blueprint>, log: EmbeddedLog, out: Box<dyn Write>) -> Result<Output> {
        let (layout, sinks) = (&blueprint.layout, &blueprint.pipeline.sinks);
        let mut reader = log.reader()?;
        for id in layout.topic_ids() {
            let topic = layout.topic(id);
            if matches!(topic.role, TopicRole::Sink | TopicRole::DeadLetters) {
                let subscribe = |index| Subscription {
                    partition: Partition::new(&topic.name, index),
                    offset: None,
                    inbox: 0,
                    topic: id,
                };
                reader.assign(&(0..topic.partitions).map(subscribe).collect::<Vec<_>>())?;
            }
        }
        let encodings = (layout.topics.iter())
            .map(|topic| {
                sinks.iter().find(|sink| sink.topic == topic.name).map(|sink| sink.encoding)
            })
            .collect();
        let out = BufWriter::with_capacity(256 << 10, out);
        Ok(Output { blueprint, log, reader, encodings, inbox: Default::default(), out })
    }

    pub fn print_committed(&mut self) -> Result<()> {
        while self.reader.fill(&mut self.inbox, Duration::ZERO)? > 0 {
            for record in self.inbox[0].iter() {
                let encoding = self.encodings[record.topic.0 as usize];
                let (headers, window) = split_window(record.headers);
                let printed = PrintedRecord {
                    window,
                    topic: &self.blueprint.layout.topic(record.topic).name,
                    key: record
                        .key
                        .map(|key| datum(key, encoding.map(|it| it.key), &[Format::Text])),
                    value: record.value.map(|value| {
                        datum(value, encoding.map(|it| it.value), &[Format::Json, Format::Text])
                    }),
                    timestamp: record.time,
                    headers,
                };
                printed.write_line(&mut self.out).context("cannot write the output")?;
            }
            self.inbox[0].clear();
        }
        self.log.purge(&self.reader.positions()?)?;
        self.out.flush().context("cannot write the output")
    }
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
