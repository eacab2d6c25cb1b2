//! Feeds files to the embedded log, and has the host work through them. It commits only between input records, so
//! what is committed is always the whole effect of the input up to some line.

use super::input::{Arrival, Chunk, Line};
use super::output::Output;
use crate::log::EmbeddedLog;
use anyhow::{Result, anyhow, bail};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};
use wasmill_engine::{Fault, Record, Tally, Topology, backtrace_text};
use wasmill_pipeline::{EdgeKind, InputOrder, OnError, Sorter, Sorting, TopicRole};
use wasmill_runtime::log::{Offsets, Partition};
use wasmill_runtime::{Driver, Job, Log};

const UNCOMMITTED_BYTES_MAX: usize = 4 << 20;
const WAIT: Duration = Duration::from_millis(10);
/// How long sorters hold their rows, if the input may have no end to wait for.
const LIVE_ROUND: Duration = Duration::from_secs(1);
const ANSWER_WAIT: Duration = Duration::from_millis(1);
const WARNINGS_MAX: usize = 20;
const UNPRINTED: &str =
    "the next run with this --state-dir first prints what is still to be printed";

/// Tells the user how a run is going.
pub trait Observer {
    fn restoring(&mut self, job: &Job);

    fn committed(&mut self, job: &Job);

    /// The input has ended, and all of it is committed.
    fn finished(&mut self, job: &Job);
}

pub struct Feeder {
    job: Arc<Job>,
    log: EmbeddedLog,
    driver: Driver,
    output: Output,
    observer: Box<dyn Observer>,
    files: Vec<String>,
    is_strict: bool,
    is_lasting: bool,
    /// The input since the last commit, and the offsets that it was given.
    uncommitted: Chunk,
    offsets: Vec<i64>,
    last_fed: usize,
    last_source: Option<usize>,
    stop: Arc<AtomicBool>,
    /// How far a commit in the midst of that input got.
    committed: Offsets,
    last_line: Option<Line>,
    malformed_lines: u64,
    warnings: usize,
}

impl Feeder {
    pub fn start(
        job: Arc<Job>,
        log: EmbeddedLog,
        files: Vec<String>,
        is_strict: bool,
        is_lasting: bool,
        out: Box<dyn std::io::Write>,
        observer: Box<dyn Observer>,
    ) -> Result<Feeder> {
        let mut feeder = Feeder {
            driver: Driver::start(job.clone())?,
            output: Output::new(job.topology.clone(), log.clone(), out),
            observer,
            job,
            log,
            files,
            is_strict,
            is_lasting,
            uncommitted: Chunk::default(),
            offsets: Vec::new(),
            last_fed: 0,
            last_source: None,
            stop: Arc::default(),
            committed: Offsets::new(),
            last_line: None,
            malformed_lines: 0,
            warnings: 0,
        };
        while !feeder.job.is_ready() {
            feeder.driver.coordinate()?;
            feeder.driver.commit()?;
            feeder.driver.work()?;
            feeder.observer.restoring(&feeder.job);
        }
        Ok(feeder)
    }

    pub fn records(&self) -> Tally {
        let mut records = self.job.statuses().records();
        records +=
            Tally { read: self.malformed_lines, skipped: self.malformed_lines, ..Tally::default() };
        records
    }

    pub fn run(
        &mut self,
        input: &Receiver<Arrival>,
        stop: &Arc<AtomicBool>,
        keeps_open: bool,
        is_live: bool,
    ) -> Result<()> {
        self.stop = stop.clone();
        self.commit()?;
        let mut round_began = Instant::now();
        while !stop.load(Ordering::Relaxed) {
            match input.recv_timeout(self.driver.sweep()?.map_or(WAIT, |wait| wait.min(WAIT))) {
                Ok(Arrival::Chunk(chunk)) => self.take(&chunk)?,
                Ok(Arrival::Malformed(line, reason)) => self.malformed(line, &reason)?,
                Ok(Arrival::Unreadable(line, error)) => {
                    return Err(self.fail_at(line, &error.to_string(), None));
                }
                // Time may call for something, though no record has come.
                Err(RecvTimeoutError::Timeout) => {
                    self.settle()?;
                }
                Ok(Arrival::End) => return self.finish(keeps_open),
                Err(RecvTimeoutError::Disconnected) => {
                    bail!("reading the input broke off; this is a bug in Wasmill")
                }
            }
            self.driver.coordinate()?;
            if is_live && round_began.elapsed() >= LIVE_ROUND {
                self.release_all()?;
                round_began = Instant::now();
            }
            let is_full = self.uncommitted.records.bytes() > UNCOMMITTED_BYTES_MAX;
            if is_full || self.driver.is_commit_due() {
                self.commit()?;
            }
        }
        self.release_all()?;
        self.commit()?;
        if let Some(line) = self.last_line {
            tracing::info!("stopped after {}", self.place(line));
        }
        Ok(())
    }

