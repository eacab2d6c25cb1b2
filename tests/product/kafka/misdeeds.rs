//! Plugins that fail, and what an operator can do about it.

use super::*;

fn order(job: &Job, key: &str, orders: &[&str]) {
    broker().produce(&job.topic("in"), orders.iter().map(|order| (key, format!("\"{order}\""))));
}

#[test]
fn whatever_a_plugin_does_its_record_is_dead_lettered_once_and_leaves_no_trace() {
    let flood = format!("flood{}", " ".repeat(100_000));
    let misdeeds = [
        ("boom", "crashed"),
        ("hog", "memory limit"),
        ("recurse", "overflowed its stack"),
        ("hoard", "more than 64 MiB of state"),
        ("offsets", "out of range"),
        ("kinds", "unknown kind"),
        ("more", "malformed"),
        ("fewer", "malformed"),
        ("pointer", "out of bounds"),
        (&*flood, "more than 128 MiB of output"),
    ];
    // The others must reach their own limits first, however busy the machine is.
    let endless = [("loop", "time limit")];
    for (op, misdeeds, time) in [
        ("process", &misdeeds[..], "20s"),
        ("aggregate", &misdeeds[..9], "20s"),
        ("process", &endless, "2s"),
        ("aggregate", &endless, "2s"),
    ] {
        let step = format!("plugin = \"@rogue\"\non_error = 'dead-letter'\nlimits.time = '{time}'");
        let body = pipeline("", "", &step);
        let job = with_topics(&body.replace("aggregate", op), 2);
        let mut host = job.start();
        let mut expected = Vec::new();
        for (misdeed, _) in misdeeds {
            order(&job, misdeed.trim(), &["ok", misdeed, "ok"]);
            expected.extend([1, 2].map(|count| format!("{}={count}", misdeed.trim())));
        }
        host.await_caught_up();
        expected.sort();
        assert_eq!(broker().await_pairs(&job.topic("out"), expected.len()), expected, "{op}");

        let letters = broker().await_messages(&job.topic("dead-letters"), misdeeds.len());
        assert_eq!(letters.len(), misdeeds.len());
        for (misdeed, cause) in misdeeds {
            let letter = letters.iter().find(|letter| letter.key_text() == misdeed.trim()).unwrap();
            let header = letter.headers.iter().find(|(name, _)| name == "wasmill.cause");
            let given = String::from_utf8(header.unwrap().1.clone().unwrap()).unwrap();
            assert!(
                given.contains(cause) && letter.value_text().contains(misdeed),
                "{op}, {cause}: {given}"
            );
        }
        #[cfg(target_os = "linux")]
        assert!(host.peak_memory_mib() < 768, "{} MiB", host.peak_memory_mib());
        assert!(!host.stop().stderr.contains("from the last commit"));
    }
}

#[test]
fn the_step_before_one_that_pauses_in_mid_batch_counts_each_record_once() {
    let job = with_topics(
        "[source.in]\ntopic = 'NAME-in'\n\
         [step.first]\nop = 'process'\ninput = 'in'\nplugin = \"@rogue\"\n\
         [step.s]\nop = 'aggregate'\ninput = 'first'\nplugin = \"@successor\"\nconfig = { field = '', panics_on = 700 }\n\
         [sink.NAME-first]\ninput = 'first'\n[sink.NAME-out]\ninput = 's'",
        1,
    );
    order(&job, "a", &["ok"; 1000]);
    let mut host = job.start();
    host.await_log("offset 699: the plugin panicked");
    assert_counts(&broker().await_messages(&job.topic("first"), 699), 1, 699);
    host.call(&["deploy", "s", "--config", r#"{"field":""}"#]).succeeds();
    assert_counts(&broker().await_messages(&job.topic("first"), 1000), 1, 1000);
    assert_eq!(broker().await_pairs(&job.topic("out"), 1000).pop().unwrap(), "a=500500");
}

#[test]
fn an_operator_skips_or_dead_letters_just_the_record_that_a_task_is_paused_on() {
    let job = aggregating("plugin = \"@tally\"", 1);
    order(&job, "a", &["ok", "panic", "ok", "fail"]);
    broker().produce(&job.topic("in"), [("a", "{oops"), ("a", "\"ok\"")]);
    let mut host = job.start();
    host.await_log("wasmill skip s --partition 0");
    assert_eq!(host.call(&["incident", "s"]).succeeds().stdout.matches("told to panic").count(), 1);
    host.call(&["skip", "s", "--partition", "1"])
        .exits(1)
        .says(&["paused are: `s` on partition 0"]);

    for (name, flags, said) in
        [("s", &[][..], "told to fail"), ("s", &["--dead-letter"], "is not JSON"), ("in", &[], "")]
    {
        host.call(&[&["skip", name, "--partition", "0"], flags].concat()).succeeds();
        host.await_log(said);
    }
    assert_counts(&broker().await_messages(&job.topic("out"), 3), 1, 3);
    assert_eq!(broker().await_pairs(&job.topic("dead-letters"), 1), ["a=\"fail\""]);
    host.stop().says(&["2 skipped, 1 dead-lettered"]);
}

#[test]
fn a_task_paused_by_its_plugin_goes_on_after_a_fix_while_the_others_never_stop() {
    for (order, cause) in [("panic", "told to panic"), ("loop", "time limit")] {
        let job = aggregating("plugin = \"@tally\"", 2);
        let mut host = job.start();
        // `a` and `d` hash to different partitions.
        let orders = [("a", "ok"), ("a", order), ("a", "ok")];
        broker()
            .produce(&job.topic("in"), orders.map(|(key, order)| (key, format!("\"{order}\""))));
        host.await_log("is paused: step `s` (version 1) failed");
        broker().produce(&job.topic("in"), [("d", "\"ok\"")]);
        assert_eq!(broker().await_pairs(&job.topic("out"), 2), ["a=1", "d=1"]);
        let status = host.call(&["status"]).succeeds().stdout;
        assert!(status.contains("offset 1: ") && status.contains(cause), "{status}");
        assert_eq!(host.call(&["query", "s", "a"]).succeeds().pairs(), ["a=1"]);

        host.call(&["deploy", "s", "--config", r#"{"fixed":true}"#]).succeeds();
        assert_eq!(broker().await_pairs(&job.topic("out"), 4), ["a=1", "a=2", "a=3", "d=1"]);
        host.stop().says(&[cause]);
    }
}

#[test]
fn records_that_together_outlast_a_transaction_do_not_stall_the_job() {
    let job = aggregating("plugin = \"@tally\"\nlimits.time = '400ms'\non_error = 'skip'", 1);
    let orders = [("\"ok\"", 2000), ("\"loop\"", 40), ("\"ok\"", 1)];
    let orders =
        orders.into_iter().flat_map(|(order, count)| std::iter::repeat_n(("a", order), count));
    broker().produce(&job.topic("in"), orders);
    let host = job.start();
    assert_counts(&broker().await_messages(&job.topic("out"), 2001), 1, 2001);
    assert!(!host.stop().says(&["40 skipped"]).stderr.contains("from the last commit"));
}
