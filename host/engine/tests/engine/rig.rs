//! Drives one task as its contract says.

use std::path::Path;
use std::sync::Arc;
use wasmill_engine::*;
use wasmill_pipeline::{LogicSource, Partitioning, PhysicalPlan, Pipeline, TopicRole};
use wasmill_state::{MemoryStore, Store, WriteBatch};

const WALL: i64 = 1 << 40;

pub struct Rig {
    topology: Arc<Topology>,
    stores: Vec<Arc<MemoryStore>>,
    running: Vec<Running>,
}

impl Rig {
    /// The sources are `a` and `b`, of these kinds. The step is `s`.
    pub fn new([a, b]: [&str; 2], step: &str) -> Rig {
        let text = format!(
            "name = 'job'\n[source.a]\nkind = '{a}'\n[source.b]\nkind = '{b}'\n[step.s]\n{step}\n[sink.out]\ninput = 's'"
        );
        let mut pipeline = Pipeline::parse(&text, Path::new(""), &|_| None).unwrap();
        pipeline.input_order = wasmill_pipeline::InputOrder::ByTime;
        let step = &pipeline.steps[0];
        let LogicSource::Builtin(name) = &step.logic else { panic!("only built-ins run here") };
        let running =
            vec![Running::new(1, &*builtin::load(name, step, step.config.json()).unwrap(), false)];
        let plan = PhysicalPlan::new(&pipeline, Partitioning::Single);
        let stores = plan.stores.iter().map(|_| Arc::default()).collect();
        Rig {
            topology: Arc::new(Topology::without_broker(pipeline, plan, 1 << 20)),
            stores,
            running,
        }
    }

    /// Each line is `time source:key value`. It commits and opens the task afresh after every `batch_rows`
    /// of them. Returns each result as `key=value`, and each dead letter as `key!`.
    pub fn run(&mut self, lines: &[impl AsRef<str>], batch_rows: usize) -> Vec<String> {
        let (plan, mut records) = (&self.topology.plan, Records::default());
        for (line, offset) in lines.iter().zip(0..) {
            let parts: Vec<_> = line.as_ref().splitn(4, [' ', ':']).collect();
            records.push(Record {
                topic: plan.source_topics[usize::from(parts[1] == "b")],
                offset,
                time: parts[0].parse().unwrap(),
                key: Some(parts[2].as_bytes()),
                value: Some(parts[3].as_bytes()).filter(|&value| value != b"-"),
                ..Record::default()
            });
        }
        let (stage, mut next, mut output) = (plan.locate(0).unwrap().0, 0, Vec::new());
        while next < records.len() {
            let store = |(StoreRef::Store(it) | StoreRef::Global(it))| self.stores[it].clone() as _;
            let mut task = Task::open(self.topology.clone(), stage, 0, store).unwrap();
            let end = records.len().min(next + batch_rows);
            while next < end || task.is_behind() {
                next = task.process(&records, next..end, &mut self.running, WALL).unwrap();
                assert_eq!(task.paused(), None);
            }
            let prepared = task.prepare_commit(&mut self.running, WALL).unwrap();
            let text = |bytes: Option<&[u8]>| {
                String::from_utf8_lossy(bytes.unwrap_or(b"-")).replace('"', "")
            };
            output.extend(task.outbox().iter().map(|record| match plan.topic(record.topic).role {
                TopicRole::DeadLetters => format!("{}!", text(record.key)),
                _ => format!("{}={}", text(record.key), text(record.value)),
            }));
            task.outbox().clear();
            for (store, state) in task.states() {
                let mut batch = WriteBatch::default();
                state.changes().for_each(|change| batch.apply(&[], change));
                self.stores[store].write(&batch).unwrap();
            }
            task.mark_committed(Some(prepared));
        }
        output
    }

    /// What a query finds, as `key@window=value`.
    pub fn rows(&mut self) -> Vec<String> {
        self.search(Selection::first(100), Search::THOROUGH).0
    }

    /// As [`rows`](Self::rows), page after page. Also returns how many pages those were.
    pub fn search(&mut self, mut selection: Selection, search: Search) -> (Vec<String>, usize) {
        let Topology { pipeline, plan, .. } = &*self.topology;
        let store = plan.locate(0).unwrap().1.store.unwrap();
        let (schema, mut found, mut pages) = (schema_of(pipeline, plan, store), Vec::new(), 0);
        while pages == 0 || selection.after.is_some() {
            let (store, running) = (&*self.stores[store], &mut self.running[0]);
            let page = look_up(&schema, store, (&selection, search), running).unwrap();
            let last = page.rows.get(selection.limit - 1).map(|row| row.position.clone());
            (selection.after, pages) = (last.or(page.stopped_at), pages + 1);
            found.extend(page.rows.iter().map(|row| {
                let window = row.window.map(|it| format!("@{}", it.start)).unwrap_or_default();
                format!("{}{window}={}", row.key.escape_ascii(), row.value.escape_ascii())
            }));
        }
        (found, pages)
    }
}
