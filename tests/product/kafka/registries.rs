//! What newer and rented registries have: JSON Schema, GUIDs, contexts, rules and tokens.

use super::*;
use crate::support::{Host, registry, root, serve, shop_client};
use serde_json::json;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, mpsc};

fn copying(registry: &str, source: &str, sink: &str) -> Job {
    with_topics(
        &format!(
            "[registry]\n{registry}\n[source.NAME-in]\n{source}\n[sink.NAME-out]\ninput = 'NAME-in'\n{sink}"
        ),
        1,
    )
}

fn confluent(action: &str, url: &str, topic: &str, rest: [&str; 3]) -> String {
    shop_client("contracts.py", &[&[action, url, &broker().address, topic], &rest[..]].concat(), "")
        .stdout
}

#[test]
fn json_schema_goes_both_ways_and_is_named_on_a_json_source() {
    let (url, format) = (&registry().url, "format = 'json-schema'");
    let job =
        copying(&format!("url = '{url}'"), format, &format!("{format}\nschema = 'zone.json'"));
    job.write("zone.json", r#"{"$schema":"http://json-schema.org/draft-07/schema#","type":"object","required":["id"]}"#);
    confluent("write", url, &job.topic("in"), ["json-schema", "prefix", &job.topic("in-value")]);
    let _host = job.start();
    assert_eq!(
        confluent("read", url, &job.topic("out"), ["json-schema", "1", &job.topic("out-value")]),
        "prefix\n"
    );

    let plain = Job::new(&format!(
        "[source.in]\ntopic = '{}'\n[sink.NAME-out]\ninput = 'in'",
        job.topic("in")
    ));
    plain.spawn("state", &[]).await_log(r#"give the source format = "json-schema""#);
}

#[test]
fn ids_are_found_in_headers_and_in_contexts_and_no_stale_one_is_passed_on() {
    let mut python = Command::new("python3");
    python.args(["-B", "tests/shop/contracts.py", "serve"]).current_dir(root());
    let mut server = python.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let url = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    // The default context has another schema under each context's first id.
    confluent("write", &url, &with_topics("", 1).topic("in"), ["json-schema", "prefix", "other"]);
    for kind in ["avro", "protobuf", "json-schema"] {
        let subject = format!(":.{kind}:zones");
        let message = if kind == "protobuf" { "schema.message = 'Zone'" } else { "" };
        let end = format!("format = '{kind}'\nschema.subject = '{subject}'");
        let job = copying(&format!("url = '{url}'"), &end, &format!("{end}\n{message}"));
        for way in ["prefix", "header"] {
            confluent("write", &url, &job.topic("in"), [kind, way, &subject]);
        }
        let mut host = job.start();
        host.until("its output", |_| {
            (broker().consume(&job.topic("out")).len() == 2).then_some(())
        });
        assert_eq!(
            confluent("read", &url, &job.topic("out"), [kind, "2", &subject]),
            "prefix\nheader\n"
        );
    }
    server.wait().unwrap();
}

#[test]
fn a_schema_with_rules_is_refused_at_either_end() {
    let url = serve(|_, _| {
        let rules =
            json!({"domainRules": [{"name": "hide-card", "type": "ENCRYPT", "mode": "WRITEREAD"}]});
        (200, json!({"id": 7, "version": 1, "schema": "\"long\"", "ruleSet": rules}).to_string())
    });
    let registry = format!("url = '{url}'");
    for schema in ["", "schema = 'long.avsc'", "schema = { file = 'long.avsc', id = 7 }"] {
        let job = copying(&registry, "", &format!("format = 'avro'\n{schema}"));
        job.write("long.avsc", "\"long\"");
        job.fail_to_start().exits(2).says(&["`hide-card` (ENCRYPT)"]);
    }
    let job = copying(&registry, "format = 'avro'", "");
    broker().produce(&job.topic("in"), [("k", "\0\0\0\0\x07\x02")]);
    job.spawn("state", &[]).await_log("`hide-card` (ENCRYPT)");
}

#[test]
fn a_login_with_the_least_rights_starts_and_its_token_is_renewed() {
    let issued = Arc::new(AtomicU32::new(0));
    let latest = issued.clone();
    let issuer = serve(move |head, _| {
        match head.contains("Basic bWU6aHVudGVyMg==") {
        true => (200, json!({"access_token": format!("t{}", issued.fetch_add(1, Ordering::Relaxed) + 1), "expires_in": 2}).to_string()),
        false => (401, String::new()),
    }
    });
    let url = serve(move |head, _| {
        let bearer = format!("Bearer t{}\r", latest.load(Ordering::Relaxed));
        match head.contains(&bearer) && head.contains("target-sr-cluster: lsrc-1\r") {
            true if head.contains("-in-value ") => {
                (200, json!({"schema": "\"long\"", "token": bearer}).to_string())
            }
            true => (403, r#"{"error_code":40301}"#.into()),
            false => (401, String::new()),
        }
    });
    let login = format!(
        "url = '{url}'\noauth = {{ url = '{issuer}', client_id = 'me', client_secret = 'hunter2' }}\nheaders.target-sr-cluster = 'lsrc-1'"
    );
    let job = copying(&login, "format = 'avro'", "");
    let host = job.start();
    for (count, record) in [(1, "\0\0\0\0\x07\x02"), (2, "\0\0\0\0\x08\x02")] {
        std::thread::sleep(std::time::Duration::from_secs(1));
        broker().produce(&job.topic("in"), [("k", record)]);
        assert_eq!(broker().await_pairs(&job.topic("out"), count)[count - 1], "k=1");
    }
    assert!(!host.stop().stderr.contains("hunter2"));
}

#[test]
fn https_proxy_is_used_unless_no_proxy_names_the_registry() {
    let (sender, requests) = mpsc::channel();
    let proxy = serve(move |head, _| {
        sender.send(head.to_owned()).unwrap();
        (502, String::new())
    });
    let ca = crate::support::certificates().join("ca.pem");
    let job =
        copying(&format!("url = '{}'\nca = {ca:?}", registry().tls_url), "format = 'avro'", "");
    let mut command = job.on(&broker().address, "state");
    for name in ["ALL_PROXY", "all_proxy", "https_proxy", "no_proxy"] {
        command.env_remove(name);
    }
    Host::spawn(command.env("HTTPS_PROXY", proxy).env("NO_PROXY", "127.0.0.1")).await_ready();
    assert!(requests.try_recv().is_err());
    Host::spawn(command.env_remove("NO_PROXY")).await_ready();
    assert!(requests.try_recv().unwrap().starts_with("CONNECT 127.0.0.1:"));
}
