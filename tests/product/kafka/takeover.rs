//! Going on from a real Kafka Streams job.

use super::*;
use crate::support::{Host, eventually, plugin, root, run};
use std::process::Command;
use std::sync::LazyLock;

/// Recent, or retention would empty the changelogs of the old job's windows.
static START: LazyLock<i64> =
    LazyLock::new(|| (jiff::Timestamp::now().as_second() / 10 - 60) * 10_000);
const PARTITIONS: u32 = 3;

fn old_job(job: &Job, action: &str) -> Command {
    let mut java = Command::new("java");
    java.args([
        "-XX:TieredStopAtLevel=1",
        "-cp",
        &format!("{}/*", std::env::var("WASMILL_ORACLE_JARS").unwrap()),
    ]);
    java.arg(root().join("tests/shop/OldJob.java"))
        .args([action, &broker().address, &job.name])
        .arg(job.path("old"));
    java
}

fn partition(key: &str) -> u32 {
    wasmill_formats::partition_of(key.as_bytes(), PARTITIONS)
}

/// One for each of ten keys in each second.
fn click(job: &Job, seconds: Range<i64>) {
    let clicks = seconds
        .flat_map(|second| (0..10).map(move |key| (format!("k{key}"), *START + second * 1000)));
    broker().place(
        &job.topic("in"),
        clicks.map(|(key, time)| (partition(&key) as i32, key, "1".into(), time)),
    );
}

fn import(job: &Job, step: &str, flags: &[&str]) -> crate::support::Outcome {
    let topic = format!("old-{}-{step}-changelog", job.name);
    job.call(
        "import",
        &[&[step, "--topic", &topic, "--brokers", &broker().address], flags].concat(),
    )
}

#[test]
fn an_unchanged_java_consumer_sees_exact_counts_across_a_takeover() {
    let step = |name: &str, window: &str| {
        let (window, form) = if window.is_empty() {
            Default::default()
        } else {
            (format!("window = {{ {window}, grace = '0s' }}"), "window = 'key'")
        };
        format!(
            "[step.{name}]\nop = 'aggregate'\ninput = 'in'\nbuiltin = 'count'\n{window}\n[sink.NAME-{name}]\ninput = '{name}'\nformat = 'long'\n{form}\n"
        )
    };
    let steps = [
        step("counts", ""),
        step("windows", "type = 'tumbling', size = '10s'"),
        step("sessions", "type = 'session', gap = '10s'"),
    ];
    let job = Job::new(&format!(
        "[source.in]\ntopic = 'NAME-in'\nstart = {{ group = 'old-NAME' }}\n{}",
        steps.concat()
    ));
    ["in", "counts", "windows", "sessions"]
        .iter()
        .for_each(|suffix| broker().create(&job.topic(suffix), PARTITIONS as i32, FOR_EVER));
    click(&job, 0..15);
    let old = Host::spawn(&mut old_job(&job, "run"));
    let has_counted = || {
        broker()
            .consume(&job.topic("counts"))
            .iter()
            .filter(|it| it.value == Some(15u64.to_be_bytes().into()))
            .count()
            == 10
    };
    eventually(|| old.log(), || has_counted().then_some(()));
    old.wait().succeeds();
    click(&job, 15..25);
    // It is late by the old job's clock, so only the plain count takes it.
    broker().place(
        &job.topic("in"),
        [(partition("k0") as i32, "k0".into(), "1".into(), *START - 60_000)],
    );

    import(&job, "counts", &["--format", "int"])
        .exits(1)
        .says(&["cannot import offset", "a Java int has 4 bytes"]);
    for step in ["counts", "windows", "sessions"] {
        import(&job, step, &["--format", "long"]).succeeds();
    }
    import(&job, "counts", &["--format", "long"]).exits(1).says(&["has state already"]);
    let mut host = job.start();
    host.await_caught_up();
    host.stop();

    let mut expected = Vec::new();
    for key in (0..10).map(|key| format!("k{key}")) {
        let span = |start: i64, end: i64, count| {
            format!("[{key}@{}/{}]={count}", *START + start * 1000, *START + end * 1000)
        };
        let rows = [
            format!("{key}={}", 25 + i32::from(key == "k0")),
            span(0, 10, 10),
            span(10, 20, 10),
            span(20, 30, 5),
            span(0, 24, 25),
        ];
        expected.extend(rows.map(|row| format!("{} {row}", partition(&key))));
    }
    let printed = run(&mut old_job(&job, "consume"), "").succeeds().stdout;
    let mut seen: Vec<_> = printed.lines().collect();
    expected.sort();
    seen.sort();
    assert_eq!(seen, expected);
}

#[test]
fn a_plugin_converts_values_and_keys_go_to_their_new_partitions() {
    let job = with_topics(
        &pipeline("", "repartition = true\nstart = 0", TOTAL)
            .replace("step.s", "step.totals")
            .replace("'s'", "'totals'"),
        3,
    );
    let changelog = format!("old-{}-totals-changelog", job.name);
    broker().create(&changelog, 2, &[]);
    broker().produce(
        &changelog,
        (0..40).map(|n| {
            (
                format!("u{}", n % 20),
                format!(r#"{{"id":1,"currency":"EUR","amount":{}}}"#, n / 20 * 100),
            )
        }),
    );
    import(&job, "totals", &["--format", "json"])
        .exits(1)
        .says(&["cannot read the stored accumulator", "--plugin"]);
    let converter = plugin("project");
    import(
        &job,
        "totals",
        &[
            "--format",
            "json",
            "--plugin",
            converter.to_str().unwrap(),
            "--config",
            r#"{"to":"amount"}"#,
        ],
    )
    .succeeds();
    pay(&job, 0..20, 20);
    let _host = job.start();
    assert!(
        broker().await_messages(&job.topic("out"), 20).iter().all(|it| it.value_text() == "101")
    );
}

#[test]
fn only_windows_that_the_old_job_had_left_open_are_emitted_on_closing() {
    let step = "builtin = 'count'\nemit = 'close'\nwindow = { type = 'tumbling', size = '10ms', grace = '0s' }";
    let job = with_old_records(&pipeline("", "", step), 1);
    let changelog = format!("old-{}-s-changelog", job.name);
    broker().create(&changelog, 1, FOR_EVER);
    let window = |start: u8, time| {
        (0, format!("a\0\0\0\0\0\0\0{}\0\0\0\0", char::from(start)), "7".into(), time)
    };
    broker().place(&changelog, [window(10, 15), window(20, 21)]);
    import(&job, "s", &["--format", "json"])
        .exits(1)
        .says(&["would be read again from its beginning"]);
    job.edit(&pipeline("", "start.group = 'misspelled'", step));
    import(&job, "s", &["--format", "json"]).exits(1).says(&["a group that has no offsets"]);
    job.edit(&pipeline("", "start = 0", step));
    import(&job, "s", &["--format", "json"]).succeeds();
    broker().place(
        &job.topic("in"),
        [(0, "a".into(), "0".into(), 12), (0, "b".into(), "0".into(), 30)],
    );
    let mut host = job.start();
    assert_eq!(host.await_caught_up()["records"]["late"], 1);
    assert_eq!(
        broker().await_pairs(&job.topic("out"), 1),
        [r#"a={"start":20,"end":30,"value":7}"#]
    );
}
