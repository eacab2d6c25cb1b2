//! Deploys that change the layout of state.

use crate::support::Job;
use crate::{one_step, payments, records, stamped, totals};

/// More keys than a deploy tries out. The last of them has the total 13.
fn many_keys() -> String {
    let line =
        |n| records(&[&format!("k{n:04} {{\"amount\":{}}}", if n == 2999 { 13 } else { 1 })]);
    (0..3000).map(line).collect()
}

#[test]
fn accumulators_go_up_and_down_and_queries_show_them_migrated() {
    let job = totals();
    let mut host = job.start_on_stdin(&["--partitions", "2"]);
    host.feed(&(many_keys() + &payments(&[30])), 3001);
    host.deploy("total-v2", &[]).succeeds();
    assert_eq!(
        host.call(&["query", "s", "k2999"]).succeeds().pairs(),
        [r#"k2999={"total":13,"largest":null}"#]
    );
    host.feed(&payments(&[12]), 3002);

    host.call(&["rollback", "s"]).succeeds();
    assert_eq!(host.call(&["query", "s"]).succeeds().pairs()[..2], ["a=42", "k0000=1"]);
    host.feed(&payments(&[1]), 3003);
    assert_eq!(host.wait().succeeds().pairs()[3001..], [r#"a={"total":42,"largest":12}"#, "a=43"]);
}

#[test]
fn open_windows_are_migrated_before_they_merge_or_close() {
    let settings = "plugin = \"@total\"\nwindow = { type = 'session', gap = '10ms', grace = '50ms' }\nemit = 'close'";
    let job = Job::new(&one_step("aggregate", settings));
    let run = |lines: &[&str], flags: &[&str]| {
        job.run(&stamped(lines), &[&["--state-dir", "state"], flags].concat()).succeeds().pairs()
    };
    assert!(
        run(
            &[r#"1 a {"amount":1}"#, r#"21 a {"amount":2}"#, r#"22 b {"amount":8}"#],
            &["--keep-open"]
        )
        .is_empty()
    );
    job.edit(&one_step("aggregate", &settings.replace("@total", "@total-v2")));
    assert_eq!(
        run(&[r#"11 a {"amount":4}"#], &[]),
        [r#"a@1-21={"total":7,"largest":4}"#, r#"b@22-22={"total":8,"largest":null}"#]
    );
}

#[test]
fn values_in_state_are_migrated_and_timers_carry_on() {
    let job = Job::new(&one_step("process", "plugin = \"@dedupe\"\nconfig.within = '10ms'"));
    let mut host = job.start_on_stdin(&["--keep-open"]);
    host.feed(&stamped(&["1 a 0", "5 b 0"]), 2);
    host.deploy("dedupe-v2", &[]).succeeds();
    host.feed(&stamped(&["6 a 0", "12 c 0"]), 5);
    host.await_sweep();
    host.call(&["rollback", "s"]).succeeds();
    host.feed(&stamped(&["14 b 1", "15 b 2"]), 6);
    let expected = ["a=[[11,1],[15,0]]", "c=[[11,1],[15,0]]", "a=[11,1]", "b=2"];
    assert_eq!(host.wait().succeeds().pairs()[2..], expected);
}

#[test]
fn a_migration_that_fails_on_the_sample_or_has_no_way_down_is_refused() {
    let job = totals();
    let mut host = job.start_on_stdin(&[]);
    host.feed(&payments(&[13]), 1);
    host.deploy("successor", &["--config", r#"{"refuses":13}"#]).exits(1).says(&[
        "fails on the state of step `s`",
        "from state version 1 to 2",
        "13: told to refuse",
    ]);
    host.deploy("successor", &["--config", r#"{"refuses_key":"a"}"#])
        .exits(1)
        .says(&["told to refuse"]);
    host.deploy("successor", &["--config", r#"{"forgetful":true}"#])
        .exits(1)
        .says(&["the map `seen` only one way; add `down_in`"]);
    let one_way = ["--config", r#"{"one_way":true}"#];
    host.deploy("successor", &[&one_way[..], &["--probation", "1m"]].concat())
        .exits(1)
        .says(&["probation needs a way down"]);
    assert_eq!(host.step()["version"], 1);

    host.deploy("successor", &one_way).succeeds();
    host.call(&["rollback", "s"]).exits(1).says(&["successor has no way down to state version 1"]);
    assert_eq!(host.step()["version"], 2);
    host.feed(&payments(&[1]), 2);
    assert_eq!(host.wait().succeeds().pairs(), ["a=13", "a=14"]);
}

#[test]
fn a_sweep_that_stops_says_why_and_holds_a_third_layout_until_it_is_mended() {
    let job = totals();
    let mut host = job.start_on_stdin(&[]);
    host.feed(&many_keys(), 3000);
    host.deploy("successor", &["--config", r#"{"refuses":13}"#]).succeeds();
    let status = host
        .await_status("the failure", |status| status["steps"][0]["sweep"]["failure"].is_string());
    assert_eq!(status["steps"][0]["sweep"]["migrated"], 2999);
    let shown = host.call(&["status"]).succeeds().stdout;
    assert!(
        shown.contains("sweeping state version 1 to 2: 0 of 1") && shown.contains("told to refuse"),
        "{shown}"
    );

    host.call(&["deploy", "s", "--config", "{}"]).succeeds();
    host.await_sweep();
    assert_eq!(host.call(&["query", "s", "k2999"]).succeeds().pairs(), ["k2999=13"]);
}

#[test]
fn another_layout_with_the_same_number_waits_for_the_sweep_back() {
    let job = totals();
    let mut host = job.start_on_stdin(&[]);
    host.feed(&many_keys(), 3000);
    host.deploy("successor", &[]).succeeds();
    host.await_sweep();
    host.call(&["rollback", "s"]).succeeds();
    host.deploy("total-v2", &[]).succeeds();
    let rows = host.call(&["query", "s"]).succeeds().json();
    assert_eq!(rows.iter().map(|row| row["value"]["total"].as_u64().unwrap()).sum::<u64>(), 3012);
}

#[test]
fn a_run_on_files_finishes_its_sweep_so_that_the_next_may_bring_any_layout() {
    let job = totals();
    job.run(&many_keys(), &["--state-dir", "state"]).succeeds();
    for name in ["successor", "total", "total-v2"] {
        job.edit(&one_step("aggregate", &format!("plugin = \"@{name}\"")));
        job.run("", &["--state-dir", "state"]).succeeds();
    }
    let outcome = job.run(&records(&[r#"k2999 {"amount":1}"#]), &["--state-dir", "state"]);
    assert_eq!(outcome.succeeds().pairs(), [r#"k2999={"total":14,"largest":1}"#]);
}
