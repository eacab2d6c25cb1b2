//! Event time across partitions and repartition topics, and what windows leave in topics.

use super::*;
use crate::support::Host;
use serde_json::Value;
use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

const MINUTE: i64 = 60_000;
const HOUR: i64 = 60 * MINUTE;
/// Some days ago, and within Kafka's retention.
static MIDNIGHT: LazyLock<i64> =
    LazyLock::new(|| (jiff::Timestamp::now().as_millisecond() / (24 * HOUR) - 4) * 24 * HOUR);
/// Records in a day, by partition. Each is in time order, and the last is empty.
const VOLUMES: [i64; 8] = [20_000, 3000, 500, 100, 24, 5, 1, 0];

/// Partition, user and time.
fn day(volumes: [i64; 8]) -> Vec<(i32, String, i64)> {
    let of_partition = |(volume, partition): (i64, i32)| {
        (0..volume).map(move |n| {
            let time = *MIDNIGHT + n * 24 * HOUR / volume + i64::from(partition);
            (partition, format!("u{}", n * 7 % 5), time)
        })
    };
    let mut all: Vec<_> = volumes.into_iter().zip(0..).flat_map(of_partition).collect();
    all.sort_by_key(|record| record.2);
    all
}

fn fill(job: &Job, suffix: &str, partitions: i32, day: &[(i32, String, i64)]) {
    broker().create(&job.topic(suffix), partitions, FOR_EVER);
    place(job, suffix, partitions, day);
}

/// A record two days on, in the first partition alone, moves the clock past the day.
fn place(job: &Job, suffix: &str, partitions: i32, day: &[(i32, String, i64)]) {
    let end = [(0, "end".to_owned(), *MIDNIGHT + 48 * HOUR)];
    let record = |(partition, user, time): &(i32, String, i64)| {
        (partition % partitions, "any".to_owned(), format!("\"{user}\""), *time)
    };
    broker().place(&job.topic(suffix), day.iter().chain(&end).map(record));
}

fn counts(times: impl Iterator<Item = (String, i64)>, size: i64) -> BTreeMap<(String, i64), u64> {
    let mut counts = BTreeMap::new();
    times.for_each(|(key, time)| *counts.entry((key, time / size * size)).or_default() += 1);
    counts
}

#[track_caller]
fn assert_closed(job: &Job, suffix: &str, expected: &BTreeMap<(String, i64), u64>) {
    let window = |message: &Message| {
        let value: Value = serde_json::from_str(message.value_text()).unwrap();
        (
            (message.key_text().to_owned(), value["start"].as_i64().unwrap()),
            value["value"].as_u64().unwrap(),
        )
    };
    let mut found: Vec<_> =
        broker().await_messages(&job.topic(suffix), expected.len()).iter().map(window).collect();
    found.sort();
    assert!(found.into_iter().eq(expected.clone()), "{suffix} differs");
}

fn await_silence(job: &Job, host: &mut Host, suffixes: &[&str]) {
    let ends =
        || suffixes.iter().map(|suffix| broker().bounds(&job.topic(suffix))).collect::<Vec<_>>();
    let mut last = (ends(), Instant::now());
    host.until("the job to stop writing", |_| {
        let now = ends();
        if now != last.0 {
            last = (now, Instant::now());
        }
        (last.1.elapsed() > Duration::from_secs(2)).then_some(())
    });
}

#[test]
fn an_uneven_backlog_closes_the_same_minutes_and_hours_at_any_partition_count() {
    let day = day(VOLUMES);
    for partitions in [1, 8] {
        let job = Job::new(
            "[source.in]\ntopic = 'NAME-in'\nquiet = '200ms'\n\
             [step.minutes]\nop = 'aggregate'\ninput = 'in'\nbuiltin = 'count'\ngroup_by = ''\n\
             window = { type = 'tumbling', size = '1m', grace = '0s' }\nemit = 'close'\n\
             [step.hours]\nop = 'aggregate'\ninput = 'minutes'\nbuiltin = 'sum'\ngroup_by = []\n\
             window = { type = 'tumbling', size = '1h', grace = '0s' }\nemit = 'close'\n\
             [sink.NAME-minutes]\ninput = 'minutes'\n[sink.NAME-hours]\ninput = 'hours'",
        );
        fill(&job, "in", partitions, &day);
        let mut host = job.start();
        let times = day.iter().map(|(_, user, time)| (user.clone(), *time));
        assert_closed(&job, "minutes", &counts(times.clone(), MINUTE));
        assert_closed(&job, "hours", &counts(times.map(|(_, time)| ("[]".into(), time)), HOUR));
        let written = [
            "in-changelog",
            "minutes-changelog",
            "hours-changelog",
            "minutes-repartition",
            "hours-repartition",
        ];
        await_silence(&job, &mut host, &written);
        host.stop().says(&[" 0 late"]);
    }
}

