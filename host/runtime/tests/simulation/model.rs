//! What the output has to be: each user's count as 1, 2, 3…, and each window's count once.

use std::collections::BTreeMap;
use std::time::Duration;
use wasmill_embedded::EmbeddedLog;
use wasmill_engine::{Record, Records};
use wasmill_pipeline::{Topic, TopicId, TopicRole};
use wasmill_runtime::log::{Fetch, Log, Partition, Reader};

pub const PARTITIONS: u32 = 3;
pub const USERS: usize = 7;
const WINDOW_MILLIS: i64 = 20;

pub fn pipeline(standbys: usize) -> String {
    format!(
        "name = 'sim'\ncommit_interval = '20ms'\nstandbys = {standbys}\n\
         [source.in]\nkey = '/user'\nquiet = '1d'\n\
         [step.totals]\nop = 'aggregate'\ninput = 'in'\nplugin = 'counter'\n\
         [step.windows]\nop = 'aggregate'\ninput = 'in'\nbuiltin = 'count'\nemit = 'close'\n\
         window = {{ type = 'tumbling', size = '{WINDOW_MILLIS}ms', retain = '0s', grace = '0s' }}\n\
         [sink.totals]\ninput = 'totals'\n[sink.windows]\ninput = 'windows'\n"
    )
}

pub struct Model {
    log: EmbeddedLog,
    reader: Box<dyn Reader>,
    time: i64,
    pub fed: [usize; USERS],
    /// For each user, when each of its results was first seen to be committed.
    pub seen_at: [Vec<Duration>; USERS],
    /// By user and start: each one's count, and whether it has come out.
    windows: BTreeMap<(usize, i64), (u64, bool)>,
    pub partitions: u32,
    /// Each record's user, time and partition.
    input: Vec<(usize, i64, u32)>,
    /// Whether results may come again, as they do after a rewind.
    pub may_repeat: bool,
}

impl Model {
    pub fn new(log: &EmbeddedLog) -> Model {
        Model::on(log, PARTITIONS)
    }

    /// For a job that goes on from these offsets on another log, which gets the rest of the input.
    pub fn move_to(&self, log: &EmbeddedLog, partitions: u32, mut offsets: Vec<i64>) -> Model {
        let (mut moved, mut saved) = (Model::on(log, partitions), self.fed);
        for (index, &(user, time, partition)) in self.input.iter().enumerate() {
            offsets[partition as usize] -= 1;
            if offsets[partition as usize] < 0 {
                (moved.time, saved[user]) = (time, saved[user] - 1);
                moved.send(user, index as u32 % partitions);
            }
        }
        let (windows, mut seen_at) = (self.windows.clone(), self.seen_at.clone());
        // A rewind may have gone back to before the savepoint since.
        seen_at.iter_mut().zip(saved).for_each(|(it, count)| it.resize(count, Duration::ZERO));
        Model { time: self.time, fed: self.fed, windows, seen_at, may_repeat: true, ..moved }
    }

    fn on(log: &EmbeddedLog, partitions: u32) -> Model {
        let mut reader = log.reader().unwrap();
        for (inbox, topic) in ["totals", "windows"].into_iter().enumerate() {
            let to_fetch = |index| Fetch {
                partition: Partition::new(topic, index),
                offset: None,
                epoch: None,
                inbox,
                topic: TopicId(0),
            };
            reader.assign(&(0..partitions).map(to_fetch).collect::<Vec<_>>()).unwrap();
        }
        Model {
            log: log.clone(),
            reader,
            time: 0,
            fed: [0; USERS],
            seen_at: Default::default(),
            windows: BTreeMap::new(),
            partitions,
            input: Vec::new(),
            may_repeat: false,
        }
    }

    pub fn grow(&mut self, by: u32) {
        self.partitions += by;
        let (name, role) = ("in".into(), TopicRole::Source);
        self.log.create(&Topic { name, role, partitions: self.partitions }).unwrap();
    }

    fn send(&mut self, user: usize, partition: u32) {
        let value = format!(r#"{{"user":{user}}}"#);
        let record = Record {
            partition: Some(partition),
            time: self.time,
            value: Some(value.as_bytes()),
            ..Record::default()
        };
        self.log.feed("in", &record).unwrap();
        self.input.push((user, self.time, partition));
        self.fed[user] += 1;
    }

    pub fn feed(&mut self, user: usize, partition: u32) {
        self.time += 1;
        self.send(user, partition % self.partitions);
        self.windows.entry((user, self.time / WINDOW_MILLIS * WINDOW_MILLIS)).or_default().0 += 1;
    }

    /// Moves every partition's clock past all windows so far.
    pub fn close_windows(&mut self) {
        self.time += 2 * WINDOW_MILLIS;
        (0..self.partitions).for_each(|partition| self.send(0, partition));
    }

    /// Checks what has been committed since the last time.
    pub fn check_output(&mut self, now: Duration) {
        let mut output = [Records::default(), Records::default()];
        while self.reader.fill(&mut output, Duration::ZERO).unwrap() > 0 {}
        let read = |record: Record| -> (usize, serde_json::Value) {
            (
                serde_json::from_slice(record.key.unwrap()).unwrap(),
                serde_json::from_slice(record.value.unwrap()).unwrap(),
            )
        };
        for (user, count) in output[0].iter().map(read) {
            if self.may_repeat {
                self.seen_at[user].truncate(count.as_u64().unwrap() as usize - 1);
            }
            self.seen_at[user].push(now);
            assert_eq!(count, self.seen_at[user].len(), "the count of user {user}");
            assert!(self.seen_at[user].len() <= self.fed[user], "user {user} is counted too often");
        }
        for (user, window) in output[1].iter().map(read) {
            let known = self.windows.entry((user, window["start"].as_i64().unwrap())).or_default();
            assert_eq!(window["value"], known.0, "user {user} in {window}");
            assert!(!std::mem::replace(&mut known.1, true) || self.may_repeat, "{window} again");
        }
    }

    pub fn is_complete(&self) -> bool {
        self.windows.values().all(|it| it.1) && self.seen_at.iter().map(Vec::len).eq(self.fed)
    }
}
