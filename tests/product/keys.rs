//! When two keys are one, and which row a tombstone deletes.

use crate::stamped;
use crate::support::Job;

/// `topic key value` lines as `--records` input, stamped 1, 2, 3… Keys are JSON, with `·` for a space.
pub fn json_keyed(lines: &[&str]) -> String {
    let record = |(line, time): (&&str, i32)| {
        let [topic, key, value] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        let key = key.replace('·', " ");
        format!("{{\"topic\":\"{topic}\",\"key\":{key},\"value\":{value},\"timestamp\":{time}}}\n")
    };
    lines.iter().zip(1..).map(record).collect()
}

/// On one partition, and on three.
#[track_caller]
fn gives(body: &str, input: &str, expected: &[&str]) {
    for partitions in ["1", "3"] {
        let outcome = Job::new(body).run(input, &["--partitions", partitions]).succeeds();
        let mut pairs = outcome.pairs();
        let mut expected = expected.to_vec();
        // Only each key's own order is certain.
        pairs.sort_by_key(|pair| pair.split('=').next().unwrap().to_owned());
        expected.sort_by_key(|pair| pair.split('=').next().unwrap());
        assert_eq!(pairs, expected, "on {partitions} partition(s):\n{body}");
    }
}

fn counting(source: &str, step: &str) -> String {
    format!(
        "[source.in]\n{source}\n[step.s]\nop = 'aggregate'\ninput = 'in'\nbuiltin = 'count'\n{step}\n\
         [sink.out]\ninput = 's'\nkey_format = 'text'"
    )
}

fn looking_up(left: &str, right: &str, step: &str) -> String {
    format!(
        "[source.l]\n{left}\n[source.r]\n{right}\n[step.s]\nop = 'join'\ntype = 'left'\nleft = 'l'\n\
         right = 'r'\nbuiltin = 'pair'\n{step}\n[step.found]\nop = 'transform'\ninput = 's'\n\
         builtin = 'extract'\nconfig.field = '/right'\n[sink.out]\ninput = 'found'"
    )
}

const JSON: &str = "key_format = 'json'";

#[test]
fn json_keys_are_equal_by_value_and_every_digit_counts() {
    let spellings = [
        r#"{"a":[18446744073709551617],"b":"é"}"#,
        r#"{·"b":"\u00e9",·"\u0061":[·18446744073709551617·]}"#,
        r#"{"b":"é","a":[18446744073709551618]}"#,
    ];
    let expected = [
        r#"{"a":[18446744073709551617],"b":"é"}=1"#,
        r#"{"a":[18446744073709551617],"b":"é"}=2"#,
        r#"{"a":[18446744073709551618],"b":"é"}=1"#,
    ];
    let lines = spellings.map(|key| format!("in {key} {{\"id\":{}}}", key.replace('·', " ")));
    let input = json_keyed(&lines.each_ref().map(String::as_str));
    let rekeyed =
        "[step.by-id]\nop = 'transform'\ninput = 'in'\nbuiltin = 'rekey'\nconfig.field = '/id'";
    for body in [
        counting(&format!("{JSON}\nrepartition = true"), ""),
        counting("key = '/id'", ""),
        counting("", "group_by = '/id'"),
        counting("", rekeyed).replacen("input = 'in'", "input = 'by-id'", 1),
    ] {
        gives(&body, &input, &expected);
    }
}

