//! `test`, `bench`, `inspect`, and the other aids of a plugin's author.

use crate::support::{Job, Outcome, plugin, root, run, wasmill};
use crate::{one_step, payments, records};
use serde_json::json;
use std::fs::{read_dir, read_to_string};
use std::process::Command;

fn call(job: &Job, arguments: &[&str]) -> Outcome {
    run(wasmill().args(arguments).current_dir(job.path("")), "")
}

fn with_input(step: &str) -> Job {
    let job = Job::new(&one_step("aggregate", step));
    job.write("input.jsonl", payments(&[1, 20, 300]));
    job
}

fn failed_checks(outcome: &Outcome) -> Vec<&str> {
    outcome.stdout.lines().filter_map(|line| line.strip_prefix("FAILED  ")).collect()
}

#[test]
fn test_shows_a_diff_and_updates_on_request() {
    let job = with_input("plugin = \"@total\"");
    assert_eq!(failed_checks(&call(&job, &["test"]).exits(1)), ["output"]);
    call(&job, &["test", "--update"]).succeeds();
    let expected = read_to_string(job.path("expected.jsonl")).unwrap();
    job.write(
        "expected.jsonl",
        format!("\u{feff}{}\r\n", expected.replace('\n', "\r\n").replace(',', ", ")),
    );
    call(&job, &["test", "pipeline.toml"]).succeeds();
    job.write("expected.jsonl", expected.replace(":21,", ":22,"));
    let shown = call(&job, &["test"]).exits(1).stdout;
    let changed: Vec<_> =
        shown.lines().filter(|line| line.starts_with("-{") || line.starts_with("+{")).collect();
    assert!(
        matches!(changed[..], [old, new] if old.contains(":22,") && new.contains(":21,")),
        "{shown}"
    );

    job.write("input.jsonl", "");
    call(&job, &["test", "--update"]).exits(1).says(&["no records"]);
    call(&job, &["test", "--records", "-"]).exits(2).says(&["not standard input"]);
}

#[test]
fn test_finds_each_of_an_authors_mistakes_and_no_others() {
    let job = with_input("plugin = \"@flawed\"");
    for (flaw, checks) in [
        ("none", &[][..]),
        ("codec", &["batch size", "state codec"]),
        ("static", &["fresh instance"]),
        ("merge", &["merge"]),
        ("up", &["migration"]),
        ("down", &["migration"]),
        ("drift", &["migration"]),
    ] {
        let outcome =
            call(&job, &["test", "--update", "--config", &json!({ "flaw": flaw }).to_string()]);
        assert_eq!(failed_checks(&outcome), checks, "{flaw}: {}", outcome.stderr);
        outcome.exits(i32::from(!checks.is_empty()));
    }
}

#[test]
fn test_takes_a_plugin_alone_and_checks_that_it_can_follow_another() {
    let job = with_input("builtin = 'count'");
    for name in ["total", "total-v2", "collect"] {
        std::fs::copy(plugin(name), job.path(&format!("{name}.wasm"))).unwrap();
    }
    let follows = |new: &str, old: &str| call(&job, &["test", new, "--update", "--from", old]);
    assert!(follows("total-v2.wasm", "total.wasm").succeeds().stdout.contains("ok      takeover"));
    assert!(
        follows("total.wasm", "total-v2.wasm")
            .exits(1)
            .stdout
            .contains("no migration from state version 2")
    );
    assert!(
        follows("collect.wasm", "total.wasm")
            .exits(1)
            .stdout
            .contains("cannot read the stored accumulator 321")
    );
}

#[test]
fn bench_splits_the_time_at_each_batch_size() {
    let job = with_input("plugin = \"@total\"");
    let costs = call(&job, &["bench", "--json"]).succeeds().says(&["repeated"]).json().remove(0);
    for (cost, batch) in costs.as_array().unwrap().iter().zip([1, 8, 64, 512]) {
        let [boundary, own, state, total] = ["boundary", "plugin", "state", "total"]
            .map(|part| cost[format!("{part}_ns")].as_f64().unwrap());
        assert!(cost["batch"] == batch && boundary.min(own).min(state) > 0.0, "{cost}");
        assert!((boundary + own + state - total).abs() < 1.0, "{cost}");
    }
    job.write("input.jsonl", records(&["a {}"]));
    call(&job, &["bench"]).exits(1).says(&["there is no /amount"]);
}