#[test]
fn a_window_after_a_left_join_loses_nothing_at_any_partition_count() {
    let (left, right) = (day(VOLUMES.map(|volume| volume / 4)), day([0, 7, 0, 2000, 1, 0, 300, 0]));
    let results = left.iter().flat_map(|(_, user, time)| {
        let is_partner =
            |other: &&(i32, String, i64)| other.1 == *user && (other.2 - time).abs() <= MINUTE;
        let mut times: Vec<_> =
            right.iter().filter(is_partner).map(|other| other.2.max(*time)).collect();
        times.extend(times.is_empty().then_some(*time));
        times.into_iter().map(|time| ("[]".to_owned(), time))
    });
    let expected = counts(results, 10 * MINUTE);
    for partitions in [1, 8] {
        let source =
            |name| format!("[source.{name}]\ntopic = 'NAME-{name}'\nkey = ''\nquiet = '200ms'\n");
        let job = Job::new(&format!(
            "{}{}[step.pairs]\nop = 'join'\nleft = 'l'\nright = 'r'\ntype = 'left'\nbuiltin = 'pair'\nwindow.within = '1m'\nwindow.grace = '0s'\n\
             [step.s]\nop = 'aggregate'\ninput = 'pairs'\nbuiltin = 'count'\ngroup_by = []\n\
             window = {{ type = 'tumbling', size = '10m', grace = '0s' }}\nemit = 'close'\n[sink.NAME-out]\ninput = 's'",
            source("l"),
            source("r"),
        ));
        fill(&job, "l", partitions, &left);
        fill(&job, "r", partitions, &right);
        let host = job.start();
        assert_closed(&job, "out", &expected);
        host.stop().says(&[" 0 late"]);
    }
}

#[test]
fn idle_closes_the_last_window_for_good_and_then_the_job_stops_writing() {
    let step = "builtin = 'count'\ngroup_by = []\nwindow = { type = 'tumbling', size = '1s', grace = '0s' }\nemit = 'close'";
    let job = with_old_records(&pipeline("", "idle = '300ms'", step), 3);
    let record = || [(1, "a".to_owned(), "0".to_owned(), *MIDNIGHT)];
    broker().place(&job.topic("in"), record());
    let mut host = job.start();
    assert_closed(&job, "out", &BTreeMap::from([(("[]".into(), *MIDNIGHT), 1)]));
    await_silence(&job, &mut host, &["in-changelog", "s-changelog"]);
    host.stop();
    std::fs::remove_dir_all(job.path("state")).unwrap();
    broker().place(&job.topic("in"), record());
    job.start().await_status("a late record", |status| status["records"]["late"] == 1);
    assert_eq!(broker().consume(&job.topic("out")).len(), 1);
}

