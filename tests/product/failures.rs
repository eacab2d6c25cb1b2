//! Bad records and bad plugins, in runs on files.

use crate::support::Job;
use crate::{one_step, records};

const MISDEEDS: [(&str, &str); 7] = [
    ("panic", "told to panic"),
    ("fail", "told to fail"),
    ("loop", "time limit of 2s"),
    ("hog", "memory limit of 64 MiB"),
    ("recurse", "overflowed its stack"),
    ("stuff 9000000", "state entry of 9000015 bytes is too large"),
    ("grow 9000000", "too large for topic `out`"),
];

fn tally(on_error: &str) -> String {
    // Long enough for a busy machine to get through the other misdeeds.
    let time = "limits.time = '2s'";
    one_step("aggregate", &format!("plugin = \"@tally\"\n{time}\non_error = '{on_error}'"))
}

#[test]
fn a_failing_plugin_stops_the_run_at_its_record_and_loses_nothing() {
    let job = Job::new(&tally("pause"));
    for (round, (order, cause)) in MISDEEDS.into_iter().enumerate() {
        let input = records(&["a \"ok\"", &format!("a \"{order}\""), "a \"ok\""]);
        let outcome = job.run(&input, &["--state-dir", "state"]).exits(1);
        let outcome =
            outcome.says(&["standard input:2: step `s` (version 1) failed", cause, "on_error"]);
        assert_eq!(outcome.pairs(), [format!("a={}", round + 1)]);
    }
}

#[test]
fn a_skipped_record_leaves_no_trace() {
    let mut lines = vec!["a \"ok\"".to_owned()];
    for (order, _) in MISDEEDS {
        lines.extend([format!("a \"{order}\""), "a \"ok\"".into()]);
    }
    let input = records(&lines.iter().map(String::as_str).collect::<Vec<_>>());
    let outcome = Job::new(&tally("skip")).run(&input, &[]).succeeds();
    let outcome =
        outcome.says(&["standard input:2: passed over", "15 read, 8 written, 0 late, 7 skipped"]);
    assert_eq!(outcome.pairs(), (1..=8).map(|count| format!("a={count}")).collect::<Vec<_>>());
}

#[test]
fn a_dead_letter_keeps_the_record_and_says_why() {
    let job = Job::new(&tally("dead-letter"));
    let printed =
        job.run(&records(&["a \"ok\"", "a \"panic\"", "a \"ok\""]), &[]).succeeds().json();
    assert_eq!([&printed[0]["value"], &printed[2]["value"]], [1, 2]);
    let (letter, headers) = (&printed[1], &printed[1]["headers"]);
    assert_eq!(
        [&letter["topic"], &letter["key"], &letter["value"]],
        [&job.topic("dead-letters"), "a", "panic"]
    );
    let origin =
        ["topic", "offset", "step", "version"].map(|name| &headers[format!("wasmill.{name}")]);
    assert_eq!(origin, ["in", "1", "s", "1"]);
    assert!(headers["wasmill.cause"].as_str().unwrap().contains("told to panic"));
}

#[test]
fn a_line_that_is_not_json_is_named_and_all_before_it_is_kept() {
    for partitions in ["1", "4"] {
        let job = Job::new(&one_step("aggregate", "builtin = 'count'\ngroup_by = []"));
        let good = "{\"n\":1}\n".repeat(5000);
        job.write("first.jsonl", format!("{good}{{oops\n{good}"));
        job.write("rest.jsonl", "{}");
        let run = |input| {
            job.call("run", &["--input", input, "--state-dir", "state", "--partitions", partitions])
        };
        let outcome =
            run("in=first.jsonl").exits(1).says(&["first.jsonl:5001", "`{oops` is not JSON"]);
        assert_eq!(outcome.pairs().len(), 5000);
        assert_eq!(run("in=rest.jsonl").succeeds().pairs(), ["[]=5001"]);
    }
    let job = Job::new("[source.in]\n[sink.out]\ninput = 'in'");
    job.write("records.jsonl", "{\"value\":1}\n\nnonsense\n");
    let outcome = job.call("run", &["--records", "records.jsonl"]).exits(1);
    assert_eq!(outcome.says(&["records.jsonl:3", "is not JSON"]).pairs(), ["null=1"]);
}

