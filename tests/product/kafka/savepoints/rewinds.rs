//! `wasmill rewind`.

use super::*;

fn rewind(job: &Job, to: i64, flags: &[&str], answer: &str) -> Outcome {
    let own = ["--brokers", &broker().address, "--from", "saved", "--to", &to.to_string()];
    run(job.command("rewind", &own).args(flags), answer)
}

fn time_of(saved: &Value) -> i64 {
    saved["at"].as_i64().unwrap()
}

#[test]
fn running_hosts_go_back_to_before_a_bad_deploy_and_never_to_what_that_left_behind() {
    let job = with_topics(&pipeline("standbys = 1", "key = '/user'", TOTAL), 3);
    pay(&job, 0..12, 6);
    let (mut first, mut second) = (job.start(), job.spawn("other", &[]));
    second.await_tasks(3);
    await_last(&job, &mut first, 6, "2");
    let good = time_of(&save(&job, &mut first));
    first.call(&["deploy", "s", "--config", r#"{"field":"/tip"}"#]).succeeds();
    pay(&job, 0..6, 6);
    await_last(&job, &mut first, 6, "1000002");
    let bad = time_of(&save(&job, &mut second));

    rewind(&job, good - 1, &["-y"], "").exits(1).says(&["has no savepoint", "the first after it"]);
    let declined = rewind(&job, bad - 1, &[], "n\n").exits(1).says(&["nothing was changed"]);
    for phrase in [
        "source `in` reads 6 offset(s)",
        "the savepoint's logic, total (version 1)",
        "sink `out` emits",
    ] {
        assert!(declined.stdout.contains(phrase), "{}", declined.stdout);
    }
    rewind(&job, bad + 86_400_000, &["-y"], "").exits(1).says(&["is in the future"]);
    assert!(!internal_topics(&job).concat().contains(".e1"));
    rewind(&job, bad - 1, &[], "y\n").succeeds();
    await_last(&job, &mut first, 6, "3");
    drop(second);
    let next = successor_of(&job, &pipeline("", "key = '/user'", TOTAL));
    await_last(&next, &mut spawn_from(&next, &job.path("saved"), &[]), 6, "3");
    pay(&job, 0..6, 6);
    await_last(&job, &mut first, 6, "4");

    let again = rewind(&job, bad + 1, &["-y"], "").succeeds();
    assert!(again.stdout.contains(&format!("-{good}.savepoint")), "{}", again.stdout);
    let results = broker().await_messages(&job.topic("out"), 6 * 7);
    let of_one = results.iter().filter(|it| it.key_text() == "u0").map(Message::value_text);
    assert_eq!(Vec::from_iter(of_one), ["1", "2", "1000002", "3", "4", "3", "4"]);
    first.await_log("deleted the topics of state that has been replaced");
    let left = ["control", "dead-letters", "in.e2-changelog", "s.e2-changelog", "s.e2-repartition"];
    eventually(
        || format!("{:?}", internal_topics(&job)),
        || (internal_topics(&job) == left).then_some(()),
    );
}

#[test]
fn a_rewind_takes_back_later_dead_letters_and_does_a_later_replay_again() {
    let job = aggregating(&format!("{TOTAL}\non_error = 'dead-letter'"), 1);
    let letters = |flags: &[&str]| {
        job.call("dead-letters", &[&["--brokers", &broker().address], flags].concat()).succeeds()
    };
    let tip = |amount: u32| {
        broker().produce(&job.topic("in"), [("u0", format!(r#"{{"tip":{amount}}}"#))])
    };
    tip(1);
    let mut host = job.start();
    broker().await_messages(&job.topic("dead-letters"), 1);
    let saved = time_of(&save(&job, &mut host));
    tip(10);
    broker().await_messages(&job.topic("dead-letters"), 2);
    host.call(&["deploy", "s", "--config", r#"{"field":"/tip"}"#]).succeeds();
    letters(&["--replay"]);
    await_last(&job, &mut host, 1, "11");
    host.stop();

    job.edit(&pipeline(
        "",
        "",
        &format!("{TOTAL}\non_error = 'dead-letter'\nconfig.field = '/tip'"),
    ));
    assert!(rewind(&job, saved, &[], "").exits(1).stdout.contains("which --apply would run"));
    rewind(&job, saved, &["--apply", "-y"], "").succeeds();
    tip(100);
    let mut host = job.start();
    await_last(&job, &mut host, 1, "111");
    host.await_caught_up();
    host.stop();
    assert_eq!(broker().consume(&job.topic("out")).len(), 5);
    assert_eq!(letters(&["--all"]).json().len(), 1);
}

#[test]
fn a_rewind_is_refused_if_retention_has_removed_its_input_and_reset_points_to_it() {
    let job = aggregating(COUNT, 1);
    let mut host = job.start();
    let saved = time_of(&save(&job, &mut host));
    pay(&job, 0..5, 1);
    await_last(&job, &mut host, 1, "5");
    broker().delete_records(&job.topic("in"), 0, 2);
    rewind(&job, saved, &["-y"], "").exits(1).says(&["retention has removed offsets 0 to 1"]);
    assert!(!internal_topics(&job).concat().contains(".e1"));
    host.stop();
    let reset = job.call("reset", &["--brokers", &broker().address, "--to", "1000"]).exits(1);
    reset.says(&["start again from nothing", "`wasmill rewind`"]);
}
