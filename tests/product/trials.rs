//! Trying a version out: as a shadow, and on probation.

use crate::support::{Host, Job};
use crate::{one_step, payments, records, totals};
use serde_json::{Value, json};

fn await_shadow(host: &mut Host, field: &str, count: u64) -> Value {
    host.await_status(field, |status| status["steps"][0]["shadow"][field] == count)["steps"][0]["shadow"].take()
}

#[test]
fn a_shadow_shows_where_it_differs_and_changes_nothing_until_it_is_promoted() {
    let job = totals();
    let mut host = job.start_on_stdin(&[]);
    host.call(&["promote", "s"]).exits(1).says(&["has no shadow"]);
    host.feed(&payments(&[30]), 1);
    assert!(
        host.deploy("net-total", &["--shadow"]).succeeds().stdout.contains("still runs version 1")
    );
    let refund = r#"{"amount":10,"refund":true}"#;
    host.feed(&records(&[r#"a {"amount":1}"#, &format!("a {refund}")]), 3);

    let shadow = await_shadow(&mut host, "results", 2);
    assert_eq!((&shadow["differing"], &shadow["errors"]), (&json!(1), &json!(0)));
    assert_eq!(
        shadow["differences"],
        json!([{"key": "\"a\"", "input": refund, "live": "41", "shadow": "21"}])
    );
    assert!(shadow["relative_cpu"].as_f64().unwrap() > 0.0);
    assert!(host.call(&["status"]).succeeds().stdout.contains("1 of 2 result(s) differ"));

    assert!(
        host.call(&["promote", "s"]).succeeds().stdout.contains("now runs version 2 (net-total)")
    );
    assert!(host.step()["shadow"].is_null());
    host.feed(&records(&[&format!("a {refund}")]), 4);
    assert_eq!(host.wait().succeeds().pairs(), ["a=30", "a=31", "a=41", "a=31"]);
}

#[test]
fn a_shadow_reads_the_state_from_before_its_batch_and_its_writes_are_dropped() {
    // `tally` fails if its count in `state` is not that of its accumulator.
    let job = Job::new(&one_step("aggregate", "plugin = \"@tally\""));
    let mut host = job.start_on_stdin(&[]);
    host.feed(&records(&["a \"ok\""]), 1);
    host.call(&["deploy", "s", "--config", r#"{"fixed":true}"#, "--shadow"]).succeeds();
    host.feed(&records(&["a \"ok\""; 20]), 21);
    host.feed(&records(&["a \"list\""]), 22);
    let shadow = await_shadow(&mut host, "results", 21);
    assert_eq!((&shadow["differing"], &shadow["errors"]), (&json!(1), &json!(0)), "{shadow}");
    assert_eq!(shadow["differences"][0]["shadow"], "22");
}

#[test]
fn a_shadow_that_panics_or_never_returns_does_not_hold_the_job_up() {
    let job = Job::new(&one_step("aggregate", "plugin = \"@total\"\nlimits.time = '1m'"));
    let mut host = job.start_on_stdin(&[]);
    host.feed(&payments(&[1]), 1);
    host.deploy("successor", &["--shadow", "--config", r#"{"panics_on":2,"loops_on":3}"#])
        .succeeds();
    host.feed(&payments(&[2]), 2);
    assert!(
        await_shadow(&mut host, "errors", 1)["last_error"]
            .as_str()
            .unwrap()
            .contains("told to panic")
    );

    host.feed(&payments(&[3; 40_000]), 40_002);
    assert!(host.step()["shadow"]["batches_skipped"].as_u64() > Some(0));
    host.call(&["discard", "s"]).succeeds();
    assert_eq!((host.step()["shadow"].take(), host.history().len()), (Value::Null, 1));
    assert_eq!(host.wait().succeeds().pairs().pop().unwrap(), "a=120003");
}

#[test]
fn a_version_on_probation_falls_back_at_a_record_that_its_parent_handles() {
    let job = Job::new(&one_step("aggregate", "plugin = \"@total\"\non_error = 'skip'"));
    let mut host = job.start_on_stdin(&[]);
    host.feed(&payments(&[1]), 1);
    host.deploy("successor", &["--probation", "1h", "--config", r#"{"panics_on":13}"#]).succeeds();
    host.feed(&(records(&["a \"bad for both\""]) + &payments(&[2])), 2);
    assert!(host.step()["probation_until"].is_i64());

    host.feed(&payments(&[4, 13, 8]), 5);
    host.call(&["rollback", "s"]).exits(1).says(&["already fallen back", "no earlier version"]);
    host.call(&["rollback", "s", "--version", "2"]).exits(1);
    let last = host.history().pop().unwrap();
    assert_eq!(
        (&last["version"], &last["logic"], &last["reason"]["type"]),
        (&json!(3), &json!("total"), &json!("fallback"))
    );
    assert_eq!(
        [&last["reason"]["fault"]["origin"]["offset"], &last["took_over"][0]["offset"]],
        [4, 4]
    );
    assert!(
        host.call(&["history", "s"]).succeeds().stdout.contains("offset 4: the plugin panicked")
    );
    assert_eq!(
        host.wait().succeeds().says(&["1 skipped"]).pairs(),
        ["a=1", "a=3", "a=7", "a=20", "a=28"]
    );
}

#[test]
fn after_its_probation_a_version_fails_like_any_other() {
    let job = totals();
    let mut host = job.start_on_stdin(&[]);
    host.deploy("successor", &["--probation", "200ms", "--config", r#"{"panics_on":13}"#])
        .succeeds();
    host.await_status("its end", |status| status["steps"][0]["probation_until"].is_null());
    host.feed(&payments(&[13]), 0);
    host.wait().exits(1).says(&["step `s` (version 2) failed"]);
}
