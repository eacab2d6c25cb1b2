//! Steps with op = "process".

use crate::rig::{Input, Rig};
use crate::support::Job;
use crate::{one_step, stamped};

fn alarm(settings: &str) -> String {
    one_step("process", &format!("plugin = \"@alarm\"\noutputs = ['wall']\n{settings}"))
}

#[test]
fn timers_fire_in_order_after_the_record_that_reaches_them() {
    let input = stamped(&[
        r#"1 b {"set":10}"#,
        r#"2 a {"set":10}"#,
        r#"3 a {"set":10}"#,
        r#"4 a {"set":7}"#,
        r#"5 c {"set":8}"#,
        r#"6 c {"cancel":8}"#,
        r#"12 d "pass""#,
        r#"13 d {"set":2}"#,
        r#"14 d {"set":99}"#,
    ]);
    let outcome = Job::new(&alarm("")).run(&input, &[]).succeeds();
    assert_eq!(outcome.pairs(), [r#"d={"now":12}"#, "a=7", "a=10", "b=10", "d=2", "d=99"]);
    let times: Vec<_> = outcome.json().iter().map(|row| row["timestamp"].clone()).collect();
    assert_eq!(times, [12, 12, 12, 12, 13, 99]);
}

#[test]
fn a_timer_that_repeats_ends_with_the_input_and_one_that_never_advances_fails() {
    let input = stamped(&[r#"1 a {"set":10}"#, r#"35 b "pass""#]);
    let outcome = Job::new(&alarm("config.repeat = 10")).run(&input, &[]).succeeds();
    assert_eq!(outcome.pairs()[1..], ["a=10", "a=20", "a=30", "a=40"]);
    Job::new(&alarm("config.repeat = 0")).run(&input, &[]).exits(1).says(&["could fire for ever"]);
}

#[test]
fn a_wall_clock_timer_outlasts_a_restart_and_needs_no_record() {
    let job = Job::new(&format!("{}[sink.wall]\ninput = 's.wall'", alarm("")));
    let first = job.run(&stamped(&[r#"1 a {"wall":2000}"#]), &["--state-dir", "state"]).succeeds();
    let mut host = job.start_on_stdin(&["--state-dir", "state"]);
    host.feed("", 1 - first.pairs().len());
    assert_eq!([first.pairs(), host.wait().succeeds().pairs()].concat(), [r#"a="rang""#]);
}

#[test]
fn a_commit_leaves_nothing_owed_for_timers_that_are_still_due() {
    let count = "[step.count]\nop = 'aggregate'\ninput = 's'\nbuiltin = 'count'\nemit = 'commit'\n\
        [sink.out]\ninput = 'count'";
    let rig = Rig::new(&alarm("").replace("[sink.out]\ninput = \"s\"", count));
    let set = |key: usize| (0, Some(key.to_string()), Some(r#"{"set":10}"#.into()), 1);
    // More than one pass fires, so the commit after it finds some still due.
    let mut input: Vec<Input> = (0..5000).map(set).collect();
    input.push((0, Some("last".into()), Some("\"pass\"".into()), 10));
    let keys: std::collections::BTreeSet<_> =
        rig.run(&input, 512, 1).output.into_iter().map(|it| it.key).collect();
    assert_eq!(keys.len(), 5001);
}

#[test]
fn dedupe_lets_a_key_through_once_in_its_span() {
    let job = Job::new(&one_step("process", "plugin = \"@dedupe\"\nconfig.within = '10ms'"));
    let input = stamped(&["0 a 1", "5 b 2", "9 a 3", "10 a 4", "14 b 5", "19 a 6", "30 b 7"]);
    for partitions in ["1", "3"] {
        let outcome = job.run(&input, &["--partitions", partitions]).succeeds();
        assert_eq!(outcome.pairs(), ["a=1", "b=2", "a=4", "b=7"]);
    }
}

#[test]
fn timers_and_chained_clocks_are_the_same_at_every_batch_size_and_across_restarts() {
    let chain = "[source.in]\n\
        [step.once]\nop = 'process'\ninput = 'in'\nplugin = \"@dedupe\"\nconfig.within = '4ms'\n\
        [step.fives]\nop = 'aggregate'\ninput = 'once'\nbuiltin = 'count'\nemit = 'close'\n\
        window = { type = 'tumbling', size = '5ms', grace = '2ms' }\n\
        [step.s]\nop = 'aggregate'\ninput = 'fives'\nbuiltin = 'sum'\ngroup_by = []\n\
        window = { type = 'session', gap = '6ms', grace = '0s' }\n[sink.out]\ninput = 's'\nwindow = 'headers'";
    for body in [&alarm(""), &alarm("config.repeat = 9"), chain] {
        let rig = Rig::new(body);
        for seed in 0..4 {
            let mut random = fastrand::Rng::with_seed(seed);
            let record = |number: i64| -> Input {
                let at = (number * 2 + random.i64(-6..12)).max(0) / 3 * 3;
                let order = match random.u8(..4) {
                    0 => "\"pass\"".into(),
                    1 => format!("{{\"cancel\":{at}}}"),
                    _ => format!("{{\"set\":{at}}}"),
                };
                (0, Some(random.char('a'..='c').into()), Some(order), number * 2 + random.i64(0..5))
            };
            let input: Vec<_> = (0..30).map(record).collect();
            let expected = rig.run(&input, 1, 1);
            assert!(expected.output.len() > 2);
            for batch_rows in 2..=input.len() {
                assert_eq!(
                    rig.run(&input, batch_rows, 1 + batch_rows % 3),
                    expected,
                    "seed {seed}, {batch_rows} rows"
                );
            }
            assert_eq!(rig.run_job(&input, Some(|kept| kept)), expected.output, "seed {seed}");
            assert_eq!(
                rig.run_job(&input, Some(|_| Default::default())),
                expected.output,
                "seed {seed}"
            );
        }
    }
}

#[test]
fn dedupe_catches_the_repeats_of_a_record_far_behind_the_clock() {
    let job = Job::new(&one_step("process", "plugin = \"@dedupe\"\nconfig.within = '10ms'"));
    let input = stamped(&["700 x 1", "1 a 2", "1 a 3", "2 a 4", "11 a 5"]);
    assert_eq!(job.run(&input, &[]).succeeds().pairs(), ["x=1", "a=2", "a=5"]);
}

#[test]
fn dedupe_keeps_an_older_record_that_repeats_nothing() {
    let job = Job::new(&one_step("process", "plugin = \"@dedupe\"\nconfig.within = '10ms'"));
    let input = stamped(&["100 a 1", "50 a 2", "50 a 3", "41 a 4", "91 a 5", "70 a 6"]);
    assert_eq!(job.run(&input, &[]).succeeds().pairs(), ["a=1", "a=2", "a=6"]);
    // The newest has been forgotten by the time that the older one is repeated.
    let input = stamped(&["100 a 1", "109 b 2", "50 a 3", "111 c 4", "50 a 5"]);
    assert_eq!(job.run(&input, &[]).succeeds().pairs(), ["a=1", "b=2", "a=3", "c=4"]);
}
