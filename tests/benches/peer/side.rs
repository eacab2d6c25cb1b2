//! One processor at one workload. It is stopped by a signal while the other has its turn.

use crate::input::{Input, PARTITIONS};
use crate::jvm::{FLINK, KAFKA_STREAMS, PATIENCE_MILLIS};
use crate::support::{Host, Job, TIMEOUT, broker};
use crate::tail::{Results, Tail};
use crate::workloads::{Output, Workload};
use rdkafka::TopicPartitionList;
use rdkafka::consumer::{BaseConsumer, Consumer};
use std::fs::{read_dir, read_to_string};
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

const POLL: Duration = Duration::from_millis(25);
/// For this long a processor must write nothing, and use under a tenth of a core, to count as done.
const STILL: Duration = Duration::from_millis(400);
/// How long the last event's result is waited for.
const LATENCY_MAX: Duration = Duration::from_millis(1200);

#[derive(Clone)]
pub enum Engine {
    Wasmill {
        pipeline: String,
        threads: usize,
    },
    /// Another binary of Wasmill, on one thread.
    Baseline {
        pipeline: String,
        binary: std::ffi::OsString,
    },
    KafkaStreams,
    Flink,
}

pub struct Side {
    job: Job,
    host: Host,
    group: BaseConsumer,
    output: Tail,
    /// Its output and its repartition topics, and how long it must write nothing to those to count as done.
    written: Tail,
    still: Duration,
    pub is_flink: bool,
    pub results: Results,
}

pub struct Turn {
    /// Without the JVM's compilers.
    pub cpu_seconds: f64,
    pub compiler_seconds: f64,
    pub seconds: f64,
}

impl Side {
    pub fn start(engine: &Engine, workload: &Workload, input: &Input, interval: Duration) -> Side {
        let job = Job::new("");
        let out = job.topic("out");
        broker().create(&out, PARTITIONS, crate::support::FOR_EVER);
        let (mut command, is_ready) = match engine {
            Engine::Wasmill { pipeline, threads } => {
                job.edit(&with_topics(pipeline, (*threads, interval), workload, input));
                (job.on(&broker().address, "state"), "task(s) on")
            }
            Engine::Baseline { pipeline, binary } => {
                job.edit(&with_topics(pipeline, (1, interval), workload, input));
                let (ours, mut command) =
                    (job.on(&broker().address, "state"), Command::new(binary));
                command.args(ours.get_args()).current_dir(job.path(""));
                (command, "task(s) on")
            }
            Engine::KafkaStreams => {
                (KAFKA_STREAMS.command(&job, workload, input, interval), "is RUNNING")
            }
            Engine::Flink => (FLINK.command(&job, workload, input, interval), "is RUNNING"),
        };
        let mut host = Host::spawn(&mut command);
        host.await_log(is_ready);
        let group = broker().client(&[("group.id", &job.name), ("enable.auto.commit", "false")]);
        let mut side = Side {
            written: Tail::from_end(&[]),
            still: STILL,
            is_flink: matches!(engine, Engine::Flink),
            output: Tail::from_end(&[out]),
            results: Results::new(workload),
            job,
            host,
            group,
        };
        side.host.signal("STOP");
        let mut topics = side.topics();
        topics.retain(|it| {
            it.ends_with("-out") || (interval > STILL && it.ends_with("-repartition"))
        });
        // What a commit has put into a repartition topic goes on with the next one.
        side.still += if topics.len() > 1 { interval + interval / 4 } else { Duration::ZERO };
        side.written = Tail::from_end(&topics);
        side
    }

    /// Lets it run until it has done all the input there is.
    pub fn take_turn(&mut self, input: &Input) -> Turn {
        let (ends, before) = (input.ends(), self.cpu_seconds());
        let began = Instant::now();
        self.host.signal("CONT");
        let mut marks = vec![(began, before[0])];
        let (mut done_at, mut written, mut has_read_all) = (began, self.written.ends(), false);
        // When it was last done, and its CPU time once it had come to rest after that.
        let mut rested = None;
        loop {
            sleep(POLL);
            let now = Instant::now();
            assert!(!self.host.has_ended(), "{}", self.host.log());
            if !has_read_all {
                has_read_all = self.has_committed(input, &ends);
                done_at = now;
            }
            let last_written = std::mem::replace(&mut written, self.written.ends());
            if written != last_written {
                done_at = now;
            }
            let cpu = self.cpu_seconds()[0];
            marks.push((now, cpu));
            let earlier = marks.iter().rfind(|(at, _)| now - *at >= STILL).unwrap_or(&marks[0]);
            // Flink's checkpoints never let it rest, so its time counts only until it is done.
            let is_resting = self.is_flink || cpu - earlier.1 < STILL.as_secs_f64() / 10.0;
            if now - done_at >= STILL && is_resting && rested.is_none_or(|(at, _)| at != done_at) {
                rested = Some((done_at, cpu));
            }
            if now - done_at >= self.still && is_resting {
                break;
            }
        }
        self.host.signal("STOP");
        let mut after = self.cpu_seconds();
        let done = marks.iter().find(|(at, _)| self.is_flink && *at >= done_at).copied();
        if let Some((_, cpu)) = done.or(rested) {
            after[0] = cpu;
        }
        Turn {
            cpu_seconds: after[0] - before[0],
            compiler_seconds: after[1] - before[1],
            seconds: (done_at - began).as_secs_f64(),
        }
    }

