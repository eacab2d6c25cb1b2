//! Windows and event time, in runs on files.

use crate::support::{Job, Outcome, eventually};
use crate::{one_step, stamped};
use std::time::{SystemTime, UNIX_EPOCH};

const TENS: &str = "builtin = 'count'\nwindow = { type = 'tumbling', size = '10ms', grace = '0s' }";

fn counting(settings: &str) -> Job {
    Job::new(&one_step("aggregate", &format!("{TENS}\n{settings}")))
}

#[test]
fn a_late_record_is_counted_warned_of_and_offered_on_a_branch() {
    let job = Job::new(&format!("{}[sink.late]\ninput = 's.late'", one_step("aggregate", TENS)));
    let outcome = job.run(&stamped(&["1 a 0", "25 a 0", "9 a \"late\"", "20 a 0"]), &[]).succeeds();
    assert_eq!(outcome.pairs(), ["a@0-10=1", "a@20-30=1", "a=\"late\"", "a@20-30=2"]);
    assert_eq!(outcome.json()[2]["topic"], "late");
    outcome.says(&["grace = \"16ms\" would have kept them", "1 late"]);

    let patient = Job::new(&one_step("aggregate", &TENS.replace("'0s'", "'16ms'")));
    patient.run(&stamped(&["1 a 0", "25 a 0", "9 a 0"]), &[]).succeeds().says(&["0 late"]);
}

#[test]
fn the_end_of_input_closes_windows_unless_they_are_kept_open() {
    let job = counting("emit = 'close'");
    let run = |lines: &[&str], flags: &[&str]| {
        job.run(&stamped(lines), &[&["--state-dir", "state"], flags].concat()).succeeds().pairs()
    };
    assert_eq!(run(&["1 a 0", "12 a 0"], &["--keep-open"]), ["a@0-10=1"]);
    assert_eq!(run(&["13 a 0"], &[]), ["a@10-20=2"]);
    assert_eq!(run(&["19 a \"late\"", "20 a 0"], &[]), ["a=\"late\"", "a@20-30=1"]);
}

#[test]
fn a_record_from_the_far_future_or_out_of_range_makes_nothing_else_late() {
    let body = one_step("aggregate", TENS).replace("[source.in]", "[source.in]\non_error = 'skip'");
    let input = ["1 a 0", "4070908800000 a 0", "-1 a 0", "9223372036854775807 a 0", "2 a 0"];
    let outcome = Job::new(&body).run(&stamped(&input), &[]).succeeds();
    assert_eq!(outcome.pairs(), ["a@0-10=1", "a@0-10=2"]);
    outcome.says(&["raise its `max_future`", "-1, is negative", "0 late, 3 skipped"]);

    let trusting = body.replace("[source.in]", "[source.in]\nmax_future = '365000d'");
    Job::new(&trusting).run(&stamped(&input), &[]).succeeds().says(&["0 late, 2 skipped"]);
}

#[test]
fn a_window_that_idle_closed_stays_closed_after_a_restart() {
    let body = one_step("aggregate", &format!("{TENS}\nemit = 'close'"));
    let job = Job::new(&body.replace("[source.in]", "[source.in]\nidle = '50ms'"));
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis();
    let record = stamped(&[&format!("{now} a 0")]);
    let mut host = job.start_on_stdin(&["--state-dir", "state", "--keep-open"]);
    host.feed(&record, 1);
    drop(host);
    let outcome = job.run(&record, &["--state-dir", "state"]).succeeds().says(&["1 late"]);
    assert_eq!(outcome.json()[0]["topic"], job.topic("dead-letters"));
}

#[test]
fn query_selects_windows_by_key_and_start_until_they_expire() {
    let job = Job::new(&one_step("aggregate", &TENS.replace(" }", ", retain = '100ms' }")));
    let mut host = job.start_on_stdin(&["--partitions", "2"]);
    host.feed(&stamped(&["1 a 0", "2 aa 0", "11 a 0", "12 a 0", "21 a 0"]), 5);
    let mut query =
        |arguments: &[&str]| host.call(&[&["query", "s"], arguments].concat()).succeeds().pairs();
    assert_eq!(query(&["a"]), ["a@0-10=1", "a@10-20=2", "a@20-30=1"]);
    assert_eq!(query(&["a", "--from", "10", "--to", "10"]), ["a@10-20=2"]);
    assert_eq!(query(&["--to", "1970-01-01T00:00:00.009Z"]), ["a@0-10=1", "aa@0-10=1"]);
    assert_eq!(query(&["--prefix", "a", "--to", "0"]), ["a@0-10=1", "aa@0-10=1"]);
    assert_eq!(query(&["--to-key", "a", "--to", "0"]), ["a@0-10=1"]);
    assert_eq!(query(&["--from-key", "aa"]), ["aa@0-10=1"]);
    host.feed(&stamped(&["120 a 0"]), 6);
    let left = || Some(host.call(&["query", "s", "a"]).pairs()).filter(|rows| rows.len() < 4);
    assert_eq!(eventually(|| "expiry".into(), left), ["a@20-30=1", "a@120-130=1"]);
}

