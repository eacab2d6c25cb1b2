//! Querying every sort of state, and erasing a key from it.

use super::*;
use crate::support::{Api, READ_TOKEN, sorted, with_tokens};
use serde_json::{Value, json};

const STEPS: &str = "
[source.in]\ntopic = 'NAME-in'\n[source.right]\ntopic = 'NAME-right'
[source.table]\ntopic = 'NAME-table'\nkind = 'table'\n[source.global]\ntopic = 'NAME-global'\nkind = 'global'
[step.counts]\nop = 'aggregate'\ninput = 'in'\nbuiltin = 'count'\nttl = '1h'
[step.windows]\nop = 'aggregate'\ninput = 'in'\nbuiltin = 'count'\nemit = 'close'
window = { type = 'tumbling', size = '10s', grace = '1m' }
[step.pairs]\nop = 'join'\nbuiltin = 'pair'\nleft = 'in'\nright = 'right'\ntype = 'left'\nwindow = { before = '1m', after = '1m', grace = '0s' }
[step.lookup]\nop = 'join'\nbuiltin = 'pair'\nleft = 'in'\nright = 'table'
[step.everywhere]\nop = 'join'\nbuiltin = 'pair'\nleft = 'in'\nright = 'global'
[step.visits]\nop = 'process'\ninput = 'in'\nplugin = \"@probe\"\nconfig.greeting = 'hi'
[step.alarms]\nop = 'process'\ninput = 'right'\nplugin = \"@alarm\"\noutputs = ['wall']
[sink.NAME-out]\ninput = 'windows'\n[sink.NAME-pairs]\ninput = 'pairs'\n[sink.NAME-rung]\ninput = 'alarms'
[sink.NAME-rest]\ninput = ['counts', 'lookup', 'everywhere', 'visits']";

/// Each step, a sort of its state, and how many rows a key has there.
const STATE: [(&str, &str, usize); 6] = [
    ("counts", "results", 1),
    ("windows", "results", 2),
    ("pairs", "buffer", 3),
    ("lookup", "table", 1),
    ("visits", "cells", 3),
    ("alarms", "timers", 1),
];

fn keys_in(host: &mut Host, step: &str, sort: &str) -> Vec<String> {
    let rows = host.call(&["query", step, "--state", sort]).succeeds().json();
    sorted(rows.iter().map(|row| row["key"].as_str().unwrap().to_owned()))
}

