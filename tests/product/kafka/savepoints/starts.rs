//! `run --from-savepoint`.

use super::*;
use crate::support::sorted;

#[test]
fn hosts_start_once_from_a_savepoint_with_its_swapped_logic_and_the_flag_may_stay() {
    let body = pipeline("", "", TOTAL);
    let job = with_topics(&body, 2);
    pay(&job, 0..4, 4);
    let mut host = job.start();
    host.await_caught_up();
    host.deploy("total-v2", &[]).succeeds();
    save(&job, &mut host);
    host.stop();
    spawn_from(&job, &job.path("saved"), &[]).wait().exits(1).says(&["has run", "wasmill rewind"]);

    let next = successor_of(&job, &body);
    let flag = ["--from-savepoint", &job.path("saved").display().to_string()].map(str::to_owned);
    let [mut first, mut second] = ["a", "b"].map(|state| next.spawn(state, &[&flag[0], &flag[1]]));
    pay(&job, 0..4, 4);
    await_last(&next, &mut first, 4, r#"{"total":2,"largest":1}"#);
    second.await_ready();
    assert_eq!(first.history()[0]["reason"]["type"], "savepoint");
    let logs = first.stop().stderr + &second.stop().stderr;
    assert!(logs.contains("runs the savepoint's logic, total-v2"), "{logs}");

    std::fs::remove_dir_all(job.path("saved")).unwrap();
    let mut host = next.spawn("c", &[&flag[0], &flag[1]]);
    pay(&job, 0..4, 4);
    await_last(&next, &mut host, 4, r#"{"total":3,"largest":1}"#);
    assert_eq!(broker().consume(&next.topic("out")).len(), 8);
}

#[test]
fn mended_logic_takes_the_state_over_and_other_edits_are_checked_as_at_a_restart() {
    let job = aggregating(TOTAL, 2);
    pay(&job, 0..4, 4);
    let mut host = job.start();
    host.await_caught_up();
    save(&job, &mut host);
    pay(&job, 0..4, 4);
    let mended = pipeline("", "", "plugin = \"@total-v2\"");
    let renamed = mended.replace("[step.s]", "[step.t]").replace("input = 's'", "input = 't'");
    let windowed =
        pipeline("", "", &format!("{TOTAL}\nwindow = {{ type = 'tumbling', size = '1m' }}"));
    for (edited, cause) in [
        (&renamed, "renamed_from = \"s\""),
        (&windowed, "`window` was not set"),
        (&pipeline("", "key = '/user'", TOTAL), "the `key` has changed"),
    ] {
        let next = successor_of(&job, edited);
        spawn_from(&next, &job.path("saved"), &[]).wait().exits(1).says(&[cause]);
        assert_eq!(internal_topics(&next), [""; 0]);
    }
    let next = successor_of(&job, &renamed.replace("[step.t]", "[step.t]\nrenamed_from = 's'"));
    let mut host = spawn_from(&next, &job.path("saved"), &[]);
    await_last(&next, &mut host, 4, r#"{"total":2,"largest":1}"#);
}

#[test]
fn on_another_topic_it_asks_where_to_start_and_keys_keep_their_totals_in_other_partitions() {
    let body = pipeline("", "", TOTAL);
    let job = with_topics(&body, 4);
    pay(&job, 0..120, 40);
    let mut host = job.start();
    host.await_caught_up();
    save(&job, &mut host);
    let next = with_topics(&body, 6);
    let payment = |n: usize| (format!("u{n}"), r#"{"amount":1}"#);
    broker().produce_by("consistent_random", &next.topic("in"), (0..40).map(payment));
    let start = |flags: &[&str]| spawn_from(&next, &job.path("saved"), flags);
    start(&[]).wait().exits(1).says(&["offsets of source `in`", "--start earliest"]);
    start(&["--start", "inn=latest"]).wait().exits(1).says(&["`inn`", "are: in"]);
    start(&["--start", "saved"])
        .wait()
        .exits(1)
        .says(&["of the offsets that the savepoint has counted"]);
    let mut host = start(&["--start", "in=earliest"]);
    await_last(&next, &mut host, 40, "4");
    assert!(host.log().contains("step `s` goes from 4 partition(s) to 6"));
    // Its keys have been put where the new producers put them, until others come.
    assert!(!internal_topics(&next).concat().contains("repartition"));
    pay(&next, 0..40, 40);
    await_last(&next, &mut host, 40, "5");
}

#[test]
fn a_topic_that_has_grown_keeps_its_offsets() {
    let job = aggregating(COUNT, 2);
    pay(&job, 0..30, 30);
    let mut host = job.start();
    host.await_caught_up();
    let early = PathBuf::from(save(&job, &mut host)["savepoint"].as_str().unwrap());
    pay(&job, 0..30, 30);
    broker().await_messages(&job.topic("out"), 60);
    host.stop();
    growth::grow(&job.topic("in"), 5);
    pay(&job, 0..30, 30);
    job.call("reset", &["--brokers", &broker().address, "--state-dir", "state", "-y"]).succeeds();
    // It is only for sources whose offsets do not apply.
    let mut host = spawn_from(&job, &early, &["--start", "earliest"]);
    await_last(&job, &mut host, 30, "3");
    assert_eq!(broker().await_messages(&job.topic("out"), 120).len(), 120);
}

/// Each in the partition of its key, with its time.
fn stamp(job: &Job, partitions: u32, records: &[(&str, &str, i64)]) {
    let place = |&(key, value, time): &(&str, &str, i64)| {
        let partition = wasmill_formats::partition_of(key.as_bytes(), partitions);
        (partition as i32, key.to_owned(), value.to_owned(), time)
    };
    broker().place(&job.topic("in"), records.iter().map(place));
}

/// The keys `a` and `d` are in different ones of two partitions.
fn saved_with(body: &str, records: &[(&str, &str, i64)]) -> Job {
    assert_ne!(wasmill_formats::partition_of(b"a", 2), wasmill_formats::partition_of(b"d", 2));
    let job = with_old_records(body, 2);
    stamp(&job, 2, records);
    let mut host = job.start();
    host.await_caught_up();
    save(&job, &mut host);
    job
}

#[test]
fn a_move_makes_no_record_late_and_opens_no_closed_window_again() {
    let step = "builtin = 'count'\nemit = 'close'\nwindow = { type = 'tumbling', size = '10s', grace = '0s' }";
    let body = pipeline("", "", step);
    let job = saved_with(&body, &[("a", "1", 21_000), ("a", "1", 95_000), ("d", "1", 11_000)]);
    broker().await_messages(&job.topic("out"), 1);
    let next = with_old_records(&body, 1);
    stamp(
        &next,
        1,
        &[("d", "1", 12_000), ("a", "\"late\"", 22_000), ("d", "1", 23_000), ("a", "1", 200_000)],
    );
    let _host = spawn_from(&next, &job.path("saved"), &["--start", "earliest"]);
    let result = |it: &Message| {
        let window: Value = serde_json::from_str(it.value_text()).unwrap();
        format!("{}@{}={}", it.key_text(), window["start"], window["value"])
    };
    let results = broker().await_messages(&next.topic("out"), 3);
    assert_eq!(sorted(results.iter().map(result)), ["a@90000=1", "d@10000=2", "d@20000=1"]);
    assert_eq!(broker().await_pairs(&next.topic("dead-letters"), 1), ["a=\"late\""]);
}

#[test]
fn timers_and_keyed_cells_move_with_their_keys_and_cells_that_cannot_are_named() {
    let process = |step: &str| pipeline("", "", step).replace("'aggregate'", "'process'");
    let alarm = process("plugin = \"@alarm\"\noutputs = ['wall']");
    let job = saved_with(&alarm, &[("a", r#"{"set":5000}"#, 1000), ("d", r#"{"set":6000}"#, 1000)]);
    let next = with_old_records(&alarm, 3);
    stamp(&next, 3, &[("d", r#"{"cancel":6000}"#, 2000), ("d", r#"{"set":7000}"#, 2000)]);
    stamp(&next, 3, &[("a", r#"{"cancel":1}"#, 9000), ("d", r#"{"cancel":1}"#, 9000)]);
    let _host = spawn_from(&next, &job.path("saved"), &["--start", "earliest"]);
    assert_eq!(broker().await_pairs(&next.topic("out"), 2), ["a=5000", "d=7000"]);

    let probe = process("plugin = \"@probe\"\nconfig.greeting = 'hi'");
    let users = ["user1", "user2", "user3", "user4", "user5"];
    let job = saved_with(&probe, &users.map(|it| (it, "\"home\"", 1000)));
    let next = with_old_records(&probe, 3);
    stamp(&next, 3, &users.map(|it| (it, "\"cart\"", 2000)));
    let _host = spawn_from(&next, &job.path("saved"), &["--start", "earliest"]);
    let visited = users.map(|it| format!(r#"{it}=[2,["cart","home"]]"#));
    assert_eq!(broker().await_pairs(&next.topic("out"), 5), visited);

    let job = saved_with(&probe, &[("echo", "1", 1000)]);
    let next = with_old_records(&probe, 3);
    let refused = spawn_from(&next, &job.path("saved"), &["--start", "earliest"]).wait().exits(1);
    refused.says(&["step `s` cannot go from 2 partition(s) to 3", "cell `calls`"]);
    assert_eq!(internal_topics(&next), [""; 0]);
}
