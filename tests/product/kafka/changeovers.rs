//! Restarts with a file that changes both the steps and their logic.

use super::*;
use crate::support::{run, wasmill};

/// Either file totals the amounts, but `net` of the one gives nothing on the other's steps.
fn totalling(in_cents: bool) -> String {
    let sql = |name: &str, op: &str, input: &str, select: &str| {
        format!(
            "[step.{name}]\nop = '{op}'\ninput = '{input}'\nbuiltin = 'sql'\nconfig.select = '{select}'\n"
        )
    };
    let before = match in_cents {
        true => {
            sql("cents", "transform", "in", "amount * 100 AS cents")
                + &sql("net", "transform", "cents", "cents / 100 AS amount")
        }
        false => sql("net", "transform", "in", "amount"),
    };
    pipeline("", "", "builtin = 'sum'\nconfig.field = '/amount'")
        .replace("input = 'in'", "input = 'net'")
        + &before
}

/// Pays 1 for each of ten users, and checks all totals so far.
#[track_caller]
fn pay_round(job: &Job, round: usize) {
    pay(job, 0..10, 10);
    assert_counts(&broker().await_messages(&job.topic("out"), round * 10), 10, round as u64);
}

#[test]
fn new_logic_waits_for_the_steps_that_go_with_it_and_the_old_file_cannot_return_without_its_own() {
    let job = with_topics(&totalling(false), 2);
    let old = job.start();
    pay_round(&job, 1);

    job.edit(&totalling(true));
    job.spawn("new", &[]).wait().exits(1).says(&["step `net`", "--apply"]);
    let mut new = job.spawn("new", &["--apply"]);
    new.await_log("this one waits");
    pay_round(&job, 2);

    job.edit(&totalling(false));
    old.stop();
    pay_round(&job, 3);
    job.spawn("state", &[]).wait().exits(1).says(&["step `net`", "--apply"]);
    new.stop();
    let _old = job.spawn("state", &["--apply"]);
    pay_round(&job, 4);
}

#[test]
fn a_host_that_has_lost_its_majority_stops_rather_than_run_the_other_files_logic() {
    let job = with_topics(&totalling(false), 2);
    let mut old = job.start();
    job.edit(&totalling(true));
    let new = ["b", "c"].map(|state| job.spawn(state, &["--apply"]));
    old.await_log("this one waits");
    pay_round(&job, 1);
    // One at a time: while either is left, it wins the tie.
    let [first, mut second] = new;
    first.stop();
    second.await_tasks(2);
    second.stop();
    old.wait().exits(1).says(&["step `net`", "--apply"]);
    let _new = job.spawn("b", &[]);
    pay_round(&job, 2);
}

#[test]
fn a_deploy_outlasts_other_steps_in_a_file_that_has_logic_from_before_it() {
    let job = aggregating(TOTAL, 1);
    let mut host = job.start();
    let applied = pipeline("", "", &format!("{TOTAL}\nconfig.field = '/tip'"));
    job.edit(&applied);
    run(&mut job.command("apply", &["--host", &host.url()]), "").succeeds();
    host.deploy("net-total", &[]).succeeds();
    host.stop();
    for sinks in ["[sink.NAME-a]\ninput = 's'", "[sink.NAME-b]\ninput = 's'"] {
        job.edit(&format!("{applied}{sinks}"));
        job.start().stop().says(&["runs version 3 (net-total)"]);
    }
}

#[test]
fn an_applied_pipeline_and_its_logic_stay_together_through_restarts_with_the_file_before_it() {
    for sink in ["", "[sink.NAME-copy]\ninput = 's'"] {
        let job = with_topics(&totalling(false), 2);
        let mut first = job.start();
        job.edit(&totalling(true));
        run(&mut job.command("apply", &["--host", &first.url()]), "").succeeds();
        first.stop();
        job.edit(&(totalling(true) + sink));
        let applied = job.start();
        pay_round(&job, 1);

        job.edit(&totalling(false));
        let mut old = job.spawn("old", &["--apply"]);
        old.await_log("this one waits");
        pay_round(&job, 2);
        applied.stop();
        pay_round(&job, 3);
    }
}

