//! Debezium's events, as rows and deletes.

use crate::keys::json_keyed;
use crate::support::{Job, Outcome};
use serde_json::{Value, json};

fn copy(source: &str, lines: &[(Value, Value)]) -> Outcome {
    let job = Job::new(&format!(
        "[source.in]\nenvelope = 'debezium'\n{source}\n[sink.out]\ninput = 'in'"
    ));
    let lines: Vec<_> = lines.iter().map(|(key, value)| format!("in {key} {value}")).collect();
    job.run(&json_keyed(&lines.iter().map(String::as_str).collect::<Vec<_>>()), &[])
}

fn event(op: &str, row: Value, time: i64) -> Value {
    let (before, after) = if op == "d" { (row, Value::Null) } else { (Value::Null, row) };
    json!({"before": before, "after": after, "source": {"ts_ms": time}, "op": op, "ts_ms": time + 5})
}

fn wrapped(schema: Value, payload: Value) -> Value {
    json!({"schema": schema, "payload": payload})
}

#[test]
fn events_become_rows_and_deletes_at_the_databases_time() {
    let events = [
        (7, event("r", json!({"id": 7, "mail": "a"}), 1000)),
        (7, event("u", json!({"id": 7, "mail": "b"}), 2000)),
        // As Postgres sends it by default: with the primary key alone.
        (7, event("d", json!({"id": 7, "mail": null}), 3000)),
        (7, Value::Null),
        (8, event("c", json!({"id": 8, "mail": "c"}), 4000)),
        // Its delete has been compacted away.
        (8, Value::Null),
    ];
    let schema = || json!({"type": "struct", "fields": []});
    let plain = events.clone().map(|(id, value)| (json!({"id": id}), value));
    let with_schemas =
        plain.clone().map(|(key, value)| (wrapped(schema(), key), wrapped(schema(), value)));
    let [a, b, c] =
        [(7, "a"), (7, "b"), (8, "c")].map(|(id, mail)| json!({"id": id, "mail": mail}));
    for lines in [plain, with_schemas] {
        for format in ["text", "json"] {
            let outcome =
                copy(&format!("kind = 'table'\nkey_format = '{format}'"), &lines).succeeds();
            let rows = [(7, &a), (7, &b), (7, &Value::Null), (8, &c), (8, &Value::Null)];
            assert_eq!(outcome.pairs(), rows.map(|(id, row)| format!("{{\"id\":{id}}}={row}")));
            let times: Vec<_> = outcome.json().iter().map(|row| row["timestamp"].clone()).collect();
            assert_eq!(times[..4], [1000, 2000, 3000, 4000]);
        }
        let by_mail = copy("kind = 'table'\nkey = '/mail'", &lines).succeeds().pairs();
        assert_eq!(by_mail.join(" "), format!("a={a} a=null b={b} b=null c={c} c=null"));
    }
}

#[test]
fn a_timestamp_pointer_points_into_the_row() {
    let lines = [
        event("c", json!({"id": 1, "at": 500}), 1000),
        event("d", json!({"id": 1, "at": 600}), 2000),
        event("d", json!({"id": 2}), 3000),
    ];
    let rows = copy("key = '/id'\ntimestamp = '/at'", &lines.map(|it| (json!("k"), it))).succeeds();
    let found = |row: &Value| format!("{} {}", row["key"].as_str().unwrap(), row["timestamp"]);
    assert_eq!(rows.json().iter().map(found).collect::<Vec<_>>(), ["1 500", "1 2000", "2 3000"]);
}

#[test]
fn what_changes_no_row_is_a_bad_record() {
    let truncate = (json!("k"), json!({"op": "t"}));
    copy("kind = 'table'", &[truncate]).exits(1).says(&["it is a truncate"]);
    copy("format = 'text'", &[]).exits(2).says(&["change events are JSON or Avro"]);
}