#[test]
fn a_key_starts_afresh_once_it_has_gone_untouched_for_its_ttl() {
    let job = Job::new(&one_step("aggregate", "builtin = 'count'\nttl = '10ms'"));
    let mut host = job.start_on_stdin(&[]);
    host.feed(&stamped(&["0 a 0", "0 b 0", "9 a 0", "18 a 0", "28 a 0"]), 5);
    assert_eq!(host.call(&["query", "s"]).succeeds().pairs(), ["a=1"]);
    assert_eq!(host.wait().succeeds().pairs(), ["a=1", "b=1", "a=2", "a=3", "a=1"]);
}

#[test]
fn windows_go_over_windows() {
    for (first, partitions) in [("close", "1"), ("close", "3"), ("update", "1"), ("commit", "3")] {
        let job = Job::new(&format!(
            "[source.in]\n[step.each]\nop = 'aggregate'\ninput = 'in'\n{TENS}\nemit = '{first}'\n\
             [step.all]\nop = 'aggregate'\ninput = 'each'\nbuiltin = 'sum'\ngroup_by = []\n\
             window = {{ type = 'input', grace = '0s' }}\nemit = 'close'\n[sink.out]\ninput = 'all'"
        ));
        let input = stamped(&["1 a 0", "2 b 0", "9 a 0", "11 b 0", "35 a 0", "36 d 0"]);
        let outcome = job.run(&input, &["--partitions", partitions]).succeeds().says(&["0 late"]);
        assert_eq!(outcome.pairs(), ["[]@0-10=3", "[]@10-20=1", "[]@30-40=2"], "{first}");
    }
}

#[test]
fn a_jump_of_the_clock_closes_more_windows_than_one_pass_may_in_order() {
    let mut lines: Vec<_> = (0..7000).map(|key| format!("1 k{key:04} 0")).collect();
    lines.extend(["10 z 0".into(), "20 z 0".into()]);
    let input = stamped(&lines.iter().map(String::as_str).collect::<Vec<_>>());
    let mut expected: Vec<_> = (0..7000).map(|key| format!("k{key:04}@0-10=1")).collect();
    expected.push("z@10-20=1".into());
    assert_eq!(
        counting("emit = 'close'").run(&input, &["--keep-open"]).succeeds().pairs(),
        expected
    );
}

#[test]
fn windows_that_cannot_work_are_refused() {
    let refused = |settings: &str, phrase: &str| {
        Job::new(&one_step("aggregate", settings)).call("check", &[]).exits(2).says(&[phrase]);
    };
    let count = |rest: &str| format!("builtin = 'count'\n{rest}");
    refused(
        &count("window = { type = 'hopping', size = '1d', advance = '1s' }"),
        "86400 windows; the most is 1000",
    );
    refused(&count("window = { type = 'tumbling', size = '0s' }"), "must be above 0");
    refused(&count("window = { type = 'session', size = '1s' }"), "gap = \"30m\"");
    refused(&count("window = { type = 'input' }"), "needs every input to have windows");
    refused(&count("emit = 'close'"), "only windows close");
    refused(&format!("{TENS}\nttl = '1s'"), "windows expire by their `retain`");
    refused("plugin = \"@tally\"\nwindow = { type = 'session', gap = '1s' }", "has no `merge`");
    let job = crate::sql::on_table(&one_step("aggregate", "plugin = \"@tally\""));
    job.call("check", &[]).exits(2).says(&["has no `subtract`"]);
}