#[test]
fn a_record_that_only_passes_through_keeps_its_keys_bytes() {
    let job = Job::new(&format!(
        "{}\n[step.on]\nop = 'transform'\ninput = 'in'\nbuiltin = 'pass'\n[sink.copy]\ninput = 'on'",
        counting(JSON, "")
    ));
    let mut pairs = job.run(&json_keyed(&[r#"in {"b":·1,"a":2} 0"#]), &[]).succeeds().pairs();
    pairs.sort();
    assert_eq!(pairs, [r#"{"a":2,"b":1}=1"#, r#"{"b": 1,"a":2}=0"#]);
}

#[test]
fn a_field_finds_json_keys() {
    let input = json_keyed(&[
        r#"r "c7" 1"#,
        r#"r "7" 2"#,
        r#"r 7 3"#,
        r#"r {"a":1,·"b":2} 4"#,
        r#"l "w" {"to":"c\u0037"}"#,
        r#"l "x" {"to":"7"}"#,
        r#"l "y" {"to":7}"#,
        r#"l "z" {"to":{"b":2,"a":1}}"#,
    ]);
    for (left, right) in [("stream", "table"), ("stream", "global"), ("table", "table")] {
        let right = format!("kind = '{right}'\n{JSON}\nrepartition = true");
        let body = looking_up(&format!("kind = '{left}'"), &right, "on = '/to'");
        gives(&body, &input, &["w=1", "x=2", "y=3", "z=4"]);
    }
    let rekeyed =
        "[step.by]\nop = 'transform'\ninput = 'l'\nbuiltin = 'rekey'\nconfig.field = '/to'";
    let body = looking_up("", &format!("kind = 'table'\n{JSON}\nrepartition = true"), rekeyed);
    let expected = ["c7=1", "7=2", "7=3", r#"{"a":1,"b":2}=4"#];
    gives(&body.replace("left = 'l'", "left = 'by'"), &input, &expected);
}

#[test]
fn an_absent_foreign_key_is_null() {
    let input = stamped(&["1 r:c 1", r#"2 l:o {"to":"c"}"#, "3 l:o {}"]);
    for (left, right) in [("stream", "table"), ("stream", "global"), ("table", "table")] {
        let kinds = [left, right].map(|kind| format!("kind = '{kind}'"));
        gives(&looking_up(&kinds[0], &kinds[1], "on = '/to'"), &input, &["o=1", "o=null"]);
    }
}

#[test]
fn a_tombstone_deletes_the_row_that_its_kafka_key_last_wrote() {
    let input = stamped(&[
        r#"1 r:a {"id":1}"#,
        r#"2 r:b {"id":2}"#,
        r#"3 r:c {"id":3}"#,
        // One row is deleted, one moves, and one is taken over before its first writer's tombstone.
        "4 r:a null",
        r#"5 r:b {"id":4}"#,
        r#"6 r:d {"id":3,"by":"d"}"#,
        "7 r:c null",
        // A Kafka key that happens to be a row's key has not written that row.
        "8 r:4 null",
        "9 l:1 0",
        "9 l:2 0",
        "9 l:3 0",
        "9 l:4 0",
    ]);
    let mut expected = ["1=null", r#"2={"id":2}"#, r#"3={"id":3,"by":"d"}"#, r#"4={"id":4}"#];
    for kind in ["table", "global"] {
        gives(&looking_up("", &format!("kind = '{kind}'\nkey = '/id'"), ""), &input, &expected);
    }
    // Only a table's own key is known to have one value at a time.
    expected[1] = "2=null";
    let rekeyed = "[step.by]\nop = 'transform'\ninput = 'r'\nkind = 'table'\nbuiltin = 'rekey'\n\
                   config.field = '/id'";
    let body = looking_up("", "kind = 'table'", rekeyed).replace("right = 'r'", "right = 'by'");
    gives(&body, &input, &expected);
}

#[test]
fn what_a_kafka_key_wrote_outlasts_a_restart() {
    for kind in ["table", "global"] {
        let job = Job::new(&looking_up("", &format!("kind = '{kind}'\nkey = '/id'"), ""));
        let run = |lines| job.run(&stamped(lines), &["--state-dir", "state"]).succeeds().pairs();
        assert_eq!(run(&[r#"1 r:a {"id":1}"#, "2 l:1 0"]), [r#"1={"id":1}"#]);
        assert_eq!(run(&["3 r:a null", "4 l:1 0"]), ["1=null"]);
    }
}

#[test]
fn a_table_keeps_its_history_through_a_transform() {
    let input = stamped(&[
        r#"1000 r:c {"id":"a"}"#,
        r#"5000 r:c {"id":"b"}"#,
        r#"3000 r:c {"id":"a","old":true}"#,
        "6000 l:a 0",
        "2000 l:a 0",
        "4000 l:a 0",
        "6000 l:b 0",
        "6000 l:c 0",
        "2000 l:c 0",
    ]);
    let through = |logic: &str| {
        let step = format!("[step.t]\nop = 'transform'\ninput = 'r'\nkind = 'table'\n{logic}");
        let body = looking_up("", "kind = 'table'\nhistory = '1h'", &step);
        let job = Job::new(&body.replace("right = 'r'", "right = 't'"));
        let pairs = job.run(&input, &[]).succeeds().pairs();
        pairs.into_iter().filter(|pair| !pair.ends_with("=null")).collect::<Vec<_>>()
    };
    assert_eq!(through("builtin = 'extract'\nconfig.field = '/id'"), [r#"c="b""#, r#"c="a""#]);
    assert_eq!(
        through("builtin = 'rekey'\nconfig.field = '/id'"),
        [r#"a={"id":"a"}"#, r#"a={"id":"a","old":true}"#, r#"b={"id":"b"}"#]
    );
}

#[test]
fn a_bad_row_of_a_global_table_fails_only_its_own_lookups_until_it_is_mended() {
    let input = stamped(&[
        r#"1 r:a {"id":1}"#,
        r#"2 r:b {"id":2}"#,
        "3 r:a {}",
        "4 l:2 0",
        "5 l:1 0",
        r#"6 r:a {"id":1,"new":1}"#,
        "7 l:1 0",
    ]);
    let run = |source: &str, step| {
        let right = format!("kind = 'global'\nkey = '/id'\n{source}");
        Job::new(&looking_up("", &right, step)).run(&input, &[]).says(&["there is no /id"])
    };
    let [other, old, new] = [r#"2={"id":2}"#, r#"1={"id":1}"#, r#"1={"id":1,"new":1}"#];
    assert_eq!(run("", "").exits(1).says(&["latest row for the key `1` is bad"]).pairs(), [other]);
    assert_eq!(run("", "on_error = 'skip'").succeeds().pairs(), [other, new]);
    assert_eq!(run("on_error = 'skip'", "").succeeds().pairs(), [other, old, new]);
}
