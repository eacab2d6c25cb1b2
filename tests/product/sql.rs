//! The built-in `sql` in steps. What each expression gives is tested in its own crate.

use crate::support::{Host, Job, Outcome};
use crate::{one_step, records, stamped};
use serde_json::json;

pub fn sql(op: &str, select: &str, settings: &str) -> String {
    one_step(op, &format!("builtin = 'sql'\nconfig.select = \"{select}\"\n{settings}"))
}

pub fn on_table(body: &str) -> Job {
    Job::new(&body.replace("[source.in]", "[source.in]\nkind = 'table'"))
}

#[test]
fn a_transform_chooses_records_and_fields() {
    let input = records(&[r#"a {"n":10.0}"#, r#"b {"n":9}"#, "c {}", "d null"]);
    let run = |body: String| Job::new(&body).run(&input, &[]).succeeds().pairs();
    let select = "n * 1.19 AS gross";
    assert_eq!(run(sql("transform", select, "config.where = 'n >= 10'")), [r#"a={"gross":11.9}"#]);
    assert_eq!(run(sql("transform", select, ""))[2..], [r#"c={"gross":null}"#, "d=null"]);
    let filter = one_step("transform", "builtin = 'sql'\nconfig.where = 'n >= 10'");
    assert_eq!(run(filter), [r#"a={"n":10.0}"#]);
}

#[test]
fn more_fields_than_a_source_finds_are_read_all_the_same() {
    let value = serde_json::Value::Object((0..70).map(|n| (format!("f{n}"), n.into())).collect());
    let select: Vec<_> = (0..70).map(|n| format!("f{n}")).collect();
    let job = Job::new(&sql("transform", &select.join(", "), ""));
    assert_eq!(
        job.run(&records(&[&format!("a {value}")]), &[]).succeeds().json()[0]["value"],
        value
    );
}

#[test]
fn a_join_reads_both_sides_and_retracts_what_its_condition_drops() {
    let job = Job::new(
        "[source.in]\nkind = 'table'\n[source.limits]\nkind = 'table'\n\
         [step.s]\nop = 'join'\ntype = 'left'\nleft = 'in'\nright = 'limits'\nbuiltin = 'sql'\n\
         config.select = 'l.*, r AS most, record_key(l) AS id'\nconfig.where = 'l.n > coalesce(r, 0)'\n\
         [sink.out]\ninput = 's'",
    );
    let input = stamped(&[r#"1 a {"n":5}"#, "2 limits:a 3", "3 limits:a 9"]);
    let expected =
        [r#"a={"n":5,"most":null,"id":"a"}"#, r#"a={"n":5,"most":3,"id":"a"}"#, "a=null"];
    assert_eq!(job.run(&input, &[]).succeeds().pairs(), expected);
}

#[test]
fn columns_merge_when_sessions_do() {
    let select = "count(*) AS n, avg(v) AS mean, first(v) AS first, last(v) AS last, count(DISTINCT v) AS kinds, \
                  min(v) FILTER (WHERE v > 1) AS least, approx_count_distinct(v) AS about, \
                  approx_percentile(v, 1) AS most, window_end() - window_start() AS millis, group_key() AS key";
    let window = "emit = 'close'\nwindow = { type = 'session', gap = '10ms', grace = '1s' }";
    let input =
        stamped(&[r#"20 a {"v":3}"#, r#"20 a {"v":4}"#, r#"1 a {"v":1}"#, r#"10 a {"v":4}"#]);
    let results = Job::new(&sql("aggregate", select, window)).run(&input, &[]).succeeds().json();
    let expected = json!({
        "n": 4, "mean": 3, "first": 1, "last": 4, "kinds": 3, "least": 3, "about": 3, "most": 4, "millis": 19, "key": "a"
    });
    assert_eq!(results.iter().map(|it| &it["value"]).collect::<Vec<_>>(), [&expected]);
}

#[test]
fn a_record_that_an_aggregate_leaves_out_makes_no_result_and_needs_no_group() {
    let settings = "group_by = '/shop'\nconfig.where = 'paid'";
    let job = Job::new(&sql("aggregate", "count(DISTINCT record_key()) AS users", settings));
    let paid = r#"{"shop":"x","paid":true}"#;
    let input = [
        r#"a {"shop":"y"}"#,
        "a {}",
        &format!("a {paid}"),
        &format!("b {paid}"),
        &format!("b {paid}"),
    ];
    for partitions in ["1", "3"] {
        let results = job.run(&records(&input), &["--partitions", partitions]).succeeds().pairs();
        assert_eq!(results, [1, 2, 2].map(|n| format!(r#"x={{"users":{n}}}"#)));
    }
}

#[test]
fn over_a_table_a_row_is_taken_back_and_an_empty_group_is_deleted() {
    let select = "sum(n) AS sum, max(n) AS max, count(DISTINCT n) AS kinds";
    let job = on_table(&sql("aggregate", select, "group_by = []\nconfig.where = 'n < 10'"));
    let input = [r#"a {"n":9}"#, r#"b {"n":4}"#, r#"a {"n":10}"#, "b null"];
    let results = job.run(&records(&input), &[]).succeeds().json();
    let row = |sum, max, kinds| json!({ "sum": sum, "max": max, "kinds": kinds });
    let expected = [row(9, 9, 1), row(13, 9, 2), row(4, 4, 1), json!(null)];
    assert_eq!(results.iter().map(|it| it["value"].clone()).collect::<Vec<_>>(), expected);

    for (select, cause) in [
        ("last(n) AS n", "use min or max"),
        ("approx_count_distinct(n) AS n", "use count(DISTINCT"),
        ("max(header('h')) AS n", "without their headers"),
    ] {
        on_table(&sql("aggregate", select, "")).call("check", &[]).exits(2).says(&[cause]);
    }
}

#[test]
fn check_points_at_the_mistake_in_the_file() {
    let underlined = |config: &str| {
        let job = Job::new(&one_step("aggregate", &format!("builtin = 'sql'\n{config}")));
        let said = job.call("check", &[]).exits(2).stderr;
        let lines: Vec<_> = said.lines().collect();
        let marks = lines.iter().position(|line| line.contains('^')).unwrap();
        let marked = lines[marks - 1].chars().zip(lines[marks].chars()).filter(|it| it.1 == '^');
        (marked.map(|it| it.0).collect::<String>(), said)
    };
    assert_eq!(underlined("config.select = 'count(*) AS n, summ(n) AS sum'").0, "summ");
    assert_eq!(underlined("config.select = \"\"\"\ncount(*) AS n,\n  shop\"\"\"").0, "shop");
    assert_eq!(underlined("config = { select = 'count(*) AS n', where = 'sum(n) > 1' }").0, "sum");
    assert_eq!(underlined("[step.s.config]\nwhere = 'a'\nselect = 'a'").0, "a");
    let (_, said) = underlined(r#"config.select = "sum(\"a b\") AS n, oops(1) AS m""#);
    assert!(said.contains("in `select`, at `oops` (character 18)"), "{said}");
}

fn deploy(host: &mut Host, select: &str, flags: &[&str]) -> Outcome {
    host.call(
        &[&["deploy", "s", "--config", &json!({ "select": select }).to_string()], flags].concat(),
    )
}

#[test]
fn a_deploy_keeps_the_columns_that_it_does_not_change() {
    let job = Job::new(&sql("aggregate", "sum(n) AS total, count(*) AS rows", ""));
    let (mut host, record) = (job.start_on_stdin(&[]), records(&[r#"a {"n":5,"fee":1}"#]));
    host.feed(&record, 1);
    for (select, cause) in [
        (
            "sum(fee) AS total",
            "changes what the stored column `total` means; give the column a new name, which starts it from nothing",
        ),
        ("avg(n) AS total", "changes what the stored column `total` means"),
        ("sum(fee) / count(*) AS share", "would mix state"),
        ("sum(n) total", "in `select`, at `total`"),
    ] {
        deploy(&mut host, select, &[]).exits(1).says(&[cause]);
    }
    host.deploy("total", &["--config", "{}"]).exits(1).says(&["means nothing to the new logic"]);
    deploy(&mut host, "sum(n) AS total", &["--probation", "1m"])
        .exits(1)
        .says(&["drops the state of a column"]);
    deploy(&mut host, "sum(fee) AS fees, COUNT(*) AS orders, 2 * sum(n) AS total", &[]).succeeds();
    host.feed(&record, 2);
    deploy(&mut host, "sum(fee) / count(*) AS share", &[]).exits(1).says(&["would mix state"]);
    host.call(&["rollback", "s"]).succeeds();
    // The key still has the state that the rollback has dropped, which must not count.
    deploy(&mut host, "sum(n) AS total, sum(fee) AS fees", &[]).succeeds();
    host.feed(&record, 3);
    host.call(&["rollback", "s"]).exits(1).says(&["whose state has been dropped"]);
    let config = r#"{"select":"sum(n) AS large","where":"n > 9"}"#;
    host.call(&["deploy", "s", "--shadow", "--config", config])
        .exits(1)
        .says(&["the live `where`"]);
    let expected = [
        r#"a={"total":5,"rows":1}"#,
        r#"a={"fees":1,"orders":2,"total":20}"#,
        r#"a={"total":15,"fees":1}"#,
    ];
    assert_eq!(host.wait().succeeds().pairs(), expected);
}

#[test]
fn over_a_table_a_new_column_covers_the_rows_that_are_there() {
    let job = on_table(&sql("aggregate", "sum(n) AS total, min(n) AS least", "group_by = []"));
    let mut host = job.start_on_stdin(&[]);
    // More than are folded at once.
    host.feed(
        &(1..=600).map(|n| records(&[&format!(r#"k{n} {{"n":{n}}}"#)])).collect::<String>(),
        600,
    );
    let all = "sum(n) AS total, min(n) AS least, max(n) AS most, sum(n) / count(*) AS mean";
    deploy(&mut host, all, &[]).succeeds();
    host.await_status("the commit", |status| status["records"]["read"] == 600);
    let unknown = r#"[]={"total":180300,"least":1,"most":null,"mean":null}"#;
    assert_eq!(host.call(&["query", "s"]).pairs(), [unknown]);
    host.feed(&records(&["k600 null"]), 601);
    // The ranks of `max` go out of date while it is away.
    host.call(&["rollback", "s"]).succeeds();
    host.feed(&records(&["k599 null"]), 602);
    deploy(&mut host, "max(n) AS most, max(record_key()) AS last", &[]).succeeds();
    host.feed(&records(&["k598 null", "k1 null"]), 604);
    host.call(&["rollback", "s"]).succeeds();
    host.feed(&records(&["k2 null"]), 605);
    let config = r#"{"select":"sum(n) AS large","where":"n > 9"}"#;
    host.call(&["deploy", "s", "--config", config]).exits(1).says(&["fresh = true"]);
    let expected = [
        r#"[]={"total":179700,"least":1,"most":599,"mean":300}"#,
        r#"[]={"total":179101,"least":1}"#,
        r#"[]={"most":597,"last":"k99"}"#,
        r#"[]={"most":597,"last":"k99"}"#,
        r#"[]={"total":178500,"least":3}"#,
    ];
    assert_eq!(host.wait().succeeds().pairs()[600..], expected);
}

#[test]
fn a_stored_row_that_does_not_fit_a_new_column_loses_its_group_no_update() {
    let job = on_table(&sql("aggregate", "count(*) AS rows", "group_by = []\non_error = 'skip'"));
    let mut host = job.start_on_stdin(&["--state-dir", "state"]);
    host.feed(&records(&[r#"a {"n":1}"#, r#"b {"n":"n/a"}"#]), 2);
    deploy(&mut host, "count(*) AS rows, sum(n) AS total", &[]).succeeds();
    host.feed(&records(&[r#"c {"n":3}"#]), 2);
    host.wait().exits(1).says(&["the stored row `b`", "TRY_CAST"]);
    job.edit(
        &std::fs::read_to_string(job.path("pipeline.toml"))
            .unwrap()
            .split_once('\n')
            .unwrap()
            .1
            .replace("AS rows", "AS rows, sum(TRY_CAST(n AS DECIMAL)) AS fitting"),
    );
    let outcome = job.run(&records(&[r#"c {"n":3}"#]), &["--state-dir", "state"]).succeeds();
    assert_eq!(outcome.pairs(), [r#"[]={"rows":3,"fitting":4}"#]);
}

#[test]
fn a_stream_that_is_looked_up_keeps_its_headers() {
    let job = Job::new(
        "[source.in]\n[source.names]\nkind = 'table'\n[sink.out]\ninput = 's'\n[step.s]\nop = 'join'\n\
         left = 'in'\nright = 'names'\nbuiltin = 'sql'\nconfig.select = \"header('via') AS via\"",
    );
    let input =
        stamped(&["1 names:a 1"]) + r#"{"topic":"in","key":"a","value":0,"headers":{"via":"app"}}"#;
    assert_eq!(job.run(&input, &[]).succeeds().pairs(), [r#"a={"via":"app"}"#]);
}

#[test]
fn a_join_keeps_its_rows_when_sql_takes_over_from_pair() {
    let body = "[source.in]\n[source.names]\nkind = 'table'\n[sink.out]\ninput = 's'\n\
        [step.s]\nop = 'join'\nleft = 'in'\nright = 'names'\n";
    let job = Job::new(&format!("{body}builtin = 'pair'"));
    let run = |line| job.run(&stamped(&[line]), &["--state-dir", "state"]).succeeds().pairs();
    run("1 names:a \"Ada\"");
    job.edit(&format!("{body}builtin = 'sql'\nconfig.select = 'r AS name'"));
    assert_eq!(run("2 a 0"), [r#"a={"name":"Ada"}"#]);
}

#[test]
fn a_variable_is_never_shown_and_never_decides_what_is_stored() {
    let check = |op, select| {
        let job = Job::new(&sql(op, select, ""));
        crate::support::run(job.command("check", &[]).env("WORD", "hunter 2"), "").exits(2)
    };
    assert!(
        !check("transform", "${WORD} AS x")
            .says(&["`select` has a mistake"])
            .stderr
            .contains("hunter")
    );
    check("aggregate", "max('${WORD}') AS x").says(&["must not change with the environment"]);
}
