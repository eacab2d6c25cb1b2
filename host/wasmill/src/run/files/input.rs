//! Reads `--input` and `--records` files on a thread of their own, a bounded chunk at a time.

use crate::cli::Files;
use crate::clock;
use crate::exit::usage;
use anyhow::Result;
use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use wasmill_embedded::{Arrival, Chunk, Line};
use wasmill_engine::{Record, Topology, placing_key};
use wasmill_formats::files::{Arrangement, Bytes, Hints, Next, Values};
use wasmill_formats::{KeyPath, Kind, Partitioner, Partitioners, RecordLine, partition_of};
use wasmill_pipeline::{
    Lookup, Partitioning, PhysicalPlan, Pipeline, Source, TopicId, nearest, unaliased,
};

const CHUNK_RECORDS_MAX: usize = 2048;
const CHUNK_BYTES_MAX: usize = 1 << 20;

pub struct Input {
    files: Vec<InputFile>,
    pub chunk_records_max: usize,
    /// For records that have none, in place of the time at which they are read.
    pub timestamp: Option<i64>,
}

struct InputFile {
    hints: Hints,
    /// Until it is first read, which may have to wait.
    unopened: Option<Bytes>,
    values: Option<Values>,
    /// The first line, if it has been read ahead.
    first: Option<(io::Result<Next>, Vec<u8>)>,
    /// Nothing for `--records`.
    source: Option<usize>,
}

impl Input {
    pub fn open(arguments: &Files, pipeline: &Pipeline) -> Result<Input> {
        let of = |files| Input { files, chunk_records_max: CHUNK_RECORDS_MAX, timestamp: None };
        if let Some(path) = &arguments.records {
            return Ok(of(vec![InputFile::open(
                path,
                None,
                Hints { arrangement: Some(Arrangement::Lines), ..Hints::default() },
            )?]));
        }
        let names: Vec<_> = pipeline.sources.iter().map(|source| source.name.as_str()).collect();
        let open = |argument: &String| {
            let (name, path) = match (argument.split_once('='), &names[..]) {
                (Some(pair), _) => pair,
                (None, [only]) => (*only, argument.as_str()),
                (None, _) => {
                    return Err(usage(format!(
                        "write --input SOURCE={argument}, with one of: {}",
                        names.join(", ")
                    )));
                }
            };
            let source = names.iter().position(|known| *known == name);
            let source = source.ok_or_else(|| usage(no_such("source", name, &names)))?;
            InputFile::open(
                Path::new(path),
                Some(source),
                hints_for(&pipeline.sources[source], arguments),
            )
        };
        if arguments
            .input
            .iter()
            .filter(|argument| *argument == "-" || argument.ends_with("=-"))
            .count()
            > 1
        {
            return Err(usage("only one --input can be standard input"));
        }
        arguments.input.iter().map(open).collect::<Result<_>>().map(of)
    }

    pub fn names(&self) -> Vec<String> {
        self.files.iter().map(|file| file.hints.name.clone()).collect()
    }

    /// Whether any of it may have no end.
    pub fn is_live(&self) -> bool {
        self.files.iter().any(|file| file.hints.is_live)
    }

    /// Whether each record must pass through the whole pipeline before the next.
    pub fn is_strict(&self) -> bool {
        self.files.iter().any(|file| file.source.is_none())
    }

    /// Reads the first of the `--records`, for [`fits`](Self::fits) to go by.
    pub fn look_ahead(&mut self, may_wait: bool) {
        let is_due =
            |file: &&mut InputFile| file.source.is_none() && (may_wait || !file.hints.is_live);
        for file in self.files.iter_mut().filter(is_due) {
            let mut text = Vec::new();
            let mut read = file.read(&mut text);
            while matches!(read, Ok(Next::Value)) && text.trim_ascii().is_empty() {
                read = file.read(&mut text);
            }
            file.first = Some((read, text));
        }
    }