#[test]
fn a_changed_window_does_not_fit_its_store() {
    let job = counting("");
    job.run(&stamped(&["1 a 0"]), &["--state-dir", "state"]).succeeds();
    job.edit(&one_step("aggregate", &TENS.replace("10ms", "20ms")));
    job.run("", &["--state-dir", "state"])
        .exits(1)
        .says(&["was tumbling 10ms", "is now tumbling 20ms"]);
}

#[test]
fn timestamps_that_a_plugin_sets_become_the_clock() {
    let job = |millis: i64, settings: &str| {
        Job::new(&format!(
            "[source.in]\n[step.t]\nop = 'transform'\ninput = 'in'\nplugin = \"@echo\"\n\
         config = {{ mode = 'shift', millis = {millis} }}\n{settings}\n\
         [step.s]\nop = 'aggregate'\ninput = 't'\ngroup_by = []\n{TENS}\nemit = 'close'\n[sink.out]\ninput = 's'"
        ))
    };
    let retiming = job(-100, "retimes = true");
    for partitions in ["1", "2"] {
        let flags = ["--state-dir", partitions, "--partitions", partitions, "--keep-open"];
        let run =
            |line| retiming.run(&stamped(&[line]), &flags).succeeds().says(&["0 late"]).pairs();
        let mut closed = ["101 a 0", "102 a 0", "115 a 0"].map(run).concat();
        closed.extend(retiming.run("", &flags[..4]).succeeds().pairs());
        assert_eq!(closed, ["[]@0-10=2", "[]@10-20=1"]);
    }
    let input = stamped(&["101 a 0"]);
    job(-100, "").run(&input, &[]).exits(1).says(&["add `retimes = true`"]);
    job(1 << 42, "retimes = true")
        .run(&input, &[])
        .exits(1)
        .says(&["raise a source's `max_future`"]);
}

#[test]
fn a_record_from_the_far_future_does_not_hold_its_file_back() {
    let source = |name| format!("[source.{name}]\ntimestamp = ''\non_error = 'skip'\n");
    let job = Job::new(&format!(
        "{}{}[step.s]\nop = 'aggregate'\ninput = ['a', 'b']\ngroup_by = []\n{TENS}\nemit = 'close'\n[sink.out]\ninput = 's'",
        source("a"),
        source("b")
    ));
    job.write("a", "1\n4070908800000\n11\n");
    job.write("b", "2\n12\n22\n");
    let outcome =
        job.call("run", &["--input", "a=a", "b=b"]).succeeds().says(&["0 late, 1 skipped"]);
    assert_eq!(outcome.pairs(), ["[]@0-10=2", "[]@10-20=2", "[]@20-30=1"]);
}

/// What reaches the sink, and the causes of the dead letters.
fn results_and_letters(outcome: &Outcome) -> (Vec<String>, Vec<String>) {
    let (mut results, mut letters) = (Vec::new(), Vec::new());
    for (row, pair) in outcome.json().iter().zip(outcome.pairs()) {
        match row["headers"]["wasmill.cause"].as_str() {
            Some(cause) => letters.push(format!("{pair}: {cause}")),
            None => results.push(pair),
        }
    }
    (results, letters)
}

#[test]
fn with_no_grace_a_window_takes_records_for_as_long_as_it_is_retained() {
    let job = Job::new(&one_step("aggregate", &TENS.replace("grace = '0s'", "retain = '100ms'")));
    let input = stamped(&["1 a 0", "109 b 0", "2 a 0", "110 b 0", "3 a 7"]);
    let (results, letters) = results_and_letters(&job.run(&input, &[]).succeeds());
    assert_eq!(results, ["a@0-10=1", "b@100-110=1", "a@0-10=2", "b@110-120=1"]);
    assert_eq!(letters, ["a=7: it is late; grace = \"101ms\" would have kept it"]);
}

#[test]
fn where_a_result_waits_for_a_close_the_grace_must_be_written() {
    let open = TENS.replace(", grace = '0s'", "");
    let later = "[step.t]\nop = 'aggregate'\ninput = 's'\nbuiltin = 'sum'\nemit = 'close'\n\
                 window = { type = 'input', grace = '0s' }";
    let join = "[source.in]\n[step.s]\nop = 'join'\nleft = 'in'\nright = 'in'\nbuiltin = 'pair'\nwindow.within = '1s'";
    for (body, reason) in [
        (one_step("aggregate", &format!("{open}\nemit = 'close'")), "its result comes once"),
        (one_step("aggregate", &open) + later, "step `t` waits for it to close"),
        (join.into(), "a record waits for its partner"),
    ] {
        Job::new(&body).call("check", &[]).exits(2).says(&[
            "needs a `grace`",
            reason,
            "dead letter",
        ]);
    }
}

