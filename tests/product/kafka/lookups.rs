//! Streams that are looked up in tables which steps make, with the settings that nobody touched.

use super::defaults::{LOOKUP, MINUTE, begin_stray, home_of, job, morning, send, values};
use super::keys::place;
use super::*;
use crate::support::TIMEOUT;
use rdkafka::producer::Producer;
use serde_json::{Value, json};

const TABLE: &str = "kind = 'table'";
/// Items, each with the row of the maker that it names.
const MADE: &str = "op = 'join'\nleft = 'items'\nright = 'makers'\non = '/maker'\nbuiltin = 'pair'";

fn rights(job: &Job, count: usize) -> Vec<Value> {
    values(job, count).iter().map(|pair| pair["right"].clone()).collect()
}

#[test]
fn a_stream_that_is_looked_up_in_its_own_aggregate_meets_the_count_so_far() {
    for (key, group_by) in [("", ""), ("key = '/0'", ""), ("", "group_by = '/0'")] {
        let counts = format!(
            "[step.prices]\nop = 'aggregate'\ninput = 'orders'\nbuiltin = 'count'\n{group_by}"
        );
        let (job, start) = (job(&[("orders", key)], &format!("{LOOKUP}\n{counts}")), morning());
        let order = |n: i64| (format!("u{}", n % 7), json!([format!("u{}", n % 7), n]), start + n);
        send(&job, "orders", (0..700).map(order));
        let _host = job.start();
        for pair in values(&job, 700) {
            assert_eq!(
                pair["right"],
                pair["left"][1].as_i64().unwrap() / 7 + 1,
                "{key} {group_by}"
            );
        }
    }
}

#[test]
fn held_records_keep_waiting_for_their_counts_when_a_second_producer_comes() {
    let counts = "[step.prices]\nop = 'aggregate'\ninput = 'orders'\nbuiltin = 'count'";
    let (job, start) = (job(&[("orders", "")], &format!("{LOOKUP}\n{counts}")), morning());
    let mut host = job.start();
    let producer = begin_stray(&job.topic("orders"), "k", start + 1);
    send(&job, "orders", (2..=20).map(|n| ("k".into(), json!(n), start + n)));
    host.await_status("held rows", |status| {
        status["tasks"].as_array().unwrap().iter().any(|task| task["held"].as_u64() > Some(0))
    });
    producer.commit_transaction(TIMEOUT).unwrap();
    for pair in values(&job, 20) {
        assert_eq!(pair["right"], pair["left"]);
    }
}

#[test]
fn a_backlog_meets_the_totals_of_its_time_though_they_come_from_all_partitions() {
    let counts = |name, input| {
        format!(
            "[step.{name}]\nop = 'aggregate'\ninput = '{input}'\nbuiltin = 'count'\ngroup_by = ''\n"
        )
    };
    let steps = format!("{LOOKUP}\n{}", counts("prices", "clicks"));
    let (job, start) = (job(&[("orders", ""), ("clicks", "")], &steps), morning());
    send(&job, "clicks", (0..3000).map(|n| (format!("c{n}"), json!("a"), start + n)));
    send(&job, "orders", (0..300).map(|n| ("a".into(), json!(n * 10), start + n * 10)));
    let _host = job.start();
    for pair in values(&job, 300) {
        assert_eq!(pair["right"], pair["left"].as_i64().unwrap() + 1);
    }
}

#[test]
fn two_streams_meet_each_others_counts() {
    let count = |name, input| {
        format!("[step.{name}]\nop = 'aggregate'\ninput = '{input}'\nbuiltin = 'count'\n")
    };
    let other = LOOKUP.replace("orders", "clicks").replace("prices", "sold");
    let steps = format!(
        "op = 'transform'\nbuiltin = 'pass'\ninput = ['a', 'b']\n[step.a]\n{LOOKUP}\n[step.b]\n{other}\n{}{}",
        count("prices", "clicks"),
        count("sold", "orders")
    );
    let (job, start) = (job(&[("orders", ""), ("clicks", "")], &steps), morning());
    for (name, first) in [("orders", 0), ("clicks", 1)] {
        send(&job, name, (first..40).step_by(2).map(|n| ("k".into(), json!(n), start + n)));
    }
    let _host = job.start();
    for pair in values(&job, 40) {
        assert_eq!(pair["right"].as_i64().unwrap_or(0), (pair["left"].as_i64().unwrap() + 1) / 2);
    }
}

