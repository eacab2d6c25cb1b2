//! Renamed, removed and rekeyed sources and steps.

use super::*;
use crate::support::Outcome;

/// As [`pipeline`], with other names for the source and the step.
fn named(source: (&str, &str), step: (&str, &str)) -> String {
    pipeline("", source.1, step.1)
        .replace("source.in", &format!("source.{}", source.0))
        .replace("input = 'in'", &format!("input = '{}'", source.0))
        .replace("step.s", &format!("step.{}", step.0))
        .replace("input = 's'", &format!("input = '{}'", step.0))
}

/// Both `check` and `run` refuse the file.
#[track_caller]
fn is_refused(job: &Job, body: &str, phrases: &[&str]) {
    job.edit(body);
    job.call("check", &["--brokers", &broker().address]).exits(1).says(phrases);
    job.fail_to_start().exits(1).says(phrases);
}

fn run_through(job: &Job, body: &str) {
    job.edit(body);
    let mut host = job.start();
    host.await_caught_up();
    host.stop();
}

#[test]
fn a_renamed_step_and_source_go_on_with_their_totals_versions_and_offsets() {
    let job = aggregating(&format!("{TOTAL}\nconfig.field = '/tip'"), 2);
    let mut host = job.start();
    host.call(&["deploy", "s", "--config", r#"{"field":"/amount"}"#]).succeeds();
    pay(&job, 0..8, 4);
    host.await_status("its input", |_| broker().consume(&job.topic("out")).len() == 8);
    host.stop();
    broker().delete_group(&job.name);
    std::fs::remove_dir_all(job.path("state")).unwrap();
    pay(&job, 8..12, 4);

    // The file's config is not the deployed one.
    let step = format!("{TOTAL}\nconfig.field = '/tip'");
    let hints = ["drops step `s`", "renamed_from = \"s\"", "fresh = true"];
    is_refused(&job, &named(("in", ""), ("totals", &step)), &hints);
    let renamed = format!("{step}\nrenamed_from = 's'");
    let hints =
        ["would read topic", "again into the state of step `totals`", "renamed_from = \"in\""];
    is_refused(&job, &named(("payments", ""), ("totals", &renamed)), &hints);
    job.edit(&named(("payments", "renamed_from = 'in'"), ("totals", &renamed)));
    let mut host = job.start();
    broker().await_messages(&job.topic("out"), 12);
    assert_eq!(host.call(&["query", "totals", "u0"]).succeeds().pairs(), ["u0=3"]);
    let deployed = host.call(&["deploy", "totals", "--config", "{}", "--json"]).succeeds().json();
    assert_eq!((&deployed[0]["step"], &deployed[0]["version"]), (&"totals".into(), &3.into()));
    assert_eq!(host.step()["name"], "totals");
    host.stop();

    pay(&job, 12..16, 4);
    run_through(
        &job,
        &named(("payments", ""), ("sums", &format!("{step}\nrenamed_from = 'totals'"))),
    );
    assert_counts(&broker().await_messages(&job.topic("out"), 16), 4, 4);
}

#[test]
fn rows_in_flight_and_dead_letters_follow_a_rename() {
    let body = |[first, second, step]: [(&str, &str); 3]| {
        format!(
            "[source.{0}]\ntopic = 'NAME-in'\n{1}\n[source.{2}]\ntopic = 'NAME-more'\n{3}\n\
             [step.{4}]\nop = 'aggregate'\ninput = ['{0}', '{2}']\n{TOTAL}\ngroup_by = '/user'\n{5}\n\
             [sink.NAME-out]\ninput = '{4}'",
            first.0, first.1, second.0, second.1, step.0, step.1
        )
    };
    let letters = |job: &Job, flags: &[&str]| -> Outcome {
        job.call("dead-letters", &[&["--brokers", &broker().address], flags].concat()).succeeds()
    };
    let job = with_topics(&body([("a", ""), ("b", ""), ("s", "on_error = 'dead-letter'")]), 1);
    broker().create(&job.topic("more"), 1, &[]);
    let unpaid = || broker().produce(&job.topic("more"), [("k", r#"{"user":"u0","due":1}"#)]);
    unpaid();
    let host = job.start();
    broker().await_messages(&job.topic("dead-letters"), 1);
    host.stop();

    // The task pauses on the second such record, and the payments wait in its repartition topic.
    job.edit(&body([("a", ""), ("b", ""), ("s", "")]));
    unpaid();
    let mut host = job.start();
    host.await_log("there is no /amount");
    broker().produce(&job.topic("in"), [("k", r#"{"user":"u0","amount":1}"#); 3]);
    host.await_status("the payments to be sent on", |status| {
        let inputs = status["tasks"][0]["inputs"].as_array().unwrap();
        inputs.iter().any(|input| input["topic"] == job.topic("in") && input["offset"] == 3)
    });
    host.stop();

    let step = "renamed_from = 's'\non_error = 'dead-letter'";
    job.edit(&body([("x", "renamed_from = 'a'"), ("y", "renamed_from = 'b'"), ("t", step)]));
    let mut host = job.start();
    broker().await_messages(&job.topic("out"), 3);
    broker().await_messages(&job.topic("dead-letters"), 2);
    let listed = letters(&job, &["--step", "t"]).json();
    assert_eq!(listed.iter().map(|letter| &letter["step"]).collect::<Vec<_>>(), ["t", "t"]);
    host.call(&["deploy", "t", "--config", r#"{"field":"/due"}"#]).succeeds();
    assert!(letters(&job, &["--replay"]).stdout.starts_with("2 dead letter(s)"));
    broker().await_messages(&job.topic("out"), 5);
    host.stop();

    run_through(&job, &body([("x", ""), ("y", ""), ("u", "renamed_from = 't'")]));
    assert_eq!(letters(&job, &[]).stdout, "");
    assert_counts(&broker().consume(&job.topic("out")), 1, 5);
}

#[test]
fn a_changed_key_and_a_step_that_has_missed_input_are_refused() {
    let job = aggregating(COUNT, 1);
    pay(&job, 0..2, 1);
    run_through(&job, &pipeline("", "key = '/user'", COUNT));
    is_refused(
        &job,
        &pipeline("", "key = '/amount'", COUNT),
        &["`key` has changed", "fresh = true"],
    );
    pay(&job, 0..1, 1);
    let fresh = format!("{COUNT}\nfresh = true");
    run_through(&job, &named(("in", "key = '/amount'"), ("t", &fresh)));

    is_refused(&job, &pipeline("", "key = '/user'", COUNT), &["step `s`", "has missed input"]);
    pay(&job, 0..1, 1);
    run_through(&job, &pipeline("", "key = '/user'", &fresh));
    assert_eq!(broker().await_pairs(&job.topic("out"), 4), ["1=1", "u0=1", "u0=2", "u0=1"]);
}

#[test]
fn a_file_that_never_gets_to_run_removes_no_step() {
    let job = aggregating(COUNT, 1);
    let mut old = job.start();
    job.edit(&named(("in", ""), ("t", &format!("{COUNT}\nfresh = true"))));
    let mut new = job.spawn("other", &[]);
    new.await_log("this one waits");
    pay(&job, 0..2, 1);
    broker().await_messages(&job.topic("out"), 2);
    new.stop();
    old.await_caught_up();
    old.stop();
    pay(&job, 0..1, 1);
    run_through(&job, &pipeline("", "", COUNT));
    assert_counts(&broker().await_messages(&job.topic("out"), 3), 1, 3);
}

#[test]
fn a_new_step_that_would_miss_a_tables_rows_is_refused() {
    let body = |step: &str| {
        let added = format!("[step.t]\nop = 'aggregate'\ninput = 'in'\ngroup_by = []\n{step}");
        let sink = "[sink.all]\ntopic = 'NAME-all'\ninput = 't'";
        format!("{}{added}\n{sink}", pipeline("", "kind = 'table'", COUNT))
    };
    let job = aggregating(COUNT, 1);
    broker().create(&job.topic("all"), 1, &[]);
    let newest = || broker().consume(&job.topic("all")).pop().unwrap().value_text().to_owned();
    pay(&job, 0..3, 4);
    run_through(&job, &pipeline("", "kind = 'table'", COUNT));
    is_refused(&job, &body(COUNT), &["step `t` is new", "wasmill reset", "fresh = true"]);
    pay(&job, 3..4, 4);
    run_through(&job, &body(&format!("{COUNT}\nfresh = true")));
    broker().await_messages(&job.topic("all"), 1);
    assert_eq!(newest(), "1");
    job.call("reset", &["--brokers", &broker().address, "--yes"]).succeeds();
    run_through(&job, &body(COUNT));
    broker().await_messages(&job.topic("all"), 5);
    assert_eq!(newest(), "4");
}

#[test]
fn a_new_step_may_take_the_table_of_another_new_one() {
    let job = aggregating(COUNT, 1);
    pay(&job, 0..3, 4);
    run_through(&job, &pipeline("", "", COUNT));
    let over = |name: &str, input: &str| {
        format!("[step.{name}]\nop = 'aggregate'\ninput = '{input}'\ngroup_by = []\n{COUNT}\n")
    };
    is_refused(&job, &(pipeline("", "", COUNT) + &over("t", "s")), &["step `t` is new"]);
    job.edit(&(pipeline("", "", COUNT) + &over("t", "in") + &over("u", "t")));
    job.call("check", &["--brokers", &broker().address]).succeeds();
}

#[test]
fn a_step_that_is_given_a_table_that_has_been_read_is_refused() {
    let body = |right: &str, sum: &str| {
        let table = |name| format!("[source.{name}]\ntopic = 'NAME-{name}'\nkind = 'table'\n");
        format!(
            "[source.in]\ntopic = 'NAME-in'\n{}{}\
             [step.j]\nop = 'join'\nleft = 'in'\nright = '{right}'\nbuiltin = 'pair'\n\
             [step.s]\nop = 'aggregate'\ninput = {sum}\n{COUNT}\n[sink.NAME-out]\ninput = ['a', 'b']",
            table("a"),
            table("b")
        )
    };
    let job = aggregating(COUNT, 1);
    for name in ["a", "b"] {
        broker().create(&job.topic(name), 1, &[]);
        broker().produce(&job.topic(name), [("k", "1")]);
    }
    run_through(&job, &body("a", "'a'"));
    is_refused(&job, &body("b", "'a'"), &["step `j` takes another table", "fresh = true"]);
    is_refused(&job, &body("a", "['a', 'b']"), &["step `s` takes another table", &job.topic("b")]);
    run_through(&job, &body("b", "'a'").replace("[step.j]", "[step.k]\nfresh = true"));
}

#[test]
fn a_branch_is_a_table_of_its_own_and_a_move_to_another_topic_can_be_taken_back() {
    let body = |source: &str, input: &str| {
        format!(
            "[source.{source}]\ntopic = 'NAME-{source}'\nkind = 'table'\n\
             [step.r]\nop = 'transform'\ninput = '{source}'\nkind = 'table'\nbuiltin = 'route'\n\
             config.field = ''\noutputs = ['eu', 'us']\n\
             [step.s]\nop = 'aggregate'\ninput = {input}\n{COUNT}\n[sink.NAME-out]\ninput = 's'\n"
        )
    };
    let job = aggregating(COUNT, 1);
    broker().create(&job.topic("next"), 1, &[]);
    broker().produce(&job.topic("in"), [("a", "\"eu\""), ("b", "\"us\"")]);
    run_through(&job, &body("in", "'r.eu'"));
    is_refused(&job, &body("in", "['r.eu', 'r.us']"), &["step `s` takes another table"]);
    let behind_a_process = "[step.p]\nop = 'process'\ninput = 'in'\nkind = 'table'\n\
        plugin = \"@dedupe\"\nconfig.within = '1s'\n[step.t]\nop = 'aggregate'\ninput = 'p'\n";
    is_refused(&job, &(body("in", "'r.eu'") + behind_a_process + COUNT), &["step `t` is new"]);
    run_through(&job, &body("next", "'r.eu'"));
    run_through(&job, &body("in", "'r.eu'"));
}