    /// Step by step, since what one closes may open windows in the next.
    fn finish(&mut self, keeps_open: bool) -> Result<()> {
        self.commit()?;
        let topology = self.job.topology.clone();
        for step in (0..topology.pipeline.steps.len()).filter(|_| !keeps_open) {
            self.release(|sorter| sorter.work.step() <= Some(step))?;
            let is_half_done = self.driver.finish(step)?;
            self.commit()?;
            if is_half_done {
                self.driver.finish(step)?;
                self.commit()?;
            }
        }
        self.release_all()?;
        // So that the next run is free to bring another plan.
        while self.is_lasting && self.driver.sweep_now()? {
            if self.driver.is_commit_due() {
                self.commit()?;
            }
        }
        self.commit()?;
        self.driver.coordinate()?;
        self.observer.finished(&self.job);
        Ok(())
    }

    /// Has these sorters pass on all that they hold, each after those that feed it.
    fn release(&mut self, is_wanted: impl Fn(&Sorter) -> bool) -> Result<()> {
        let topology = self.job.topology.clone();
        for sorter in topology.plan.sorters.iter().filter(|it| is_wanted(it)) {
            self.commit()?;
            self.driver.release(sorter.store)?;
            self.settle()?;
        }
        Ok(())
    }

    fn release_all(&mut self) -> Result<()> {
        self.release(|_| true)
    }

    /// Waits for the services to answer all that lookups hold, and returns whether they held anything.
    fn await_answers(&mut self) -> Result<bool> {
        let (topology, mut has_held) = (self.job.topology.clone(), false);
        for lookup in topology.plan.sorters.iter().filter(|it| it.sorting == Sorting::ByAnswer) {
            has_held |= self.driver.paused().is_none() && self.driver.release(lookup.store)?;
            while self.driver.is_behind() && self.driver.paused().is_none() {
                let stopped = topology.pipeline.service_troubles().next();
                if let Some(trouble) = stopped.filter(|_| self.stop.load(Ordering::Relaxed)) {
                    let note =
                        if self.is_lasting { "; the state directory holds them" } else { "" };
                    bail!("stopped while records wait for answers{note}: {trouble}");
                }
                if !self.settle()? {
                    std::thread::sleep(ANSWER_WAIT);
                }
            }
        }
        Ok(has_held)
    }

    /// A record must not overtake those that wait for answers on its way to a join, so those are committed before it.
    fn take(&mut self, chunk: &Chunk) -> Result<()> {
        let (topology, mut start) = (self.job.topology.clone(), 0);
        let Topology { pipeline, plan, .. } = &*topology;
        let has_lookups = plan.sorters.iter().any(|it| it.sorting == Sorting::ByAnswer);
        // Unless the order of the lines counts, a stream meets a table's rows as of its own time.
        let lines_meet = has_lookups
            && pipeline.input_order == InputOrder::ByLine
            && pipeline.steps.iter().any(|step| step.join().is_some());
        let meets_itself = lines_meet && pipeline.joins_a_topic_to_itself();
        for (index, record) in chunk.records.iter().enumerate().filter(|_| has_lookups) {
            let source = plan.source_topics.iter().position(|&topic| topic == record.topic);
            let is_global =
                source.is_some_and(|it| pipeline.sources[it].gives.kind == EdgeKind::Global);
            if meets_itself || (source != self.last_source && (lines_meet || is_global)) {
                self.take_part(chunk, std::mem::replace(&mut start, index)..index)?;
                self.commit()?;
            }
            self.last_source = source;
        }
        self.take_part(chunk, start..chunk.lines.len())
    }

