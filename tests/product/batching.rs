//! Output and state do not depend on where batches and commits fall, nor on whether the logic is a
//! plugin or its built-in twin.

use crate::support::Job;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use std::collections::BTreeMap;
use std::sync::Arc;
use wasmill_engine::*;
use wasmill_pipeline::{Layout, LogicSource, Partitioning, Pipeline};
use wasmill_runtime::{Store, WriteBatch};
use wasmill_sandbox::Sandbox;
use wasmill_store::RocksStore;

struct Rig {
    blueprint: Arc<Blueprint>,
    programs: Vec<Arc<dyn Program>>,
    store: Arc<RocksStore>,
    _job: Job,
}

/// One of the layout's stores, under a prefix of one byte.
struct Shelf(Arc<RocksStore>, u8);

impl Committed for Shelf {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        self.0.get(&[&[self.1], key].concat())
    }

    fn scan(&self, start: &[u8], end: &[u8], limit: usize) -> Result<Entries, StoreError> {
        let entries =
            self.0.scan(&[&[self.1], start].concat(), &[&[self.1], end].concat(), limit)?;
        Ok(entries.into_iter().map(|(key, value)| (key[1..].to_vec(), value)).collect())
    }
}

#[derive(Debug, PartialEq)]
struct Outcome {
    /// Topic, key, value and time.
    output: Vec<(String, String, String, i64)>,
    state: Entries,
    paused_at: Option<i64>,
}

/// Source, key and value.
type Input = (usize, Option<String>, Option<String>);

impl Rig {
    fn new(body: &str) -> Rig {
        let job = Job::new(body);
        let path = job.path("pipeline.toml");
        let pipeline =
            Pipeline::parse(&std::fs::read_to_string(&path).unwrap(), &path, &|_| None).unwrap();
        let sandbox = Sandbox::new().unwrap();
        let programs = (pipeline.steps.iter())
            .map(|step| match &step.logic {
                LogicSource::Builtin(name) => builtin::load(name, step, &step.config).unwrap(),
                LogicSource::Plugin(path) => {
                    sandbox.load(&std::fs::read(path).unwrap(), step, &step.config).unwrap()
                }
            })
            .collect();
        let layout = Layout::new(&pipeline, Partitioning::Single);
        let limits = TopicLimits {
            record_bytes_max: 1000,
            millis_ahead_max: i64::MAX,
            millis_behind_max: i64::MAX,
            compacted: false,
        };
        let blueprint =
            Arc::new(Blueprint { limits: vec![limits; layout.topics.len()], pipeline, layout });
        let store = Arc::new(RocksStore::open(&job.path("state"), 16 << 20).unwrap());
        Rig { blueprint, programs, store, _job: job }
    }

    /// Commits after every `commit_every` batches, and then evicts or starts afresh.
    fn run(&self, input: &[Input], batch_rows: usize, commit_every: usize) -> Outcome {
        let stored = || self.store.scan(&[], &[u8::MAX], usize::MAX).unwrap();
        let mut wipe = WriteBatch::default();
        stored().iter().for_each(|(key, _)| wipe.set(&[key], None));
        self.store.write(&wipe).unwrap();
        let mut records = Records::default();
        for ((source, key, value), offset) in input.iter().zip(0..) {
            let (key, value) =
                (key.as_deref().map(str::as_bytes), value.as_deref().map(str::as_bytes));
            let topic = self.blueprint.layout.source_topics[*source];
            records.push(Record {
                topic,
                offset,
                time: offset * 7 % 50,
                key,
                value,
                ..Record::default()
            });
        }
        let mut running: Vec<_> =
            self.programs.iter().map(|program| Running::new(1, &**program)).collect();
        let open = || {
            Task::open(self.blueprint.clone(), 0, 0, |store| {
                Arc::new(Shelf(self.store.clone(), store as u8))
            })
            .unwrap()
        };
        let (mut task, mut output, mut next, mut batches) = (open(), Vec::new(), 0, 0);
        while next < records.len() && task.paused().is_none() {
            next = task
                .process(&records, next..records.len().min(next + batch_rows), &mut running, 0)
                .unwrap();
            batches += 1;
            let is_last = next == records.len() || task.paused().is_some();
            if is_last || batches % commit_every == 0 {
                self.commit(&mut task, &mut running, &mut output);
                match batches % 3 {
                    0 if !is_last => task = open(),
                    _ => task.evict(),
                }
            }
        }
        let paused_at = task.paused().map(|fault| fault.origin.as_ref().unwrap().offset);
        Outcome { output, state: stored(), paused_at }
    }

    fn commit(
        &self,
        task: &mut Task,
        running: &mut [Running],
        output: &mut Vec<(String, String, String, i64)>,
    ) {
        task.prepare_commit(running, 0).unwrap();
        let text = |bytes: Option<&[u8]>| {
            bytes.map_or("null".into(), |bytes| String::from_utf8_lossy(bytes).into_owned())
        };
        for record in task.outbox().iter() {
            let topic = self
                .blueprint
                .layout
                .topic(record.topic)
                .name
                .rsplit('-')
                .next()
                .unwrap()
                .to_owned();
            output.push((topic, text(record.key), text(record.value), record.time));
        }
        task.outbox().clear();
        let mut batch = WriteBatch::default();
        for (store, state) in task.states() {
            state.changes().for_each(|(key, value)| batch.set(&[&[store as u8], key], value));
        }
        self.store.write(&batch).unwrap();
        task.mark_committed();
    }
}

