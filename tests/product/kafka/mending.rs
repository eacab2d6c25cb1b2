//! Dead letters, and starting over from a time.

use super::*;
use serde_json::{Value, json};

fn letters(job: &Job, flags: &[&str]) -> crate::support::Outcome {
    job.call("dead-letters", &[&["--brokers", &broker().address], flags].concat()).succeeds()
}

#[test]
fn dead_letters_are_replayed_once_at_the_step_that_failed() {
    let body =
        pipeline("threads = 2", "key = '/user'", "plugin = \"@total\"\non_error = 'dead-letter'");
    let job = with_topics(&format!("{body}[sink.NAME-copy]\ninput = 'in'"), 3);
    broker().produce(
        &job.topic("in"),
        (0..60).map(|n| (n.to_string(), format!(r#"{{"user":"u{}","tip":1}}"#, n % 6))),
    );
    let mut host = job.start();
    broker().await_messages(&job.topic("dead-letters"), 60);
    let listed = letters(&job, &[]).json();
    assert_eq!(
        (listed.len(), &listed[0]["step"], &listed[0]["state"], &listed[0]["value"]["tip"]),
        (60, &json!("s"), &json!("waiting"), &json!(1))
    );
    assert!(listed[0]["cause"].as_str().unwrap().contains("there is no /amount"));

    // With nothing mended, each comes back as a new letter.
    assert!(letters(&job, &["--replay"]).stdout.starts_with("60 dead letter(s)"));
    broker().await_messages(&job.topic("dead-letters"), 120);
    assert_eq!(
        (letters(&job, &[]).json().len(), letters(&job, &["--all"]).json().len()),
        (60, 120)
    );

    host.call(&["deploy", "s", "--config", r#"{"field":"/tip"}"#]).succeeds();
    letters(&job, &["--replay", "--step", "s"]);
    broker().await_messages(&job.topic("out"), 1);
    drop(host);
    std::fs::remove_dir_all(job.path("state/state")).unwrap();
    let mut host = job.start();
    broker().await_messages(&job.topic("out"), 60);
    assert!(letters(&job, &["--replay"]).stdout.starts_with("0 dead letter(s)"));
    host.await_caught_up();
    host.stop();
    assert_counts(&broker().consume(&job.topic("out")), 6, 10);
    assert_eq!(broker().consume(&job.topic("copy")).len(), 60);
}

#[test]
fn a_sources_letters_wait_for_the_next_run_and_a_tables_are_never_replayed() {
    let body = |key| {
        format!(
            "[source.in]\ntopic = 'NAME-in'\nkey = '{key}'\non_error = 'dead-letter'\n[sink.NAME-out]\ninput = 'in'\n\
             [source.NAME-table]\nkind = 'table'\non_error = 'dead-letter'\n[sink.NAME-rows]\ninput = 'NAME-table'"
        )
    };
    let job = with_topics(&body("/usr"), 1);
    broker().create(&job.topic("table"), 1, &[]);
    broker().produce(&job.topic("table"), [("a", "not JSON")]);
    pay(&job, 0..1, 1);
    let host = job.start();
    broker().await_messages(&job.topic("dead-letters"), 2);
    host.stop();
    letters(&job, &["--replay"]).says(&["1 cannot be replayed"]);
    let states: Vec<Value> =
        letters(&job, &[]).json().iter().map(|it| it["state"].clone()).collect();
    assert_eq!(states, ["not-replayable"]);
    job.edit(&body("/user"));
    let host = job.start();
    assert_eq!(broker().await_messages(&job.topic("out"), 1), broker().consume(&job.topic("in")));
    host.stop();

    // In a new topic, offsets begin again.
    broker().delete(&job.topic("dead-letters"));
    broker().produce(&job.topic("in"), [("a", "{}")]);
    let _host = job.start();
    broker().await_messages(&job.topic("dead-letters"), 1);
    assert_eq!(letters(&job, &[]).json()[0]["state"], "waiting");
}

#[test]
fn letters_are_not_replayed_again_under_a_renamed_source() {
    let body = |source: &str, field: &str| {
        format!(
            "[source.{source}]\ntopic = 'NAME-in'\n[step.s]\nop = 'transform'\ninput = '{source}'\nbuiltin = 'extract'\n\
             config.field = '{field}'\non_error = 'dead-letter'\n[sink.NAME-out]\ninput = 's'"
        )
    };
    let job = with_topics(&body("old", "/typo"), 1);
    pay(&job, 0..1, 1);
    let mut host = job.start();
    broker().await_messages(&job.topic("dead-letters"), 1);
    host.call(&["deploy", "s", "--config", r#"{"field":"/user"}"#]).succeeds();
    letters(&job, &["--replay"]);
    broker().await_messages(&job.topic("out"), 1);
    host.stop();
    job.edit(&body("new", "/user"));
    let mut host = job.start();
    pay(&job, 1..2, 2);
    host.await_caught_up();
    assert!(!host.stop().stderr.contains("replayed 1 dead"));
    assert_eq!(broker().await_pairs(&job.topic("out"), 2), [r#"u0="u0""#, r#"u1="u1""#]);
}

#[test]
fn a_reset_to_a_time_has_the_next_run_begin_there() {
    let job = with_old_records(&pipeline("", "", COUNT), 1);
    broker()
        .place(&job.topic("in"), (1..=5).map(|second| (0, "a".into(), "1".into(), second * 1000)));
    let mut host = job.start();
    host.await_caught_up();
    host.stop();
    let flags = [
        "--brokers",
        &broker().address,
        "--state-dir",
        "state",
        "--yes",
        "--to",
        "1970-01-01T00:00:03.5Z",
    ];
    job.call("reset", &flags).succeeds();
    let mut host = job.start();
    host.await_caught_up();
    assert_eq!(host.call(&["query", "s", "a"]).succeeds().pairs(), ["a=2"]);
}
