//! `deploy`, `query` and `status` against a running host.

use crate::support::{Job, plugin, run, wasmill};
use crate::{one_step, records};
use std::io::{Read, Write};

fn totals() -> Job {
    Job::new(&one_step("aggregate", "plugin = \"@total\""))
}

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
        (plugin("split-words"), "is for op = \"transform\""),
        (plugin("idle"), "holds state version 1, and the new logic has state version 2"),
        (plugin("tally"), "cannot read the stored accumulator 10"),
    ] {
        host.call(&["deploy", "s", file.to_str().unwrap()]).exits(1).says(&[cause]);
    }
    host.call(&["deploy", "s", "--config", r#"{"feild":"/tip"}"#])
        .exits(1)
        .says(&["unknown field `feild`"]);
    host.call(&["deploy", "s", "--config", "[]"]).exits(2).says(&["not a JSON object"]);
    host.call(&["deploy", "t", "--config", "{}"]).exits(1).says(&["has no step `t`"]);
    host.feed(&records(&[PAYMENT]), 2);
    assert_eq!(host.await_status("its status", |_| true)["steps"][0]["version"], 1);
    assert_eq!(host.wait().succeeds().pairs(), ["a=10", "a=20"]);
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

#[test]
fn a_web_page_cannot_use_the_api() {
    let job = totals();
    let mut host = job.start_on_stdin(&[]);
    let address = host.url().replace("http://", "");
    let status_with = |headers: &str| {
        let mut stream = std::net::TcpStream::connect(&address).unwrap();
        write!(stream, "GET /v1/status HTTP/1.1\r\n{headers}\r\nConnection: close\r\n\r\n")
            .unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        answer[9..12].to_owned()
    };
    assert_eq!(status_with("Host: localhost"), "200");
    assert_eq!(status_with("Host: localhost\r\nOrigin: http://page.example"), "403");
    assert_eq!(status_with("Host: page.example"), "403");
}
