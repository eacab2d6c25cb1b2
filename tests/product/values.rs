//! Formats, nulls and numbers.

use crate::support::{Job, Outcome};
use crate::{one_step, records};
use serde_json::json;

const TWINS: [&str; 2] = ["plugin = \"@total\"", "builtin = 'sum'\nconfig.field = '/amount'"];

#[test]
fn whole_numbers_sum_exactly_across_a_restart() {
    for logic in TWINS {
        let job = Job::new(&one_step("aggregate", logic));
        let run =
            |lines: &[&str]| job.run(&records(lines), &["--state-dir", "state"]).succeeds().pairs();
        let first = run(&[r#"a {"amount":9007199254740993}"#, r#"a {"amount":2}"#]);
        assert_eq!(first, ["a=9007199254740993", "a=9007199254740995"]);
        assert_eq!(run(&[r#"a {"amount":18446744073709551616}"#]), ["a=18455751272964292611"]);
    }
}

#[test]
fn a_null_field_an_absent_one_and_a_tombstone_each_have_their_own_outcome() {
    for logic in TWINS {
        let job = Job::new(&one_step("aggregate", logic));
        assert_eq!(job.run(&records(&[r#"a {"amount":null}"#]), &[]).succeeds().pairs(), ["a=0"]);
        job.run(&records(&["a {}"]), &[]).exits(1).says(&["there is no /amount in {}"]);
        let outcome = job.run(&records(&["a null"]), &[]).succeeds().says(&["1 dropped"]);
        assert_eq!(outcome.stdout, "");
    }
}

#[test]
fn null_and_empty_stay_distinct_through_a_plugin_and_a_repartition() {
    let job = Job::new(
        r#"[source.in]
        format = "text"
        repartition = true
        [step.seen]
        op = "transform"
        input = "in"
        plugin = "@echo"
        config.mode = "describe"
        [step.counts]
        op = "aggregate"
        input = "in"
        builtin = "count"
        [sink.raw]
        input = "in"
        format = "text"
        [sink.seen]
        input = "seen"
        [sink.counts]
        input = "counts""#,
    );
    let input = r#"{"key":"","value":""}
                   {"key":null,"value":""}
                   {"key":"","value":null}"#;
    let printed = job.run(input, &["--partitions", "2"]).succeeds().json();
    let of = |topic: &str| -> Vec<_> {
        printed
            .iter()
            .filter(|line| line["topic"] == topic)
            .map(|line| json!([line["key"], line["value"]]))
            .collect()
    };
    assert_eq!(of("raw"), [json!(["", ""]), json!([null, ""]), json!(["", null])]);
    let seen: Vec<_> =
        of("seen").iter().map(|pair| json!([pair[1]["key"], pair[1]["length"]])).collect();
    assert_eq!(seen, [json!(["", 0]), json!([null, 0]), json!(["", null])]);
    assert_eq!(of("counts"), [json!(["", 1])]);
    job.run(r#"{"key":"a"}"#, &[])
        .exits(1)
        .says(&["standard input:1", "write null for a tombstone"]);
}

#[test]
fn formats_convert_between_source_and_sink() {
    for (from, value, to, expected) in [
        ("text", r#""say \"hi\"""#, "json", r#""say \"hi\"""#),
        ("json", r#""a\nb""#, "text", r#""a\nb""#),
        ("json", r#"{"a":1}"#, "text", r#""{\"a\":1}""#),
        ("json", "1.50", "json", "1.50"),
        ("bytes", r#""/wA=""#, "bytes", r#""/wA=""#),
        ("bytes", r#""/wA=""#, "json", r#""/wA=""#),
        ("text", r#""hi""#, "bytes", r#""aGk=""#),
    ] {
        let job = Job::new(&format!(
            "[source.in]\nformat = '{from}'\n[sink.out]\ninput = 'in'\nformat = '{to}'"
        ));
        let pairs = job.run(&records(&[&format!("k {value}")]), &[]).succeeds().pairs();
        assert_eq!(pairs, [format!("k={expected}")], "{from} to {to}");
    }
    let job = Job::new("[source.in]\nformat = 'bytes'\n[sink.out]\ninput = 'in'\nformat = 'text'");
    job.run(&records(&[r#"k "/wA=""#]), &[])
        .exits(1)
        .says(&["does not fit sink `out`", "not UTF-8"]);
}

#[test]
fn timestamps_in_each_unit() {
    for (unit, written, millis) in [
        ("s", "1.001", 1001),
        ("ms", "5", 5),
        ("us", "1999", 1),
        ("ns", "1700000000123456789", 1_700_000_000_123_i64),
        ("ms", "\"1970-01-01T01:00:01.5+01:00\"", 1500),
    ] {
        let job = Job::new(&format!(
            "[source.in]\ntimestamp = '/at'\ntimestamp_unit = '{unit}'\n[sink.out]\ninput = 'in'"
        ));
        let printed =
            job.run(&records(&[&format!("k {{\"at\":{written}}}")]), &[]).succeeds().json();
        assert_eq!(printed[0]["timestamp"], millis);
    }
    let job = Job::new("[source.in]\ntimestamp = ''\n[sink.out]\ninput = 'in'");
    for (written, cause) in [
        ("-1", "negative"),
        ("9223372036854775807", "max_future"),
        ("1e300", "too large"),
        ("\"noon\"", "RFC 3339"),
    ] {
        job.run(&records(&[&format!("k {written}")]), &[]).exits(1).says(&[cause]);
    }
}

/// The times that a source with these settings finds in these values.
fn times(settings: &str, written: &[&str]) -> Outcome {
    let job =
        Job::new(&format!("[source.in]\ntimestamp = ''\n{settings}\n[sink.out]\ninput = 'in'"));
    job.run(&written.iter().map(|it| records(&[&format!("k {it}")])).collect::<String>(), &[])
}

fn timestamps(outcome: Outcome) -> Vec<i64> {
    outcome.succeeds().json().iter().map(|line| line["timestamp"].as_i64().unwrap()).collect()
}

#[test]
fn seconds_are_not_taken_for_january_1970() {
    times("", &["1700000000"]).exits(1).says(&["timestamp_unit = \"s\""]);
    assert_eq!(timestamps(times("timestamp_unit = 'ms'", &["1700000000"])), [1_700_000_000]);
}

#[test]
fn a_source_says_how_its_times_are_written() {
    const TIME: i64 = 1_700_000_000_250;
    for (settings, written) in [
        ("timestamp_format = '%d/%m/%y %H:%M:%S'", "\"14/11/23 22:13:20.25\""),
        ("timezone = '+01:00'", "\"2023-11-14 23:13:20.25\""),
    ] {
        assert_eq!(timestamps(times(settings, &[written])), [TIME], "{settings}");
    }
    let lines = r#"{"value":1,"timestamp":"2023-11-14T22:13:20,25Z"}
                   {"value":1,"timestamp":1700000000250.5}"#;
    let printed = Job::new("[source.in]\n[sink.out]\ninput = 'in'").run(lines, &[]);
    assert_eq!(timestamps(printed), [TIME; 2]);
}

#[test]
fn records_may_be_as_kcat_prints_them() {
    let line = r#"{"topic":"in","partition":7,"offset":3,"tstype":"create","ts":12,"broker":1,"headers":["h","v"],"key":"k","payload":"{\"a\":1}"}"#;
    let printed =
        Job::new("[source.in]\n[sink.out]\ninput = 'in'").run(line, &[]).succeeds().json();
    assert_eq!(
        printed,
        [json!({"topic":"out","key":"k","value":{"a":1},"timestamp":12,"headers":{"h":"v"}})]
    );
}
