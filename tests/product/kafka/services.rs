//! Lookups in a service, and the fraud example, on a broker.

use super::defaults::{MINUTE, PARTITIONS, morning, send, values};
use super::{assert_counts, with_topics};
use crate::support::{FOR_EVER, Host, Job, WebService, broker, plugin, root, sorted};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// It doubles the number in its path, if that is below the limit, and otherwise fails.
fn doubler(limit: usize) -> (WebService, Arc<AtomicUsize>) {
    let limit = Arc::new(AtomicUsize::new(limit));
    let own = limit.clone();
    let web = WebService::start(move |request| match request.path[1..].parse::<usize>().unwrap() {
        n if n < own.load(Ordering::SeqCst) => ("200", (2 * n).to_string()),
        n => (["503", "", "500"][n % 3], String::new()),
    });
    (web, limit)
}

fn doubling(web: &WebService, rest: &str) -> String {
    format!(
        "threads = 1\n[kafka]\n'session.timeout.ms' = 6000\n[service.web]\nurl = '{}'\n[source.in]\ntopic = 'NAME-in'\n\
         [step.s]\nop = 'lookup'\ninput = 'in'\nservice = 'web'\npath = '/{{}}'\nbuiltin = 'sql'\n\
         config.select = 'l AS n, r AS twice'\n{rest}",
        web.url
    )
}

const OUT: &str = "[sink.out]\ntopic = 'NAME-out'\ninput = 's'\n";
const KEYS: usize = 50;

fn produce(job: &Job, numbers: Range<usize>) {
    broker().produce(&job.topic("in"), numbers.map(|n| (format!("k{}", n % KEYS), n.to_string())));
}

fn held(status: &Value) -> u64 {
    status["tasks"].as_array().unwrap().iter().filter_map(|task| task["held"].as_u64()).sum()
}

#[test]
fn no_result_is_lost_or_doubled_though_the_service_fails_and_the_host_is_killed() {
    const RECORDS: usize = 12_000;
    let (web, limit) = doubler(1000);
    let other = "[source.other]\ntopic = 'NAME-other'\n[sink.NAME-copy]\ninput = 'other'";
    let job = with_topics(&doubling(&web, &format!("on_error = 'skip'\n{OUT}{other}")), 2);
    ["other", "copy"].iter().for_each(|name| broker().create(&job.topic(name), 1, &[]));
    produce(&job, 0..RECORDS);
    let mut host = job.start();
    let is_waiting = |status: &Value| status.to_string().contains("lookups wait for service `web`");
    host.await_status("the outage", |status| is_waiting(status) && held(status) >= 8192);
    // The same thread goes on with a source that needs no service, and the lookup reads no further.
    broker().produce(&job.topic("other"), [("a", "1")]);
    assert_eq!(broker().await_pairs(&job.topic("copy"), 1), ["a=1"]);
    assert!(held(&host.await_status("its status", |_| true)) < 9300);
    drop(host);

    std::fs::remove_dir_all(job.path("state")).unwrap();
    limit.store(6000, Ordering::SeqCst);
    let mut host = job.start();
    host.until("more results", |_| {
        (broker().consume(&job.topic("out")).len() > 2000).then_some(())
    });
    drop(host);
    limit.store(RECORDS, Ordering::SeqCst);
    let mut host = job.start();
    host.await_caught_up();
    host.await_status("the last answer", |status| held(status) == 0 && !is_waiting(status));

    let mut by_key = BTreeMap::<_, Vec<Value>>::new();
    for message in broker().await_messages(&job.topic("out"), RECORDS) {
        by_key
            .entry(message.key_text().to_owned())
            .or_default()
            .push(message.value_text().parse().unwrap());
    }
    for key in 0..KEYS {
        let expected: Vec<_> =
            (key..RECORDS).step_by(KEYS).map(|n| json!({ "n": n, "twice": 2 * n })).collect();
        assert_eq!(by_key[&format!("k{key}")], expected);
    }
}