#[test]
fn late_and_keyless_records_are_dead_letters_unless_they_are_to_be_skipped() {
    let input = stamped(&["1 a 0", "25 a 0", "9 a 7"]) + "{\"value\":8,\"timestamp\":26}\n";
    for (settings, kept) in [("", 2), ("on_late = 'skip'", 1), ("on_error = 'skip'", 0)] {
        let outcome = counting(settings).run(&input, &[]).succeeds().says(&["1 late", "1 dropped"]);
        let (results, letters) = results_and_letters(&outcome);
        assert_eq!(results, ["a@0-10=1", "a@20-30=1"]);
        let all = ["a=7: it is late", "null=8: it has no key"];
        assert_eq!(letters.len(), kept);
        assert!(letters.iter().zip(&all[2 - kept..]).all(|(it, start)| it.starts_with(start)));
    }
}

#[test]
fn a_record_that_misses_some_of_its_windows_is_counted_as_such() {
    for (window, times) in [
        ("type = 'hopping', size = '10ms', advance = '5ms'", [11, 21, 16]),
        ("type = 'sliding', size = '10ms'", [11, 21, 16]),
        ("type = 'session', gap = '5ms'", [11, 17, 15]),
    ] {
        let step = format!("builtin = 'count'\nwindow = {{ {window}, grace = '0s' }}");
        let lines = times.map(|time| format!("{time} a 0"));
        let input = stamped(&lines.each_ref().map(String::as_str));
        Job::new(&one_step("aggregate", &step)).run(&input, &[]).succeeds().says(&[
            "0 late",
            "1 too late for some of their windows",
            "would have put them in all",
        ]);
    }
}

#[test]
fn the_grace_can_be_changed_under_stored_state_and_no_window_comes_twice() {
    let job = counting("");
    let run = |grace: &str, lines: &[&str]| {
        job.edit(&one_step(
            "aggregate",
            &format!("{}\nemit = 'close'", TENS.replace("0s'", grace)),
        ));
        let outcome = job.run(&stamped(lines), &["--state-dir", "state", "--keep-open"]).succeeds();
        let (results, letters) = results_and_letters(&outcome);
        (results.join(" "), letters.len())
    };
    assert_eq!(run("0s'", &["1 a 0", "12 a 0"]), ("a@0-10=1".into(), 0));
    assert_eq!(run("50ms'", &["2 a 0", "69 a 0", "13 a 0"]), ("".into(), 1));
    assert_eq!(run("50ms'", &["70 a 0"]), ("a@10-20=2".into(), 0));
    assert_eq!(run("5ms'", &["74 a 0", "68 a 0", "75 a 0"]), ("a@60-70=2".into(), 0));
}

#[test]
fn a_tombstone_has_no_event_time_where_a_pointer_gives_that() {
    let body = one_step("aggregate", &format!("{TENS}\nemit = 'close'"));
    let job = Job::new(&body.replace("[source.in]", "[source.in]\ntimestamp = ''"));
    let input = stamped(&["500 a 1", "501 a null", "-1 a null", "502 a 2"]);
    assert_eq!(job.run(&input, &[]).succeeds().says(&["0 late"]).pairs(), ["a@0-10=2"]);
}

#[test]
fn large_accumulators_take_many_records_for_each_call_also_after_a_late_commit() {
    let step = "plugin = \"@collect\"\nemit = 'commit'\nlimits.time = '30s'";
    let job = Job::new(&format!(
        "memory = '64MiB'\ncommit_interval = '2s'\n{}",
        one_step("aggregate", step)
    ));
    let mut host = job.start_on_stdin(&[]);
    let large = format!("a \"{}\"", "x".repeat(900_000));
    host.write(&crate::records(&[&large[..]; 5]));
    // So the next commit is late, as it is on a busy machine or behind a slow reader.
    host.signal("STOP");
    std::thread::sleep(std::time::Duration::from_secs(5));
    host.signal("CONT");
    host.await_status("the large records", |status| status["records"]["read"] == 5);
    host.write(&crate::records(&["a 1"; 3000]));
    host.await_status("all records", |status| status["records"]["read"] == 3005);
    let peak = host.peak_memory_mib();
    assert!(peak < 500, "{peak} MiB");
}
