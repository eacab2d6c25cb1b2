//! `deploy`, `query` and `status` against a running host.

use crate::support::{Host, Job, plugin, root, run, wasmill};
use crate::{one_step, payments, records, stamped, totals};

const PAYMENT: &str = r#"a {"amount":10,"tip":1}"#;

#[test]
fn logic_and_config_change_while_totals_carry_on() {
    let job = totals();
    let mut host = job.start_on_stdin(&[]);
    host.feed(&records(&[PAYMENT]), 1);
    let deployed =
        host.call(&["deploy", "s", "--config", r#"{"field":"/tip"}"#, "--json"]).succeeds().json();
    assert_eq!([&deployed[0]["version"]], [2]);
    host.feed(&records(&[PAYMENT]), 2);
    let net_total = plugin("net-total");
    assert!(
        host.call(&["deploy", "s", net_total.to_str().unwrap()])
            .succeeds()
            .stdout
            .contains("now runs version 3")
    );
    assert!(
        host.call(&["deploy", "s", net_total.to_str().unwrap()])
            .succeeds()
            .stdout
            .contains("already runs")
    );
    host.feed(&records(&[r#"a {"amount":4,"refund":true}"#]), 3);
    let status = host.call(&["status", "--json"]).succeeds().json().remove(0);
    assert_eq!(status["steps"][0]["logic"], "net-total");
    assert_eq!(status["tasks"][0]["versions"]["s"], 3);
    assert!(host.call(&["status"]).succeeds().stdout.contains("3 read, 3 written"));
    assert_eq!(host.wait().succeeds().pairs(), ["a=10", "a=11", "a=7"]);
}

#[test]
fn a_refused_deploy_names_its_cause_and_the_old_logic_keeps_running() {
    let job = totals();
    let mut host = job.start_on_stdin(&[]);
    host.feed(&records(&[PAYMENT]), 1);
    let from_wat = |name, text| job.write(name, wat::parse_str(text).unwrap());
    let truncated = job.write("cut.wasm", &std::fs::read(plugin("total")).unwrap()[..5000]);
    for (file, cause) in [
        (job.write("notes.wasm", "hello"), "not a WebAssembly component"),
        (from_wat("module.wasm", "(module)"), "core WebAssembly module, not a component"),
        (truncated, "not a valid WebAssembly component"),
        (from_wat("empty.wasm", "(component)"), "does not export `wasmill:plugin/lifecycle@0.1.0`"),
        (
            from_wat("nosy.wasm", r#"(component (import "launch" (func)))"#),
            "imports what a plugin cannot have",
        ),
        (plugin("split-words"), "is for op = \"transform\""),
        (
            plugin("idle"),
            "holds state version 1, and the new logic has state version 2 with no migration",
        ),
        (plugin("tally"), "cannot read the stored accumulator 10"),
    ] {
        host.call(&["deploy", "s", file.to_str().unwrap()]).exits(1).says(&[cause]);
    }
    host.call(&["deploy", "s", "--config", r#"{"feild":"/tip"}"#])
        .exits(1)
        .says(&["unknown field `feild`"]);
    let deep = format!("{}1{}", "{\"a\":".repeat(125), "}".repeat(125));
    host.deploy("net-total", &["--config", &deep]).exits(1).says(&["nested at most 64 deep"]);
    host.call(&["deploy", "s", "--config", "[]"]).exits(2).says(&["not a JSON object"]);
    host.call(&["deploy", "t", "--config", "{}"]).exits(1).says(&["has no step `t`"]);
    host.feed(&records(&[PAYMENT]), 2);
    assert_eq!(host.await_status("its status", |_| true)["steps"][0]["version"], 1);
    assert_eq!(host.wait().succeeds().pairs(), ["a=10", "a=20"]);
}

#[test]
fn rollbacks_go_back_one_deploy_at_a_time_and_history_shows_each() {
    let job = totals();
    let mut host = job.start_on_stdin(&[]);
    host.call(&["rollback", "s"]).exits(1).says(&["no earlier version"]);
    host.feed(&records(&[PAYMENT]), 1);
    host.call(&["deploy", "s", "--config", r#"{"field":"/tip"}"#]).succeeds();
    host.deploy("total-v2", &[]).succeeds();
    host.call(&["rollback", "s", "--version", "2"]).exits(1).says(&["is at version 3 now"]);
    for printed in 2..=3 {
        host.feed(&records(&[PAYMENT]), printed);
        host.call(&["rollback", "s"]).succeeds();
    }
    host.feed(&records(&[PAYMENT]), 4);
    host.call(&["rollback", "s"]).exits(1).says(&["no earlier version"]);

    let outline = |version: &serde_json::Value| {
        format!(
            "{} {} {}",
            version["logic"], version["reason"]["to"], version["took_over"][0]["offset"]
        )
    };
    let expected = [
        r#""total" null 0"#,
        r#""total" null 1"#,
        r#""total-v2" null 1"#,
        r#""total" 2 2"#,
        r#""total" 1 3"#,
    ];
    assert_eq!(host.history().iter().map(outline).collect::<Vec<_>>(), expected);
    assert!(host.call(&["history", "s"]).succeeds().stdout.contains("rollback to 2"));
    assert_eq!(
        host.wait().succeeds().pairs(),
        ["a=10", r#"a={"total":11,"largest":1}"#, "a=12", "a=22"]
    );
}

#[test]
fn apply_deploys_what_differs_and_a_plugin_takes_over_from_a_built_in() {
    let job = Job::new(&one_step("aggregate", "builtin = 'sum'\nconfig.field = '/amount'"));
    let mut host = job.start_on_stdin(&[]);
    let url = host.url();
    let apply = |job: &Job| job.call("apply", &["--host", &url]);
    host.feed(&payments(&[5]), 1);
    assert!(apply(&job).succeeds().stdout.contains("already runs"));

    job.edit(&one_step("aggregate", "plugin = \"@total-v2\""));
    assert_eq!(apply(&job).succeeds().stderr, "");
    host.feed(&payments(&[2]), 2);

    job.edit(&one_step(
        "aggregate",
        "builtin = 'sum'\nconfig.field = '/amount'\non_error = 'skip'",
    ));
    apply(&job).succeeds().says(&["need a restart"]);
    host.feed(&payments(&[1]), 3);
    apply(&totals()).exits(1).says(&[&format!("that host runs `{}`", job.name)]);
    assert_eq!(host.wait().succeeds().pairs(), ["a=5", r#"a={"total":7,"largest":2}"#, "a=8"]);
}

#[test]
fn a_compact_codec_reads_json_state_but_a_built_in_cannot_take_its_state_back() {
    let job = Job::new(
        "[source.in]\n[step.s]\nop = 'aggregate'\ninput = 'in'\nbuiltin = 'count'\n[sink.out]\ninput = 's'",
    );
    let mut host = job.start_on_stdin(&[]);
    host.feed(&records(&["a 1", "a 1"]), 2);
    host.deploy("count", &[]).succeeds();
    host.feed(&records(&["a 1"]), 3);
    host.call(&["rollback", "s"]).exits(1).says(&["cannot read the stored accumulator"]);
    host.feed(&records(&["a 1"]), 4);
    assert_eq!(host.wait().succeeds().pairs(), ["a=1", "a=2", "a=3", "a=4"]);
}

#[test]
fn transforms_and_joins_are_swapped_too() {
    let job = Job::new(
        "[source.l]\n[source.r]\nkind = 'table'\n\
         [step.big]\nop = 'transform'\ninput = 'r'\nbuiltin = 'pass'\nkind = 'table'\n\
         [step.s]\nop = 'join'\nleft = 'l'\nright = 'big'\ntype = 'left'\nbuiltin = 'pair'\n[sink.out]\ninput = 's'",
    );
    let mut host = job.start_on_stdin(&[]);
    host.feed(&stamped(&["1 r:k 7", "2 l:k {}"]), 1);
    host.deploy("enrich", &["--config", r#"{"as":"r"}"#]).succeeds();
    host.call(&[
        "deploy",
        "big",
        plugin("threshold").to_str().unwrap(),
        "--config",
        r#"{"at_least":9}"#,
    ])
    .succeeds();
    host.feed(&stamped(&["3 l:k {}", "4 r:k 8", "5 l:k {}"]), 3);
    assert_eq!(
        host.wait().succeeds().pairs(),
        [r#"k={"left":{},"right":7}"#, r#"k={"r":7}"#, r#"k={"r":null}"#]
    );
}

#[test]
fn watch_swaps_a_plugin_when_its_source_changes_and_keeps_it_when_that_does_not_build() {
    let job = Job::new(&one_step("aggregate", "plugin = 'mine'"));
    let read = |file: &str| std::fs::read_to_string(root().join("plugins").join(file)).unwrap();
    std::fs::create_dir_all(job.path("mine/src")).unwrap();
    let (workspace, source) = (read("Cargo.toml"), read("net-total/src/lib.rs"));
    let workspace = workspace[workspace.find("[workspace.package]").unwrap()..]
        .replace("../", &format!("{}/", root().display()));
    job.write(
        "mine/Cargo.toml",
        read("net-total/Cargo.toml").replace("net-total", "mine") + &workspace,
    );
    job.write("mine/Cargo.lock", read("Cargo.lock"));
    job.write("mine/src/lib.rs", &source);

    let mut command = job.command("run", &["--records", "-", "--watch"]);
    // The shipped plugins' builds have compiled the SDK there.
    let mut host = Host::spawn(command.env("CARGO_TARGET_DIR", root().join("plugins/target")));
    host.await_log("watching 1 plugin");
    host.feed(&payments(&[5]), 1);
    job.write("mine/src/lib.rs", "fn broken(");
    host.await_log("step `s` keeps its version");
    host.feed(&payments(&[5]), 2);
    job.write("mine/src/lib.rs", source.replace("total.plus", "total.minus"));
    host.await_log("goes from version 1 to 2");
    host.feed(&payments(&[3]), 3);
    assert_eq!(host.wait().succeeds().pairs(), ["a=5", "a=10", "a=7"]);
}

#[test]
fn query_reads_one_key_or_all_in_order() {
    let job = Job::new(&one_step("aggregate", "builtin = 'mean'"));
    let mut host = job.start_on_stdin(&["--partitions", "3"]);
    let mut lines: Vec<_> = (0..2500).map(|n| format!("k{n:04} {n}")).collect();
    lines.extend(["k0007 8".into(), "a/b&c? 1".into()]);
    host.feed(&records(&lines.iter().map(String::as_str).collect::<Vec<_>>()), 2502);
    assert_eq!(
        host.call(&["query", "s", "k0007"]).succeeds().stdout,
        "{\"key\":\"k0007\",\"value\":7.5}\n"
    );
    assert_eq!(host.call(&["query", "s", "a/b&c?"]).succeeds().pairs(), ["a/b&c?=1"]);
    assert_eq!(host.call(&["query", "s", "k000"]).succeeds().stdout, "");
    let all = host.call(&["query", "s"]).succeeds().pairs();
    assert_eq!((all.len(), all.is_sorted()), (2501, true));
    let url = host.url();
    host.wait().succeeds();
    run(wasmill().args(["query", "s", "--host", &url]), "")
        .exits(1)
        .says(&["no Wasmill host answers"]);
}
