//! What a savepoint costs a job that works flat out, and how long a start from it takes.

use crate::contender::{Contender, Engine};
use crate::support::{Api, Host, broker};
use crate::{KEYS, median};
use std::thread::sleep;
use std::time::{Duration, Instant};

const PLAIN_TIME: Duration = Duration::from_secs(6);
const PASSES: usize = 5;

/// Returns the share of its throughput that the job keeps, and the savepoint's seconds.
pub fn take(contender: &mut Contender, host: &mut Option<Host>) -> (f64, f64) {
    host.take().unwrap().stop();
    for _ in 0..PASSES {
        broker().produce(&contender.job.topic("in"), (0..KEYS).map(crate::contender::record));
    }
    let host = host.insert(Host::spawn(&mut contender.command("first")));
    host.await_ready();
    let api = Api::of(host);
    let read = || api.get("/v1/status").json()["records"]["read"].as_f64().unwrap();
    let rate_during = |event: &mut dyn FnMut()| {
        let (before, began) = (read(), Instant::now());
        event();
        let seconds = began.elapsed().as_secs_f64();
        ((read() - before) / seconds, seconds)
    };
    // Its cache fills first.
    sleep(PLAIN_TIME * 2);
    let folder = contender.job.path("saved");
    let (before, _) = rate_during(&mut || sleep(PLAIN_TIME));
    let (during, seconds) =
        rate_during(&mut || drop(host.call(&["savepoint", folder.to_str().unwrap()]).succeeds()));
    let (after, _) = rate_during(&mut || sleep(PLAIN_TIME));
    assert!(read() < (PASSES * KEYS) as f64, "the backlog has run out; raise PASSES");
    println!("records a second before, during and after: {before:.0}, {during:.0}, {after:.0}");
    (during / ((before + after) / 2.0), seconds)
}

/// Of another job, whose input is empty.
pub fn seconds_to_start(saved: &Contender) -> f64 {
    median(|| {
        let (mut next, mut host) = (Contender::new(Engine::Wasmill), None);
        next.probes = saved.probes;
        let mut command = next.command("first");
        command.args(["--start", "earliest", "--from-savepoint"]).arg(saved.job.path("saved"));
        next.seconds_to_output(|| {}, || host = Some(Host::spawn(&mut command)))
    })
}
