//! The embedded log, against what the `Log` trait promises.

#![allow(clippy::unwrap_used)]

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use wasmill_embedded::{EmbeddedLog, Options};
use wasmill_engine::{Record, Records, Topology};
use wasmill_pipeline::TopicRole::{self, Changelog, Repartition, Sink};
use wasmill_pipeline::{Partitioning, PhysicalPlan, Pipeline};
use wasmill_runtime::log::*;
use wasmill_runtime::{ErrorKind, MemoryStore};

const PIPELINE: &str = "name = 'job'\n[source.in]\nrepartition = true\n\
    [step.s]\nop = 'aggregate'\ninput = 'in'\nbuiltin = 'count'\n[sink.out]\ninput = 's'";
const NOTHING: [&str; 0] = [];

struct Rig {
    log: EmbeddedLog,
    topology: Arc<Topology>,
}

impl Rig {
    fn open(store: Arc<MemoryStore>) -> Rig {
        let pipeline = Pipeline::parse(PIPELINE, Path::new(""), &|_| None).unwrap();
        let plan = PhysicalPlan::new(&pipeline, Partitioning::Counts(&|_| 2));
        let options =
            Options { keeps_changelogs: true, keeps_input: false, is_lasting: true, is_fed: false };
        let log = EmbeddedLog::open(store, options).unwrap();
        plan.topics.iter().for_each(|topic| log.create(topic).unwrap());
        Rig { log, topology: Arc::new(Topology::without_broker(pipeline, plan, 1000)) }
    }

    fn writer(&self, id: &str) -> Box<dyn Writer> {
        self.log.writer(id, &self.topology).unwrap()
    }

    /// One record, from `key=value`, for partition 0 of the topic with this role.
    fn record(&self, role: TopicRole, pair: &str) -> Records {
        let (plan, mut records) = (&self.topology.plan, Records::default());
        let topic = plan.topic_ids().find(|&id| plan.topic(id).role == role).unwrap();
        let (key, value) = pair.split_once('=').unwrap();
        let (key, value) = (Some(key.as_bytes()), Some(value.as_bytes()));
        records.push(Record { topic, partition: Some(0), key, value, ..Record::default() });
        records
    }

    fn read(&self, role: TopicRole) -> Vec<String> {
        let topic = self.topology.plan.topics.iter().find(|it| it.role == role).unwrap();
        let partition = Partition::new(&topic.name, 0);
        let fetch =
            Fetch { partition, offset: None, epoch: None, inbox: 0, topic: Default::default() };
        let (mut reader, mut inbox) = (self.log.reader().unwrap(), [Records::default()]);
        reader.assign(&[fetch]).unwrap();
        while reader.fill(&mut inbox, Duration::ZERO).unwrap() > 0 {}
        let text = |bytes: Option<&[u8]>| bytes.unwrap().escape_ascii().to_string();
        inbox[0].iter().map(|it| format!("{}={}", text(it.key), text(it.value))).collect()
    }

    fn join(&self, host: &str) -> Box<dyn Membership> {
        self.log.join(&self.topology, host).unwrap()
    }

    /// The group's offset in the source.
    fn offset(&self) -> Result<Option<i64>, ErrorKind> {
        let offsets = self.log.group_offsets("job", Some(&[Partition::new("in", 0)]));
        offsets.map(|all| all.first().map(|it| it.offset)).map_err(|error| error.kind)
    }
}

fn poll(member: &mut dyn Membership) -> Option<GroupEvent> {
    member.poll(Duration::ZERO).unwrap()
}

#[track_caller]
fn assigned(member: &mut dyn Membership) -> Generation {
    let Some(GroupEvent::Assigned(generation)) = poll(member) else { panic!("not assigned") };
    generation
}

fn send_offset(writer: &mut dyn Writer, offset: i64, generation: &Generation) -> Fence {
    let offsets = [(Partition::new("in", 0), Position { offset, epoch: None })].into();
    writer.send_offsets(&offsets, &Notes::new(), generation).unwrap()
}

#[test]
fn an_open_transaction_holds_back_its_own_records_and_all_after_them() {
    let rig = Rig::open(Arc::default());
    let (mut slow, mut quick) = (rig.writer("slow"), rig.writer("quick"));
    slow.send(&rig.record(Sink, "a=1")).unwrap();
    quick.send(&rig.record(Sink, "b=2")).unwrap();
    quick.commit().unwrap();
    assert_eq!(rig.read(Sink), NOTHING);
    slow.commit().unwrap();
    assert_eq!(rig.read(Sink), ["a=1", "b=2"]);
}