#[test]
fn a_failure_in_a_later_stage_rewinds_the_earlier_one() {
    let job = Job::new(
        r#"[source.in]
        [step.first]
        op = "aggregate"
        input = "in"
        builtin = "count"
        [step.second]
        op = "aggregate"
        input = "in"
        plugin = "@tally"
        group_by = []
        [sink.out]
        input = ["first", "second"]"#,
    );
    let run =
        |lines: &[&str]| job.run(&records(lines), &["--state-dir", "state", "--partitions", "3"]);
    let outcome = run(&["a \"ok\"", "a \"fail\"", "a \"ok\""])
        .exits(1)
        .says(&["standard input:2: step `second`"]);
    assert_eq!(outcome.pairs(), ["a=1", "[]=1"]);
    assert_eq!(run(&["a \"ok\""]).succeeds().pairs(), ["a=2", "[]=2"]);
}

#[test]
fn a_result_that_fails_at_the_commit_is_emitted_once_the_plugin_is_fixed() {
    let pipeline = |at: &str| {
        format!(
            "[source.in]\n[step.counts]\nop = 'aggregate'\ninput = 'in'\nbuiltin = 'count'\nemit = 'commit'\n\
             [step.high]\nop = 'transform'\ninput = 'counts'\nbuiltin = 'filter'\nconfig = {{ at_least = 1, field = '{at}' }}\n\
             [sink.out]\ninput = 'high'"
        )
    };
    let job = Job::new(&pipeline("/nowhere"));
    job.run(&records(&["a 0"]), &["--state-dir", "state"])
        .exits(1)
        .says(&["step `high`", "no /nowhere"]);
    job.edit(&pipeline(""));
    assert_eq!(job.run("", &["--state-dir", "state"]).succeeds().pairs(), ["a=1"]);
    assert_eq!(job.run("", &["--state-dir", "state"]).succeeds().stdout, "");
}

#[test]
fn a_transform_is_held_to_what_its_step_declares() {
    let input = records(&["k \"two words\""]);
    let fails = |settings: &str, cause: &str| {
        Job::new(&one_step("transform", settings)).run(&input, &[]).exits(1).says(&[cause])
    };
    fails("plugin = \"@split-words\"", "add `rekeys = true`");
    fails("plugin = \"@echo\"\nconfig = { mode = 'stamp', timestamp = -5 }", "negative timestamp");
    fails(
        "plugin = \"@echo\"\nconfig = { mode = 'repeat', times = 1000, bytes = 1000000 }",
        "memory limit",
    );
}

#[test]
fn a_batch_too_large_for_the_plugins_memory_is_retried_smaller() {
    let settings = "plugin = \"@echo\"\nconfig = { mode = 'repeat', times = 1, bytes = 200000 }\nlimits.memory = '4MiB'";
    let outcome = Job::new(&one_step("transform", settings)).run(&records(&["k 0"; 100]), &[]);
    assert_eq!(outcome.succeeds().stdout.lines().count(), 100);
}

#[test]
fn an_endless_line_is_refused() {
    let job = Job::new("[source.in]\n[sink.out]\ninput = 'in'");
    job.call("run", &["--input", "in=/dev/zero"])
        .exits(1)
        .says(&["/dev/zero:1", "longer than 16 MiB"]);
}

#[test]
fn a_record_is_not_blamed_for_memory_that_earlier_ones_leaked() {
    let job = Job::new(&one_step("aggregate", "plugin = \"@tally\""));
    assert_eq!(
        job.run(&records(&["a \"leak\""; 3]), &[]).succeeds().pairs(),
        ["a=1", "a=2", "a=3"]
    );
}
