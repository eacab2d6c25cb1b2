//! What a reader of a repartition topic believes of a sender that has moved.

use std::path::Path;
use std::sync::Arc;
use wasmill_engine::*;
use wasmill_pipeline::{Partitioning, PhysicalPlan, Pipeline};
use wasmill_state::MemoryStore;

const PIPELINE: &str = "name = 'job'\n[source.in]\n[step.s]\nop = 'aggregate'\ninput = 'in'\nbuiltin = 'count'\n\
    group_by = '/k'\nwindow = { type = 'tumbling', size = '1m' }\n[sink.out]\ninput = 's'";
const WALL: i64 = 1 << 40;

#[test]
fn only_its_present_owner_can_say_that_a_sender_is_quiet() {
    let pipeline = Pipeline::parse(PIPELINE, Path::new(""), &|_| None).unwrap();
    let plan = PhysicalPlan::new(&pipeline, Partitioning::Counts(&|_| 2));
    let step = &pipeline.steps[0];
    let running =
        &mut [Running::new(1, &*builtin::load("count", step, step.config.json()).unwrap(), false)];
    let (input, repartition) = (plan.source_topics[0], plan.inputs_of(1, 0).next().unwrap());
    let topology = Arc::new(Topology::without_broker(pipeline, plan, 1 << 20));
    let open = |stage, partition, generation| {
        let store = |_| Arc::<MemoryStore>::default() as _;
        let mut task = Task::open(topology.clone(), stage, partition, store).unwrap();
        task.enter_generation(generation, |_, _| false);
        task
    };
    // Both senders fall quiet in this generation. Returns whether the reader then takes them to be.
    let mut hears = |reader: &mut Task, generation| {
        for partition in 0..2 {
            let mut sender = open(0, partition, generation);
            sender.rest(input, 60_000, WALL);
            sender.keep_time(running, WALL).unwrap();
            sender.announce_time(WALL);
            reader.process(sender.outbox(), 0..1, running, WALL).unwrap();
        }
        reader.input_clock(repartition).unwrap().0.quiet
    };

    let mut reader = open(1, 0, 1);
    assert!(hears(&mut reader, 1));
    reader.enter_generation(2, |_, partition| partition == 1);
    assert!(!hears(&mut reader, 1), "a marker of the old owner was still on its way");
    assert!(hears(&mut reader, 2));

    // The new owner may be heard before the reader learns of the move.
    assert!(hears(&mut reader, 3));
    reader.enter_generation(3, |_, _| true);
    assert!(reader.input_clock(repartition).unwrap().0.quiet);
}
