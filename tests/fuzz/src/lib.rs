//! What the targets share: a pipeline with every sort of state, and a way to run it on one task.

use std::path::Path;
use std::sync::Arc;
use wasmill_engine::*;
use wasmill_pipeline::{Partitioning, PhysicalPlan, Pipeline, Step, TopicId};
use wasmill_runtime::MemoryStore;

const STEPS: [&str; 9] = [
    "op = 'aggregate'\ninput = 'a'\nttl = '1s'\nemit = 'commit'",
    "op = 'aggregate'\ninput = 'a'\nwindow = { type = 'sliding', size = '5ms', grace = '0s' }\nemit = 'close'",
    "op = 'aggregate'\ninput = 'a'\nwindow = { type = 'session', gap = '5ms', grace = '0s' }\ngroup_by = ''",
    "op = 'aggregate'\ninput = 't'\ngroup_by = ''",
    "op = 'join'\nleft = 'a'\nright = 'a'\ntype = 'outer'\nwindow = { within = '5ms', grace = '0s' }",
    "op = 'join'\nleft = 'a'\nright = 't'\ngrace = '2ms'",
    "op = 'join'\nleft = 't'\nright = 't'\non = ''",
    "op = 'transform'\ninput = 'a'\noutputs = ['b']\nrekeys = true",
    "op = 'process'\ninput = 'a'",
];

pub fn pipeline(choice: u8) -> Pipeline {
    let step = STEPS[usize::from(choice) % STEPS.len()];
    let text = format!(
        "name = 'f'\n[source.a]\n[source.t]\nkind = 'table'\nhistory = '5ms'\n\
         [step.s]\n{step}\nbuiltin = 'any'\non_error = 'dead-letter'\n[sink.out]\ninput = 's'"
    );
    Pipeline::parse(&text, Path::new(""), &|_| None).unwrap()
}

pub fn builtin_for(step: &Step) -> Option<Arc<dyn Program>> {
    ["count", "pair", "pass"]
        .into_iter()
        .find_map(|name| builtin::load(name, step, &serde_json::json!({})).ok())
}

/// Runs each stage on `store`, with a few sound records in each source and `extra` in every topic. Errors are fine.
pub fn run(pipeline: Pipeline, program: &dyn Program, store: Arc<MemoryStore>, extra: &[&[u8]]) {
    let plan = PhysicalPlan::new(&pipeline, Partitioning::Counts(&|_| 1));
    let topology = Arc::new(Topology::without_broker(pipeline, plan, 1 << 20));
    let running = &mut [Running::new(1, program, false)];
    let results = topology.plan.locate(0).and_then(|(_, node)| node.store).unwrap();
    let schema = wasmill_engine::schema_of(&topology.pipeline, &topology.plan, results);
    let _ = look_up(&schema, &*store, (&Selection::first(8), Search::THOROUGH), &mut running[0]);
    for stage in 0..topology.plan.stages.len() {
        let mut records = Records::default();
        for topic in topology.plan.inputs_of(stage, 0) {
            add_records(&mut records, topic, topology.plan.source_topics.contains(&topic), extra);
        }
        let _ = Task::open(topology.clone(), stage, 0, |_| store.clone()).and_then(|mut task| {
            let mut next = 0;
            for _ in 0..4 {
                next = task.process(&records, next..records.len(), running, 100)?;
            }
            for &headers in extra {
                let letter = Letter::read(Record {
                    key: Some(b"k"),
                    value: Some(b"1"),
                    headers,
                    ..Record::default()
                });
                letter.map(|letter| task.replay(&letter, running, 100)).transpose()?;
            }
            task.finish(0, running, 100)?;
            task.prepare_commit(running, 100)
        });
    }
}

fn add_records(records: &mut Records, topic: TopicId, is_source: bool, extra: &[&[u8]]) {
    let record = |time, value| Record {
        topic,
        time,
        key: Some(b"k"),
        value: Some(value),
        ..Record::default()
    };
    [3, 1, 20].into_iter().filter(|_| is_source).for_each(|time| records.push(record(time, b"1")));
    extra
        .iter()
        .filter(|_| !is_source)
        .for_each(|value| pack::open(record(0, value), |row| records.push(row)));
}
