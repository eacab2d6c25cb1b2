use crate::rig::Rig;
use wasmill_engine::{Search, Selection};

const STREAMS: [&str; 2] = ["stream", "stream"];
const LOOKUP: [&str; 2] = ["stream", "table"];
const TABLES: [&str; 2] = ["table", "table"];

fn sum(settings: &str) -> String {
    format!("op = 'aggregate'\ninput = 'a'\nbuiltin = 'sum'\n{settings}")
}

fn pair(settings: &str) -> String {
    format!("op = 'join'\nleft = 'a'\nright = 'b'\nbuiltin = 'pair'\n{settings}")
}

/// In one batch, and with a restart after every record.
#[track_caller]
fn check(kinds: [&str; 2], step: &str, lines: &[&str], expected: &[&str]) {
    for batch_rows in [1, lines.len()] {
        assert_eq!(Rig::new(kinds, step).run(lines, batch_rows), expected);
    }
}

#[test]
fn a_total_is_exact_and_over_a_table_takes_off_the_row_before() {
    let lines = ["1 a:x 19.99", "2 a:x 4.99", "3 a:x -"];
    check(STREAMS, &sum(""), &lines, &["x=19.99", "x=24.98"]);
    check(TABLES, &sum(""), &lines, &["x=19.99", "x=4.99", "x=0"]);
}

#[test]
fn a_window_closes_once_after_its_grace_and_a_later_record_is_a_dead_letter() {
    let step = sum("emit = 'close'\nwindow = { type = 'tumbling', size = '10ms', grace = '5ms' }");
    let lines = ["3 a:x 1", "12 a:x 2", "8 a:x 4", "16 a:y 8", "9 a:x 16"];
    check(STREAMS, &step, &lines, &["x={start:0,end:10,value:5}", "x!"]);
}

#[test]
fn a_record_between_two_sessions_merges_them() {
    let step = sum("emit = 'close'\nwindow = { type = 'session', gap = '5ms', grace = '20ms' }");
    let lines = ["1 a:x 1", "10 a:x 2", "5 a:x 4", "99 a:y 0"];
    check(STREAMS, &step, &lines, &["x={start:1,end:10,value:7}"]);
}

#[test]
fn a_lookup_meets_the_row_of_its_own_time() {
    let lines = ["10 b:x 1", "20 b:x 2", "30 b:x -", "5 a:x 0", "15 a:x 0", "25 a:x 0", "35 a:x 0"];
    let found = ["null", "1", "2", "null"].map(|right| format!("x={{left:0,right:{right}}}"));
    check(LOOKUP, &pair("type = 'left'"), &lines, &found.each_ref().map(String::as_str));
}

#[test]
fn a_stream_record_comes_out_alone_only_once_its_window_has_passed() {
    let step = pair("type = 'left'\nwindow = { within = '5ms', grace = '0s' }");
    let lines = ["1 a:x 1", "2 a:y 2", "4 b:x 3", "20 b:z 4"];
    check(STREAMS, &step, &lines, &["x={left:1,right:3}", "y={left:2,right:null}"]);
}