    /// What the keys will fit. A run on files cannot change its plan midway, so records that come
    /// with their partitions are repartitioned from the start. Others are fed to where their state is.
    pub fn fits(&self) -> Partitioners {
        let mut firsts = self.files.iter().filter_map(|file| file.first.as_ref());
        match firsts.any(|(_, text)| RecordLine::parse(text).is_ok_and(|it| it.partition.is_some()))
        {
            true => Partitioners::NONE,
            false => Partitioners::only(Partitioner::Murmur2),
        }
    }

    pub fn read_in_background(self, topology: Arc<Topology>) -> Result<Receiver<Arrival>> {
        let (sender, receiver) = sync_channel(4);
        std::thread::Builder::new().name("input".into()).spawn(move || {
            let (is_strict, Input { mut files, chunk_records_max, timestamp }) =
                (self.is_strict(), self);
            let mut feed = Feed {
                topology,
                sender,
                chunk: Chunk::default(),
                chunks_sent: 0,
                chunk_records_max,
                timestamp,
            };
            let _ =
                if is_strict { feed.whole_records(&mut files[0]) } else { feed.values(&mut files) };
        })?;
        Ok(receiver)
    }
}

fn no_such(what: &str, name: &str, names: &[&str]) -> String {
    match nearest(name, names) {
        Some(near) => format!("the pipeline has no {what} `{name}`; did you mean `{near}`?"),
        None => format!("the pipeline has no {what} `{name}`; it has: {}", names.join(", ")),
    }
}

fn hints_for(source: &Source, arguments: &Files) -> Hints {
    let kind = source.encoding.value.kind();
    let key = source
        .key
        .iter()
        .filter_map(|key| if let KeyPath::One(pointer) = key { Some(pointer) } else { None });
    let pointers = key.chain(source.timestamp.as_ref().map(|field| &field.pointer));
    let column = |pointer: &wasmill_formats::Pointer| {
        Some(pointer.to_string().strip_prefix('/')?.to_owned())
    };
    Hints {
        arrangement: if kind == Kind::Json {
            arguments.input_format.map(Into::into)
        } else {
            Some(Arrangement::Lines)
        },
        is_binary: kind == Kind::Bytes,
        columns: pointers.filter_map(column).collect(),
        time_column: (source.timestamp.as_ref())
            .filter(|field| field.unit.is_none() && field.spelling.pattern.is_none())
            .and_then(|field| column(&field.pointer)),
        ..Hints::default()
    }
}

impl InputFile {
    fn read(&mut self, value: &mut Vec<u8>) -> io::Result<Next> {
        if let Some((read, text)) = self.first.take() {
            *value = text;
            return read;
        }
        if let Some(bytes) = self.unopened.take() {
            let values = self.values.insert(Values::open(bytes, &self.hints)?);
            values.remark.iter().for_each(|remark| tracing::warn!("{}: {remark}", self.hints.name));
        }
        self.values.as_mut().map_or(Ok(Next::End), |values| values.read(value))
    }

    /// Whether the next value can be had without waiting.
    fn has_more_ready(&self) -> bool {
        !self.hints.is_live || self.values.as_ref().is_some_and(Values::has_more_ready)
    }

    fn open(path: &Path, source: Option<usize>, hints: Hints) -> Result<InputFile> {
        let (name, reader): (_, Bytes) = if path == Path::new("-") {
            ("standard input".into(), Box::new(io::stdin()))
        } else {
            let file = File::open(path)
                .map_err(|error| usage(format!("cannot read {}: {error}", path.display())))?;
            (path.display().to_string(), Box::new(file))
        };
        let hints = Hints { name, is_live: path == Path::new("-") || !path.is_file(), ..hints };
        Ok(InputFile { hints, unopened: Some(reader), values: None, first: None, source })
    }
}

/// Its methods return nothing once there is no point in reading on.
struct Feed {
    topology: Arc<Topology>,
    sender: SyncSender<Arrival>,
    chunk: Chunk,
    chunks_sent: u32,
    chunk_records_max: usize,
    timestamp: Option<i64>,
}

