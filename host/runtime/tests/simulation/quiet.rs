//! Partitions that were quiet when the job stopped, and have a backlog when it starts.

use crate::placement::read;
use crate::world::World;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use wasmill_engine::Record;

const PIPELINE: &str = "name = 'sim'\n[source.in]\nquiet = '1s'\n[step.s]\nop = 'aggregate'\ninput = 'in'\n\
    group_by = []\nbuiltin = 'count'\nemit = 'close'\nwindow = { type = 'tumbling', size = '10ms', grace = '0s' }\n\
    [sink.out]\ninput = 's'";

#[test]
fn errors_as_the_tasks_start_make_no_record_late() {
    for seed in crate::some_of(150) {
        let world = World::new(seed, 1, 2, &[PIPELINE.into()]);
        let feed = |partition, time| {
            let (partition, value) = (Some(partition), Some(&b"1"[..]));
            world.log.feed("in", &Record { partition, time, value, ..Record::default() }).unwrap();
        };
        feed(0, 0);
        world.start(0, 0, 4);
        (0..60).for_each(|_| world.step_every_thread());
        world.kill(0);
        for (partition, time) in [(0, 1), (0, 1000), (1, 2), (1, 1000)] {
            feed(partition, time);
        }
        world.calls_per_misfortune.store(100, Relaxed);
        let mut results = Vec::new();
        for step in 0.. {
            if world.is_off(0) {
                world.start(0, 0, 4);
            }
            (0..20).for_each(|_| world.step_one_thread(None));
            for index in 0..2 {
                read(&world, "out", index, |record| results.push(record.value.unwrap().to_vec()));
            }
            if !results.is_empty() {
                break;
            }
            assert!(step < 5000, "seed {seed}: the window never closes");
        }
        let result = String::from_utf8_lossy(&results[0]);
        assert_eq!(result, r#"{"start":0,"end":10,"value":3}"#, "seed {seed}");
    }
}

/// A left join of old records, whose right topic is loaded after a pause or never.
fn joined_after(pause_millis: u64, payments: &[i64]) -> Vec<String> {
    let pipeline = "name = 'sim'\n[source.in]\n[source.rates]\n[step.s]\nop = 'join'\ntype = 'left'\n\
        left = 'in'\nright = 'rates'\nbuiltin = 'pair'\nwindow = { within = '10ms', grace = '0s' }\n\
        [sink.out]\ninput = 's'";
    let world = World::new(0, 1, 1, &[pipeline.into()]);
    let feed = |topic, times: &[i64]| {
        for &time in times {
            let (key, value) = (Some(&b"k"[..]), Some(&b"1"[..]));
            world.log.feed(topic, &Record { key, time, value, ..Record::default() }).unwrap();
        }
    };
    let wait = |millis: u64| {
        for _ in 0..millis / 2000 {
            world.clock.millis.fetch_add(2000, Relaxed);
            world.step_every_thread();
        }
    };
    world.clock.days_skipped.store(1, Relaxed);
    world.start(0, 0, 1);
    feed("in", &[0, 1000]);
    wait(pause_millis);
    feed("rates", payments);
    wait(60_000);
    let mut results = Vec::new();
    read(&world, "out", 0, |it| results.push(String::from_utf8_lossy(it.value.unwrap()).into()));
    results
}

#[test]
fn a_load_waits_an_hour_for_a_topic_that_has_had_no_record() {
    assert_eq!(joined_after(120_000, &[5]), [r#"{"left":1,"right":1}"#]);
    assert_eq!(joined_after(3_700_000, &[]), [r#"{"left":1,"right":null}"#]);
}

/// A job on three partitions, of which the last stays empty.
struct Loads(std::sync::Arc<World>);

impl Loads {
    fn new(quiet: &str) -> Loads {
        let pipeline = PIPELINE.replace("quiet = '1s'", quiet).replace("10ms", "1h");
        let world = World::new(0, 1, 3, &[pipeline]);
        world.clock.days_skipped.store(30, Relaxed);
        world.start(0, 0, 1);
        Loads(world)
    }

    /// Takes a second for each hour.
    fn load(&self, partition: u32, hours: Range<i64>, records_per_hour: usize) {
        for hour in hours {
            let (time, value) = (hour * 3_600_000, Some(&b"1"[..]));
            let record = Record { partition: Some(partition), time, value, ..Record::default() };
            for _ in 0..records_per_hour {
                self.0.log.feed("in", &record).unwrap();
            }
            self.0.pass(1000);
        }
    }

    fn pause(&self, minutes: u64) {
        for _ in 0..minutes * 30 {
            self.0.step_every_thread_after(2000);
        }
    }

    /// Of each window that has closed.
    fn counts(&self) -> Vec<u64> {
        let mut counts = Vec::new();
        for index in 0..3 {
            read(&self.0, "out", index, |it| {
                let result: serde_json::Value = serde_json::from_slice(it.value.unwrap()).unwrap();
                counts.push(result["value"].as_u64().unwrap());
            });
        }
        counts
    }
}

#[test]
fn partitions_that_are_loaded_one_after_another_lose_nothing_whatever_silence_came_before() {
    for silence in [0, 70] {
        let job = Loads::new("");
        job.pause(silence);
        (0..2).for_each(|partition| job.load(partition, 0..60, 1));
        job.pause(70);
        assert_eq!(job.counts(), [2; 59], "after {silence} minutes");
    }
}

#[test]
fn a_load_may_pause_between_partitions_and_an_empty_one_is_passed_after_an_hour() {
    let job = Loads::new("");
    for partition in 0..2 {
        job.load(partition, 0..4, 1);
        job.pause(30);
    }
    assert_eq!(job.counts(), [0; 0]);
    job.pause(40);
    assert_eq!(job.counts(), [2; 3]);
}

#[test]
fn a_load_after_hours_of_silence_waits_for_the_partition_that_wakes_last() {
    let job = Loads::new("");
    for hours in [0..4, 4..8] {
        for partition in 0..3 {
            job.load(partition, hours.clone(), 1);
            job.pause(if hours.start == 0 { 0 } else { 1 });
        }
        job.pause(70);
    }
    assert_eq!(job.counts(), [3; 7]);
}

#[test]
fn a_partition_that_has_gone_silent_is_passed_to_where_the_others_were_an_hour_ago() {
    let job = Loads::new("");
    (0..3).for_each(|partition| job.load(partition, 0..1, 1));
    job.pause(1);
    (0..2).for_each(|partition| job.load(partition, 1..4, 1));
    job.pause(70);
    assert_eq!(job.counts(), [0; 0], "only records move a clock");
    (0..2).for_each(|partition| job.load(partition, 4..8, 1));
    job.pause(1);
    assert_eq!(job.counts(), [3, 2, 2]);
}

#[test]
fn a_small_load_with_pauses_loses_nothing_under_a_quiet_that_outlasts_it() {
    let job = Loads::new("quiet = '5m'");
    for partition in 0..2 {
        job.load(partition, 0..60, 1);
        job.pause(1);
    }
    job.pause(11);
    assert_eq!(job.counts(), [2; 59]);
}

#[test]
fn a_partition_that_has_been_passed_is_not_waited_for_afresh_after_a_restart() {
    let job = Loads::new("");
    let feed_a_minute = |minute: i64| {
        for partition in [0, 1].map(Some) {
            let (time, value) = (minute * 60_000, Some(&b"1"[..]));
            job.0.log.feed("in", &Record { partition, time, value, ..Record::default() }).unwrap();
        }
        job.pause(1);
    };
    job.load(2, 0..1, 1);
    (0..110).for_each(feed_a_minute);
    job.0.kill(0);
    job.0.start(0, 0, 1);
    job.pause(1);
    (110..123).for_each(feed_a_minute);
    assert_eq!(job.counts(), [121, 120]);
}
