//! A process with `ordered = true`.

use crate::rig::{Input, Rig};
use crate::support::Job;
use crate::{one_step, stamped};
use serde_json::{Value, json};
use std::collections::BTreeSet;

fn alarm(settings: &str) -> String {
    one_step("process", &format!("plugin = \"@alarm\"\noutputs = ['wall']\n{settings}"))
}

const ORDERED: &str = "ordered = true\ngrace = '10ms'";

#[test]
fn records_and_timers_come_by_their_times_and_a_late_record_is_a_dead_letter() {
    let input = stamped(&[
        r#"9 a "pass""#,
        r#"3 a {"set":7}"#,
        r#"7 b "pass""#,
        r#"4 c {"set":6}"#,
        r#"15 a "pass""#,
        r#"5 c {"cancel":6}"#,
        r#"4 late "pass""#,
        r#"40 d {"set":90}"#,
    ]);
    let outcome = Job::new(&alarm(ORDERED)).run(&input, &[]).succeeds();
    let now = |key, time| format!("{key}={{\"now\":{time}}}");
    let late = r#"late="pass""#.into();
    assert_eq!(
        outcome.pairs(),
        [late, now("b", 7), "a=7".into(), now("a", 9), now("a", 15), "d=90".into()]
    );
    let times: Vec<_> = outcome.json()[1..].iter().map(|row| row["timestamp"].clone()).collect();
    assert_eq!(times, [7, 7, 9, 15, 90]);
    outcome.says(&["grace = \"11ms\" would have kept"]);
    let skipping = Job::new(&alarm(&format!("{ORDERED}\non_late = 'skip'")));
    assert_eq!(skipping.run(&input, &[]).succeeds().pairs().len(), 5);
    let branching = Job::new(&format!("{}\n[sink.behind]\ninput = 's.late'", alarm(ORDERED)));
    let rows = branching.run(&input, &[]).succeeds().json();
    assert_eq!(
        (rows.len(), &rows[0]["topic"], &rows[0]["key"]),
        (6, &json!("behind"), &json!("late"))
    );
}

#[test]
fn a_table_that_is_looked_up_cannot_have_its_rows_wait_for_their_order() {
    let join = "[source.other]\n[step.n]\nop = 'aggregate'\ninput = 's'\nbuiltin = 'count'\n\
                [step.j]\nop = 'join'\nleft = 'other'\nright = 'n'\nbuiltin = 'pair'\n[sink.met]\ninput = 'j'";
    let job = Job::new(&format!("{}\n{join}", alarm(ORDERED)));
    job.call("check", &[]).exits(2).says(&["would miss the records that wait"]);
}

/// What `alarm` emits when it is given all records at once, in order.
fn batch_answer(input: &[Input]) -> Vec<(String, String, i64)> {
    let (mut input, mut timers, mut output) =
        (input.to_vec(), BTreeSet::<(i64, String)>::new(), Vec::new());
    input.sort_by_key(|record| record.3);
    for (_, key, value, time) in input {
        let fired = timers.extract_if(.., |timer| timer.0 < time);
        output.extend(fired.map(|(at, key)| (key, at.to_string(), at)));
        let (key, order) = (key.unwrap(), serde_json::from_str::<Value>(&value.unwrap()).unwrap());
        match (order["set"].as_i64(), order["cancel"].as_i64()) {
            (Some(at), _) => drop(timers.insert((at, key))),
            (_, Some(at)) => drop(timers.remove(&(at, key))),
            _ => output.push((key, json!({ "now": time }).to_string(), time)),
        }
    }
    output
}

#[test]
fn the_result_is_that_of_sorted_input_however_it_is_cut_and_restarted() {
    let rig = Rig::new(&alarm(ORDERED));
    for seed in 0..12 {
        let mut random = fastrand::Rng::with_seed(seed);
        let record = |n: i64| {
            let time = (n - random.i64(0..=10)).max(0);
            let order = [
                json!("pass"),
                json!({ "set": time + random.i64(0..6) }),
                json!({ "cancel": time + 1 }),
            ];
            (
                0,
                Some(format!("k{}", random.u8(..3))),
                Some(order[random.usize(..3)].to_string()),
                time,
            )
        };
        let mut input: Vec<Input> = (0..60).map(record).collect();
        let end = |time| (0, Some("end".into()), Some(r#"{"cancel":0}"#.into()), time);
        input.extend([end(100), end(200)]);
        for (batch_rows, commit_every) in [(1, 1), (7, 2), (512, 1)] {
            let output = rig.run(&input, batch_rows, commit_every).output.into_iter();
            let output: Vec<_> =
                output.map(|it| (it.key.unwrap(), it.value.unwrap(), it.time)).collect();
            assert_eq!(output, batch_answer(&input), "seed {seed} in batches of {batch_rows}");
        }
    }
}

#[test]
fn waiting_records_can_be_seen_and_go_on_after_the_settings_change() {
    let (job, flags) = (Job::new(&alarm(ORDERED)), ["--state-dir", "state", "--keep-open"]);
    let mut host = job.start_on_stdin(&flags);
    host.feed(stamped(&[r#"1 a "pass""#, r#"19 a "pass""#, r#"12 b "pass""#]).trim(), 1);
    host.await_status("the commit", |status| status["records"]["read"] == 3);
    assert_eq!(
        host.call(&["query", "s", "--state", "buffer"]).succeeds().pairs(),
        [r#"b="pass""#, r#"a="pass""#]
    );
    host.wait().succeeds();
    job.edit(&alarm("ordered = true\ngrace = '5ms'"));
    assert_eq!(
        job.run(&stamped(&[r#"20 c "pass""#]), &flags).succeeds().pairs(),
        [r#"b={"now":12}"#]
    );
    job.edit(&alarm(""));
    let pairs = job.run(&stamped(&[r#"30 d "pass""#]), &flags).succeeds().pairs();
    assert_eq!(pairs, [r#"d={"now":30}"#, r#"a={"now":19}"#, r#"c={"now":20}"#]);
}

#[test]
fn it_makes_nothing_late_for_a_window_after_it() {
    let count = "[step.count]\nop = 'aggregate'\ninput = 's'\nbuiltin = 'count'\nemit = 'close'\n\
                 window = { type = 'tumbling', size = '10ms', grace = '0s' }\n[sink.out]\ninput = 'count'";
    let job = Job::new(&alarm(ORDERED).replace("[sink.out]\ninput = \"s\"", count));
    let input = stamped(&[r#"12 a "pass""#, r#"3 a {"set":9}"#, r#"8 a "pass""#, r#"50 a "pass""#]);
    assert_eq!(job.run(&input, &[]).succeeds().pairs(), ["a@0-10=2", "a@10-20=1", "a@50-60=1"]);
}

#[test]
fn it_needs_a_grace_and_a_grace_needs_it() {
    Job::new(&alarm("ordered = true")).call("check", &[]).exits(2).says(&["needs a `grace`"]);
    Job::new(&alarm("grace = '1s'")).call("check", &[]).exits(2).says(&["add ordered = true"]);
}