/// The next value of one `--input` file.
struct Head {
    source: usize,
    value: Vec<u8>,
    line: Line,
    time: i64,
    has_end: bool,
}

impl Feed {
    fn whole_records(&mut self, file: &mut InputFile) -> Option<()> {
        let mut text = Vec::new();
        while let Some(line) = self.next_line(0, file, &mut text)? {
            if !text.trim_ascii().is_empty()
                && let Err(reason) = self.add_record(&text, line)
            {
                self.send(Arrival::Malformed(line, reason))?;
            }
        }
        self.send(Arrival::End)
    }

    fn add_record(&mut self, text: &[u8], line: Line) -> Result<(), String> {
        let parsed = RecordLine::parse(text)?;
        let sources = &self.topology.pipeline.sources;
        let topic_of = |source: usize| unaliased(&sources[source].topic);
        let readers = |topic: &str| {
            (0..sources.len()).filter(|&it| topic_of(it) == topic).collect::<Vec<_>>()
        };
        let topics = || {
            let firsts = (0..sources.len()).filter(|&it| readers(topic_of(it))[0] == it);
            firsts.map(topic_of).collect::<Vec<_>>()
        };
        let mut fed = match parsed.topic.as_deref() {
            None if (1..sources.len()).all(|it| topic_of(it) == topic_of(0)) => {
                readers(topic_of(0))
            }
            None => return Err(format!("it needs a \"topic\", one of: {}", topics().join(", "))),
            Some(name) => Some(readers(name))
                .filter(|readers| !readers.is_empty())
                .or_else(|| Some(vec![sources.iter().position(|source| source.name == name)?]))
                .ok_or_else(|| no_such("source topic", name, &topics()))?,
        };
        let last = fed.pop().unwrap_or(0);
        fed.into_iter()
            .try_for_each(|source| self.add_to(source, RecordLine::parse(text)?, line))?;
        self.add_to(last, parsed, line)
    }

    fn add_to(&mut self, source: usize, parsed: RecordLine, line: Line) -> Result<(), String> {
        let sources = &self.topology.pipeline.sources;
        let (topic, partitions) = self.topic_of(source);
        let partition = parsed.partition;
        let record = parsed.into_record(sources[source].encoding)?;
        let key = record.key.as_deref();
        let is_relied_on = !self.topology.plan.source_fits[source].is_empty();
        let placing =
            key.filter(|_| is_relied_on).and_then(|key| placing_key(&sources[source], key));
        let partition = placing.map(|key| partition_of(&key, partitions)).or(partition);
        self.chunk.records.push(Record {
            topic,
            // Records from a topic with more partitions keep their keys together.
            partition: Some(
                partition.map_or_else(
                    || self.partition_for(key, partitions),
                    |given| given % partitions,
                ),
            ),
            offset: 0,
            rows_left: 0,
            time: record.timestamp.or(self.timestamp).unwrap_or_else(clock::now),
            key,
            value: record.value.as_deref(),
            headers: &record.headers,
        });
        self.chunk.lines.push(line);
        Ok(())
    }

