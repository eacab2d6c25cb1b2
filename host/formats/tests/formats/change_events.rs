use crate::assert_refused;
use serde_json::{Value, json};
use wasmill_formats::debezium::{ChangeEvent, key_in};

fn wrapped(schema: Value, payload: Value) -> String {
    json!({"schema": schema, "payload": payload}).to_string()
}

#[test]
fn an_event_gives_its_row_and_the_databases_time_with_or_without_a_wrapper() {
    // A snapshot may have no time of the database's, and then has the connector's.
    for (op, source_time, row, time) in [
        ("r", 0, r#"{"n":2}"#, 15),
        ("c", 10, r#"{"n":2}"#, 10),
        ("u", 10, r#"{"n":2}"#, 10),
        ("d", 10, r#"{"n":1}"#, 10),
    ] {
        let event = json!({"before": {"n": 1}, "after": {"n": 2}, "op": op,
                           "source": {"ts_ms": source_time}, "ts_ms": 15});
        for json in [event.to_string(), wrapped(json!({}), event)] {
            let read = ChangeEvent::read(&json).unwrap().unwrap();
            assert_eq!((read.row.as_deref(), read.time), (Some(row), Some(time)), "{json}");
            assert_eq!((read.is_delete, read.is_snapshot), (op == "d", op == "r"), "{json}");
        }
    }
    for tombstone in ["null", &wrapped(Value::Null, Value::Null)] {
        assert!(ChangeEvent::read(tombstone).unwrap().is_none());
    }
}

#[test]
fn connects_decimals_become_exact_numbers() {
    let decimal = |field: &str, scale: &str| {
        json!({"type": "bytes", "name": "org.apache.kafka.connect.data.Decimal",
               "parameters": {"scale": scale}, "field": field})
    };
    let fields = json!([
        decimal("price", "2"),
        decimal("none", "2"),
        {"type": "array", "items": decimal("", "3"), "field": "list"},
        {"type": "bytes", "field": "blob"},
    ]);
    let schema = json!({"type": "struct", "fields": [{"type": "struct", "fields": fields, "field": "after"}]});
    let row = json!({"price": "B88=", "none": null, "list": ["/w=="], "blob": "B88=",
                     "free": {"scale": 1, "value": "AQAAAAAAAAAB"}});
    let event = wrapped(schema, json!({"op": "c", "after": row}));
    assert_eq!(
        ChangeEvent::read(&event).unwrap().unwrap().row.unwrap(),
        r#"{"price":19.99,"none":null,"list":[-0.001],"blob":"B88=","free":1844674407370955161.7}"#
    );
    let key =
        wrapped(json!({"type": "struct", "fields": [decimal("id", "0")]}), json!({"id": "Bw=="}));
    assert_eq!(key_in(&key).unwrap().unwrap(), r#"{"id":7}"#);
}

#[test]
fn what_changes_no_row_is_refused() {
    for (value, phrase) in [
        (json!({"op": "t"}), "it is a truncate"),
        (json!({"op": "m"}), "its `op` is \"m\""),
        (json!({"op": "u", "after": null}), "its `after` is not a row"),
        (json!({"id": 7}), "remove the source's `envelope`"),
        (json!([1]), "it is no object"),
    ] {
        assert_refused(ChangeEvent::read(&value.to_string()).map(drop), phrase);
    }
}