    fn take_part(&mut self, chunk: &Chunk, part: Range<usize>) -> Result<()> {
        let start = self.uncommitted.lines.len();
        part.clone().for_each(|index| self.uncommitted.records.push(chunk.records.get(index)));
        self.uncommitted.lines.extend(&chunk.lines[part]);
        self.last_line = self.uncommitted.lines.last().copied().or(self.last_line);
        self.feed(start..self.uncommitted.lines.len(), self.is_strict)?;
        if self.driver.paused().is_some() {
            self.stop_at_first_failure()?;
        }
        Ok(())
    }

    /// Feeds and processes records until a task pauses. `in_order` has each pass through the whole
    /// pipeline before the next, or as good as.
    fn feed(&mut self, records: Range<usize>, in_order: bool) -> Result<()> {
        let topology = self.job.topology.clone();
        let plan = &topology.plan;
        let has_repartition = plan.topics.iter().any(|topic| topic.role == TopicRole::Repartition);
        let is_one_task = matches!(&plan.stages[..], [only] if only.partitions == 1);
        // The host loads those, not a task.
        let is_global = |record: Record| {
            !plan
                .stages
                .iter()
                .flat_map(|stage| &stage.nodes)
                .any(|node| node.topic == Some(record.topic))
        };
        let partition_of = |record: Record| (record.topic, record.partition);
        for index in records.clone() {
            let record = self.uncommitted.records.get(index);
            let topic = &plan.topic(record.topic).name;
            let partition = || Partition::new(topic, record.partition.unwrap_or(0));
            // In a replay, what a commit in between has covered is not fed again.
            if self
                .offsets
                .get(index)
                .is_none_or(|&offset| Some(&offset) >= self.committed.get(&partition()))
            {
                let offset = self.log.feed(topic, &record)?;
                if index == self.offsets.len() {
                    self.offsets.push(offset);
                }
            }
            self.last_fed = index;
            let next = (index + 1 < records.end).then(|| self.uncommitted.records.get(index + 1));
            // One task takes its records in order by itself.
            let shares_task = |next| {
                (is_one_task && is_global(next) == is_global(record))
                    || (!has_repartition && partition_of(next) == partition_of(record))
            };
            if next.is_none_or(|next| in_order && !shares_task(next)) {
                self.settle()?;
                if self.driver.paused().is_some() {
                    break;
                }
            }
        }
        Ok(())
    }

    /// Works until there is nothing to do, and returns whether there was anything.
    fn settle(&mut self) -> Result<bool> {
        let mut worked = false;
        while self.driver.work()? {
            worked = true;
            // A jump of the clock may close more than memory holds.
            if self.driver.is_behind()
                && self.driver.is_commit_due()
                && self.driver.paused().is_none()
            {
                self.commit_midway()?;
            }
            if self.driver.paused().is_some_and(|fault| fault.fails_probation) {
                self.commit_midway()?;
                // The host posts a fall-back and loads it, and the next commit takes that up.
                self.driver.coordinate()?;
                self.commit_midway()?;
            }
        }
        Ok(worked)
    }

    fn commit_midway(&mut self) -> Result<()> {
        self.commit_and_print()?;
        let offsets = self.log.group_offsets("", None)?;
        self.committed = offsets.into_iter().map(|known| (known.partition, known.offset)).collect();
        Ok(())
    }

