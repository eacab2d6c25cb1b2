//! Values that configs take from the environment.

use super::*;
use crate::support::{Api, Host, plugin, run, wasmill};
use serde_json::json;

const SECRET: &str = "hunter2 \"quoted\"";

fn start(job: &Job, value: &str) -> Host {
    let mut command = job.on(&broker().address, "state");
    let mut host = Host::spawn(command.env("TOKEN", value).env("OTHER", "hunter3"));
    host.await_ready();
    host
}

fn step(op: &str, settings: &str) -> String {
    pipeline("", "", settings).replace("aggregate", op)
}

#[track_caller]
fn assert_hides(what: &str, text: &str) {
    assert!(text.contains("${TOKEN}") && !text.contains("hunter"), "{what}: {text}");
}

#[test]
fn a_value_reaches_its_plugin_and_nothing_that_is_stored_or_shown() {
    let probe = "plugin = \"@probe\"\noutputs = ['side']\nrekeys = true\nconfig.greeting = '$${x} ${TOKEN}'";
    let job = with_topics(&step("process", probe), 1);
    broker().produce(&job.topic("in"), [("shapes", "1"), ("log", "1"), ("fail", "1")]);
    let mut host = start(&job, SECRET);
    host.await_log("told to fail");
    let greeting = broker().await_messages(&job.topic("out"), 1).remove(0);
    assert_eq!(greeting.value_text(), json!(format!("${{x}} {SECRET}")).to_string());

    host.call(&["deploy", "s", "--config", r#"{"greeting":"${TOKEN}!"}"#, "--shadow"]).succeeds();
    for command in [&["status"][..], &["status", "--json"], &["history", "s"], &["incident", "s"]] {
        assert_hides(command[0], &host.call(command).succeeds().stdout);
    }
    let control = broker().consume(&job.topic("control"));
    let stored = control.iter().filter_map(|message| message.value.as_deref());
    assert_hides("control", &stored.filter_map(|it| str::from_utf8(it).ok()).collect::<String>());

    let incident = job.write("incident.json", host.call(&["incident", "s"]).stdout);
    let mut replay = wasmill();
    replay.arg("test").arg(plugin("probe")).arg("--incident").arg(incident);
    run(replay.env_remove("TOKEN"), "").exits(2).says(&["variable TOKEN is not set"]);
    run(replay.env("TOKEN", SECRET), "").exits(1).says(&["told to fail"]);
    assert_hides("the log", &host.stop().says(&["step `s`: ${x} ${TOKEN}"]).stderr);
}

#[test]
fn each_version_takes_the_hosts_values_of_the_variables_that_its_file_names() {
    let filter = |equals: &str| {
        step("transform", &format!("builtin = 'filter'\nconfig.equals = '{equals}'"))
    };
    let job = with_topics(&filter("${TOKEN}"), 1);
    let mut passed = 0;
    let mut assert_keeps = |host: &mut Host, kept: &str| {
        let values = ["hunter1", "hunter2", "hunter2!", "hunter3", "${OTHER}", "${TOKEN}"];
        broker().produce(&job.topic("in"), values.map(|value| ("a", json!(value).to_string())));
        passed += 1;
        let all = broker().await_messages(&job.topic("out"), passed);
        assert_eq!((all.len(), all[passed - 1].value_text()), (passed, &*json!(kept).to_string()));
        host.await_caught_up();
    };
    let apply = |host: &mut Host| {
        let mut command = job.command("apply", &["--host", &host.url()]);
        run(command.env("TOKEN", "elsewhere").env("OTHER", "elsewhere"), "")
    };
    let mut host = start(&job, "hunter1");
    assert_keeps(&mut host, "hunter1");
    host.stop();
    let mut host = start(&job, "hunter2");
    assert_keeps(&mut host, "hunter2");
    assert!(apply(&mut host).succeeds().stdout.contains("already runs this, as version 1"));

    host.call(&["deploy", "s", "--config", r#"{"equals":"${TOKEN}!"}"#]).succeeds();
    assert_keeps(&mut host, "hunter2!");
    host.call(&["deploy", "s", "--config", r#"{"equals":"${OTHER}"}"#]).succeeds();
    assert_keeps(&mut host, "${OTHER}");
    host.call(&["rollback", "s"]).succeeds();
    assert_keeps(&mut host, "hunter2!");

    let refusal =
        "it names `${OTHER}`, and the config of step `s` in this host's pipeline file does not";
    host.call(&["deploy", "s", "--config", r#"{"equals":"${TOKEN}${OTHER}"}"#])
        .exits(1)
        .says(&[refusal]);
    let request = r#"{"config":{"equals":"${OTHER}"},"expand":true}"#;
    assert_eq!(Api::of(&mut host).send("POST", "/v1/steps/s/deploy", request).status, 422);
    job.edit(&filter("${OTHER}"));
    apply(&mut host).exits(1).says(&[refusal]);
    job.edit(&filter("$${TOKEN}"));
    apply(&mut host).succeeds();
    assert_keeps(&mut host, "${TOKEN}");
    host.call(&["rollback", "s"]).succeeds();
    host.stop();

    // The file no longer names what the live version needs.
    job.fail_to_start().exits(1).says(&["it names `${TOKEN}`", "Start with --apply"]);
    let mut host = job.spawn("state", &["--apply"]);
    host.await_ready();
    assert_keeps(&mut host, "${TOKEN}");
}

#[test]
fn a_value_that_was_stored_literally_is_shown_by_its_name() {
    let job = with_topics(&step("transform", "builtin = 'filter'\nconfig.equals = 'hunter2'"), 1);
    job.start().stop();
    job.edit(&step("transform", "builtin = 'filter'\nconfig.equals = '${TOKEN}'"));
    let mut host = start(&job, "hunter2");
    assert_hides("status", &host.call(&["status", "--json"]).stdout);
    assert_hides("history", &host.call(&["history", "s"]).stdout);
}

#[test]
fn an_error_that_quotes_a_value_is_masked() {
    let long = "hunter2".repeat(20);
    for (op, settings, value) in [
        ("transform", "plugin = \"@echo\"\nconfig.mode = '${TOKEN}'", SECRET),
        (
            "transform",
            "plugin = \"@echo\"\nconfig = { mode = 'stamp', timestamp = '${TOKEN}' }",
            "hunter\n2",
        ),
        ("aggregate", "builtin = 'sum'\nconfig.field = '${TOKEN}'", SECRET),
        ("transform", "builtin = 'extract'\nconfig.field = '/${TOKEN}'", "hunter2"),
        // The message has only the start of this one.
        ("transform", "builtin = 'filter'\nconfig = { equals = '${TOKEN}', at_least = 1 }", &long),
    ] {
        let job = Job::new(&crate::one_step(op, settings));
        let mut command = job.command("run", &["--records", "-"]);
        let outcome = run(command.env("TOKEN", value), json!({ "value": value }).to_string());
        assert_ne!(outcome.code, Some(0));
        assert_hides(settings, outcome.stderr.lines().find(|it| it.starts_with("error")).unwrap());
    }
}
