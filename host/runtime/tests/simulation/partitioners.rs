//! Producers with other partitioners arrive while hosts fail, freeze and start again.

use crate::placement::read;
use crate::world::World;
use std::sync::atomic::Ordering::Relaxed;
use wasmill_engine::Record;
use wasmill_formats::Partitioner::{Crc32, Fnv1a, Murmur2};
use wasmill_state::Queue;

const PIPELINE: &str = "name = 'sim'\n[source.a]\n[source.b]\n\
    [step.first]\nop = 'aggregate'\ninput = 'a'\nbuiltin = 'count'\n\
    [step.s]\nop = 'aggregate'\ninput = ['a', 'b']\nbuiltin = 'count'\n\
    [sink.firsts]\ninput = 'first'\n[sink.out]\ninput = 's'";
const MACHINES: usize = 3;
const PARTITIONS: u32 = 3;
const KEYS: usize = 12;

#[test]
fn every_key_has_one_count_whichever_partitioners_come() {
    for seed in crate::some_of(60) {
        let world = World::new(seed, MACHINES, PARTITIONS, &[PIPELINE.into()]);
        let start_all = || {
            for machine in (0..MACHINES).filter(|&machine| world.is_off(machine)) {
                world.graveyard.lock().clear();
                world.start(machine, 0, 2);
            }
        };
        let any_partitioner = || [Murmur2, Crc32, Fnv1a][world.below(3)];
        let (mut partitioners, mut fed) = ([any_partitioner(); 2], [[0; KEYS]; 2]);
        world.calls_per_misfortune.store(400, Relaxed);
        for _ in 0..150 {
            let (topic, key) = (world.below(2), world.below(KEYS));
            if world.below(50) == 0 {
                partitioners[topic] = any_partitioner();
            }
            let text = key.to_string();
            let partition = Some(partitioners[topic].partition_of(text.as_bytes(), PARTITIONS));
            let (key_bytes, value) = (Some(text.as_bytes()), Some(&b"1"[..]));
            let record = Record { partition, key: key_bytes, value, ..Record::default() };
            world.log.feed(["a", "b"][topic], &record).unwrap();
            fed[topic][key] += 1;
            start_all();
            (0..40).for_each(|_| world.step_one_thread(None));
        }
        world.calls_per_misfortune.store(0, Relaxed);
        for _ in 0..400 {
            start_all();
            world.step_every_thread();
        }
        let both = std::array::from_fn(|key| fed[0][key] + fed[1][key]);
        for (topic, expected) in [("firsts", fed[0]), ("out", both)] {
            let mut counts = [0; KEYS];
            for partition in 0..PARTITIONS {
                read(&world, topic, partition, |record| {
                    let number = |bytes: Option<&[u8]>| -> usize {
                        serde_json::from_slice(bytes.unwrap()).unwrap()
                    };
                    let count = &mut counts[number(record.key)];
                    *count += 1;
                    assert_eq!(number(record.value), *count, "`{topic}`, seed {seed}");
                });
            }
            assert_eq!(counts, expected, "`{topic}`, seed {seed}");
        }
    }
}

const HOUR: i64 = 3_600_000;

