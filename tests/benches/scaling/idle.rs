//! What a host costs while nothing comes.

use crate::support::{FOR_EVER, Job, broker};
use std::thread::sleep;
use std::time::Duration;

/// For every partition to become quiet.
const SETTLING: Duration = Duration::from_secs(15);
const MEASURED: Duration = Duration::from_secs(10);

/// Of a windowed count on Kafka, after a few records.
pub fn share_of_a_core(partitions: i32) -> f64 {
    let job = Job::new(
        "threads = 1\n[source.in]\ntopic = 'NAME-in'\n[step.s]\nop = 'aggregate'\ninput = 'in'\nbuiltin = 'count'\n\
         window = { type = 'tumbling', size = '1m' }\n[sink.out]\ninput = 's'\ntopic = 'NAME-out'",
    );
    broker().create(&job.topic("in"), partitions, FOR_EVER);
    broker().create(&job.topic("out"), 1, FOR_EVER);
    broker().produce(&job.topic("in"), (0..1000).map(|key| (key.to_string(), "1")));
    let mut host = job.start();
    host.await_caught_up();
    sleep(SETTLING);
    let before = host.cpu_seconds();
    sleep(MEASURED);
    let share = (host.cpu_seconds() - before) / MEASURED.as_secs_f64();
    host.stop();
    ["in", "out", "s-changelog"].iter().for_each(|it| broker().delete(&job.topic(it)));
    share
}