#[test]
fn waiting_records_follow_their_keys_when_the_input_grows() {
    let (web, limit) = doubler(4 * KEYS);
    let count = "[step.count]\nop = 'aggregate'\ninput = 's'\nbuiltin = 'count'\n[sink.out]\ntopic = 'NAME-out'\ninput = 'count'";
    let job = with_topics(&doubling(&web, count), 2);
    produce(&job, 0..8 * KEYS);
    let mut host = job.start();
    host.await_status("the outage", |status| held(status) == 4 * KEYS as u64);
    super::growth::grow(&job.topic("in"), 5);
    host.await_tasks(5);
    produce(&job, 8 * KEYS..10 * KEYS);
    limit.store(usize::MAX, Ordering::SeqCst);
    assert_counts(&broker().await_messages(&job.topic("out"), 10 * KEYS), KEYS, 10);
}

#[test]
fn a_keys_record_in_its_new_partition_waits_for_those_that_a_lookup_holds() {
    // The first record holds up its partition, and the others have their answers.
    let is_down = Arc::new(AtomicUsize::new(1));
    let own = is_down.clone();
    let web = WebService::start(move |request| match own.load(Ordering::SeqCst) {
        1 if request.path == "/0" => ("503", String::new()),
        _ => ("200", "0".into()),
    });
    let last = "ordered = false\n[step.last]\nop = 'aggregate'\ninput = 's'\nbuiltin = 'sql'\nemit = 'update'\n\
                config.select = 'count(*) AS seen, max(n) AS n'\n[sink.out]\ntopic = 'NAME-out'\ninput = 'last'";
    let job = with_topics(&doubling(&web, last), 1);
    let mut host = job.start();
    host.await_ready();
    super::growth::grow(&job.topic("in"), 3);
    host.await_tasks(3);
    // From a producer that has yet to learn of the new partitions.
    let now = jiff::Timestamp::now().as_millisecond();
    broker().place(&job.topic("in"), (0..KEYS).map(|n| (0, format!("k{n}"), n.to_string(), now)));
    host.await_status("the outage", |status| held(status) == KEYS as u64);
    produce(&job, KEYS..2 * KEYS);
    std::thread::sleep(std::time::Duration::from_secs(2));
    is_down.store(0, Ordering::SeqCst);
    for message in broker().await_messages(&job.topic("out"), 2 * KEYS) {
        let result: Value = message.value_text().parse().unwrap();
        assert_eq!(result["seen"], 1 + result["n"].as_u64().unwrap() / KEYS as u64, "{result}");
    }
}