#[test]
fn a_backlog_meets_the_sums_that_a_table_had_at_its_time() {
    let sums = "[step.prices]\nop = 'aggregate'\ninput = 'rows'\nbuiltin = 'sum'\nconfig.field = '/1'\ngroup_by = '/0'";
    let job = job(&[("orders", ""), ("rows", "kind = 'table'")], &format!("{LOOKUP}\n{sums}"));
    let start = morning();
    // Each of ten rows grows by one in turn. The last update is stamped too early, and stands.
    let row = |n: i64, amount: i64, at| (format!("r{}", n % 10), json!(["a", amount]), start + at);
    send(&job, "rows", (0..2000).map(|n| row(n, n / 10 + 1, n)).chain([row(9, 1200, 1500)]));
    send(&job, "orders", (0..=200).map(|n| ("a".into(), json!(n * 10), start + n * 10)));
    let _host = job.start();
    for pair in values(&job, 201) {
        let at = pair["left"].as_i64().unwrap();
        assert_eq!(pair["right"], if at < 2000 { at + 1 } else { 3000 });
    }
}

#[test]
fn a_backlog_meets_the_rows_that_a_join_of_tables_had_at_its_time() {
    let joined = "[step.prices]\nop = 'join'\nleft = 'a'\nright = 'b'\nbuiltin = 'pair'";
    let sources =
        [("orders", ""), ("a", "kind = 'table'\nrepartition = true"), ("b", "kind = 'table'")];
    let (job, start) = (job(&sources, &format!("{LOOKUP}\n{joined}")), morning());
    for (name, delay) in [("a", 0), ("b", 1), ("orders", 2)] {
        send(
            &job,
            name,
            (0..500).map(|n| (format!("k{}", n % 5), json!(n), start + n * 3 + delay)),
        );
    }
    let _host = job.start();
    for pair in values(&job, 500) {
        assert_eq!(pair["right"], json!({"left": pair["left"], "right": pair["left"]}));
    }
}

#[test]
fn a_backlog_meets_the_rows_that_a_foreign_key_join_had_at_its_time() {
    let rekeyed = "[step.prices]\nop = 'transform'\nkind = 'table'\ninput = 'made'\nbuiltin = 'rekey'\nconfig.field = '/left/id'";
    for steps in [format!("[step.prices]\n{MADE}"), format!("[step.made]\n{MADE}\n{rekeyed}")] {
        let sources = [("orders", ""), ("items", TABLE), ("makers", TABLE)];
        let (job, start) = (job(&sources, &format!("{LOOKUP}\n{steps}")), morning());
        // Both are in key order. An item changes its maker every 100 ms, and a maker its row every 30.
        let item = |id: i64, turn: i64| {
            let row = json!({"id": format!("i{id}"), "maker": format!("m{}", (id + turn) % 4)});
            (format!("i{id}"), row, start + turn * 100)
        };
        send(&job, "items", (0..6).flat_map(|id| (0..6).map(move |turn| item(id, turn))));
        let maker = |id: i64, turn: i64| (format!("m{id}"), json!([id, turn]), start + turn * 30);
        send(&job, "makers", (0..4).flat_map(|id| (0..20).map(move |turn| maker(id, turn))));
        send(&job, "orders", (0..600).map(|at| (format!("i{}", at % 6), json!(at), start + at)));
        let _host = job.start();
        for pair in values(&job, 600) {
            let at = pair["left"].as_i64().unwrap();
            assert_eq!(
                pair["right"]["right"],
                json!([(at % 6 + at / 100) % 4, at / 30]),
                "{steps}"
            );
        }
    }
}

