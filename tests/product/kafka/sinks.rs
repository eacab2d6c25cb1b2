//! What a sink's topic keeps.

use super::*;

/// Copies a record stamped by its value, in seconds, to a topic with these settings.
fn copying(seconds: &str, sink: &str, settings: &[(&str, &str)]) -> Job {
    let job = Job::new(&body(sink));
    broker().create(&job.topic("in"), 1, &[]);
    broker().create(&job.topic("out"), 1, settings);
    broker().produce(&job.topic("in"), [("a", seconds)]);
    job
}

fn body(sink: &str) -> String {
    format!(
        "[source.in]\ntopic = 'NAME-in'\ntimestamp = ''\ntimestamp_unit = 's'\n\
         [sink.NAME-out]\ninput = 'in'\n{sink}"
    )
}

const WEEK: (&str, &str) = ("retention.ms", "604800000");

#[test]
fn a_result_that_retention_would_delete_is_bad_until_the_sink_stamps_the_present() {
    let job = copying("1600000000", "", &[WEEK]);
    let mut host = job.start();
    host.await_log("is older than the retention of topic");
    host.stop().says(&["(7d)", "timestamp = \"now\""]);
    assert_eq!(broker().consume(&job.topic("out")), []);

    job.edit(&body("timestamp = 'now'"));
    let _host = job.start();
    let written = broker().consume(&job.topic("in"))[0].timestamp;
    assert!(broker().await_messages(&job.topic("out"), 1)[0].timestamp >= written);
}

#[test]
fn a_topic_that_does_not_delete_by_the_results_time_takes_it() {
    for (seconds, other, stamp) in [
        ("1600000000", ("cleanup.policy", "compact"), Some(1_600_000_000_000)),
        ("1600000000", ("message.timestamp.type", "LogAppendTime"), None),
        // The client would write 0 as the present time.
        ("0", ("cleanup.policy", "compact"), Some(1)),
    ] {
        let job = copying(seconds, "", &[WEEK, other]);
        let _host = job.start();
        let found = broker().await_messages(&job.topic("out"), 1)[0].timestamp;
        assert!(stamp.is_none_or(|stamp| stamp == found), "{other:?}: {found}");
    }
}

#[test]
fn a_filtered_table_must_say_what_it_is_before_a_compacted_topic_or_a_join() {
    let body = |kind: &str| {
        format!(
            "[source.in]\ntopic = 'NAME-in'\nkind = 'table'\n[step.f]\nop = 'transform'\ninput = 'in'\n\
             builtin = 'filter'\nconfig = {{ field = '', at_least = 5 }}\n{kind}\n[sink.NAME-out]\ninput = 'f'\n"
        )
    };
    let job = Job::new(&body(""));
    broker().create(&job.topic("in"), 1, &[]);
    broker().create(&job.topic("out"), 1, &[("cleanup.policy", "compact")]);
    job.fail_to_start().exits(1).says(&["rows that are deleted", "kind = \"table\""]);

    let join = "[step.j]\nop = 'join'\nleft = 'f'\nright = 'in'\nbuiltin = 'pair'";
    job.edit(&(body("") + join));
    job.call("check", &[]).exits(2).says(&["each update of the table `in`", "kind = \"table\""]);

    job.edit(&(body("kind = 'table'") + join));
    broker().produce(&job.topic("in"), [("k", "7"), ("k", "3")]);
    let _host = job.start();
    let out = broker().await_messages(&job.topic("out"), 2);
    assert_eq!((out[0].value_text(), &out[1].value), ("7", &None));
}
