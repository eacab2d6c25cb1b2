use super::{TOTAL, pay, pipeline, with_topics};
use crate::support::*;
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::fs::read_to_string;
use std::process::Command;

fn promtool(arguments: &[&str], input: &str) {
    let outcome = run(Command::new("promtool").args(arguments).current_dir(root()), input);
    assert_eq!(outcome.code, Some(0), "{}{}", outcome.stdout, outcome.stderr);
}

fn metrics_named_in(text: &str) -> BTreeSet<String> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let names = words.filter(|word| word.starts_with("wasmill_"));
    names
        .map(|name| {
            ["_bucket", "_sum", "_count"]
                .iter()
                .fold(name, |name, end| name.trim_end_matches(end))
                .to_owned()
        })
        .collect()
}

#[test]
fn metrics_count_what_happened_and_are_those_that_rules_dashboard_and_manual_name() {
    let window = "window = { type = 'tumbling', size = '1m', grace = '0s' }";
    let body = pipeline(
        "threads = 1\nstandbys = 1\nmemory = '16MiB'",
        "timestamp = '/at'\non_error = 'dead-letter'\nquiet = '1h'",
        &format!("{TOTAL}\n{window}"),
    );
    let job = with_topics(&format!("{body}[sink.late]\ntopic = 'NAME-late'\ninput = 's.late'"), 1);
    broker().create(&job.topic("late"), 1, FOR_EVER);
    let hour_ago = jiff::Timestamp::now().as_millisecond() - 3_600_000;
    // Keys too long for a pack make the restore last long enough to be seen.
    let payment = |key: usize, amount: Value, at: i64| {
        (format!("u{key:0>300}"), json!({ "amount": amount, "at": at }).to_string())
    };
    broker().produce(&job.topic("in"), (0..40_000).map(|key| payment(key, 1.into(), hour_ago)));
    broker().produce(
        &job.topic("in"),
        [payment(0, 1.into(), 5), payment(0, 1.into(), 6), ("u0".into(), "no JSON".into())],
    );
    let mut host = job.start();
    host.await_caught_up();
    host.deploy("total-v2", &[]).succeeds();
    broker().produce(
        &job.topic("in"),
        [
            payment(0, 1.into(), hour_ago),
            payment(0, "text".into(), hour_ago),
            payment(0, 1.into(), hour_ago),
        ],
    );
    let api = Api::of(&mut host);
    let scrape = host.until("the pause", |_| {
        Some(api.get("/metrics"))
            .filter(|it| it.metric("task_paused", &[r#"name="s""#]) == Some(1.0))
    });
    promtool(&["check", "metrics"], &scrape.text);
    let metric = |name, labels: &[&str]| {
        scrape.metric(name, labels).unwrap_or_else(|| panic!("no {name} in {}", scrape.text))
    };
    let given = ["in", "s", "out", "late"]
        .map(|name| metric("records_total", &[&format!("name=\"{name}\"")]));
    assert_eq!(given, [40_004.0, 40_003.0, 40_001.0, 2.0]);
    assert_eq!(metric("late_records_total", &[r#"name="s""#]), 2.0);
    assert_eq!(
        ["dead-lettered", "skipped"]
            .map(|it| metric("failed_records_total", &[r#"name="in""#, it])),
        [1.0, 0.0]
    );
    assert_eq!(
        [
            metric("lag_records", &[]),
            metric("step_version", &[]),
            metric("tasks", &["paused"]),
            metric("broker_up", &[])
        ],
        [2.0, 2.0, 1.0, 1.0]
    );
    assert!((3600.0..4200.0).contains(&metric("event_time_lag_seconds", &[])));
    let cpu = [r#"version="1""#, r#"version="2""#]
        .map(|version| metric("step_cpu_seconds_total", &[version]));
    assert!(cpu[0] > cpu[1] && cpu[1] > 0.0);
    assert!(metric("commit_seconds_count", &[]) >= 2.0 && metric("commit_seconds_sum", &[]) > 0.0);
    assert_eq!(metric("commit_seconds_bucket", &["+Inf"]), metric("commit_seconds_count", &[]));
    host.until("table files", |_| {
        api.get("/metrics")
            .metric("store_bytes", &[r#"store="s""#])
            .filter(|&bytes| bytes > 100_000.0)
    });

    let mut seen = metrics_named_in(&scrape.text);
    let mut standby = job.spawn("standby", &[]);
    let standby_api = Api::of(&mut standby);
    let mut await_metric = |host: &mut Host, api: &Api, name: &str| {
        let scrape = host
            .until(name, |_| Some(api.get("/metrics")).filter(|it| it.metric(name, &[]).is_some()));
        promtool(&["check", "metrics"], &scrape.text);
        seen.extend(metrics_named_in(&scrape.text));
    };
    await_metric(&mut standby, &standby_api, "standby_staleness_seconds");
    standby.stop();
    host.stop();
    let mut restoring = job.spawn("empty", &[]);
    let restoring_api = Api::of(&mut restoring);
    await_metric(&mut restoring, &restoring_api, "restore_progress_ratio");

    let named_in = |file: &str| metrics_named_in(&read_to_string(root().join(file)).unwrap());
    assert_eq!(named_in("docs/monitoring.md"), seen);
    assert!(
        named_in("monitoring/alerts.yml").is_subset(&seen)
            && named_in("monitoring/grafana.json").is_subset(&seen)
    );
}

#[test]
fn promtool_accepts_the_rules_and_the_dashboards_queries() {
    promtool(&["check", "rules", "monitoring/alerts.yml"], "");
    promtool(&["test", "rules", "tests/console/alerts.test.yml"], "");
    let dashboard: Value =
        serde_json::from_str(&read_to_string(root().join("monitoring/grafana.json")).unwrap())
            .unwrap();
    let targets = dashboard["panels"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|panel| panel["targets"].as_array().unwrap());
    let rule = |(target, number): (&Value, u32)| json!({ "record": format!("query:{number}"), "expr": target["expr"].as_str().unwrap().replace("$__rate_interval", "1m") });
    let (rules, folder): (Vec<_>, _) = (targets.zip(0..).map(rule).collect(), Job::new(""));
    assert!(rules.len() > 10);
    let file = folder.write(
        "queries.yml",
        json!({ "groups": [{ "name": "dashboard", "rules": rules }] }).to_string(),
    );
    promtool(&["check", "rules", file.to_str().unwrap()], "");
}

#[test]
fn a_host_that_has_lost_its_broker_says_so() {
    let job = with_topics(&pipeline("", "", TOTAL), 1);
    let proxy = Proxy::to(&broker().address);
    let mut host = Host::spawn(&mut job.on(&proxy.address, "state"));
    pay(&job, 0..3, 1);
    host.await_status("three records", |status| {
        status["records"]["read"] == 3 && status["hosts"][0]["troubles"] == json!([])
    });
    proxy.set(Link::Cut);
    let api = Api::of(&mut host);
    let scrape = host.until("no broker", |_| {
        Some(api.get("/metrics")).filter(|it| it.metric("broker_up", &[]) == Some(0.0))
    });
    assert_eq!(scrape.metric("records_total", &["source"]), Some(3.0));
    // Its session ends, and it has no input left to ask about.
    let scrape = host.until("no tasks", |_| {
        Some(api.get("/metrics")).filter(|it| it.metric("tasks", &[]) == Some(0.0))
    });
    assert_eq!([scrape, api.get("/metrics")].map(|it| it.metric("broker_up", &[])), [Some(0.0); 2]);
    assert!(host.call(&["status"]).succeeds().stdout.contains("do not all answer"));
    proxy.set(Link::Sound);
    host.await_status("no trouble", |status| {
        status["ready"] == true && status["hosts"][0]["troubles"] == json!([])
    });
}