#[test]
fn a_replaced_file_does_not_bring_the_applied_steps_back_with_a_later_files_logic() {
    let job = with_topics(&totalling(false), 2);
    let mut host = job.start();
    job.edit(&totalling(true));
    run(&mut job.command("apply", &["--host", &host.url()]), "").succeeds();
    host.stop();
    job.edit(&(totalling(false) + "[sink.NAME-copy]\ninput = 's'"));
    let later = job.spawn("state", &["--apply"]);
    pay_round(&job, 1);
    later.stop();

    job.edit(&totalling(false));
    job.spawn("state", &[]).wait().exits(1).says(&["step `net`", "--apply"]);
    let _host = job.spawn("state", &["--apply"]);
    pay_round(&job, 2);
}

#[test]
fn a_rewind_does_not_give_a_savepoints_logic_to_the_steps_of_a_later_file() {
    let job = with_topics(&totalling(false), 2);
    let mut host = job.start();
    pay_round(&job, 1);
    let folder = job.path("saved").display().to_string();
    let at = host.call(&["savepoint", &folder, "--json"]).succeeds().json()[0]["at"].to_string();
    host.stop();
    job.edit(&totalling(true));
    let mut host = job.spawn("state", &["--apply"]);
    host.await_ready();

    let own = ["--brokers", &broker().address, "--from", &folder, "--to", &at, "-y"];
    job.edit(
        &totalling(true)
            .replace("builtin = 'sum'", "plugin = 'gone.wasm'")
            .replace("cents / 100 AS amount", "amount"),
    );
    run(&mut job.command("rewind", &own), "").exits(1).says(&["step `s`", "mend that first"]);
    job.edit(&(totalling(true) + "[sink.NAME-copy]\ninput = 's'"));
    run(job.command("rewind", &own).arg("--apply"), "").exits(1).says(&["stop the hosts first"]);
    job.edit(&totalling(true));
    run(&mut job.command("rewind", &own), "").exits(1).says(&["step `net`", "--apply"]);
    run(job.command("rewind", &own).arg("--apply"), "").succeeds();
    pay_round(&job, 2);

    host.stop();
    job.edit(&(totalling(true) + "[sink.NAME-copy]\ninput = 's'"));
    run(job.command("rewind", &own).arg("--apply"), "").succeeds();
    let _host = job.start();
    let copied = broker().await_messages(&job.topic("copy"), 10);
    assert!(copied.iter().all(|it| it.value_text() == "2"));
}