#[test]
fn a_join_by_a_foreign_key_follows_both_sides() {
    let lines = ["1 b:r 1", r#"2 a:x "r""#, "3 b:r 2", "4 b:r -"];
    let expected = ["x={left:r,right:1}", "x={left:r,right:2}", "x=-"];
    assert_eq!(Rig::new(TABLES, &pair("on = ''")).run(&lines, 1), expected);
}

#[test]
fn a_query_reads_the_results_that_an_operator_declares_until_they_expire() {
    let rows = |kinds, step: String| {
        let mut rig = Rig::new(kinds, &step);
        rig.run(&["1 a:x 1", "25 a:x 2", "31 a:y 4"], 1);
        rig.rows()
    };
    assert_eq!(rows(STREAMS, sum("")), ["x=3", "y=4"]);
    let window = "window = { type = 'tumbling', size = '10ms', retain = '10ms' }";
    assert_eq!(rows(STREAMS, sum(window)), ["x@20=2", "y@30=4"]);
    assert!(rows(TABLES, pair("")).is_empty());
}

#[test]
fn no_operators_output_depends_on_batches_or_restarts() {
    let windows = [
        "type = 'hopping', size = '6ms', advance = '2ms'",
        "type = 'sliding', size = '5ms'",
        "type = 'session', gap = '3ms'",
    ];
    let windows = windows.into_iter().flat_map(|window| {
        ["update", "close"].map(|emit| {
            (STREAMS, sum(&format!("emit = '{emit}'\nwindow = {{ {window}, grace = '4ms' }}")))
        })
    });
    let others = [
        (STREAMS, sum("ttl = '4ms'")),
        (TABLES, sum("group_by = ''")),
        (STREAMS, pair("type = 'outer'\nwindow = { within = '3ms', grace = '2ms' }")),
        (LOOKUP, pair("type = 'left'")),
        (TABLES, pair("type = 'outer'")),
    ];
    for ((kinds, step), seed) in
        windows.chain(others).flat_map(|case| (0..5).map(move |seed| (case.clone(), seed)))
    {
        let mut random = fastrand::Rng::with_seed(seed);
        let line = |time: i64| {
            let (source, key, value) =
                (random.char('a'..='b'), random.char('x'..='z'), random.u8(..8));
            let value = if value == 0 { "-".into() } else { value.to_string() };
            format!("{} {source}:{key} {value}", time + random.i64(0..10))
        };
        let lines: Vec<_> = (0..80).map(line).collect();
        let expected = Rig::new(kinds, &step).run(&lines, 1);
        assert!(expected.len() > 5, "{step}");
        for batch_rows in [2, 7, 80] {
            assert_eq!(
                Rig::new(kinds, &step).run(&lines, batch_rows),
                expected,
                "seed {seed} of {step}"
            );
        }
    }
}

#[test]
fn a_query_seeks_past_the_windows_outside_its_times_or_ends_its_page_early() {
    let mut rig = Rig::new(STREAMS, &sum("window = { type = 'tumbling', size = '10ms' }"));
    let lines: Vec<_> = (0..3000).map(|n| format!("{} a:{} 1", n / 3 * 10, n % 3)).collect();
    rig.run(&lines, 3000);
    let expected = ["0@5000=1", "0@5010=1", "1@5000=1", "1@5010=1", "2@5000=1", "2@5010=1"];
    let mut pages_of = |limit, window_size, passed_max| {
        let selection = Selection { window_starts: 4995..=5010, ..Selection::first(limit) };
        let (rows, pages) = rig.search(selection, Search { window_size, passed_max });
        assert_eq!(rows, expected);
        pages
    };
    assert_eq!(pages_of(100, Some(10), 100), 1);
    assert!(pages_of(100, None, 100) > 10);
    assert!(pages_of(1, Some(10), 0) > 6);
}

#[test]
fn each_of_many_versions_lasts_until_the_history_after_its_successor_whatever_their_order() {
    let mut times: Vec<_> = (0..200).map(|n| n * n).collect();
    times.sort_by_key(|time| time * 7919 % 211);
    let rows = times.iter().map(|time| format!("{time} b:x {time}"));
    // Each stream record is as far behind the one before it as the history allows.
    let probes = (10..199).flat_map(|n| [(n + 1) * (n + 1) + 98, (n + 1) * (n + 1) - 1]);
    let probes: Vec<_> = probes.skip(100).collect();
    let lines: Vec<_> = rows.chain(probes.iter().map(|time| format!("{time} a:x 0"))).collect();
    let expected =
        probes.iter().map(|time: &i64| format!("x={{left:0,right:{}}}", time.isqrt().pow(2)));
    let found = Rig::new(["stream", "table'\nhistory = '100ms"], &pair("")).run(&lines, 1);
    assert_eq!(found, expected.collect::<Vec<_>>());
}
