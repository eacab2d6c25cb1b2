//! The finance example, on a broker.

use crate::support::{FOR_EVER, Job, broker, root, sorted};
use serde_json::{Value, json};

#[test]
fn the_finance_report_gives_on_kafka_what_it_gives_on_files_though_its_host_is_killed() {
    let read = |file: &str| {
        std::fs::read_to_string(root().join("examples/finance-report").join(file)).unwrap()
    };
    let text = read("pipeline.toml");
    assert!(text.lines().count() <= 40 && !text.contains("plugin"));
    let (sources, sinks) = (["orders", "shops"], ["daily-report", "best-shops"]);
    let mut body = text.split_once('\n').unwrap().1.to_owned();
    for name in sources.iter().chain(&sinks) {
        body = body.replace(&format!(".{name}]"), &format!(".{name}]\ntopic = 'NAME-{name}'"));
    }
    let job = Job::new(&body);
    sources.iter().chain(&sinks).for_each(|name| broker().create(&job.topic(name), 3, FOR_EVER));
    let write = |name: &str, lines: Vec<&str>| {
        let shop = |line: &str| {
            serde_json::from_str::<Value>(line).unwrap()["shop"].as_str().unwrap().to_owned()
        };
        broker().produce(&job.topic(name), lines.into_iter().map(|line| (shop(line), line)));
    };
    let orders = read("orders.jsonl");
    write("shops", read("shops.jsonl").lines().collect());
    write("orders", orders.lines().take(5).collect());
    job.start().await_caught_up();
    std::fs::remove_dir_all(job.path("state")).unwrap();
    write("orders", orders.lines().skip(5).collect());
    // They move every partition's clock past the days of the example.
    let later = |n| json!({ "shop": format!("z{n}"), "at": "2026-04-09T12:00:00Z" }).to_string();
    write("orders", (0..20).map(later).collect::<Vec<_>>().iter().map(String::as_str).collect());
    let _host = job.start();

    let printed: Vec<Value> =
        read("expected.jsonl").lines().map(|it| serde_json::from_str(it).unwrap()).collect();
    for name in sinks {
        let expected = sorted(printed.iter().filter(|it| it["topic"] == name).map(|it| {
            let value = json!({ "start": it["window"]["start"], "end": it["window"]["end"], "value": it["value"] });
            format!("{}={value}", it["key"].as_str().unwrap())
        }));
        assert_eq!(sorted(broker().await_pairs(&job.topic(name), expected.len())), expected);
    }
}
