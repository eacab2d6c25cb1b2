//! Two hosts start a new job at once, from files that give a step different `partitions`.

use crate::world::World;
use wasmill_runtime::{ErrorKind, Job, TopicValidation};

#[test]
fn the_host_that_declares_its_topics_second_starts_again_with_those_of_the_first() {
    let file = |partitions| {
        format!(
            "name = 'sim'\n[source.in]\n[step.s]\nop = 'aggregate'\ninput = 'in'\nbuiltin = 'count'\n\
             partitions = {partitions}\n[sink.out]\ninput = 's'"
        )
    };
    let world = World::new(0, 2, 4, &[file(2), file(3)]);
    let validate = |host: usize| {
        let (parts, _) = world.parts(&world.machines[host].lock(), host);
        (TopicValidation::of_host(&*world.files[host], &parts.log, &parts.clock).unwrap(), parts)
    };
    let open = |(validation, parts)| Job::open(validation, parts);
    let [first, second] = [0, 1].map(validate);
    let first = open(first).unwrap();
    assert_eq!(open(second).err().map(|error| error.kind), Some(ErrorKind::Restart));
    let second = open(validate(1)).unwrap();
    assert!(second.topology.plan.runs_like(&first.topology.plan));
}
