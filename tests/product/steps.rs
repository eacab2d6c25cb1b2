//! What transforms and aggregates compute.

use crate::support::Job;
use crate::{one_step, records};
use serde_json::json;

fn results(op: &str, settings: &str, input: &[&str]) -> Vec<String> {
    Job::new(&one_step(op, settings)).run(&records(input), &[]).succeeds().pairs()
}

#[test]
fn built_in_aggregates() {
    let input = ["a 4", "a 1", "b 2.5", "a 2"];
    for (name, expected) in [
        ("count", ["a=1", "a=2", "b=1", "a=3"]),
        ("sum", ["a=4", "a=5", "b=2.5", "a=7"]),
        ("min", ["a=4", "a=1", "b=2.5", "a=1"]),
        ("max", ["a=4", "a=4", "b=2.5", "a=4"]),
        ("mean", ["a=4", "a=2.5", "b=2.5", "a=2.333333333333333333333333333333333"]),
    ] {
        assert_eq!(
            results("aggregate", &format!("builtin = \"{name}\""), &input),
            expected,
            "{name}"
        );
    }
}

#[test]
fn built_in_transforms() {
    let input = [r#"a {"n":1,"tags":["x",2]}"#, r#"b {"n":5.0,"tags":[]}"#];
    let of = |name: &str, config: &str| {
        results("transform", &format!("builtin = \"{name}\"\nconfig = {config}"), &input)
    };
    assert_eq!(of("filter", "{ field = '/n', at_most = 4 }"), [r#"a={"n":1,"tags":["x",2]}"#]);
    assert_eq!(of("filter", "{ field = '/n', equals = 5 }"), [r#"b={"n":5.0,"tags":[]}"#]);
    assert_eq!(of("filter", "{ field = '/tags', equals = [] }"), [r#"b={"n":5.0,"tags":[]}"#]);
    assert_eq!(of("extract", "{ field = '/n' }"), ["a=1", "b=5.0"]);
    assert_eq!(of("flatten", "{ field = '/tags' }"), ["a=\"x\"", "a=2"]);
    assert_eq!(of("pass", "{}").len(), 2);
}

#[test]
fn a_result_has_the_newest_time_and_the_headers_of_its_record() {
    let input = r#"{"key":"a","value":1,"timestamp":20,"headers":{"trace":"t1"}}
                   {"key":"a","value":1,"timestamp":10,"headers":{"trace":"t2","none":null}}"#;
    for partitions in ["1", "3"] {
        let job = Job::new(&one_step("aggregate", "builtin = \"count\"\ngroup_by = []"));
        let expected = [
            json!({"topic":"out","key":"[]","value":1,"timestamp":20,"headers":{"trace":"t1"}}),
            json!({"topic":"out","key":"[]","value":2,"timestamp":20,"headers":{"trace":"t2","none":null}}),
        ];
        assert_eq!(job.run(input, &["--partitions", partitions]).succeeds().json(), expected);
    }
}

#[test]
fn group_by_a_list_ignores_spacing_and_escapes() {
    let input = [r#"x {"c":"é","n":[1, 2]}"#, r#"y {"n":[1,2],"c":"\u00e9"}"#];
    let pairs = results("aggregate", "builtin = \"count\"\ngroup_by = [\"/c\", \"/n\"]", &input);
    assert_eq!(pairs, [r#"["é",[1,2]]=1"#, r#"["é",[1,2]]=2"#]);
}

#[test]
fn emit_commit_gives_the_latest_of_each_key_to_later_stages() {
    let job = Job::new(
        r#"commit_interval = "5m"
        [source.in]
        [step.counts]
        op = "aggregate"
        input = "in"
        builtin = "count"
        emit = "commit"
        kind = "stream"
        [step.all]
        op = "aggregate"
        input = "counts"
        builtin = "sum"
        group_by = []
        emit = "commit"
        [sink.counts]
        input = "counts"
        [sink.all]
        input = "all""#,
    );
    for partitions in ["1", "4"] {
        let mut pairs = job
            .run(&records(&["a 0", "b 0", "a 0", "a 0"]), &["--partitions", partitions])
            .succeeds()
            .pairs();
        pairs.sort();
        assert_eq!(pairs, ["[]=4", "a=3", "b=1"]);
    }
}

#[test]
fn merged_inputs_keep_file_order_and_their_names() {
    let job = Job::new(
        r#"[source.left]
        [source.right]
        topic = "r"
        [step.both]
        op = "transform"
        input = ["right", "left"]
        plugin = "@echo"
        config = { mode = "describe" }
        [sink.out]
        input = "both""#,
    );
    let input = r#"{"topic":"left","key":"k","value":12,"timestamp":9,"headers":{"trace":"t"}}
                   {"topic":"r","value":null,"timestamp":1}"#;
    let expected = [
        json!({"topic":"out","key":"k","value":{"input":"left","key":"k","length":2,"trace":"t"},
               "timestamp":9,"headers":{"trace":"t","seen":"yes"}}),
        json!({"topic":"out","key":null,"value":{"input":"right","key":null,"length":null,"trace":null},
               "timestamp":1,"headers":{"seen":"yes"}}),
    ];
    assert_eq!(job.run(input, &[]).succeeds().json(), expected);
}

#[test]
fn input_files_are_merged_by_timestamp() {
    let job = Job::new(
        "[source.a]\ntimestamp = ''\n[source.b]\ntimestamp = ''\n[sink.out]\ninput = ['a', 'b']",
    );
    job.write("a", "\u{feff}1\r\n\r\n4\r\n3\r\n");
    job.write("b", "2\n5");
    let outcome = job.call("run", &["--input", "a=a", "b=b"]).succeeds();
    assert_eq!(outcome.pairs(), ["null=1", "null=2", "null=4", "null=3", "null=5"]);
}

#[test]
fn totals_do_not_depend_on_the_partition_count() {
    let job = Job::new(&one_step(
        "aggregate",
        "builtin = 'sum'\nconfig.field = '/n'\ngroup_by = '/user'",
    ));
    job.write(
        "in",
        (0..10_000).map(|n| format!("{{\"user\":{},\"n\":{n}}}\n", n % 7)).collect::<String>(),
    );
    let sorted = |partitions| {
        let mut pairs =
            job.call("run", &["--input", "in=in", "--partitions", partitions]).succeeds().pairs();
        pairs.sort();
        pairs
    };
    let expected = sorted("1");
    assert!(expected.contains(&format!("3={}", (3..10_000).step_by(7).sum::<i32>())));
    assert_eq!(sorted("5"), expected);
}

#[test]
fn a_table_transform_retracts_what_it_drops() {
    let settings = "plugin = \"@threshold\"\nconfig.at_least = 5\nkind = 'table'";
    assert_eq!(results("transform", settings, &["a 7", "a 3"]), ["a=7", "a=null"]);
}

#[test]
fn state_is_scanned_in_order_across_commits_and_kept_apart_by_key() {
    let job = Job::new(&one_step("aggregate", "plugin = \"@tally\""));
    let notes: Vec<_> = (0..150).rev().map(|n| format!("a \"put {n:03}\"")).collect();
    let mut first: Vec<_> = notes.iter().map(String::as_str).collect();
    first.push("aa \"put other\"");
    job.run(&records(&first), &["--state-dir", "state"]).succeeds();
    let second = records(&["a \"delete 001\"", "a \"put 0645\"", "a \"delete 149\"", "a \"list\""]);
    let listed = job.run(&second, &["--state-dir", "state"]).succeeds().json().pop().unwrap();
    let mut expected: Vec<_> = (0..149).filter(|&n| n != 1).map(|n| format!("{n:03}")).collect();
    expected.insert(64, "0645".into());
    assert_eq!(listed["value"], json!(expected));
}

#[test]
fn a_plugins_log_lines_stay_on_one_line() {
    let outcome = Job::new(&one_step("aggregate", "plugin = \"@tally\""))
        .run(&records(&[r#"a "log hi\n\u001b[2J""#]), &[]);
    outcome.succeeds().says(&[r"warning: step `s`: hi\n\u{1b}[2J"]);
}

#[test]
fn a_key_has_one_total_whichever_partitions_its_lines_name() {
    let job = Job::new(
        "[source.in]\n[step.s]\nop = 'aggregate'\ninput = 'in'\nbuiltin = 'count'\n[sink.out]\ninput = 's'",
    );
    let unnamed = r#"{"key":"k","value":1}"#.to_owned();
    let named = |partition| format!(r#"{{"key":"k","value":1,"partition":{partition}}}"#);
    for lines in
        [[named(0), named(1), named(2), unnamed.clone()], [unnamed, named(0), named(1), named(2)]]
    {
        let pairs = job.run(&lines.join("\n"), &["--partitions", "3"]).succeeds().pairs();
        assert_eq!(pairs, ["k=1", "k=2", "k=3", "k=4"]);
    }
}