#[test]
fn bench_takes_javas_numbers_as_a_run_on_files_does() {
    for format in ["int", "long", "double"] {
        let formats = format!("format = '{format}'\nkey_format = '{format}'");
        let step = one_step("aggregate", "builtin = 'sum'")
            .replace("[source.in]", &format!("[source.in]\n{formats}"));
        let job = Job::new(&format!("{step}\n{formats}"));
        job.write("input.jsonl", r#"{"key":1,"value":5}"#);
        assert!(
            call(&job, &["bench", "--json"]).succeeds().json()[0][3]["total_ns"].as_f64()
                > Some(0.0)
        );
    }
}

#[test]
fn inspect_shows_what_a_deploy_will_go_by() {
    let inspect =
        |name: &str| run(wasmill().arg("inspect").arg(plugin(name)).arg("--json"), "").succeeds();
    let shown = inspect("total-v2").json().remove(0);
    let fields = ["op", "wit_version", "state_version", "migrates_from"].map(|name| &shown[name]);
    assert_eq!(json!(fields), json!(["aggregate", "0.1.0", 2, [1]]));
    assert!(shown["imports"].to_string().contains("wasmill:plugin/log@0.1.0"));
    let job = Job::new(&one_step("aggregate", "plugin = \"@total-v2\""));
    assert_eq!(job.start_on_stdin(&[]).step()["digest"], shown["digest"]);
    assert_eq!(inspect("dedupe").says(&["--config"]).json()[0]["op"], "process");
}

#[test]
fn built_ins_pick_fields_and_change_keys() {
    let input = records(&[r#"a {"user":{"id":"u1"},"n":1.50,"x":0}"#, r#"b {"user":{"id":7}}"#]);
    let gives = |settings: &str| Job::new(&one_step("transform", settings)).run(&input, &[]);
    let picked = gives("builtin = 'pick'\nconfig.fields = ['/n', '/user/id']");
    assert_eq!(picked.succeeds().pairs(), [r#"a={"n":1.50,"id":"u1"}"#, r#"b={"id":7}"#]);
    assert_eq!(
        gives("builtin = 'pick'\nconfig.fields.who = '/user/id'").pairs()[1],
        r#"b={"who":7}"#
    );
    gives("builtin = 'pick'\nconfig.fields = ['/id', '/user/id']")
        .exits(2)
        .says(&["two fields are called `id`"]);
    let keys = gives("builtin = 'rekey'\nconfig.field = '/user/id'").succeeds().json();
    assert_eq!(
        [&keys[0]["key"], &keys[1]["key"], &keys[0]["value"]["x"]],
        [&json!("u1"), &json!("7"), &json!(0)]
    );
}

#[test]
fn the_schema_takes_every_example_and_refuses_a_slip() {
    let schema = root().join("docs/pipeline.schema.json");
    assert_eq!(
        run(wasmill().arg("schema"), "").succeeds().stdout,
        read_to_string(&schema).unwrap()
    );
    let check = || {
        let mut command = Command::new("check-jsonschema");
        command.arg("--schemafile").arg(&schema);
        command
    };
    let examples = read_dir(root().join("examples"))
        .unwrap()
        .map(|it| it.unwrap().path().join("pipeline.toml"));
    run(check().args(examples), "").succeeds();
    for slip in ["emit = 'always'", "group = '/a'", "window.size = 5"] {
        let job = Job::new(&one_step("aggregate", slip));
        run(check().arg(job.path("pipeline.toml")), "").exits(1);
    }
}

#[test]
fn every_command_has_an_example_a_completion_and_a_line_in_the_manual() {
    let said = |arguments: &[&str]| run(wasmill().args(arguments), "").succeeds().stdout;
    let (help, script) = (said(&["--help"]), said(&["completions", "bash"]));
    let manual = read_to_string(root().join("docs/commands.md")).unwrap();
    let listed =
        help.split_once("Commands:\n").unwrap().1.lines().take_while(|line| !line.is_empty());
    let commands: Vec<_> = listed
        .filter_map(|line| line.split_whitespace().next())
        .filter(|&it| it != "help")
        .collect();
    assert!(commands.len() >= 20);
    for command in commands {
        assert!(
            said(&[command, "--help"])
                .split_once("Examples:")
                .unwrap()
                .1
                .contains(&format!("wasmill {command}"))
        );
        assert!(
            script.contains(&format!("wasmill,{command})"))
                && manual.contains(&format!("`{command}")),
            "{command}"
        );
    }
}