#[test]
fn every_sort_of_state_is_shown_and_an_erased_key_is_in_none_after_a_restore() {
    let job = with_old_records(&format!("[kafka]\n'session.timeout.ms' = 6000{STEPS}"), 1);
    for topic in ["right", "table", "global", "pairs", "rung", "rest"] {
        broker().create(&job.topic(topic), 1, FOR_EVER);
    }
    let write = |topic: &str, keys: &[&str], value: &str, time: i64| {
        let records = keys.iter().map(|key| (0, key.to_string(), value.to_owned(), time));
        broker().place(&job.topic(topic), records);
    };
    let users = ["user1", "user10", "user2"];
    write("table", &users, r#"{"tier":1}"#, 500);
    write("global", &users[..1], "7", 500);
    write("in", &users, r#""home""#, 1000);
    write("in", &users, r#""cart""#, 61_000);
    write("right", &users, r#"{"set":200000}"#, 62_000);
    let mut host = job.start();
    host.await_caught_up();
    let expect = |host: &mut Host, users: &[&str]| {
        for (step, sort, rows) in STATE {
            let expected = sorted(users.iter().flat_map(|user| vec![user.to_string(); rows]));
            assert_eq!(keys_in(host, step, sort), expected, "{step}");
        }
    };
    expect(&mut host, &users);
    let mut one = |arguments: &[&str]| -> Value { host.call(arguments).succeeds().json().into() };
    assert_eq!(
        one(&["query", "lookup", "user1"]),
        json!([{ "key": "user1", "value": { "tier": 1 }, "input": "table", "timestamp": 500 }])
    );
    assert_eq!(one(&["query", "everywhere"])[0]["value"], 7);
    assert_eq!(one(&["query", "pairs", "user2", "--from", "62000"])[0]["input"], "right");
    assert_eq!(
        one(&["query", "alarms", "user2", "--state", "timers"]),
        json!([{ "key": "user2", "value": null, "timestamp": 200_000, "domain": "event" }])
    );
    host.call(&["query", "lookup", "--state", "timers"]).exits(1).says(&["it has table, buffer"]);
    let (api, mut pages, mut after) = (Api::of(&mut host), 0, String::new());
    while let Some(next) =
        api.get(&format!("/v1/steps/visits/rows?limit=2{after}")).json()["next"].as_str()
    {
        (pages, after) = (pages + 1, format!("&after={}", next.replace('+', "%2B")));
    }
    assert_eq!(pages, 4);

    host.call(&["erase", "counts", "user1"]).exits(1).says(&["nothing was erased"]);
    for (step, ..) in STATE {
        let said = host.call(&["erase", step, "user1", "--yes"]).succeeds().stdout;
        assert!(said.contains("erased the key") && said.contains(&job.topic("in")), "{said}");
    }
    expect(&mut host, &users[1..]);
    assert!(host.log().contains("from step `counts`") && !host.log().contains("user1"));
    drop(host);
    std::fs::remove_dir_all(job.path("state/state")).unwrap();
    let mut host = job.start();
    expect(&mut host, &users[1..]);

    // Nothing of it closes, fires, is matched or comes out alone.
    write("right", &users, r#"{"cancel":0}"#, 63_000);
    write("in", &["user3"], r#""end""#, 900_000);
    write("right", &["user3"], r#"{"cancel":0}"#, 900_000);
    let of = |topic: &str, count| {
        let all = broker().await_messages(&job.topic(topic), count);
        all.iter().filter(|it| it.key_text() == "user1").count()
    };
    assert_eq!([of("out", 4), of("rung", 2)], [0, 0]);
    host.await_caught_up();
    let pairs = broker().consume(&job.topic("pairs"));
    let later =
        |user| pairs.iter().filter(|it| it.key_text() == user && it.timestamp == 63_000).count();
    assert_eq!([later("user1"), later("user2")], [0, 1]);
}

#[test]
fn any_host_erases_a_key_for_a_deploy_token_and_its_standby_has_it_no_more() {
    use crate::support::DEPLOY_TOKEN;
    let job = with_topics(&pipeline("standbys = 1", "", COUNT), 2);
    let start = |state| Host::spawn(with_tokens(&mut job.on(&broker().address, state)));
    let [mut first, mut second] = ["a", "b"].map(start);
    let [api, reader] = [DEPLOY_TOKEN, READ_TOKEN].map(|it| Api::of(&mut first).showing(it));
    second.await_log("1 task(s) on");
    broker().produce_by(
        "consistent_random",
        &job.topic("in"),
        (0..16).map(|n| (format!("u{}", n % 8), "1")),
    );
    broker().await_messages(&job.topic("out"), 16);
    let erase =
        |api: &Api, n| api.send("POST", "/v1/steps/s/erase", &format!(r#"{{"key":"u{n}"}}"#));
    assert_eq!(erase(&reader, 0).status, 403);
    (0..7).for_each(|n| assert_eq!(erase(&api, n).json()["entries"], 1));
    assert_eq!(erase(&api, 0).json()["entries"], 0);
    second.stop();
    pay(&job, 0..8, 8);
    let mut last = broker().await_messages(&job.topic("out"), 24);
    last.reverse();
    let of = |n| last.iter().find(|it| it.key_text() == format!("u{n}")).unwrap().value_text();
    assert_eq!((0..8).map(of).collect::<String>(), "11111113");
}