    /// Merges the files by timestamp, ties in the order given, and never reorders one. As on Kafka,
    /// a table is read to its end before the stream that is looked up in it, unless it has no end.
    fn values(&mut self, files: &mut [InputFile]) -> Option<()> {
        let mut heads = Vec::new();
        for file in 0..files.len() {
            let source = files[file].source?;
            let (line, has_end) = (Line { file, number: 0 }, !files[file].hints.is_live);
            let mut head = Head { source, value: Vec::new(), line, time: i64::MIN, has_end };
            heads.extend(self.advance(&mut head, files)?.then_some(head));
        }
        let mut now = 0;
        let topology = self.topology.clone();
        // With no repartitions, it names the sources themselves.
        let lookups = PhysicalPlan::new(&topology.pipeline, Partitioning::Single).lookups;
        let goes_before = |table: &Head, stream: &Head| {
            let [from, to] = [table, stream].map(|it| topology.plan.source_topics[it.source]);
            let waits =
                |it: &Lookup| it.stream == to && it.table.topics().any(|topic| topic == from);
            table.has_end && lookups.iter().any(waits)
        };
        while let Some(next) = (0..heads.len())
            .filter(|&index| !heads.iter().any(|other| goes_before(other, &heads[index])))
            .min_by_key(|&index| heads[index].time)
        {
            let head = &mut heads[next];
            if self.chunk.lines.is_empty() {
                now = self.timestamp.unwrap_or_else(clock::now);
            }
            let (topic, partitions) = self.topic_of(head.source);
            let partition = Some(self.partition_for(None, partitions));
            self.chunk.records.push(Record {
                topic,
                partition,
                time: now,
                value: Some(&head.value),
                ..Record::default()
            });
            self.chunk.lines.push(head.line);
            if !self.advance(head, files)? {
                heads.remove(next);
            }
        }
        self.send(Arrival::End)
    }

    /// Returns whether the head's file had another value.
    fn advance(&mut self, head: &mut Head, files: &mut [InputFile]) -> Option<bool> {
        let is_merging = files.len() > 1;
        while let Some(line) =
            self.next_line(head.line.file, &mut files[head.line.file], &mut head.value)?
        {
            let source = &self.topology.pipeline.sources[head.source];
            // In text, an empty line is an empty value.
            if source.encoding.value.kind() == Kind::Json && head.value.trim_ascii().is_empty() {
                continue;
            }
            head.line = line;
            if is_merging {
                // A line with no usable time keeps its place, and the source deals with it.
                head.time = time_of(source, &head.value).unwrap_or(head.time);
            }
            return Some(true);
        }
        Some(false)
    }

    fn next_line(
        &mut self,
        index: usize,
        file: &mut InputFile,
        text: &mut Vec<u8>,
    ) -> Option<Option<Line>> {
        let is_full = self.chunk.lines.len() >= self.chunk_records_max
            || self.chunk.records.bytes() >= CHUNK_BYTES_MAX;
        if is_full || !file.has_more_ready() {
            self.flush()?;
        }
        loop {
            let read = file.read(text);
            let line = Line { file: index, number: file.values.as_ref().map_or(1, Values::line) };
            match read {
                Ok(Next::Value) => return Some(Some(line)),
                Ok(Next::End) => return Some(None),
                Ok(Next::Malformed(reason)) => self.send(Arrival::Malformed(line, reason))?,
                Err(error) => return self.send(Arrival::Unreadable(line, error)).and(None),
            }
        }
    }

    fn topic_of(&self, source: usize) -> (TopicId, u32) {
        let topic = self.topology.plan.source_topics[source];
        (topic, self.topology.plan.topic(topic).partitions)
    }

    /// Records with no key stay together for a chunk, as a Kafka producer's do for a batch.
    fn partition_for(&self, key: Option<&[u8]>, partitions: u32) -> u32 {
        key.map_or(self.chunks_sent % partitions, |key| partition_of(key, partitions))
    }

    fn send(&mut self, arrival: Arrival) -> Option<()> {
        self.flush()?;
        self.sender.send(arrival).ok()
    }

    fn flush(&mut self) -> Option<()> {
        if self.chunk.lines.is_empty() {
            return Some(());
        }
        self.chunks_sent = self.chunks_sent.wrapping_add(1);
        self.sender.send(Arrival::Chunk(std::mem::take(&mut self.chunk))).ok()
    }
}

/// One from the future moves no clock, and must not hold the rest of its file back.
fn time_of(source: &Source, value: &[u8]) -> Option<i64> {
    let time = source.timestamp.as_ref()?.find(str::from_utf8(value).ok()?).ok()?;
    (time <= clock::now()).then_some(time)
}