fn check(cases: u32, value: impl Strategy<Value = String>, holds: impl Fn(&[Input], usize)) {
    let key = prop::option::weighted(
        0.95,
        prop::sample::select(&["", "a", "aa", "b"]).prop_map(str::to_owned),
    );
    let input = prop::collection::vec((0..2usize, key, prop::option::weighted(0.95, value)), 0..60);
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(2),
        failure_persistence: None,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&(input, 1..6usize), |(input, commit_every)| {
        holds(&input, commit_every);
        Ok(())
    });
    outcome.unwrap();
}

fn twin(filter: &str, sum: &str) -> Rig {
    Rig::new(&format!(
        "[source.left]\non_error = 'skip'\n[source.right]\non_error = 'dead-letter'\n\
         [step.large]\nop = 'transform'\ninput = 'left'\n{filter}\nconfig = {{ field = '/amount', at_least = 0 }}\non_error = 'skip'\n\
         [step.totals]\nop = 'aggregate'\ninput = ['right', 'large']\n{sum}\nconfig.field = '/amount'\non_error = 'dead-letter'\n\
         [sink.totals]\ninput = 'totals'\n[sink.large]\ninput = 'large'"
    ))
}

fn payment() -> impl Strategy<Value = String> {
    let amount = prop_oneof![
        4 => (-50..1000i64).prop_map(|n| n.to_string()),
        1 => any::<i64>().prop_map(|n| n.to_string()),
        4 => (-1e3..1e6f64).prop_map(|n| format!("{n:?}")),
        1 => Just("null".to_owned()),
    ];
    prop_oneof![20 => amount.prop_map(|amount| format!("{{\"amount\":{amount}}}")), 1 => Just("{oops".to_owned())]
}

/// The totals that the pipeline of [`twin`] should emit, worked out the plain way.
fn model(input: &[Input]) -> Vec<(String, f64)> {
    let mut totals: BTreeMap<&str, Result<i128, f64>> = BTreeMap::new();
    let float = |number: Result<i128, f64>| number.map_or_else(|float| float, |whole| whole as f64);
    let total_after = |(source, key, value): &Input| {
        let value: serde_json::Value = serde_json::from_str(value.as_ref()?).ok()?;
        let amount = value["amount"].as_i64().map(i128::from).ok_or(value["amount"].as_f64()?);
        let key = ["", "a", "aa", "b"].into_iter().find(|known| Some(*known) == key.as_deref())?;
        let total =
            (*source == 1 || float(amount) >= 0.0).then(|| totals.entry(key).or_insert(Ok(0)))?;
        *total = match (*total, amount) {
            (Ok(a), Ok(b)) => Ok(a + b),
            (a, b) => Err(float(a) + float(b)),
        };
        Some((key.to_owned(), float(*total)))
    };
    input.iter().filter_map(total_after).collect()
}

#[test]
fn a_plugin_and_its_built_in_twin_agree_at_every_batch_size() {
    let rigs = [
        twin("builtin = 'filter'", "builtin = 'sum'"),
        twin("plugin = \"@threshold\"", "plugin = \"@total\""),
    ];
    check(24, payment(), |input, commit_every| {
        let expected = rigs[0].run(input, 1, 1);
        let totals = expected.output.iter().filter(|(topic, ..)| topic == "totals");
        let totals: Vec<_> =
            totals.map(|(_, key, value, _)| (key.clone(), value.parse().unwrap())).collect();
        assert_eq!(totals, model(input));
        for batch_rows in 1..=input.len() {
            for rig in &rigs {
                assert_eq!(
                    rig.run(input, batch_rows, commit_every),
                    expected,
                    "in batches of {batch_rows}"
                );
            }
        }
    });
}

#[test]
fn state_and_failures_are_the_same_at_every_batch_size() {
    for (on_error, failure_weight) in [("dead-letter", 4), ("pause", 1)] {
        let rig = Rig::new(&format!(
            "[source.left]\n[source.right]\n\
             [step.counts]\nop = 'aggregate'\ninput = 'left'\nbuiltin = 'count'\n\
             [step.tally]\nop = 'aggregate'\ninput = ['left', 'right']\nplugin = \"@tally\"\non_error = '{on_error}'\n\
             [sink.out]\ninput = ['tally', 'counts']"
        ));
        let order = prop_oneof![
            12 => "(put|delete) [xyz]",
            12 => "ok|list",
            failure_weight => "panic|fail|stuff 2000",
        ];
        check(12, order.prop_map(|order| format!("\"{order}\"")), |input, commit_every| {
            let expected = rig.run(input, 1, 1);
            for batch_rows in 2..=input.len() {
                assert_eq!(
                    rig.run(input, batch_rows, commit_every),
                    expected,
                    "in batches of {batch_rows}"
                );
            }
        });
    }
}