    fn has_committed(&self, input: &Input, ends: &TopicPartitionList) -> bool {
        if self.is_flink {
            let read = |source| read_to_string(self.job.path(&format!("state/read-{source}")));
            let counts =
                (0..input.topics.len()).filter_map(|it| read(it).ok()?.parse::<u64>().ok());
            return counts.sum::<u64>() == input.sent;
        }
        let committed = self.group.committed_offsets(ends.clone(), TIMEOUT).unwrap();
        (committed.elements().iter().zip(ends.elements()))
            .all(|(read, end)| read.offset().to_raw().max(Some(0)) >= end.offset().to_raw())
    }

    /// Takes in the output since the last time, and returns its records and bytes.
    pub fn read_output(&mut self) -> (usize, usize) {
        self.output.read(|message| self.results.add(message))
    }

    /// The milliseconds from input to committed output, while `feed` sends events. Sorted.
    pub fn latencies(&mut self, feed: impl FnOnce() + Send) -> Vec<f64> {
        let mut latencies = Vec::new();
        self.output.open();
        self.host.signal("CONT");
        std::thread::scope(|scope| {
            let feeding = scope.spawn(|| {
                // Waking is no part of a latency.
                sleep(STILL);
                feed();
                sleep(LATENCY_MAX);
            });
            while !feeding.is_finished() {
                self.output.poll(|message| {
                    latencies.extend(crate::input::millis_since_sent(message));
                    self.results.add(message);
                });
            }
        });
        latencies.sort_by(f64::total_cmp);
        latencies
    }

    pub fn changelogs(&self) -> Tail {
        let mut topics = self.topics();
        topics.retain(|topic| topic.ends_with("-changelog"));
        Tail::from_end(&topics)
    }

    fn topics(&self) -> Vec<String> {
        let metadata = self.group.fetch_metadata(None, TIMEOUT).unwrap();
        let names = metadata.topics().iter().map(|topic| topic.name().to_owned());
        names.filter(|name| name.starts_with(&self.job.name)).collect()
    }

    pub fn peak_memory_mib(&self) -> f64 {
        self.host.peak_memory_mib() as f64
    }

    /// Of its working threads, and of its compilers.
    fn cpu_seconds(&self) -> [f64; 2] {
        let mut seconds = [0.0; 2];
        for thread in read_dir(format!("/proc/{}/task", self.host.id())).unwrap().flatten() {
            let read = |file| read_to_string(thread.path().join(file)).unwrap_or_default();
            let nanos = read("schedstat").split(' ').next().unwrap().parse().unwrap_or(0.0);
            seconds[usize::from(read("comm").contains("CompilerThre"))] += nanos / 1e9;
        }
        seconds
    }

    /// The broker would go on compacting its topics.
    pub fn remove(self) {
        let topics = self.topics();
        drop(self.host);
        topics.iter().for_each(|topic| broker().delete(topic));
    }
}

fn with_topics(
    pipeline: &str,
    (threads, interval): (usize, Duration),
    workload: &Workload,
    input: &Input,
) -> String {
    let (memory, millis) = (workload.memory_mib, interval.as_millis());
    let mut text = format!(
        "threads = {threads}\nmemory = '{memory}MiB'\ncommit_interval = '{millis}ms'\n\
         [kafka]\n'session.timeout.ms' = {PATIENCE_MILLIS}\n\
         'transaction.timeout.ms' = {PATIENCE_MILLIS}\n'socket.timeout.ms' = {PATIENCE_MILLIS}\n{pipeline}topic = 'NAME-out'\n"
    );
    if workload.output == Output::Windows {
        text += "window = 'key'\n";
    }
    for (source, topic) in workload.sources.iter().zip(&input.topics) {
        let table = format!("[source.{source}]\n");
        // No partition is silent while the process is stopped.
        text = text.replace(&table, &format!("{table}topic = '{topic}'\nquiet = '1h'\n"));
    }
    text
}
