//! Each host's copy of a global table, while it loads and while it is behind.

use crate::placement::settle;
use crate::world::World;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use wasmill_engine::{Committed, Record};
use wasmill_runtime::report::Phase;

fn joining(rows: Range<u32>) -> Arc<World> {
    let pipeline = "name = 'sim'\n[source.l]\n[source.r]\nkind = 'global'\n\
        [step.s]\nop = 'join'\nleft = 'l'\nright = 'r'\non = ''\nbuiltin = 'pair'";
    let world = World::new(0, 2, 2, &[pipeline.into()]);
    // By then topics have their ids. A copy from before that would be loaded afresh.
    pass_hours(&world, 1);
    feed(&world, rows);
    world.start(0, 0, 1);
    while running(&world) < 2 {
        world.step_every_thread();
    }
    world
}

fn feed(world: &World, rows: Range<u32>) {
    for key in rows.map(|row| row.to_string()) {
        let (key, value) = (Some(key.as_bytes()), Some(&b"1"[..]));
        world
            .log
            .feed("r", &Record { key, value, partition: Some(0), ..Record::default() })
            .unwrap();
    }
}

fn running(world: &World) -> usize {
    let tasks = world.processes().into_iter().flat_map(|process| process.job().tasks());
    tasks.filter(|task| task.phase == Phase::Running).count()
}

fn pass_hours(world: &World, hours: u64) {
    world.clock.millis.fetch_add(hours * 3_600_000, Relaxed);
}

fn stored(world: &World) -> usize {
    world.machines[0].lock().disk.scan(&[], &[u8::MAX], usize::MAX).unwrap().len()
}

#[test]
fn a_task_stays_where_it_is_until_the_joining_host_has_the_table() {
    let world = joining(0..200_000);
    world.start(1, 0, 1);
    let stalled = (0..80).filter(|_| (world.step_every_thread(), running(&world)).1 < 2).count();
    assert!(stalled < 20, "{stalled} steps");
    assert_eq!(world.process(1).unwrap().job().tasks().len(), 1);
}

#[test]
fn a_copy_that_has_only_begun_to_catch_up_is_as_old_as_before() {
    let world = joining(0..1000);
    world.kill(0);
    feed(&world, 1000..20_000);
    pass_hours(&world, 23);
    world.start(0, 0, 1);
    world.step_every_thread();
    assert!((2000..20_000).contains(&stored(&world)));
    world.kill(0);
    pass_hours(&world, 2);
    world.start(0, 0, 1);
    assert!(stored(&world) < 1000, "it goes on from a copy that may have missed deletes");
}

#[test]
fn a_copy_that_keeps_up_never_gets_old() {
    let world = joining(0..1000);
    for row in 1000..1010 {
        pass_hours(&world, 10);
        feed(&world, row..row + 1);
        settle(&world);
    }
    world.kill(0);
    feed(&world, 1010..1020);
    world.start(0, 0, 1);
    assert!(stored(&world) > 1010);
}

#[test]
fn a_host_that_is_cut_off_for_longer_than_tombstones_last_loads_its_copy_afresh() {
    let world = joining(0..1000);
    feed(&world, 1000..1001);
    pass_hours(&world, 25);
    world.step_every_thread();
    assert!(world.process(0).unwrap().job().is_outdated());
}
