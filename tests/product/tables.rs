//! What a plugin can read beside a record: the global tables of its step, and its key from before a `group_by`.

use crate::support::{Job, plugin};
use crate::{one_step, stamped};

const NAMES: &str = "[source.names]\nkind = 'global'\n";

fn members(plugin: &str, settings: &str) -> String {
    NAMES.to_owned() + &one_step("aggregate", &format!("plugin = \"@{plugin}\"\n{settings}"))
}

pub fn an_aggregate_reads_tables_and_input_keys(plugin: &str) {
    let input = stamped(&[
        r#"1 names:a "Ada""#,
        "2 a 7",
        "3 b 7",
        "4 names:a null",
        r#"5 names:b "Bo""#,
        "6 a 8",
        "7 b 8",
    ]) + r#"{"topic":"in","value":8,"timestamp":8}"#;
    let job = Job::new(&members(plugin, "group_by = ''\ntables = ['names']\nconfig.named = true"));
    assert_eq!(
        job.run(&input, &["--partitions", "2"]).succeeds().pairs(),
        [
            r#"7=["Ada"]"#,
            r#"7=["Ada","b"]"#,
            r#"8=["a"]"#,
            r#"8=["Bo","a"]"#,
            r#"8=["?","Bo","a"]"#
        ]
    );
    let ungrouped = Job::new(&members(plugin, ""));
    assert_eq!(ungrouped.run(&stamped(&["1 a 7"]), &[]).succeeds().pairs(), [r#"a=["a"]"#]);
}

#[test]
fn input_keys_come_through_combining() {
    let job = Job::new(
        &one_step("aggregate", "plugin = \"@members\"\ngroup_by = '/g'\nemit = 'commit'")
            .replace("[source.in]", "[source.in]\nkey = '/k'"),
    );
    job.write(
        "in.jsonl",
        (100..400).map(|n| format!("{{\"k\":\"k{n}\",\"g\":0}}\n")).collect::<String>(),
    );
    let outcome = job.call("run", &["--input", "in=in.jsonl", "--partitions", "2"]).succeeds();
    let all: Vec<_> = (100..400).map(|n| format!("k{n}")).collect();
    assert_eq!(outcome.json().last().unwrap()["value"], serde_json::json!(all));
}

#[test]
fn a_bad_row_and_an_unlisted_table_fail_the_record() {
    let job = Job::new(&members("members", "config.named = true"));
    job.run(&stamped(&["1 a 7"]), &[])
        .exits(1)
        .says(&["the table `names`; list that in the step's `tables`"]);
    job.edit(&members("members", "tables = 'names'\nconfig.named = true"));
    job.run(&stamped(&["1 names:a 5", "2 a 7"]), &[])
        .exits(1)
        .says(&["the row `a` of the table `names`"]);
}

#[test]
fn an_incident_and_a_shadow_have_the_rows_that_the_call_read() {
    let job = Job::new(&members(
        "members",
        "group_by = ''\ntables = ['names']\nconfig.named = true\non_error = 'skip'",
    ));
    let mut host = job.start_on_stdin(&[]);
    host.feed(stamped(&["1 names:a 5", r#"2 names:b "Bo""#, "3 a 7", "4 b 7"]).trim(), 1);
    host.await_status("the commit", |status| status["records"]["skipped"] == 1);
    let (file, members) = (job.path("incident.json"), plugin("members"));
    host.call(&["incident", "s", "-o", file.to_str().unwrap()]).succeeds();
    let mut replay = crate::support::wasmill();
    replay.arg("test").arg(&members).arg("--incident").arg(&file);
    crate::support::run(&mut replay, "").exits(1).says(&["the row `a` of the table `names`"]);

    host.deploy("members", &["--shadow", "--config", r#"{"named":true,"other":1}"#]).succeeds();
    let shadow = host.until("the shadow's results", |host| {
        host.write(&stamped(&["5 b 7"]));
        Some(host.status_now()["steps"][0]["shadow"].take())
            .filter(|it| it["results"].as_u64() > Some(0))
    });
    assert_eq!([&shadow["errors"], &shadow["differing"]], [0, 0], "{shadow}");
}

#[test]
fn tables_are_refused_where_they_cannot_work() {
    for (body, phrase) in [
        (members("members", "tables = ['in']"), "`in` is no global table"),
        (members("members", "tables = ['name']"), "did you mean `names`"),
        (
            NAMES.to_owned() + &one_step("transform", "builtin = 'pass'\ntables = ['names']"),
            "only a plugin",
        ),
        (
            members("members", "tables = ['names']")
                .replace("[source.in]", "[source.in]\nkind = 'table'"),
            "by other rules",
        ),
    ] {
        Job::new(&body).call("check", &[]).exits(2).says(&[phrase]);
    }
}