#[test]
fn a_transaction_that_is_dropped_fenced_or_timed_out_leaves_nothing() {
    let endings: [fn(&Rig, &mut Option<_>); 4] = [
        |_, writer| *writer = None,
        |rig, _| drop(rig.writer("old")),
        |rig, _| rig.log.fence(&["old".into()]).unwrap(),
        |rig, _| rig.log.time_out_transactions(),
    ];
    for end in endings {
        let rig = Rig::open(Arc::default());
        let (mut member, mut old) = (rig.join("host"), rig.writer("old"));
        old.send(&rig.record(Sink, "a=1")).unwrap();
        old.send(&rig.record(Changelog, "a=1")).unwrap();
        assert_eq!(send_offset(&mut *old, 5, &assigned(&mut *member)), Fence::Held);
        let mut old = Some(old);
        end(&rig, &mut old);
        if let Some(old) = &mut old {
            assert_eq!(old.commit().unwrap_err().kind, ErrorKind::Restart);
        }
        let mut new = rig.writer("new");
        new.send(&rig.record(Sink, "b=2")).unwrap();
        new.commit().unwrap();
        assert_eq!(rig.read(Sink), ["b=2"]);
        assert_eq!(rig.read(Changelog), NOTHING);
        assert_eq!(rig.offset(), Ok(None));
    }
}

#[test]
fn pending_offsets_hold_up_whoever_would_start_from_them() {
    let rig = Rig::open(Arc::default());
    let (mut member, mut writer) = (rig.join("host"), rig.writer("w"));
    assert_eq!(send_offset(&mut *writer, 5, &assigned(&mut *member)), Fence::Held);
    assert_eq!(rig.offset(), Err(ErrorKind::Retry));
    writer.commit().unwrap();
    assert_eq!(rig.offset(), Ok(Some(5)));
}

#[test]
fn a_generation_may_commit_until_its_members_let_go_and_not_after() {
    let rig = Rig::open(Arc::default());
    let (mut first, mut writer) = (rig.join("first"), rig.writer("w"));
    let old = assigned(&mut *first);
    let mut second = rig.join("second");
    assert!(poll(&mut *second).is_none());
    assert!(matches!(poll(&mut *first), Some(GroupEvent::Revoked)));
    assert_eq!(send_offset(&mut *writer, 1, &old), Fence::Held);
    writer.commit().unwrap();
    first.acknowledge().unwrap();
    let (new, other) = (assigned(&mut *first), assigned(&mut *second));
    assert_eq!([new.number, other.number], [old.number + 1; 2]);
    assert_ne!(new.is_assignor, other.is_assignor);

    writer.send(&rig.record(Sink, "stale=1")).unwrap();
    assert_eq!(send_offset(&mut *writer, 2, &old), Fence::Superseded);
    writer.send(&rig.record(Sink, "fresh=1")).unwrap();
    assert_eq!(send_offset(&mut *writer, 3, &new), Fence::Held);
    writer.commit().unwrap();
    assert_eq!(rig.read(Sink), ["fresh=1"]);

    rig.log.expel("first");
    assert_eq!(send_offset(&mut *writer, 4, &new), Fence::Superseded);
    assert!(matches!(poll(&mut *first), Some(GroupEvent::Lost)));
    assert_eq!(rig.offset(), Ok(Some(3)));
}

#[test]
fn a_log_on_the_same_store_takes_up_what_was_committed() {
    let store = Arc::new(MemoryStore::default());
    let rig = Rig::open(store.clone());
    let (mut member, mut writer) = (rig.join("host"), rig.writer("w"));
    let generation = assigned(&mut *member);
    for (pair, offset) in [("a=1", 1), ("b=1", 2), ("a=2", 3), ("open=1", 4)] {
        rig.log.feed("in", &Record::default()).unwrap();
        writer.send(&rig.record(Changelog, pair)).unwrap();
        writer.send(&rig.record(Repartition, pair)).unwrap();
        assert_eq!(send_offset(&mut *writer, offset, &generation), Fence::Held);
        if offset < 4 {
            writer.commit().unwrap();
        }
    }
    let rig = Rig::open(store);
    assert_eq!(rig.read(Changelog), ["b=1", "a=2"]);
    assert_eq!(rig.read(Repartition), ["a=1", "b=1", "a=2"]);
    assert_eq!(rig.offset(), Ok(Some(3)));
    assert_eq!(rig.log.feed("in", &Record::default()).unwrap(), 3);
    assert!(assigned(&mut *rig.join("host")).number > generation.number);
}