    /// Other tasks and earlier stages may have gone past the record that failed. So this runs the
    /// uncommitted input again in order to find it, and once more to commit all before it.
    fn stop_at_first_failure(&mut self) -> Result<()> {
        self.replay(self.uncommitted.lines.len())?;
        let Some(fault) = self.driver.paused().cloned() else {
            // It was a time limit, and this time it was met.
            return Ok(());
        };
        let failed = self.index_of(&fault).unwrap_or(self.last_fed);
        let line = self.uncommitted.lines[failed];
        self.replay(failed)?;
        let table = if fault.version.is_some() { "step" } else { "source" };
        let help = format!(
            "{}\n  help: to go on past such records, set on_error = \"skip\" or \"dead-letter\" in [{table}.{}]",
            backtrace_text(&fault.backtrace),
            fault.step
        );
        Err(self.fail_at(
            line,
            &format!("{} failed: {}", fault.culprit(), fault.cause),
            Some(&help),
        ))
    }

    fn replay(&mut self, count: usize) -> Result<()> {
        self.log.discard_input();
        self.driver.abandon()?;
        self.settle()?;
        self.feed(0..count, true)
    }

    fn malformed(&mut self, line: Line, reason: &str) -> Result<()> {
        // With no topic to go by, no one source's policy applies.
        if self.job.topology.pipeline.sources.iter().any(|source| source.on_error != OnError::Skip)
        {
            return Err(self.fail_at(line, reason, None));
        }
        self.malformed_lines += 1;
        self.warn(format!(
            "{}: passed over: {}",
            self.place(line),
            wasmill_engine::printable(reason)
        ));
        Ok(())
    }

    /// Commits what came before the line, and says so.
    fn fail_at(&mut self, line: Line, reason: &str, help: Option<&str>) -> anyhow::Error {
        if let Err(earlier) = self.release_all().and_then(|()| self.commit()) {
            return earlier;
        }
        let mut message = format!("{}: {}", self.place(line), wasmill_engine::printable(reason));
        message.extend(help);
        if self.is_lasting {
            message += "\n  note: the state directory holds all input before this line and none from it on";
        }
        anyhow!(message)
    }

    fn commit(&mut self) -> Result<()> {
        // What a commit releases may feed a later stage, which then needs a commit of its own.
        loop {
            self.commit_and_print()?;
            if !self.settle()? && !self.await_answers()? {
                break;
            }
        }
        self.uncommitted.records.clear();
        self.uncommitted.lines.clear();
        self.offsets.clear();
        self.observer.committed(&self.job);
        match self.driver.paused() {
            Some(fault) if self.is_lasting => {
                bail!("{fault}\n  note: the next run with this state directory tries that again")
            }
            Some(fault) => bail!("{fault}"),
            None => Ok(()),
        }
    }

    fn commit_and_print(&mut self) -> Result<()> {
        for fault in self.driver.commit()? {
            let place =
                self.index_of(&fault).map(|index| self.place(self.uncommitted.lines[index]) + ": ");
            self.warn(format!(
                "{}passed over: {} failed: {}{}",
                place.unwrap_or_default(),
                fault.culprit(),
                fault.cause,
                backtrace_text(&fault.backtrace)
            ));
        }
        self.output.print_committed().map_err(|error| match self.last_line {
            Some(line) if self.is_lasting => {
                anyhow!(
                    "{error:#}\n  note: the state directory holds the input up to {}; {UNPRINTED}",
                    self.place(line)
                )
            }
            None if self.is_lasting => anyhow!("{error:#}\n  note: {UNPRINTED}"),
            _ => error,
        })?;
        Ok(())
    }

    /// Which uncommitted record a fault is on, if it is on a source's.
    fn index_of(&self, fault: &Fault) -> Option<usize> {
        let origin = fault.origin.as_ref()?;
        (self.uncommitted.records.iter().zip(&self.offsets)).position(|(record, &offset)| {
            (offset, record.partition) == (origin.offset, Some(origin.partition))
                && self.job.topology.plan.topic(record.topic).name == origin.topic
        })
    }

    fn place(&self, line: Line) -> String {
        format!("{}:{}", self.files[line.file], line.number)
    }

    fn warn(&mut self, message: String) {
        self.warnings += 1;
        match self.warnings.cmp(&WARNINGS_MAX) {
            std::cmp::Ordering::Less => tracing::warn!("{message}"),
            std::cmp::Ordering::Equal => {
                tracing::warn!("more records are passed over; the summary counts them")
            }
            std::cmp::Ordering::Greater => {}
        }
    }
}
