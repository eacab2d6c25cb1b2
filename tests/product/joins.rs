//! Tables and joins, in runs on files.

use crate::stamped;
use crate::support::Job;

fn joining(left: &str, right: &str, settings: &str) -> String {
    format!(
        "[source.l]\n{left}\n[source.r]\n{right}\n\
         [step.s]\nop = 'join'\nleft = 'l'\nright = 'r'\n{settings}\n[sink.out]\ninput = 's'"
    )
}

const TABLE: &str = "kind = 'table'";
const PAIR: &str = "builtin = 'pair'";
const ENRICH: &str = "plugin = \"@enrich\"\nconfig.as = 'with'";

#[test]
fn a_plugin_combines_the_pairs_of_every_join_at_any_partition_count() {
    let input = stamped(&["1 r:k 7", r#"2 l:k {"to":"k"}"#, r#"3 l:x {"to":"y"}"#]);
    for (left, right, settings) in [
        ("", "", "window.within = '5ms'\nwindow.grace = '0s'"),
        ("", TABLE, ""),
        ("", TABLE, "on = '/to'"),
        ("", "kind = 'table'\nhistory = '1s'", "grace = '10ms'"),
        ("", "kind = 'global'", "on = '/to'"),
        (TABLE, TABLE, ""),
        (TABLE, TABLE, "on = '/to'"),
    ] {
        let job = Job::new(&joining(left, right, &format!("{ENRICH}\ntype = 'left'\n{settings}")));
        for partitions in ["1", "5"] {
            let mut pairs = job.run(&input, &["--partitions", partitions]).succeeds().pairs();
            pairs.sort();
            let expected = [r#"k={"to":"k","with":7}"#, r#"x={"to":"y","with":null}"#];
            assert_eq!(pairs, expected, "{left} {right} {settings} on {partitions}");
        }
    }
}

#[test]
fn a_failing_pair_blames_its_record_and_leaves_no_trace() {
    let job = Job::new(&joining(
        "",
        "",
        &format!("{ENRICH}\nwindow.within = '9ms'\nwindow.grace = '0s'\non_error = 'skip'"),
    ));
    let input = stamped(&["1 r:k 1", "2 l:k \"no object\"", "3 l:k {}", "4 r:k 2"]);
    let outcome =
        job.run(&input, &[]).succeeds().says(&["standard input:2: passed over", "1 skipped"]);
    assert_eq!(outcome.pairs(), [r#"k={"with":1}"#, r#"k={"with":2}"#]);
}

#[test]
fn a_table_is_aggregated_by_its_current_rows_and_a_stream_by_its_events() {
    for (kind, last) in [("table", "[]=3"), ("stream", "[]=6")] {
        let job = Job::new(&format!(
            "[source.in]\n[step.counts]\nop = 'aggregate'\ninput = 'in'\nbuiltin = 'count'\nkind = '{kind}'\n\
             [step.all]\nop = 'aggregate'\ninput = 'counts'\nplugin = \"@total\"\nconfig.field = ''\ngroup_by = []\n\
             [sink.out]\ninput = 'all'"
        ));
        let outcome = job.run(&stamped(&["1 a 0", "2 a 0", "3 a 0"]), &["--partitions", "2"]);
        assert_eq!(outcome.succeeds().pairs().pop().unwrap(), last);
    }
}

#[test]
fn a_tables_row_lapses_after_the_joins_ttl() {
    let job = Job::new(&joining("", TABLE, &format!("{PAIR}\nttl = '10ms'")));
    let input = stamped(&["0 r:k 7", "9 l:k 1", "10 l:k 2"]);
    assert_eq!(job.run(&input, &[]).succeeds().pairs(), [r#"k={"left":1,"right":7}"#]);
}

#[test]
fn windowed_results_are_joined_window_by_window() {
    let count = |name: &str, input: &str| {
        format!(
            "[source.{input}]\n[step.{name}]\nop = 'aggregate'\ninput = '{input}'\nbuiltin = 'count'\n\
             window = {{ type = 'tumbling', size = '10ms', grace = '0s' }}\nemit = 'close'\n"
        )
    };
    let job = Job::new(&format!(
        "{}{}[step.s]\nop = 'join'\nleft = 'a'\nright = 'b'\n{PAIR}\ntype = 'left'\nwindow.type = 'input'\nwindow.grace = '0s'\n[sink.out]\ninput = 's'",
        count("a", "l"),
        count("b", "r")
    ));
    let input = stamped(&["1 l:k 0", "2 r:k 0", "3 r:k 0", "11 l:k 0", "25 l:k 0", "29 r:k 0"]);
    let expected = [
        r#"k@0-10={"left":1,"right":2}"#,
        r#"k@10-20={"left":1,"right":null}"#,
        r#"k@20-30={"left":1,"right":1}"#,
    ];
    let mut pairs = job.run(&input, &[]).succeeds().pairs();
    pairs.sort();
    assert_eq!(pairs, expected);
}

#[test]
fn joins_that_cannot_work_are_refused() {
    for (left, right, settings, phrase) in [
        ("key_format = 'bytes'", TABLE, "", "bytes keys and the right text keys"),
        ("", "", "", "needs a window"),
        (TABLE, "", "", "put the stream on the left"),
        ("", TABLE, "type = 'outer'", "does not apply to this stream-table join"),
        ("", TABLE, "grace = '1s'", "a `history` of at least this"),
        ("kind = 'global'", TABLE, "", "there is no join of a global"),
    ] {
        let job = Job::new(&joining(left, right, &format!("{PAIR}\n{settings}")));
        job.call("check", &[]).exits(2).says(&[phrase]);
    }
}

#[test]
fn an_update_reaches_more_referring_rows_than_one_pass_may_hold() {
    const ROWS: usize = 5000;
    let joined =
        joining(TABLE, TABLE, &format!("{PAIR}\non = ''")).replace("input = 's'", "input = 'n'");
    let job = Job::new(&format!(
        "{joined}\n[step.n]\nop = 'transform'\ninput = 's'\nplugin = \"@echo\"\nconfig.mode = 'describe'"
    ));
    let mut lines: Vec<_> = (0..ROWS).map(|n| format!("1 l:k{n:04} \"g\"")).collect();
    lines.extend([format!("2 r:g \"{}\"", "x".repeat(30_000)), "3 r:g 1".into()]);
    let input = stamped(&lines.iter().map(String::as_str).collect::<Vec<_>>());
    let rows = job.run(&input, &[]).succeeds().json();
    let found = rows.iter().map(|row| {
        (row["key"].as_str().unwrap().to_owned(), row["value"]["length"].as_u64().unwrap())
    });
    let expected = [30_023, 22].map(|length| (0..ROWS).map(move |n| (format!("k{n:04}"), length)));
    assert!(found.eq(expected.into_iter().flatten()));
}

#[test]
fn a_versioned_row_created_and_deleted_at_one_time_leaves_no_version() {
    let job = Job::new(&joining("", "kind = 'table'\nhistory = '1s'", PAIR));
    let input = stamped(&[
        "1 r:old 1",
        "5 r:old 2",
        "5 r:old null",
        "5 r:new 2",
        "5 r:new null",
        "3 r:old 3",
        "3 r:new 3",
        "9 l:old 0",
        "9 l:new 0",
    ]);
    assert_eq!(job.run(&input, &[]).succeeds().pairs(), [r#"new={"left":0,"right":3}"#]);
}

#[test]
fn enrich_and_collect_keep_every_digit() {
    let huge = "12345678901234567890123";
    let input = stamped(&[&format!("1 r:k {huge}"), &format!(r#"2 l:k {{"n":{huge}}}"#)]);
    let outcome = Job::new(&joining("", TABLE, ENRICH)).run(&input, &[]).succeeds();
    assert_eq!(outcome.pairs(), [format!(r#"k={{"n":{huge},"with":{huge}}}"#)]);
    let collecting = Job::new(&crate::one_step("aggregate", "plugin = \"@collect\""));
    assert_eq!(
        collecting.run(&stamped(&[&format!("1 k {huge}")]), &[]).succeeds().pairs(),
        [format!("k=[{huge}]")]
    );
}

#[test]
fn a_joins_input_may_be_renamed_but_not_change_sides() {
    let body = joining("", "", &format!("{PAIR}\nwindow.within = '1s'\nwindow.grace = '0s'"));
    let job = Job::new(&body);
    let run = || job.run("", &["--state-dir", "state"]);
    run().succeeds();
    job.edit(&body.replace("left = 'l'\nright = 'r'", "left = 'r'\nright = 'l'"));
    run().exits(1).says(&["`sides` was l r and is now r l"]);
    job.edit(&body.replace("source.l", "source.new").replace("left = 'l'", "left = 'new'"));
    run().succeeds();
}

/// Runs on two files of `[key, time]` values. Gives each stream record's time and its row's.
fn look_up(
    right: &str,
    partitions: &str,
    rows: &[&str],
    events: &[&str],
    says: &[&str],
) -> Vec<(i64, Option<i64>)> {
    let source = "key = '/0'\ntimestamp = '/1'";
    let job = Job::new(&joining(
        source,
        &format!("{TABLE}\n{source}\n{right}"),
        &format!("{PAIR}\ntype = 'left'"),
    ));
    job.write("l", events.join("\n"));
    job.write("r", rows.join("\n"));
    let flags = ["--input", "l=l", "r=r", "--input-format", "lines", "--partitions", partitions];
    let rows = job.call("run", &flags).succeeds().says(says).json();
    let pair = |row: &serde_json::Value| {
        Some((row["value"]["left"][1].as_i64()?, row["value"]["right"][1].as_i64()))
    };
    rows.iter().filter_map(pair).collect()
}

#[test]
fn a_stream_meets_the_table_as_of_its_time_wherever_the_row_stands() {
    let rows = [r#"["z",900]"#, r#"["a",30]"#, r#"["a",10]"#, r#"["a",20]"#];
    let events = [r#"["a",5]"#, r#"["a",25]"#, r#"["a",10]"#, r#"["a",40]"#];
    for (history, partitions) in [("", "1"), ("", "3"), ("history = '100ms'", "3")] {
        let found = look_up(history, partitions, &rows, &events, &["1 lookup(s) found no row"]);
        assert_eq!(found, [(5, None), (25, Some(20)), (10, Some(10)), (40, Some(30))]);
    }
}

#[test]
fn a_preloaded_dump_counts_from_the_beginning_of_time() {
    let (rows, events) = ([r#"["a",800]"#, r#"["a",900]"#], [r#"["a",5]"#]);
    assert_eq!(look_up("", "1", &rows, &events, &[]), [(5, None)]);
    assert_eq!(look_up("preload = true", "1", &rows, &events, &[]), [(5, Some(900))]);
}

#[test]
fn a_lookup_from_before_the_tables_history_is_late_and_not_a_wrong_pair() {
    let rows = [r#"["a",10]"#, r#"["a",20]"#];
    let events = [r#"["a",5000000]"#, r#"["a",15]"#, r#"["a",21]"#];
    let found = look_up("", "1", &rows, &events, &["1 late", "1 dead-lettered"]);
    assert_eq!(found, [(5_000_000, Some(20)), (21, Some(20))]);
    assert_eq!(look_up("history = '2h'", "1", &rows, &events, &["0 late"])[1], (15, Some(10)));
}

#[test]
fn a_record_that_comes_within_the_grace_waits_for_its_partner() {
    let source = "key = '/0'\ntimestamp = '/1'";
    let step = format!("{PAIR}\ntype = 'left'\nwindow = {{ after = '5ms', grace = '50ms' }}");
    let job = Job::new(&joining(source, source, &step));
    job.write("l", "[\"b\",100]\n[\"a\",60]\n[\"c\",10]");
    job.write("r", "[\"b\",101]\n[\"a\",62]");
    let outcome = job.call("run", &["--input", "l=l", "r=r", "--input-format", "lines"]);
    let mut pairs = outcome.succeeds().says(&["1 late", "1 dead-lettered"]).pairs();
    pairs.sort();
    let [a, b] = [("a", 60, 62), ("b", 100, 101)]
        .map(|(key, l, r)| format!(r#"{key}={{"left":["{key}",{l}],"right":["{key}",{r}]}}"#));
    assert_eq!(pairs, [a, b, r#"c=["c",10]"#.into()]);
}

#[test]
fn a_stream_that_waits_for_its_table_is_not_late_for_another_file() {
    let source = "key = '/0'\ntimestamp = '/1'";
    let job = Job::new(&format!(
        "[source.a]\n{source}\n[source.b]\n{source}\n[source.t]\n{TABLE}\n{source}\n\
         [step.found]\nop = 'join'\nleft = 'a'\nright = 't'\n{PAIR}\n\
         [step.s]\nop = 'join'\nleft = 'found'\nright = 'b'\n{PAIR}\n\
         window = {{ within = '1ms', grace = '0s' }}\n[sink.out]\ninput = 's'\n"
    ));
    job.write("all", "[\"k\",10]\n[\"k\",20]\n[\"k\",30]\n");
    let flags = ["--input", "a=all", "t=all", "b=all", "--input-format", "lines"];
    job.call("run", &flags).succeeds().says(&["3 written, 0 late"]);
}

#[test]
fn preload_holds_for_a_dump_that_is_stored_already() {
    let source = "key = '/0'\ntimestamp = '/1'";
    let body = |more| joining(source, &format!("{TABLE}\n{source}\n{more}"), PAIR);
    let job = Job::new(&body(""));
    let run = |input: &str, line: &str| {
        job.write(input, line);
        let input = format!("{input}={input}");
        let flags = ["--input", &input, "--input-format", "lines", "--state-dir", "state"];
        job.call("run", &flags).succeeds().pairs()
    };
    run("r", r#"["a",900]"#);
    assert!(run("l", r#"["a",5]"#).is_empty());
    job.edit(&body("preload = true"));
    assert_eq!(run("l", r#"["a",6]"#), [r#"a={"left":["a",6],"right":["a",900]}"#]);
}

#[test]
fn records_that_are_out_of_order_meet_their_own_aggregate_as_of_their_times() {
    let job = Job::new(
        "[source.l]\nkey = '/0'\ntimestamp = '/1'\n[step.r]\nop = 'aggregate'\ninput = 'l'\nbuiltin = 'count'\n\
         [step.s]\nop = 'join'\nleft = 'l'\nright = 'r'\nbuiltin = 'pair'\n[sink.out]\ninput = 's'",
    );
    job.write("l", "[\"k\",10]\n[\"k\",5]");
    let rows = job.call("run", &["--input", "l", "--input-format", "lines"]).succeeds().json();
    assert_eq!(rows.iter().map(|row| row["value"]["right"].clone()).collect::<Vec<_>>(), [2, 1]);
}

#[test]
fn a_pair_at_the_far_edge_of_a_window_is_found() {
    let job =
        Job::new(&joining("", "", &format!("{PAIR}\nwindow = {{ after = '10ms', grace = '0s' }}")));
    let outcome = job.run(&stamped(&["0 l:a 1", "10 l:b 2", "10 r:a 3"]), &[]).succeeds();
    assert_eq!(outcome.pairs(), [r#"a={"left":1,"right":3}"#]);
}
