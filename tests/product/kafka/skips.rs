//! `skip` where an offset does not name one record.

use super::*;
use crate::support::{Api, Host};
use serde_json::Value;

const SUM: &str = "builtin = 'sum'\nconfig.field = '/n'";

/// The failure that it is paused on, once that has this in its cause.
pub(super) fn await_pause(host: &mut Host, cause: &str) -> Value {
    let fault = |status: &Value| {
        let mut faults = status["tasks"].as_array().unwrap().iter().map(|task| &task["error"]);
        faults.find(|it| it["cause"].as_str().is_some_and(|it| it.contains(cause))).cloned()
    };
    fault(&host.await_status(cause, |status| fault(status).is_some())).unwrap()
}

#[track_caller]
fn skip(host: &mut Host, partition: &Value, flags: &[&str], said: [&str; 2]) {
    let partition = partition.to_string();
    let outcome = host.call(&[&["skip", "s", "--partition", &partition], flags].concat());
    let report = outcome.succeeds().stdout;
    assert!(report.starts_with(said[0]) && report.contains(said[1]), "{report}");
}

#[test]
fn each_skip_passes_one_row_of_a_pack() {
    let job = aggregating(&format!("{SUM}\ngroup_by = '/k'"), 2);
    let rows = ["1", "\"one\"", "2", "\"two\"", "\"two\"", "4"];
    broker().produce(&job.topic("in"), rows.map(|n| ("a", format!(r#"{{"k":"x","n":{n}}}"#))));
    let mut host = job.start();
    let first = await_pause(&mut host, "one");
    let partition = &first["origin"]["partition"];
    skip(&mut host, partition, &[], ["skipped: ", "one"]);
    assert_eq!(await_pause(&mut host, "two")["origin"], first["origin"], "it is one pack");

    // A request that is repeated must not pass the next row.
    let request = format!(r#"{{"partition":{partition},"id":{}}}"#, first["id"]);
    let repeated = Api::of(&mut host).send("POST", "/v1/steps/s/skip", &request);
    assert!(repeated.text.contains("paused on another record"), "{}", repeated.text);

    skip(&mut host, partition, &["--dead-letter"], ["dead-lettered: ", "two"]);
    await_pause(&mut host, "two");
    skip(&mut host, partition, &[], ["skipped: ", "two"]);
    assert_eq!(broker().await_pairs(&job.topic("out"), 3), ["x=1", "x=3", "x=7"]);
    assert_eq!(broker().await_messages(&job.topic("dead-letters"), 1).len(), 1);
    host.stop().says(&["2 skipped, 1 dead-lettered"]);
}

#[test]
fn each_skip_passes_one_of_the_rows_that_an_input_record_leads_to() {
    let job = with_topics(
        &format!(
            "[source.in]\ntopic = 'NAME-in'\n[step.rows]\nop = 'transform'\ninput = 'in'\nbuiltin = 'flatten'\n\
             [step.s]\nop = 'aggregate'\ninput = 'rows'\n{SUM}\n[sink.NAME-out]\ninput = 's'"
        ),
        1,
    );
    let rows = r#"[{"n":"one"},{"n":1},{"n":"one"},{"n":"two"},{"n":2}]"#;
    broker().produce(&job.topic("in"), [("a", rows), ("a", r#"[{"n":"one"}]"#)]);
    let (mut host, partition) = (job.start(), Value::from(0));
    await_pause(&mut host, "one");
    skip(&mut host, &partition, &[], ["to be skipped once", "one"]);
    skip(&mut host, &partition, &["--dead-letter"], ["to be dead-lettered once", "one"]);
    assert_eq!(await_pause(&mut host, "two")["origin"]["offset"], 0);
    assert_eq!(broker().consume(&job.topic("out")), []);
    skip(&mut host, &partition, &[], ["skipped: ", "two"]);

    assert_eq!(await_pause(&mut host, "one")["origin"]["offset"], 1);
    assert_eq!(broker().await_pairs(&job.topic("out"), 2), ["a=1", "a=3"]);
    assert_eq!(broker().await_pairs(&job.topic("dead-letters"), 1), [r#"a={"n":"one"}"#]);
    host.stop().says(&["2 skipped, 1 dead-lettered"]);
}

#[test]
fn a_skip_does_not_linger_to_pass_a_later_result() {
    let job = with_topics(
        "[source.in]\ntopic = 'NAME-in'\n\
         [step.newest]\nop = 'aggregate'\ninput = 'in'\nbuiltin = 'max'\nemit = 'commit'\n\
         [step.s]\nop = 'transform'\ninput = 'newest'\nbuiltin = 'flatten'\n[sink.NAME-out]\ninput = 's'",
        1,
    );
    let mut host = job.start();
    for _ in 0..2 {
        broker().produce(&job.topic("in"), [("a", "7")]);
        assert!(await_pause(&mut host, "7 is not an array")["origin"].is_null());
        skip(&mut host, &0.into(), &[], ["skipped: ", "7"]);
    }
    host.stop().says(&["2 skipped"]);
}