#[test]
fn status_names_the_paused_task_that_holds_the_clock() {
    let step = "builtin = 'count'\nwindow = { type = 'tumbling', size = '1s', grace = '0s' }";
    let job = with_old_records(&pipeline("", "key = '/user'\nquiet = '100ms'", step), 2);
    let record = |partition, value: &str| (partition, "k".to_owned(), value.to_owned(), *MIDNIGHT);
    broker().place(&job.topic("in"), [record(0, r#"{"user":"a"}"#)]);
    let mut host = job.start();
    broker().await_messages(&job.topic("out"), 1);
    host.await_status("quiet", |status| status["tasks"][2]["inputs"][0]["quiet"] == true);
    broker().place(&job.topic("in"), [record(1, "{oops")]);
    host.await_status("the holder", |status| status["tasks"][2]["inputs"][0]["held_by"] == "in/1");
    assert!(host.call(&["status"]).succeeds().stdout.contains("(held by in/1)"));
}

#[test]
fn a_windowed_sink_has_three_forms_and_expiry_reaches_the_changelog() {
    let body = |form: &str| {
        format!(
            "[source.in]\ntopic = 'NAME-in'\n[step.s]\nop = 'aggregate'\ninput = 'in'\nbuiltin = 'count'\n\
             window = {{ type = 'session', gap = '10ms', retain = '0s', grace = '0s' }}\n\
             [sink.NAME-value]\ninput = 's'\n[sink.NAME-headers]\ninput = 's'\nwindow = 'headers'\n\
             [sink.NAME-key]\ninput = 's'\n{form}"
        )
    };
    let job = Job::new(&body(""));
    ["in", "value", "headers"].iter().for_each(|it| broker().create(&job.topic(it), 1, FOR_EVER));
    broker().create(
        &job.topic("key"),
        1,
        &[("cleanup.policy", "compact"), ("segment.ms", "9000000000000")],
    );
    job.call("check", &["--brokers", &broker().address]).exits(1).says(&["add window = \"key\""]);
    job.edit(&body("window = 'key'"));
    let place = |key: &str, time| {
        broker().place(&job.topic("in"), [(0, key.to_owned(), "0".to_owned(), time)])
    };
    place("a", 5);
    place("a", 8);
    let mut host = job.start();
    let [value, headers, key] =
        ["value", "headers", "key"].map(|form| broker().await_messages(&job.topic(form), 3));
    assert_eq!(value[1].value_text(), r#"{"start":5,"end":5,"value":null}"#);
    assert_eq!(
        (value[2].key_text(), value[2].value_text()),
        ("a", r#"{"start":5,"end":8,"value":2}"#)
    );
    assert_eq!((&headers[1].value, headers[2].value_text()), (&None, "2"));
    assert_eq!(headers[2].headers[1], ("wasmill.window.end".into(), Some(b"8".to_vec())));
    assert_eq!(key[2].key, Some([&b"a"[..], &8i64.to_be_bytes(), &5i64.to_be_bytes()].concat()));

    place("b", 100);
    host.await_caught_up();
    let windows_left = |_: &Host| {
        let latest: BTreeMap<_, _> = (broker().consume(&job.topic("s-changelog")).into_iter())
            .map(|message| (message.key.unwrap(), message.value))
            .collect();
        let packs = latest.iter().filter(|(key, _)| key.starts_with(&[b'q', 7]));
        let live: Vec<_> = packs.filter_map(|(_, pack)| pack.as_deref()).collect();
        matches!(live[..], [only] if only.contains(&b'b')).then_some(())
    };
    host.until("only the open session in the changelog", windows_left);
}

#[test]
fn a_partition_that_was_quiet_before_a_restart_holds_the_clock_after_it() {
    let step = "builtin = 'count'\ngroup_by = []\nwindow = { type = 'tumbling', size = '1m', grace = '0s' }\nemit = 'close'";
    let job = Job::new(&pipeline("threads = 1", "quiet = '2s'", step));
    broker().create(&job.topic("in"), 8, FOR_EVER);
    let mut host = job.start();
    host.await_status("quiet", |status| status["tasks"][8]["inputs"][0]["quiet"] == true);
    host.await_caught_up();
    host.stop();
    let day = day(VOLUMES);
    place(&job, "in", 8, &day);
    let host = job.start();
    assert_closed(&job, "out", &counts(day.iter().map(|(.., time)| ("[]".into(), *time)), MINUTE));
    host.stop().says(&[" 0 late"]);
}

#[test]
fn a_quiet_partition_whose_windows_idle_will_close_holds_the_clock_until_then() {
    let job = Job::new(
        "[source.in]\ntopic = 'NAME-in'\nquiet = '100ms'\nidle = '2s'\n\
         [step.minutes]\nop = 'aggregate'\ninput = 'in'\nbuiltin = 'count'\n\
         window = { type = 'tumbling', size = '1m', grace = '0s' }\nemit = 'close'\n\
         [step.hours]\nop = 'aggregate'\ninput = 'minutes'\nbuiltin = 'sum'\ngroup_by = []\n\
         window = { type = 'tumbling', size = '1h', grace = '0s' }\nemit = 'close'\n[sink.NAME-out]\ninput = 'hours'",
    );
    let day = day([1, 2, 3, 4, 0, 0, 0, 0]);
    fill(&job, "in", 4, &day);
    let host = job.start();
    let times = day.iter().map(|(.., time)| *time).chain([*MIDNIGHT + 48 * HOUR]);
    assert_closed(&job, "out", &counts(times.map(|time| ("[]".into(), time)), HOUR));
    host.stop().says(&[" 0 late"]);
}

#[test]
fn idle_fires_the_last_timer_and_then_the_job_stops_writing() {
    let body =
        pipeline("", "idle = '200ms'", "plugin = \"@alarm\"").replace("aggregate", "process");
    let job = with_old_records(&body, 1);
    let mut host = job.start();
    let at = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() + 1500;
    broker().produce(&job.topic("in"), [("a", format!("{{\"set\":{at}}}"))]);
    assert_eq!(broker().await_pairs(&job.topic("out"), 1), [format!("a={at}")]);
    await_silence(&job, &mut host, &["in-changelog", "s-changelog"]);
}
