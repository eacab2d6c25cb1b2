//! What `check` and `run` say of a pipeline file.

use crate::one_step;
use crate::support::{Job, run};
use serde_json::json;

#[track_caller]
fn refused(body: &str, phrases: &[&str]) {
    Job::new(body).call("check", &[]).exits(2).says(phrases);
}

#[test]
fn a_mistyped_key_shows_its_line_and_the_nearest_word() {
    let job = Job::new(&one_step("aggregate", "bultin = \"count\""));
    let phrases = [
        "unknown key `bultin`",
        "pipeline.toml:6:1",
        "bultin = \"count\"",
        "did you mean `builtin`?",
    ];
    job.call("check", &[]).exits(2).says(&phrases);
    job.run("", &["--state-dir", "state"]).exits(2).says(&phrases);
    assert!(!job.path("state").exists());
}

#[test]
fn a_plugin_that_does_not_fit_is_refused_at_its_line() {
    refused(
        &one_step("aggregate", "plugin = 'missing.wasm'"),
        &["cannot read the plugin", "plugin = 'missing.wasm'"],
    );
    refused(&one_step("aggregate", "plugin = 'pipeline.toml'"), &["not a WebAssembly component"]);
    refused(&one_step("aggregate", "plugin = '.'"), &["no Cargo.toml"]);
    refused(&one_step("transform", "plugin = \"@total\""), &["is for op = \"aggregate\""]);
    refused(&one_step("transform", "plugin = \"@threshold\""), &["missing field `at_least`"]);
}

#[test]
fn strings_read_the_environment() {
    let job = Job::new("[source.in]\n[sink.out]\ninput = 'in'\ntopic = 'to-${PLACE}'");
    let printed =
        run(job.command("run", &["--records", "-"]).env("PLACE", "there"), "{\"value\":1}")
            .succeeds()
            .json();
    assert_eq!(printed[0]["topic"], "to-there");
    run(job.command("check", &[]).env_remove("PLACE"), "").exits(2).says(&["PLACE is not set"]);
}

#[test]
fn check_lists_kinds_topics_and_stores() {
    let job = Job::new(&one_step("aggregate", "builtin = 'count'\ngroup_by = '/user'"));
    let report = job.call("check", &["--json"]).succeeds().json().remove(0);
    let topics: Vec<_> = report["topics"]
        .as_array()
        .unwrap()
        .iter()
        .map(|topic| topic["name"].as_str().unwrap())
        .collect();
    let own = |suffix| job.topic(suffix);
    assert_eq!(
        topics,
        [
            "in",
            &own("in-changelog"),
            &own("s-changelog"),
            &own("s-repartition"),
            "out",
            &own("dead-letters"),
            &own("control")
        ]
    );
    assert_eq!(report["stages"][1]["parts"][0]["kind"], "table");
    assert_eq!(report["stores"][1], json!({"name": "s", "changelog": own("s-changelog")}));
    assert!(job.call("check", &[]).succeeds().stdout.contains(&own("s-repartition")));
}

#[test]
fn wrong_usage_exits_2() {
    let job = Job::new("[source.payments]");
    job.call("run", &[]).exits(2).says(&["--brokers", "--input"]);
    job.call("run", &["--input", "payment=pipeline.toml"])
        .exits(2)
        .says(&["did you mean `payments`?"]);
    job.call("run", &["--records", "absent"]).exits(2).says(&["cannot read absent"]);
    job.run("", &["--listen", "0.0.0.0:0"]).exits(2).says(&["needs a token"]);
}

#[test]
fn a_setting_that_only_a_built_in_or_the_client_knows_is_explained() {
    let count = |settings: &str| one_step("aggregate", &format!("builtin = 'count'\n{settings}"));
    refused(&count("config.feild = '/a'"), &["config was refused", "feild"]);
    refused(&one_step("aggregate", "builtin = 'summ'"), &["did you mean `sum`?"]);
    refused(
        "[source.in]\n[kafka]\n'linger.mss' = 1",
        &["linger.mss", "No such configuration property"],
    );
    refused(
        "[source.in]\n[kafka]\nisolation.level = 'read_uncommitted'",
        &["sets `isolation.level` itself"],
    );
}

#[test]
fn check_lists_a_topic_that_two_sources_read_once_and_by_its_own_name() {
    let job = Job::new(
        "[source.orders]\n[source.again]\ntopic = 'orders'\n\
         [sink.a]\ninput = 'orders'\n[sink.b]\ninput = 'again'",
    );
    let report = job.call("check", &["--json"]).succeeds().json().remove(0);
    let topics = report["topics"].as_array().unwrap().iter();
    assert_eq!(topics.filter(|it| it["name"] == "orders").count(), 1);
    assert!(!report.to_string().contains('#'), "{report}");
}
