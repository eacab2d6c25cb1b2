//! From a failing record to a test.

use crate::support::{Job, Outcome, plugin, run, wasmill};
use crate::{one_step, payments, records};
use std::path::Path;

fn replay(name: &str, file: &Path, flags: &[&str]) -> Outcome {
    run(wasmill().arg("test").arg(plugin(name)).arg("--incident").arg(file).args(flags), "")
}

#[test]
fn a_panic_shows_its_message_and_the_plugins_functions() {
    let outcome = Job::new(&one_step("aggregate", "plugin = \"@tally\""))
        .run(&records(&["a \"panic\""]), &[]);
    outcome.exits(1).says(&[
        "tally/src/lib.rs:",
        "told to panic\n    at <tally::Tally as wasmill_sdk::aggregate::Aggregate>::fold",
    ]);
}

#[test]
fn an_incident_holds_the_record_and_the_state_that_it_read() {
    let job = Job::new(&one_step("aggregate", "plugin = \"@tally\"\non_error = 'skip'"));
    let (mut host, file) = (job.start_on_stdin(&[]), job.path("incident.json"));
    host.call(&["incident", "s"]).exits(1).says(&["has not failed"]);
    host.feed(&records(&["a \"ok\"", "other \"ok\"", "a \"ok\"", "a \"panic\"", "a \"ok\""]), 4);
    host.call(&["incident", "s", "-o", file.to_str().unwrap()]).succeeds();
    host.wait().succeeds();
    assert!(!std::fs::read_to_string(&file).unwrap().contains("other"));

    replay("tally", &file, &[]).exits(1).says(&["told to panic", "Aggregate>::fold"]);
    let fixed = replay("tally", &file, &["--config", r#"{"fixed":true}"#]).succeeds();
    assert_eq!(fixed.stdout, "{\"key\":\"a\",\"input\":\"panic\",\"output\":3}\n");
    replay("threshold", &file, &[]).exits(1).says(&["is for op = \"transform\""]);
    replay("tally", &job.path("pipeline.toml"), &[])
        .exits(2)
        .says(&["is not a file that `wasmill incident` saved"]);
}

#[test]
fn an_incident_is_replayed_against_a_build_with_a_newer_layout() {
    let job = Job::new(&one_step("aggregate", "plugin = \"@total\"\non_error = 'skip'"));
    let mut host = job.start_on_stdin(&[]);
    host.feed(&(payments(&[30]) + &records(&[r#"a {"sum":12}"#]) + &payments(&[1])), 2);
    let file = job.write("incident.json", host.call(&["incident", "s"]).succeeds().stdout);
    let replayed =
        replay("total-v2", &file, &["--config", r#"{"field":"/sum"}"#]).succeeds().json();
    assert_eq!(replayed[0]["output"], serde_json::json!({"total": 42, "largest": 12}));
    replay("idle", &file, &[]).exits(1).says(&["no migration from that"]);
}

#[test]
fn a_replay_refuses_the_output_that_the_step_did() {
    let flood = format!("a \"flood{}\"", " ".repeat(1000));
    for (op, name, record, cause) in [
        ("process", "rogue", &*flood, "128 MiB of output"),
        ("transform", "split-words", "a \"b\"", "rekeys"),
    ] {
        let body =
            one_step(op, &format!("plugin = \"@{name}\"\non_error = 'skip'\nlimits.time = '1m'"));
        let job = Job::new(&body);
        let mut host = job.start_on_stdin(&[]);
        host.feed(&records(&[record, "a \"a\""]), 1);
        let file = job.write("incident.json", host.call(&["incident", "s"]).succeeds().stdout);
        replay(name, &file, &[]).exits(1).says(&[cause]);
    }
}
