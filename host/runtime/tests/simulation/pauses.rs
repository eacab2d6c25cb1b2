//! A task that pauses at a commit, and a deploy that mends it at any moment around that.

use crate::placement::{read, settle};
use crate::world::World;
use std::sync::atomic::Ordering::Relaxed;
use wasmill_engine::Record;
use wasmill_runtime::{Code, Manner};

#[test]
fn no_record_is_lost_when_a_task_resumes_as_soon_as_it_has_paused() {
    let pipeline = "name = 'sim'\n[source.in]\n\
        [step.s]\nop = 'aggregate'\ninput = 'in'\nbuiltin = 'count'\nemit = 'commit'\nkind = 'stream'\n\
        [step.t]\nop = 'aggregate'\ninput = 's'\nplugin = 'counter'\n[sink.out]\ninput = 's'";
    let step = |world: &World| {
        // A commit is due after the first batch.
        world.clock.millis.fetch_add(100, Relaxed);
        world.step_every_thread();
    };
    for delay in 0..8 {
        let world = World::new(0, 1, 1, &[pipeline.into()]);
        world.start(0, 0, 1);
        settle(&world);
        let job = world.process(0).unwrap().job().clone();
        for number in 0..30 {
            if number == delay {
                let code = Code::Component { name: "counter".into(), bytes: vec![2] };
                job.deploys().deploy(1, Some(code), None, Manner::Live).unwrap();
            }
            let record = Record { key: Some(b"poison"), value: Some(b"1"), ..Record::default() };
            for _ in (0..100).filter(|_| number == 4) {
                world.log.feed("in", &record).unwrap();
            }
            step(&world);
        }
        let mut last = Vec::new();
        read(&world, "out", 0, |record| last = record.value.unwrap().to_vec());
        assert_eq!(String::from_utf8_lossy(&last), "100", "with a delay of {delay}");
    }
}
