use crate::{one_step, parse};

#[track_caller]
fn refused(body: &str, phrases: &[&str]) {
    let report = parse(body).unwrap_err();
    assert!(phrases.iter().all(|phrase| report.contains(phrase)), "{report}");
}

#[test]
fn bad_values_are_explained() {
    let count = |settings: &str| one_step("aggregate", &format!("builtin = 'count'\n{settings}"));
    refused(&count("emit = 'comit'"), &["unknown value `comit`", "did you mean `commit`?"]);
    refused(&count("group_by = 'user.id'"), &["write \"/user/id\""]);
    refused(&count("limits.time = '5'"), &["`5` is not a duration"]);
    refused(&count("limits.memory = '1KiB'"), &["out of range", "2MiB to 4GiB"]);
    refused(&count("rekeys = true"), &["`rekeys` does not apply"]);
    refused(&count("plugin = 'x.wasm'"), &["not both"]);
    refused(&one_step("aggregate", ""), &["has no logic"]);
    refused("threads = 0\n[source.in]", &["1 to 1024"]);
    refused("[source.in", &["pipeline.toml:2"]);
    refused("", &["no source"]);
    refused("[source.'a b']", &["cannot be used as a name"]);
    refused("[source.in]\nformat = 'text'\nkey = '/a'", &["needs JSON values"]);
}

#[test]
fn bad_graphs_are_explained() {
    let pass = |name: &str, input: &str| {
        format!("[step.{name}]\nop = 'transform'\nbuiltin = 'pass'\ninput = '{input}'\n")
    };
    refused(&format!("[source.orders]\n{}", pass("a", "order")), &["did you mean `orders`?"]);
    refused(&format!("[source.in]\n{}{}", pass("a", "b"), pass("b", "a")), &["cycle"]);
    refused(&format!("[source.a]\n{}", pass("a", "a")), &["names both"]);
    refused("[source.a]\n[sink.a]\ninput = 'a'", &["a topic that it reads"]);
    refused("[source.a]\n[sink.job-control]\ninput = 'a'", &["internal topics"]);
    let twice = one_step("aggregate", "builtin = 'count'")
        + &pass("t", "s")
        + "[step.u]\nop = 'aggregate'\nbuiltin = 'sum'\ninput = 't'";
    refused(&twice, &["every update of the table `s`", "kind = \"stream\""]);
}

#[test]
fn a_table_whose_deletes_have_been_dropped_is_refused() {
    let body = |builtin: &str, kind: &str, last: &str| {
        format!(
            "[source.rows]\nkind = 'table'\n[source.events]\n\
             [step.a]\nop = 'transform'\ninput = 'rows'\nbuiltin = '{builtin}'\nconfig.field = '/x'\n{kind}\n\
             [step.b]\n{last}\n[sink.out]\ninput = 'b'"
        )
    };
    let table = "op = 'transform'\ninput = 'a'\nbuiltin = 'pass'\nkind = 'table'";
    let lookup = "op = 'join'\nleft = 'events'\nright = 'a'\nbuiltin = 'pair'";
    for builtin in ["rekey", "flatten", "route"] {
        refused(&body(builtin, "", table), &["deleted from the table `rows`", "in step `a`"]);
    }
    refused(&body("extract", "", lookup), &["the table `rows` as a stream", "kind = \"table\""]);
    for accepted in [
        body("extract", "", table),
        body("rekey", "kind = 'table'", table),
        body("rekey", "kind = 'stream'", table),
        body("extract", "kind = 'table'", lookup),
    ] {
        parse(&accepted).unwrap();
    }
}
