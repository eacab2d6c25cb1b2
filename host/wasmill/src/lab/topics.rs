//! The lab's log: payments go in, and it watches what the node commits there.

use std::collections::VecDeque;
use std::time::Duration;
use wasmill_embedded::{EmbeddedLog, Options};
use wasmill_engine::{Record, Records, stored};
use wasmill_formats::partition_of;
use wasmill_pipeline::{PhysicalPlan, Topic, TopicRole};
use wasmill_runtime::log::{Fetch, Partition, Reader};
use wasmill_runtime::{Log, MemoryStore, Result};
use wasmill_server::lab_view::{ChangelogRecord, Topics};

const PARTITIONS: u32 = 4;
const PAYMENTS: &str = "payments";
const TOTALS: &str = "totals";
const LATEST_MAX: usize = 8;

pub struct LabLog {
    pub log: EmbeddedLog,
    reader: Box<dyn Reader>,
    sent: u64,
    results: u64,
    changelog_records: u64,
    latest: VecDeque<ChangelogRecord>,
}

impl LabLog {
    pub fn create() -> Result<LabLog> {
        let options = Options {
            keeps_changelogs: true,
            keeps_input: false,
            is_lasting: false,
            is_fed: false,
        };
        let log = EmbeddedLog::open(std::sync::Arc::new(MemoryStore::default()), options)?;
        for (name, role) in [(PAYMENTS, TopicRole::Source), (TOTALS, TopicRole::Sink)] {
            log.create(&Topic { name: name.into(), role, partitions: PARTITIONS })?;
        }
        Ok(LabLog {
            reader: log.reader()?,
            log,
            sent: 0,
            results: 0,
            changelog_records: 0,
            latest: VecDeque::new(),
        })
    }

    /// Once the first node has created the changelogs.
    pub fn watch(&mut self, plan: &PhysicalPlan) -> Result<()> {
        for id in plan.topic_ids() {
            let inbox = match plan.topic(id).role {
                TopicRole::Sink => 0,
                TopicRole::Changelog => 1,
                _ => continue,
            };
            let to_fetch = |index| Fetch {
                partition: Partition::new(&plan.topic(id).name, index),
                offset: None,
                epoch: None,
                inbox,
                topic: id,
            };
            self.reader.assign(&(0..PARTITIONS).map(to_fetch).collect::<Vec<_>>())?;
        }
        Ok(())
    }

    pub fn pay(&mut self, user: &str, amount: u32) -> Result<()> {
        let (key, value) =
            (user.as_bytes(), serde_json::json!({ "user": user, "amount": amount }).to_string());
        let (partition, time) = (Some(partition_of(key, PARTITIONS)), crate::clock::now());
        self.log.feed(
            PAYMENTS,
            &Record {
                partition,
                time,
                key: Some(key),
                value: Some(value.as_bytes()),
                ..Record::default()
            },
        )?;
        self.sent += 1;
        Ok(())
    }

    /// Payments whose results have yet to be committed.
    pub fn waiting(&self) -> u64 {
        self.sent.saturating_sub(self.results)
    }

    /// Returns whether anything new has been committed.
    pub fn read_on(&mut self) -> Result<bool> {
        let mut inboxes: [Records; 2] = Default::default();
        while self.reader.fill(&mut inboxes, Duration::ZERO)? > 0 {}
        self.results += inboxes[0].len() as u64;
        for record in inboxes[1].iter() {
            let value = record.value.unwrap_or_default();
            let Some((user, state_version)) =
                stored::accumulator_of(record.key.unwrap_or_default(), value)
            else {
                continue;
            };
            self.changelog_records += 1;
            self.latest.truncate(LATEST_MAX - 1);
            self.latest.push_front(ChangelogRecord {
                partition: record.partition.unwrap_or(0),
                offset: record.offset,
                user: String::from_utf8_lossy(user).into_owned(),
                state_version,
            });
        }
        let mut read = self.reader.positions()?;
        read.retain(|partition, _| partition.topic == TOTALS);
        self.log.purge(&read)?;
        Ok(inboxes.iter().any(|inbox| !inbox.is_empty()))
    }

    pub fn view(&self) -> Topics {
        Topics {
            sent: self.sent,
            results: self.results,
            changelog_records: self.changelog_records,
            changelog_latest: self.latest.iter().cloned().collect(),
        }
    }
}
