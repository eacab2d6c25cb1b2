//! A step's `partitions`, and changing them under its state.

use super::*;

const MOVED: &str = "state has moved";

#[test]
fn a_rolling_restart_changes_a_steps_partitions_under_load_and_no_result_is_lost_or_repeated() {
    const KEYS: usize = 40;
    let with = |count: &str| pipeline("", "", &format!("{TOTAL}\n{count}"));
    let job = with_topics(&with(""), 3);
    let (mut hosts, mut paid) = (Vec::from(["a", "b"].map(|state| job.spawn(state, &[]))), 0);
    hosts.iter_mut().for_each(|host| drop(host.await_ready()));
    for (count, tasks) in [("partitions = 7", 10), ("partitions = 2", 5)] {
        job.edit(&with(count));
        for state in ["a", "b"] {
            pay(&job, 0..KEYS, KEYS);
            paid += 1;
            hosts.remove(0).stop();
            hosts.push(job.spawn(state, &[]));
        }
        eventually(
            || "no host has moved the state".into(),
            || {
                pay(&job, 0..KEYS, KEYS);
                paid += 1;
                hosts.iter().any(|host| host.log().contains(MOVED)).then_some(())
            },
        );
        pay(&job, 0..KEYS, KEYS);
        paid += 1;
        await_last(&job, &mut hosts[0], KEYS, &paid.to_string());
        let own = |host: &mut Host| host.await_ready()["tasks"].as_array().unwrap().len();
        eventually(
            || format!("the job does not have {tasks} tasks"),
            || (hosts.iter_mut().map(own).sum::<usize>() == tasks).then_some(()),
        );
    }
    assert_counts(&broker().consume(&job.topic("out")), KEYS, paid);
    for state in ["a", "b"] {
        assert!(files_in(&job.path(&format!("{state}/rescaling/chunks"))).is_empty());
    }
}

#[test]
fn dead_letters_follow_their_keys_and_are_replayed_once() {
    let with = |count| pipeline("", "", &format!("{TOTAL}\non_error = 'dead-letter'\n{count}"));
    let job = with_topics(&with("partitions = 5"), 2);
    let replay =
        || job.call("dead-letters", &["--brokers", &broker().address, "--replay"]).succeeds();
    let write =
        |value: &str| broker().produce(&job.topic("in"), (0..9).map(|n| (format!("u{n}"), value)));
    let mut host = job.start();
    write(r#"{"tip":1}"#);
    broker().await_messages(&job.topic("dead-letters"), 9);
    host.call(&["deploy", "s", "--config", r#"{"field":"/tip"}"#]).succeeds();
    replay();
    await_last(&job, &mut host, 9, "1");
    write(r#"{"fee":10}"#);
    broker().await_messages(&job.topic("dead-letters"), 18);
    host.call(&["deploy", "s", "--config", r#"{"field":"/fee"}"#]).succeeds();
    host.stop();

    job.edit(&with("partitions = 3"));
    let mut host = job.start();
    host.await_log(MOVED);
    replay();
    await_last(&job, &mut host, 9, "11");
    host.await_caught_up();
    host.stop();
    assert_eq!(broker().consume(&job.topic("out")).len(), 18);
    assert_eq!(broker().consume(&job.topic("dead-letters")).len(), 18);
}

#[test]
fn cells_that_cannot_move_are_named_and_the_job_goes_on_as_it_was() {
    let with = |count| {
        let step = format!("plugin = \"@probe\"\nconfig.greeting = 'hi'\n{count}");
        pipeline("", "", &step).replace("'aggregate'", "'process'")
    };
    let job = with_topics(&with(""), 2);
    broker().produce(&job.topic("in"), [("echo", "1"), ("user1", "\"home\"")]);
    let mut host = job.start();
    host.await_caught_up();
    host.stop();
    let before = broker().consume(&job.topic("out")).len();
    job.edit(&with("partitions = 3"));
    let mut host = job.start();
    host.await_status("the refusal", |status| {
        let troubles = status["hosts"][0]["troubles"].to_string();
        troubles.contains("old `partitions`") && troubles.contains("cell `calls`")
    });
    broker().produce(&job.topic("in"), [("user1", "\"cart\"")]);
    let all = broker().await_pairs(&job.topic("out"), before + 1);
    assert!(all.contains(&r#"user1=[2,["cart","home"]]"#.to_owned()), "{all:?}");

    host.stop();
    let mut host = job.start();
    host.await_log("cell `calls`");
    assert!(!host.log().contains("the job pauses"));
    host.stop();
    job.edit(&with("partitions = 2"));
    assert_eq!(job.start().await_caught_up()["hosts"][0]["troubles"], serde_json::json!([]));
}

#[test]
fn a_step_that_is_out_of_the_file_while_the_state_moves_returns_with_its_own() {
    let other = "[source.NAME-more]\n[step.n]\nop = 'aggregate'\ninput = 'NAME-more'\ngroup_by = '/user'\n\
        builtin = 'count'\n[sink.NAME-counts]\ninput = 'n'";
    let with = |count: &str, more: &str| pipeline("", "", &format!("{COUNT}\n{count}")) + more;
    let job = with_topics(&with("", other), 2);
    ["more", "counts"].iter().for_each(|it| broker().create(&job.topic(it), 2, &[]));
    let count = |each: usize| {
        broker().produce(&job.topic("more"), (0..5).map(|n| ("", format!(r#"{{"user":"u{n}"}}"#))));
        assert_counts(&broker().await_messages(&job.topic("counts"), 5 * each), 5, each as u64);
    };
    let host = job.start();
    count(1);
    host.stop();
    job.edit(&with("partitions = 3", ""));
    let mut host = job.start();
    host.await_log(MOVED);
    host.stop();
    job.edit(&with("partitions = 3", other));
    let mut host = job.start();
    count(2);
    host.await_log("deleted the topics");
    assert!(internal_topics(&job).contains(&"n-changelog".into()));
    host.stop();
    job.edit(&with("partitions = 4", other));
    job.start().await_log(MOVED);
    let _host = job.start();
    count(3);
}