#[test]
fn old_rows_wait_for_the_next_table_to_be_loaded_and_outlast_an_edit() {
    let sources = [("orders", ""), ("items", TABLE), ("makers", TABLE)];
    let (job, start) = (job(&sources, &format!("{LOOKUP}\n[step.prices]\n{MADE}")), morning());
    let mut host = job.start();
    send(&job, "makers", [0, 10].map(|at| ("m".into(), json!(at), start + at)));
    host.await_caught_up();
    send(&job, "items", [("i".into(), json!({"maker": "m"}), start)]);
    host.await_caught_up();
    send(&job, "orders", [5, 15].map(|at| ("i".into(), json!(at), start + at)));
    assert_eq!(rights(&job, 2).iter().map(|row| &row["right"]).collect::<Vec<_>>(), [0, 10]);

    // The last row of an item stands, though its time is earlier than that of the one before.
    send(&job, "makers", [("n".into(), json!("other"), start + 20)]);
    send(
        &job,
        "items",
        [("m", 40), ("n", 30)].map(|(maker, at)| ("i".into(), json!({"maker": maker}), start + at)),
    );
    host.await_caught_up();
    host.stop();
    let tables = "[source.items]\ntopic = 'NAME-items'\nkind = 'table'\n[source.makers]\ntopic = 'NAME-makers'\nkind = 'table'";
    job.edit(&format!("{tables}\n[step.prices]\n{MADE}\n[sink.NAME-made]\ninput = 'prices'"));
    broker().create(&job.topic("made"), 1, &[]);
    let _host = job.start();
    let has_last = || {
        broker().consume(&job.topic("made")).pop().filter(|it| it.value_text().contains("other"))
    };
    crate::support::eventually(|| "the rows that were held".into(), has_last);
}

#[test]
fn a_record_that_comes_after_later_ones_revises_the_totals_since_its_time() {
    let counts = "[step.prices]\nop = 'aggregate'\ninput = 'orders'\nbuiltin = 'count'\n[sink.NAME-counts]\ninput = 'prices'";
    let (job, start) = (job(&[("orders", "")], &format!("{LOOKUP}\n{counts}")), morning());
    broker().create(&job.topic("counts"), 1, &[]);
    let mut host = job.start();
    let times = [10, 30, 5, 20, 25, 7, 20, 3, 30];
    for (sent, at) in times.into_iter().enumerate() {
        send(&job, "orders", [("k".into(), json!(at), start + at)]);
        let so_far = times[..=sent].iter().filter(|&&other| other <= at).count();
        assert_eq!(rights(&job, sent + 1)[sent], so_far, "at {at}");
    }
    assert_counts(
        &broker().await_messages(&job.topic("counts"), times.len()),
        1,
        times.len() as u64,
    );
    // It is further back than versions are kept.
    send(&job, "orders", [("k".into(), json!(0), start + 120 * MINUTE)]);
    values(&job, times.len() + 1);
    send(&job, "orders", [("k".into(), json!(1), start + 1)]);
    host.await_log("step `prices` had updates that were written after it had taken later ones");
}

#[test]
fn a_row_that_comes_after_later_ones_of_its_group_revises_the_sums_since_its_time() {
    let sums = "[step.prices]\nop = 'aggregate'\ninput = 'rows'\nbuiltin = 'sum'\ngroup_by = []";
    let sums = format!(
        "{sums}\n[step.named]\nop = 'transform'\nkind = 'table'\ninput = 'prices'\nbuiltin = 'pass'"
    );
    let lookup = LOOKUP.replace("prices", "named");
    let (job, start) =
        (job(&[("orders", ""), ("rows", TABLE)], &format!("{lookup}\n{sums}")), morning());
    let _host = job.start();
    let row = |key: &'static str, value, at: i64| (home_of(key), key, value, start + at);
    place(
        &job.topic("rows"),
        &[row("a", Some("1"), 10), row("b", Some("20"), 12), row("c", Some("300"), 40)],
    );
    send(&job, "orders", [("[]".into(), json!(0), start + 45)]);
    values(&job, 1);
    place(
        &job.topic("rows"),
        &[row("a", Some("2"), 20), row("b", None, 30), row("d", Some("4000"), 5)],
    );
    send(&job, "orders", [4, 5, 11, 15, 25, 35, 45].map(|at| ("[]".into(), json!(0), start + at)));
    assert_eq!(json!(rights(&job, 8)), json!([321, null, 4000, 4001, 4021, 4022, 4002, 4302]));
}