#[test]
fn a_lookup_can_be_removed_only_once_its_records_have_gone_on() {
    let (web, _) = doubler(0);
    let job = with_topics(&doubling(&web, OUT), 2);
    produce(&job, 0..200);
    let mut host = job.start();
    host.await_status("the outage", |status| held(status) == 200);
    let url = host.url();
    let apply = |body: &str| {
        job.edit(body);
        job.call("apply", &["--host", &url, "--yes"])
    };
    let with = doubling(&web, "");
    let without =
        format!("{}{}", with.split_once("[step.s]").unwrap().0, OUT.replace("'s'", "'in'"));
    apply(&without).exits(1).says(&["bypass = true"]);
    job.call("check", &["--brokers", &broker().address]).says(&["would lose the records"]);
    apply(&doubling(&web, &format!("bypass = true\n{OUT}"))).succeeds();
    produce(&job, 200..300);
    broker().await_messages(&job.topic("out"), 300);
    apply(&without).succeeds();
    produce(&job, 300..400);
    let results = broker().await_messages(&job.topic("out"), 400);
    let own =
        results.iter().filter(|it| it.key_text() == "k7").map(|it| it.value_text().to_owned());
    let passed = (7..300).step_by(KEYS).map(|n| format!(r#"{{"n":{n},"twice":null}}"#));
    assert_eq!(Vec::from_iter(own), Vec::from_iter(passed.chain(["307".into(), "357".into()])));
}

#[test]
fn a_task_that_goes_on_asks_again_and_an_erased_record_is_asked_for_no_more() {
    let is_mended = Arc::new(AtomicUsize::new(0));
    let own = is_mended.clone();
    let web = WebService::start(move |request| match own.load(Ordering::SeqCst) {
        _ if request.path == "/3" => ("500", String::new()),
        0 => ("400", "no".into()),
        _ => ("200", "0".into()),
    });
    let job = with_topics(&doubling(&web, OUT), 1);
    produce(&job, 0..6);
    let mut host = job.start();
    host.await_status("the pause", |it| it["tasks"][0]["error"].to_string().contains("key `k0`"));
    is_mended.store(1, Ordering::SeqCst);
    host.call(&["skip", "s", "--partition", "0"]);
    broker().await_messages(&job.topic("out"), 3);
    host.call(&["erase", "s", "k3", "--yes"]).succeeds();
    let keys = broker().await_messages(&job.topic("out"), 5).into_iter();
    assert_eq!(
        Vec::from_iter(keys.map(|it| it.key_text().to_owned())),
        ["k0", "k1", "k2", "k4", "k5"]
    );
}

#[test]
fn a_json_key_keeps_its_spelling_through_a_lookup() {
    let (web, _) = doubler(10);
    let json_keys = |body: String| {
        body.replace("-in'\n", "-in'\nkey_format = 'json'\n") + "key_format = 'json'"
    };
    let job = with_topics(&json_keys(doubling(&web, OUT)), 1);
    broker().produce(&job.topic("in"), [(r#"{"b": 1, "a": 2}"#, "1")]);
    let _host = job.start();
    assert_eq!(
        broker().await_pairs(&job.topic("out"), 1),
        [r#"{"b": 1, "a": 2}={"n":1,"twice":2}"#]
    );
}

#[test]
fn a_rejected_record_is_asked_for_again_when_it_is_replayed_and_logic_is_swapped() {
    let calls = AtomicUsize::new(0);
    let web = WebService::start(move |_| {
        (if calls.fetch_add(1, Ordering::SeqCst) < 2 { "400" } else { "200" }, "5".into())
    });
    let job = with_topics(&doubling(&web, OUT).replace("/{}", "/{/n}"), 1);
    broker().produce(&job.topic("in"), [("k0", r#"{"n":0}"#)]);
    let mut host = job.start();
    host.await_status("the pause", |status| {
        status["tasks"][0]["error"].to_string().contains("status 400")
    });
    host.call(&["skip", "s", "--partition", "0", "--dead-letter"]).succeeds();
    broker().await_messages(&job.topic("dead-letters"), 1);
    host.deploy("enrich", &["--config", r#"{"as":"score"}"#]).succeeds();
    job.call("dead-letters", &["--replay", "--brokers", &broker().address]).succeeds();
    assert_eq!(broker().await_pairs(&job.topic("out"), 1), [r#"k0={"n":0,"score":5}"#]);
}

#[test]
fn the_fraud_job_follows_its_rules_as_they_change_though_its_host_is_killed() {
    let folder = root().join("examples/fraud-rules");
    let read = |file: &str| std::fs::read_to_string(folder.join(file)).unwrap();
    let (text, web) = (read("pipeline.toml"), WebService::of_folder(folder.join("scores")));
    assert_eq!(text.matches("plugin =").count(), 1);
    let body = text.split_once('\n').unwrap().1.replace("\"cards-", "\"NAME-cards-");
    let body = ["payments", "rules"].iter().fold(body, |body, name| {
        body.replace(&format!(".{name}]"), &format!(".{name}]\ntopic = 'NAME-{name}'"))
    });
    let job =
        Job::new(&body.replace("../../plugins/card-rules", plugin("card-rules").to_str().unwrap()));
    for name in ["payments", "rules", "cards-to-block", "cards-to-review"] {
        broker().create(&job.topic(name), 3, FOR_EVER);
    }
    let write = |name: &str, key: &str, lines: &str| {
        let keyed = |line: &str| {
            serde_json::from_str::<Value>(line).unwrap()[key].as_str().unwrap().to_owned()
        };
        broker().produce(&job.topic(name), lines.lines().map(|line| (keyed(line), line)));
    };
    let pay = |card: &str, amount: u32, time: &str| {
        format!(
            "{}\n",
            json!({ "card": card, "amount": amount, "at": format!("2026-03-01T{time}Z") })
        )
    };
    // They move every partition's clock.
    let pass = |time| {
        write(
            "payments",
            "card",
            &(0..20).map(|n| pay(&format!("z{n}"), 9, time)).collect::<String>(),
        )
    };
    let start = || {
        let mut host = Host::spawn(job.on(&broker().address, "state").env("SCORES_URL", &web.url));
        host.await_caught_up();
        host
    };
    write("rules", "rule", &read("rules.jsonl"));
    write("payments", "card", &read("payments.jsonl"));
    drop(start());
    std::fs::remove_dir_all(job.path("state")).unwrap();
    pass("09:10:00");
    let _host = start();
    for line in read("expected.jsonl").lines() {
        let alert: Value = serde_json::from_str(line).unwrap();
        let expected = format!("{}={}", alert["key"].as_str().unwrap(), alert["value"]);
        assert_eq!(
            broker().await_pairs(&job.topic(alert["topic"].as_str().unwrap()), 1),
            [expected]
        );
    }

    let rule = json!({ "rule": "any-large", "small": 0, "tries": 0, "large": 600, "within": "1m", "risk": 0, "action": "review" });
    write("rules", "rule", &rule.to_string());
    write("payments", "card", &pay("c3", 700, "09:11:00"));
    pass("09:20:00");
    let alerts = sorted(broker().await_pairs(&job.topic("cards-to-review"), 2));
    assert_eq!(alerts[1..], [r#"c3={"rule":"any-large","action":"review","amount":700}"#]);
}

#[test]
fn an_ordered_process_keeps_its_waiting_records_in_order_through_a_change_of_partitions_and_an_erase()
 {
    let body = |partitions: u32| {
        format!(
            "[source.in]\ntopic = 'NAME-in'\nkey = '/k'\ntimestamp = '/t'\ntimestamp_unit = 'ms'\n\
             [step.order]\nop = 'transform'\ninput = 'in'\nbuiltin = 'extract'\nconfig.field = '/order'\n\
             [step.s]\nop = 'process'\ninput = 'order'\nplugin = \"@alarm\"\noutputs = ['wall']\nordered = true\n\
             grace = '1s'\npartitions = {partitions}\n{OUT}timestamp = 'now'"
        )
    };
    let job = with_topics(&body(3), 1);
    let write = |times: &[i64]| {
        let records = times.iter().flat_map(|t| {
            (0..9).map(move |k| ("", json!({ "k": k, "t": t, "order": "pass" }).to_string()))
        });
        broker().produce(&job.topic("in"), records);
    };
    write(&[500, 100, 300, 300]);
    let mut host = job.start();
    host.await_caught_up();
    host.call(&["erase", "s", "8", "--yes"]).succeeds();
    host.stop();
    job.edit(&body(2));
    write(&[200, 300, 9000]);
    let _host = job.start();
    let all = broker().await_pairs(&job.topic("out"), 8 * 6 + 2);
    for key in 0..9 {
        let own: Vec<_> = all.iter().filter_map(|it| it.strip_prefix(&format!("{key}="))).collect();
        let times: &[i64] = if key == 8 { &[200, 300] } else { &[100, 200, 300, 300, 300, 500] };
        assert_eq!(
            own,
            times.iter().map(|it| json!({ "now": it }).to_string()).collect::<Vec<_>>()
        );
    }
}

#[test]
fn a_preloaded_table_is_loaded_once_the_first_record_waits_for_its_answer() {
    let (web, limit) = doubler(0);
    let priced = "[source.prices]\ntopic = 'NAME-prices'\nkind = 'table'\npreload = true\n\
                  [step.priced]\nop = 'join'\nleft = 's'\nright = 'prices'\nbuiltin = 'sql'\nconfig.select = 'r AS price'\n";
    let body = doubling(&web, &format!("{priced}{}", OUT.replace("'s'", "'priced'")));
    let job = with_topics(&body, PARTITIONS);
    broker().create(&job.topic("prices"), PARTITIONS, &[]);
    let start = morning();
    send(&job, "prices", [("k".into(), json!("dumped"), start + MINUTE)]);
    send(&job, "in", [("k".into(), json!(1), start)]);
    let mut host = job.start();
    host.await_status("the outage", |status| held(status) == 1);
    send(&job, "prices", [("k".into(), json!("later"), start + 2 * MINUTE)]);
    send(&job, "in", [("k".into(), json!(2), start + 3 * MINUTE)]);
    host.await_status("the second record", |status| held(status) == 2);
    limit.store(3, Ordering::SeqCst);
    assert_eq!(values(&job, 2), [json!({"price": "dumped"}), json!({"price": "later"})]);
}