#[test]
fn logic_that_came_with_other_steps_is_not_taken_back_alone() {
    let job = with_topics(&totalling(false), 2);
    let mut host = job.start();
    job.edit(&totalling(true));
    run(&mut job.command("apply", &["--host", &host.url(), "--probation", "1h"]), "")
        .succeeds()
        .says(&["gets no probation"]);
    assert!(!host.call(&["status"]).succeeds().stdout.contains("probation"));
    host.call(&["deploy", "net", "--config", r#"{"select":"cents AS amount"}"#]).succeeds();
    host.call(&["rollback", "net"]).succeeds();
    host.call(&["rollback", "net"]).exits(1).says(&["came with other", "wasmill apply"]);
    pay_round(&job, 1);
    job.edit(&totalling(false));
    run(&mut job.command("apply", &["--host", &host.url()]), "").succeeds();
    pay_round(&job, 2);
}

#[test]
fn other_steps_do_not_start_with_the_old_logic_in_place_of_logic_that_does_not_load() {
    let job = aggregating(TOTAL, 1);
    job.start().stop();
    job.edit(&(pipeline("", "", "plugin = 'gone.wasm'") + "[sink.NAME-a]\ninput = 's'"));
    job.spawn("state", &[]).wait().exits(1).says(&["step `s`", "does not load"]);
}

#[test]
fn a_host_that_cannot_load_the_live_logic_joins_after_an_apply_or_once_the_others_have_stopped() {
    let summing = |field: &str| pipeline("", "", &format!("{TOTAL}\nconfig.field = '{field}'"));
    for applies in [true, false] {
        let job = with_topics(&summing("${FIELD}"), 2);
        let mut old = Host::spawn(job.on(&broker().address, "state").env("FIELD", "/amount"));
        pay_round(&job, 1);
        job.edit(&(summing("/amount") + "[sink.NAME-a]\ninput = 's'"));
        let mut new = job.spawn("new", &["--apply"]);
        new.await_log("cannot wait beside");
        if applies {
            run(&mut job.command("apply", &["--host", &old.url()]), "").succeeds();
        } else {
            old.stop();
        }
        new.await_ready();
        pay_round(&job, 2);
    }
}

#[test]
fn a_host_that_cannot_load_the_logic_that_came_with_its_steps_exits_and_holds_no_tasks_up() {
    let summing = |field: &str| {
        pipeline("", "", &format!("{TOTAL}\nconfig.field = '{field}'"))
            + "[sink.NAME-a]\ninput = 's'"
    };
    let job = aggregating(TOTAL, 2);
    let old = job.start();
    job.edit(&summing("/amount"));
    let mut lacking = job.spawn("lacking", &["--apply"]);
    lacking.await_log("this one waits");
    // So that the other host's logic lands first.
    lacking.signal("STOP");
    old.stop();
    job.edit(&summing("${FIELD}"));
    let _new = Host::spawn(job.on(&broker().address, "new").arg("--apply").env("FIELD", "/amount"));
    pay_round(&job, 1);
    lacking.signal("CONT");
    lacking.wait().exits(1).says(&["cannot load version 2", "FIELD", "--apply"]);
    pay_round(&job, 2);

    job.edit(&summing("/amount"));
    let mut mended = job.spawn("lacking", &["--apply"]);
    mended.await_tasks(1);
    pay_round(&job, 3);
}

#[test]
fn configs_too_large_to_change_together_are_refused_while_the_old_file_still_runs() {
    let padded = |pad: &str| {
        let step = |n| {
            format!(
                "[step.p{n}]\nop = 'transform'\ninput = 'in'\nbuiltin = 'filter'\nconfig = {{ field = '/user', equals = '{pad}' }}\n"
            )
        };
        pipeline("", "", TOTAL) + &(0..4).map(step).collect::<String>()
    };
    let job = with_topics(&padded("amount"), 1);
    let (mut old, long) = (job.start(), "a".repeat(200 << 10));
    pay_round(&job, 1);
    let large = padded(&long) + "[sink.NAME-a]\ninput = 's'";
    job.edit(&large);
    job.spawn("new", &["--apply"]).wait().exits(1).says(&["768 KiB", "fits the steps"]);
    pay_round(&job, 2);

    job.edit(&padded("amount").replacen("equals = 'amount'", &format!("equals = '{long}'"), 1));
    run(&mut job.command("apply", &["--host", &old.url()]), "").succeeds();
    old.stop();
    job.edit(&large);
    let _new = job.spawn("new", &["--apply"]);
    pay_round(&job, 3);
}

#[test]
fn a_new_job_does_not_give_a_savepoints_logic_to_other_steps() {
    let job = with_topics(&totalling(false), 2);
    job.start().stop();
    job.edit(&totalling(true));
    let mut host = job.spawn("state", &["--apply"]);
    pay_round(&job, 1);
    let folder = job.path("saved").display().to_string();
    host.call(&["savepoint", &folder]).succeeds();
    host.stop();

    let next = Job::new(&totalling(false).replace("NAME-in", &job.topic("in")));
    broker().create(&next.topic("out"), 1, &[]);
    let flags = ["--from-savepoint", &folder, "--apply"];
    next.spawn("state", &flags[..2]).wait().exits(1).says(&["step `net`", "--apply"]);
    let _host = next.spawn("state", &flags);
    pay(&job, 0..10, 10);
    let totals = broker().await_messages(&next.topic("out"), 10);
    assert_eq!(totals.iter().map(|it| it.value_text()).collect::<Vec<_>>(), ["2"; 10]);
}

#[test]
fn logic_that_was_taken_back_does_not_pass_for_older_than_the_live_one() {
    let job = with_topics(&totalling(false), 2);
    let mut host = job.start();
    host.call(&["deploy", "net", "--config", r#"{"select":"cents / 100 AS amount"}"#]).succeeds();
    host.call(&["rollback", "net"]).succeeds();
    job.edit(&totalling(true));
    job.spawn("new", &[]).wait().exits(1).says(&["step `net`", "--apply"]);
    for select in ["cents / 100 AS amount", "amount"] {
        host.call(&["deploy", "net", "--config", &format!(r#"{{"select":"{select}"}}"#)])
            .succeeds();
    }
    host.stop();
    job.spawn("state", &[]).wait().exits(1).says(&["step `net`", "--apply"]);
    let _host = job.spawn("state", &["--apply"]);
    pay_round(&job, 1);
}

#[test]
fn logic_that_was_deployed_for_later_steps_does_not_outlast_a_return_to_the_earlier_file() {
    let job = with_topics(&totalling(false), 2);
    job.start().stop();
    let with_both = totalling(true).replace("amount * 100", "amount, amount * 100");
    let later = with_both.replace("cents / 100 AS amount", "amount");
    job.edit(&later);
    let mut host = job.start();
    // A rewind posts the first logic anew, which makes it no logic of these steps.
    let folder = job.path("saved").display().to_string();
    let at = host.call(&["savepoint", &folder, "--json"]).succeeds().json()[0]["at"].to_string();
    host.stop();
    job.call("rewind", &["--brokers", &broker().address, "--from", &folder, "--to", &at, "-y"])
        .succeeds();
    let mut host = job.start();
    host.call(&["deploy", "net", "--config", r#"{"select":"cents / 100 AS amount"}"#]).succeeds();
    pay_round(&job, 1);
    host.stop();
    for sink in ["[sink.NAME-copy]\ninput = 's'", ""] {
        job.edit(&(totalling(false) + sink));
        job.spawn("state", &[]).wait().exits(1).says(&["step `net`", "--apply"]);
    }
    // The steps that it was deployed for may come back without it.
    job.edit(&(with_both + "[sink.NAME-copy]\ninput = 's'"));
    job.start().stop();
    job.edit(&later);
    job.start().stop().says(&["runs version 3"]);

    job.edit(&totalling(false));
    let _host = job.spawn("state", &["--apply"]);
    pay_round(&job, 2);
}

#[test]
fn a_refusal_names_the_deploys_that_its_remedy_would_take_back() {
    let job = with_topics(&totalling(false), 2);
    let mut host = job.start();
    host.call(&["deploy", "s", "--config", r#"{"field":"/tip"}"#]).succeeds();
    host.stop();
    job.edit(&totalling(true));
    job.spawn("state", &[]).wait().exits(1).says(&["takes back what was deployed to step `s`"]);

    job.edit(&totalling(true).replace("'/amount'", "'/tip'"));
    let mut host = job.spawn("state", &["--apply"]);
    host.await_ready();
    let history = host.call(&["history", "s", "--json"]).succeeds().json().remove(0);
    assert_eq!(history["versions"].as_array().unwrap().len(), 2);
}

#[test]
fn a_return_to_the_replaced_file_counts_though_its_host_never_gets_a_task() {
    let job = with_topics(&totalling(false), 2);
    let mut first = job.start();
    job.edit(&totalling(true));
    run(&mut job.command("apply", &["--host", &first.url()]), "").succeeds();
    // The next rebalance waits for its session to end.
    first.signal("STOP");
    job.edit(&totalling(false));
    let mut returning = job.spawn("returning", &["--apply"]);
    returning.url();
    drop((returning, first));

    job.edit(&totalling(true));
    job.spawn("state", &[]).wait().exits(1).says(&["step `net`", "--apply"]);
}

#[test]
fn an_edit_is_recalled_if_the_logic_that_it_counts_on_is_taken_back_meanwhile() {
    let patient = totalling(false).replace("= 6000", "= 120000");
    let job = with_topics(&patient, 2);
    let (mut host, mut slow) = (job.start(), job.spawn("slow", &[]));
    slow.await_tasks(1);
    host.call(&["deploy", "net", "--config", r#"{"select":"0 + amount AS amount"}"#]).succeeds();
    slow.signal("STOP");
    let edited = patient.replace("select = 'amount'", "select = '0 + amount AS amount'");
    job.edit(&(edited + "[sink.NAME-copy]\ninput = 's'"));
    let mut apply = Host::spawn(&mut job.command("apply", &["--host", &host.url()]));
    apply.await_log("waiting for");
    let _rollback = Host::spawn(wasmill().args(["rollback", "net", "--host", &host.url()]));
    host.await_log("from version 2 to 3");
    slow.signal("CONT");
    apply.wait().exits(1).says(&["nothing was changed", "other logic meanwhile"]);
    pay_round(&job, 1);
}

#[test]
fn in_a_tie_an_edit_leaves_the_job_with_the_host_that_ran_it() {
    let job = with_topics(&totalling(false), 2);
    // Each runs it once, since the order of their ids must not decide.
    for (running, waiting) in [("a", "b"), ("b", "a")] {
        let sink = |name: &str| format!("[sink.NAME-{running}-{name}]\ninput = 's'");
        job.edit(&(totalling(false) + &sink("first")));
        let mut host = job.spawn(running, &[]);
        host.await_tasks(2);
        job.edit(&(totalling(false) + &sink("other")));
        let mut other = job.spawn(waiting, &[]);
        other.await_log("this one waits");
        Host::spawn(&mut job.command("apply", &["--host", &other.url()]))
            .await_log("ask the host at");

        job.edit(&(totalling(false) + &sink("applied")));
        run(&mut job.command("apply", &["--host", &host.url()]), "").succeeds();
        host.await_tasks(2);
        other.stop();
        host.stop();
    }
}

#[test]
fn a_new_step_does_not_keep_the_logic_of_a_host_that_only_waited() {
    let job = with_topics(&totalling(false), 2);
    let old = job.start();
    let added = totalling(true).replace("cents / 100 AS amount", "amount");
    job.edit(&added);
    job.spawn("new", &[]).await_log("this one waits");
    old.stop();
    job.edit(&added.replace("amount * 100 AS cents", "amount"));
    job.spawn("new", &[]).wait().exits(1).says(&["step `cents`", "--apply"]);
}

#[test]
fn a_rollback_crosses_a_new_sink_but_not_a_new_step() {
    let job = with_topics(&totalling(false), 2);
    let deploy = |host: &mut Host| {
        let config = r#"{"select":"cents / 100 AS amount"}"#;
        host.call(&["deploy", "net", "--config", config]).succeeds();
    };
    let mut host = job.start();
    deploy(&mut host);
    host.stop();
    let earlier = totalling(false) + "[sink.NAME-copy]\ninput = 's'";
    job.edit(&earlier);
    let mut host = job.start();
    host.call(&["rollback", "net"]).succeeds();
    pay_round(&job, 1);

    deploy(&mut host);
    job.edit(&totalling(true));
    run(&mut job.command("apply", &["--host", &host.url()]), "").succeeds();
    host.call(&["rollback", "net"]).exits(1).says(&["added or removed", "wasmill apply"]);
    pay_round(&job, 2);
    job.edit(&earlier);
    run(&mut job.command("apply", &["--host", &host.url()]), "").succeeds();
    pay_round(&job, 3);
}

#[test]
fn a_probation_outlasts_a_new_sink_but_not_a_new_step() {
    // It fails on a large amount, which the version before lets through.
    let select = "CAST(amount AS DECIMAL(5, 0)) AS amount";
    let deployed = totalling(false).replace("select = 'amount'", &format!("select = '{select}'"));
    let copied = deployed + "[sink.NAME-copy]\ninput = 's'\n";
    let step_before = totalling(true)
        .replace("amount * 100 AS cents", "amount")
        .replace("cents / 100 AS amount", select);
    let step_after = format!("{copied}[step.n]\nop = 'aggregate'\ninput = 'net'\n{COUNT}");
    for with_step in [step_before, step_after] {
        let job = with_topics(&totalling(false), 1);
        let mut host = job.start();
        let config = format!(r#"{{"select":"{select}"}}"#);
        host.call(&["deploy", "net", "--config", &config, "--probation", "1h"]).succeeds();
        for (file, goes_on) in [(&copied, true), (&with_step, false)] {
            job.edit(file);
            run(&mut job.command("apply", &["--host", &host.url()]), "").succeeds();
            assert_eq!(host.call(&["status"]).succeeds().stdout.contains("probation"), goes_on);
        }
        pay_round(&job, 1);
        broker().produce(&job.topic("in"), [("u0", r#"{"user":"u0","amount":1000000}"#)]);
        let status = host.await_status("the record", |it| {
            it["tasks"][0]["phase"] == "paused" || it["tasks"][0]["versions"]["net"] == 3
        });
        assert_eq!(status["tasks"][0]["error"]["fails_probation"], false, "{status}");
    }
}

#[test]
fn an_import_does_not_make_the_next_files_steps_pass_for_the_last_ones() {
    let job = with_topics(&totalling(false), 1);
    job.start().stop();
    let with_both = totalling(true).replace("amount * 100", "amount, amount * 100");
    let imported = format!(
        "[source.more]\ntopic = 'NAME-more'\nstart = 0\n[step.n]\nop = 'aggregate'\ninput = 'more'\n{COUNT}"
    );
    job.edit(&(with_both.replace("cents / 100 AS amount", "amount") + &imported));
    broker().create(&job.topic("more"), 1, &[]);
    let old = job.topic("old");
    broker().create(&old, 1, &[]);
    broker().produce(&old, [("u0", "1")]);
    job.call("import", &["n", "--topic", &old, "--format", "json", "--brokers", &broker().address])
        .succeeds();
    let mut host = job.start();
    host.call(&["deploy", "net", "--config", r#"{"select":"cents / 100 AS amount"}"#]).succeeds();
    host.stop();
    job.edit(&totalling(false));
    job.spawn("state", &[]).wait().exits(1).says(&["step `net`", "--apply"]);
}

#[test]
fn a_deploy_outlasts_a_new_sink_in_a_job_that_has_started_from_a_savepoint() {
    let job = with_topics(&totalling(false), 1);
    let folder = job.path("saved").display().to_string();
    job.start().stop();
    job.edit(&(totalling(false) + "[sink.NAME-earlier]\ninput = 's'"));
    job.start().call(&["savepoint", &folder]).succeeds();
    let file = totalling(false).replace("NAME-in", &job.topic("in"));
    let next = with_topics(&file, 1);
    let mut host = next.spawn("state", &["--from-savepoint", &folder]);
    host.await_ready();
    host.call(&["deploy", "net", "--config", r#"{"select":"tip AS amount"}"#]).succeeds();
    host.stop();
    next.edit(&(file + "[sink.NAME-copy]\ninput = 's'"));
    next.start().stop().says(&["runs version 2"]);
}

#[test]
fn a_rollback_crosses_a_new_sink_after_a_step_has_left_and_come_back() {
    let file = format!("{}[step.n]\nop = 'aggregate'\ninput = 'in'\n{COUNT}\n", totalling(false));
    let job = with_topics(&file, 1);
    let mut host = job.start();
    let url = host.url();
    let apply = |file: &str| {
        job.edit(file);
        run(&mut job.command("apply", &["--host", &url, "--yes"]), "").succeeds();
    };
    apply(&totalling(false));
    apply(&file);
    host.call(&["deploy", "net", "--config", r#"{"select":"tip AS amount"}"#]).succeeds();
    apply(
        &(file.replace("select = 'amount'", "select = 'tip AS amount'")
            + "[sink.NAME-copy]\ninput = 's'"),
    );
    host.call(&["rollback", "net"]).succeeds();
    pay_round(&job, 1);
}

#[test]
fn on_files_too_logic_that_came_with_other_steps_is_not_taken_back_alone() {
    let (job, flags) = (Job::new(&totalling(false)), ["--state-dir", "state"]);
    let payment = crate::records(&[r#"u0 {"amount":1}"#]);
    job.run(&payment, &flags).succeeds();
    job.edit(&totalling(true));
    let mut host = job.start_on_stdin(&flags);
    host.feed(&payment, 1);
    host.call(&["rollback", "net"]).exits(1).says(&["came with other"]);
}
