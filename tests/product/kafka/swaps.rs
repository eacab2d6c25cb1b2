use super::*;
use crate::support::plugin;

#[test]
fn swaps_under_load_lose_nothing_and_cause_no_rebalance() {
    let job = aggregating(TOTAL, 4);
    let mut host = job.start();
    let generation = host.await_ready()["generation"].clone();
    std::thread::scope(|scope| {
        scope.spawn(|| (0..20).for_each(|slice| pay(&job, slice * 2000..(slice + 1) * 2000, 100)));
        for name in ["net-total", "total"].repeat(3) {
            host.call(&["deploy", "s", plugin(name).to_str().unwrap()]).succeeds();
        }
    });
    let status = host.await_caught_up();
    assert_eq!(status["generation"], generation);
    assert!(status["tasks"].as_array().unwrap().iter().all(|task| task["versions"]["s"] == 7));
    assert_counts(&broker().await_messages(&job.topic("out"), 40_000), 100, 400);
    let control = broker().consume(&job.topic("control"));
    let deleted_chunks = control
        .iter()
        .filter(|record| record.key_text().starts_with("chunk/") && record.value.is_none());
    assert_eq!(deleted_chunks.count(), 4, "three components are kept");
}

#[test]
fn a_deploy_outlasts_a_restart_until_the_file_is_applied() {
    let job = aggregating(TOTAL, 2);
    let refund = || broker().produce(&job.topic("in"), [("a", r#"{"amount":10,"refund":true}"#)]);
    let last_total = |count| broker().await_pairs(&job.topic("out"), count).pop().unwrap();
    let mut host = job.start();
    refund();
    assert_eq!(last_total(1), "a=10");
    host.call(&["deploy", "s", plugin("net-total").to_str().unwrap()]).succeeds();
    refund();
    assert_eq!(last_total(2), "a=0");
    host.stop();

    std::fs::remove_dir_all(job.path("state")).unwrap();
    let host = job.start();
    refund();
    assert_eq!(last_total(3), "a=-10");
    host.stop().says(&["runs version 2 (net-total)", "--apply"]);

    job.edit(&pipeline("", "", "plugin = 'gone.wasm'"));
    job.start().stop().says(&["runs its deployed version"]);

    job.edit(&pipeline("", "", TOTAL));
    let _host = job.spawn("state", &["--apply"]);
    refund();
    assert_eq!(last_total(4), "a=0");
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