#[test]
fn a_delete_holds_from_its_time_though_an_older_row_is_written_after_it() {
    let sources = [("orders", "timestamp = ''"), ("prices", "kind = 'table'\nkey = '/id'")];
    let (job, start) = (job(&sources, LOOKUP), morning());
    let row = |id: &str| Some(format!(r#"{{"id":"{id}"}}"#));
    let record = |key: &'static str, value, at: i64| (home_of(key), key, value, start + at);
    place(&job.topic("prices"), &[record("a", None, 20), record("a", row("a"), 10)]);
    place(
        &job.topic("prices"),
        &[record("of-b", row("b"), 10), record("of-b", None, 5), record("of-b", None, 20)],
    );
    send(
        &job,
        "orders",
        [("a", 15), ("b", 15), ("a", 25), ("b", 25)]
            .map(|(key, at)| (key.into(), json!(start + at), start)),
    );
    let _host = job.start();
    for pair in values(&job, 4) {
        assert_eq!(pair["right"].is_null(), pair["left"] == start + 25, "{pair}");
    }
}

#[test]
fn a_record_from_before_a_forgotten_delete_is_late() {
    let (job, start) = (job(&[("orders", ""), ("prices", TABLE)], LOOKUP), morning());
    let record = |value, at: i64| (home_of("k"), "k", value, start + at);
    place(&job.topic("prices"), &[record(Some("1"), 0), record(None, 10)]);
    send(&job, "orders", [120 * MINUTE, 5, 20].map(|at| ("k".into(), json!(at), start + at)));
    let _host = job.start();
    let letters = broker().await_messages(&job.topic("dead-letters"), 1);
    assert_eq!(letters[0].value_text(), "5");
    assert_eq!(rights(&job, 2), [Value::Null, Value::Null]);
}

#[test]
fn a_join_of_a_dump_and_a_changing_table_is_refused_for_a_lookup() {
    let sources = [("orders", ""), ("items", TABLE), ("makers", "kind = 'table'\npreload = true")];
    let job = job(&sources, &format!("{LOOKUP}\n[step.prices]\n{MADE}"));
    job.fail_to_start()
        .says(&["`makers` has `preload` but `items` has not", "in each of them in turn"]);
}

#[test]
fn a_lookup_that_an_overtaken_update_would_have_changed_is_late_and_never_wrong() {
    let step = |name: &str, rest: &str| format!("[step.{name}]\n{rest}\n");
    let sums = |name| step(name, "op = 'aggregate'\ninput = 'rows'\nbuiltin = 'sum'");
    let joined = |left| {
        step(
            "prices",
            &format!(
                "op = 'join'\ntype = 'left'\nleft = '{left}'\nright = 'more'\nbuiltin = 'pair'"
            ),
        )
    };
    let regrouped =
        step("prices", "op = 'aggregate'\ninput = 'sums'\nbuiltin = 'sum'\ngroup_by = []");
    for (steps, rows, overtaken, key) in [
        (sums("prices"), "", "rows", "k"),
        (joined("rows"), TABLE, "more", "k"),
        (sums("sums") + &joined("sums"), "", "rows", "k"),
        (sums("sums") + &regrouped, "", "rows", "[]"),
    ] {
        let sources = [("orders", ""), ("rows", rows), ("more", TABLE)];
        let sources = &sources[..if steps.contains("more") { 3 } else { 2 }];
        let (job, start) = (job(sources, &format!("{LOOKUP}\n{steps}")), morning());
        let order = |minutes: i64| (key.into(), json!(minutes), start + minutes * MINUTE);
        send(&job, "rows", [0, 120, 240].map(|at| ("k".into(), json!(1), start + at * MINUTE)));
        send(&job, "orders", [order(1)]);
        let _host = job.start();
        values(&job, 1);
        send(&job, overtaken, [("k".into(), json!(100), start + 30 * MINUTE)]);
        send(&job, "orders", [20, 60, 200, 250].map(order));
        let found: Vec<_> = values(&job, 3)
            .iter()
            .map(|it| (it["left"].clone(), it["right"].to_string()))
            .collect();
        assert_eq!(found.iter().map(|(at, _)| at).collect::<Vec<_>>(), [1, 20, 250], "{steps}");
        assert!(!found[1].1.contains("10") && found[2].1.contains("10"), "{found:?}");
        let letters = broker().await_messages(&job.topic("dead-letters"), 2);
        assert_eq!(letters.iter().map(Message::value_text).collect::<Vec<_>>(), ["60", "200"]);
    }
}

#[test]
fn a_join_of_tables_that_is_overtaken_by_a_moment_makes_only_that_moments_lookups_late() {
    let joined = "[step.prices]\nop = 'join'\ntype = 'left'\nleft = 'rows'\nright = 'more'\nbuiltin = 'pair'";
    let sources = [("orders", ""), ("rows", TABLE), ("more", TABLE)];
    let (job, start) = (job(&sources, &format!("{LOOKUP}\n{joined}")), morning());
    let at = |millis: i64| ("k".into(), json!(millis), start + millis);
    send(&job, "rows", [0, 20].map(at));
    send(&job, "orders", [at(1)]);
    let _host = job.start();
    values(&job, 1);
    send(&job, "more", [at(10)]);
    send(&job, "orders", [9, 10, 20].map(at));
    let [before, after] = [json!({"left": 0, "right": null}), json!({"left": 20, "right": 10})];
    assert_eq!(rights(&job, 3), [before.clone(), before, after]);
    assert_eq!(broker().await_pairs(&job.topic("dead-letters"), 1), ["k=10"]);
}

#[test]
fn history_on_the_join_keeps_a_steps_table_for_a_stream_that_is_hours_out_of_order() {
    let counts = "[step.prices]\nop = 'aggregate'\ninput = 'rows'\nbuiltin = 'count'";
    for (history, found) in [("", json!([5, 4])), ("history = '4h'", json!([5, 2, 4]))] {
        let steps = format!("{LOOKUP}\n{history}\n{counts}");
        let (job, start) = (job(&[("orders", ""), ("rows", "")], &steps), morning());
        let at = |hour: i64| ("k".into(), json!(hour), start + hour * 60 * MINUTE);
        send(&job, "rows", (0..5).map(at));
        send(&job, "orders", [4, 1, 3].map(at));
        let _host = job.start();
        assert_eq!(json!(rights(&job, found.as_array().unwrap().len())), found);
        if history.is_empty() {
            let letter = broker().await_messages(&job.topic("dead-letters"), 1).remove(0);
            let said =
                letter.headers.iter().filter_map(|(_, it)| String::from_utf8(it.clone()?).ok());
            assert!(said.collect::<String>().contains(r#"history = "3h" on this join"#));
        }
    }
}

#[test]
fn the_first_stray_of_a_regrouped_table_counts_from_its_time_though_a_newer_row_came_before() {
    let counts =
        "[step.prices]\nop = 'aggregate'\ninput = 'rows'\nbuiltin = 'count'\ngroup_by = ''";
    let sources = [("orders", ""), ("rows", "kind = 'table'\nquiet = '5m'")];
    let (job, start) = (job(&sources, &format!("{LOOKUP}\n{counts}")), morning());
    let mut host = job.start();
    place(&job.topic("rows"), &[(home_of("k"), "k", Some("\"a\""), start + 30)]);
    host.await_caught_up();
    place(&job.topic("rows"), &[((home_of("k") + 1) % 3, "k", Some("\"a\""), start + 10)]);
    send(&job, "orders", [5, 20, 40].map(|at| ("a".into(), json!(at), start + at)));
    assert_eq!(json!(rights(&job, 3)), json!([null, 1, 1]));
}