/// One key's task has been loaded until hour 18, and the other partition until hour 9. After a pause,
/// another producer goes on with that key in the other partition. Returns all of `out`.
fn after_an_old_stray(steps: &str, load: impl Fn(&dyn Fn(&str, i64, &str))) -> Vec<String> {
    let world = World::new(0, 2, 2, &[format!("name = 'sim'\n[source.in]\n{steps}")]);
    let key_in = |by_murmur: u32, by_crc: u32| {
        let mut keys = (0..).map(|key: u32| key.to_string());
        let places = |key: &String| [Murmur2, Crc32].map(|it| it.partition_of(key.as_bytes(), 2));
        keys.find(|key| places(key) == [by_murmur, by_crc]).unwrap()
    };
    let feed = |topic: &str, key: &str, partition: u32, hour: i64, value: &str| {
        let (key, value) = (Some(key.as_bytes()), Some(value.as_bytes()));
        let (partition, time) = (Some(partition), hour * HOUR);
        world
            .log
            .feed(topic, &Record { partition, time, key, value, ..Record::default() })
            .unwrap();
    };
    let run = || {
        for _ in 0..60 {
            (0..2).filter(|&it| world.is_off(it)).for_each(|it| world.start(it, 0, 1));
            world.pass(1000);
        }
    };
    let (key, other) = (key_in(0, 1), key_in(1, 1));
    world.clock.days_skipped.store(30, Relaxed);
    feed("in", &other, 1, 9, "0");
    load(&|topic, hour, value| feed(topic, &key, 0, hour, value));
    run();
    feed("in", &key, 1, 10, "\"stray\"");
    run();
    let mut results = Vec::new();
    for index in 0..2 {
        read(&world, "out", index, |it| {
            results.push(str::from_utf8(it.value.unwrap()).unwrap().into())
        });
    }
    read(&world, "sim-dead-letters", 0, |_| results.push("a dead letter".into()));
    results
}

#[test]
fn a_stray_that_is_in_order_counts_in_a_window_that_its_task_had_left_behind() {
    let steps = "[step.s]\nop = 'aggregate'\ninput = 'in'\nbuiltin = 'count'\nwindow = { type = 'tumbling', size = '1h' }\n\
        [step.all]\nop = 'aggregate'\ninput = 's'\ngroup_by = []\nbuiltin = 'sum'\nwindow = { type = 'input', grace = '0s' }\n\
        [sink.out]\ninput = 'all'";
    let results =
        after_an_old_stray(steps, |feed| [10, 18].iter().for_each(|&at| feed("in", at, "1")));
    assert!(
        results.contains(&r#"{"start":36000000,"end":39600000,"value":2}"#.into()),
        "{results:?}"
    );
    assert!(!results.contains(&"a dead letter".into()), "{results:?}");
}

#[test]
fn a_stray_that_is_in_order_meets_a_row_that_its_task_had_left_behind() {
    let steps = "[source.rates]\nkind = 'table'\n[step.s]\nop = 'join'\nleft = 'in'\nright = 'rates'\nbuiltin = 'pair'\n\
        [sink.out]\ninput = 's'";
    let results = after_an_old_stray(steps, |feed| {
        [(8, "8"), (12, "12")].iter().for_each(|&(at, rate)| feed("rates", at, rate));
        feed("in", 18, "1");
    });
    assert_eq!(results, [r#"{"left":1,"right":12}"#, r#"{"left":"stray","right":8}"#]);
}

#[test]
fn a_source_that_stays_empty_does_not_keep_the_windows_of_another_for_ever() {
    let pipeline = "name = 'sim'\n[source.in]\nquiet = '1s'\n[source.empty]\nquiet = '1s'\n\
        [step.s]\nop = 'aggregate'\ninput = ['in', 'empty']\nbuiltin = 'count'\n\
        window = { type = 'tumbling', size = '1h' }\n[sink.out]\ninput = 's'";
    let world = World::new(0, 1, 2, &[pipeline.into()]);
    world.clock.days_skipped.store(30, Relaxed);
    let key = Some(&b"1"[..]);
    let home = Murmur2.partition_of(b"1", 2);
    let partition = Some(home);
    for time in [0, 500 * HOUR] {
        world
            .log
            .feed("in", &Record { partition, time, key, value: key, ..Record::default() })
            .unwrap();
        for _ in 0..15 {
            if world.is_off(0) {
                world.start(0, 0, 1);
            }
            world.pass(1000);
        }
    }
    let mut expired = 0;
    read(&world, "sim-s-changelog", home, |it| {
        expired += u32::from(
            it.key.unwrap().starts_with(&[b'q', Queue::WindowPacks as u8]) && it.value.is_none(),
        );
    });
    assert_eq!(expired, 1);
}
