//! From JSON to the bytes of a schema's file and back, with no registry.

#![allow(clippy::unwrap_used)]

use std::sync::Arc;
use wasmill_formats::Format::{self, Avro, JsonSchema, Protobuf};
use wasmill_formats::{Transcoder, Undecoded};
use wasmill_pipeline::SchemaSettings;
use wasmill_schemas::{Purpose, transcoder};

fn load_with(
    format: Format,
    schema: &str,
    change: fn(&mut SchemaSettings),
) -> Result<Arc<dyn Transcoder>, String> {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("s");
    std::fs::write(&file, schema).unwrap();
    let mut settings = SchemaSettings {
        contents: None,
        file: Some(file),
        message: None,
        subject: String::new(),
        id: Some(258),
        is_framed: true,
        is_of_keys: false,
        span: 0..0,
    };
    change(&mut settings);
    transcoder(format, &settings, Purpose::Writing, None).map_err(|error| error.to_string())
}

fn load(format: Format, schema: &str) -> Result<Arc<dyn Transcoder>, String> {
    load_with(format, schema, |_| {})
}

fn through(format: Format, schema: &str, json: &str) -> Result<String, String> {
    let transcoder = load(format, schema).unwrap();
    Ok(transcoder.decode(&transcoder.encode(json)?).unwrap())
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(outcome: Result<T, String>, cause: &str) {
    let reason = outcome.unwrap_err();
    assert!(reason.contains(cause), "`{cause}` is not in: {reason}");
}

fn field(kind: &str) -> String {
    format!(r#"{{"type":"record","name":"R","fields":[{{"name":"f","type":{kind}}}]}}"#)
}

/// The Avro and Protobuf bodies are the examples in their specifications.
#[test]
fn the_bytes_are_the_formats_own_after_confluents_header() {
    let avro = r#"{"type":"record","name":"test","fields":[{"name":"a","type":"long"},{"name":"b","type":"string"}]}"#;
    let protobuf = "syntax = 'proto3'; message M { int32 a = 1; }";
    for (format, schema, json, header, body) in [
        (Avro, avro, r#"{"a":27,"b":"foo"}"#, &[0, 0, 0, 1, 2][..], &b"\x36\x06foo"[..]),
        (Protobuf, protobuf, r#"{"a":150}"#, &[0, 0, 0, 1, 2, 0], b"\x08\x96\x01"),
        (JsonSchema, "{}", "[1]", &[0, 0, 0, 1, 2], b"[1]"),
    ] {
        let framed = load(format, schema).unwrap();
        let bare = load_with(format, schema, |it| it.is_framed = false).unwrap();
        for (transcoder, bytes) in [(&framed, [header, body].concat()), (&bare, body.into())] {
            assert_eq!(transcoder.encode(json).unwrap(), bytes, "{format}");
            assert_eq!(transcoder.decode(&bytes).unwrap(), json);
            let cut_short = transcoder.decode(&bytes[..bytes.len() - 1]);
            assert!(matches!(cut_short, Err(Undecoded::Bad(_))), "{format}: {cut_short:?}");
        }
        assert_refused(framed.decode(body).map_err(|it| format!("{it:?}")), "framed = false");
    }
}

#[test]
fn each_avro_type_comes_back_as_it_went() {
    let logical = |base: &str, name: &str| format!(r#"{{"type":"{base}","logicalType":"{name}"}}"#);
    let fixed =
        |size: u8, more: &str| format!(r#"{{"type":"fixed","name":"F","size":{size}{more}}}"#);
    for (kind, values) in [
        (
            r#"["null","boolean","int","long","double","string"]"#.into(),
            &["null", "true", "1", "9007199254740993", "1.0", "\"NaN\""][..],
        ),
        (r#""float""#.into(), &["0.1", "\"-Infinity\""]),
        (r#"["null","R"]"#.into(), &[r#"{"f":{"f":null}}"#]),
        (fixed(2, ""), &["\"AAE=\""]),
        (r#"["string","bytes"]"#.into(), &["\"AAE=\"", r#"{"bytes":"AAE="}"#]),
        (r#"["R",{"type":"record","name":"A","fields":[]},{"type":"record","name":"B","fields":[]}]"#.into(), &[r#"{"A":{}}"#, r#"{"B":{}}"#]),
        (
            fixed(4, r#","logicalType":"decimal","precision":9,"scale":3"#),
            &["-0.001", "999999.999", "0.000"],
        ),
        (fixed(12, r#","logicalType":"duration""#), &[r#"{"months":1,"days":2,"millis":3}"#]),
        (logical("bytes", "big-decimal"), &["-12.3400"]),
        (logical("string", "uuid"), &["\"550e8400-e29b-41d4-a716-446655440000\""]),
        (logical("int", "time-millis"), &["\"23:59:59.999\""]),
        (logical("long", "local-timestamp-micros"), &["\"1969-12-31T23:59:59.000001\""]),
        (logical("long", "timestamp-millis"), &["\"2024-03-01T09:30:00Z\"", "9223372036854775807"]),
    ] {
        for json in values.iter().map(|value| format!("{{\"f\":{value}}}")) {
            assert_eq!(through(Avro, &field(&kind), &json), Ok(json));
        }
    }
}

#[test]
fn what_a_schema_would_change_or_lose_is_refused() {
    let decimal = r#"{"type":"bytes","logicalType":"decimal","precision":4,"scale":2}"#;
    let local = r#"{"type":"long","logicalType":"local-timestamp-millis"}"#;
    let time = r#"{"type":"int","logicalType":"time-millis"}"#;
    let deep = format!("{}null{}", r#"{"f":"#.repeat(100), "}".repeat(100));
    for (kind, value, cause) in [
        (decimal, r#"{"f":1.005}"#, "at /f, 1.005 does not fit the type decimal(4, 2)"),
        (decimal, r#"{"f":100}"#, "does not fit the type decimal"),
        (decimal, r#"{"f":1e999999999}"#, "does not fit the type decimal"),
        (r#""int""#, r#"{"f":2147483648}"#, "does not fit the type int"),
        (local, r#"{"f":"2024-01-01T10:00:00+02:00"}"#, "does not fit the type"),
        (time, r#"{"f":"2024-01-01T10:00:00"}"#, "does not fit the type"),
        (r#""int""#, "{}", "at /f, the field is missing"),
        (r#"["null","R"]"#, r#"{"f":{"g":1}}"#, "at /f/g, the type R has no such field"),
        (r#"["null","R"]"#, &deep, "at /f/f/f"),
    ] {
        assert_refused(through(Avro, &field(kind), value), cause);
    }
    let unknown = through(Protobuf, "syntax = 'proto3'; message M { int32 a = 1; }", r#"{"b":1}"#);
    assert_refused(unknown.clone(), "it is not a M");
    assert_refused(unknown, "'b'");
}

#[test]
fn avro_schemas_that_confluents_clients_take_are_taken() {
    let schema = r#"// A comment.
        {"type":"error","doc":null,"name":"R","namespace":"my-db.public.orders", /* and another */ "fields":[
        {"name":"name","type":"string","default":null},{"name":"count","type":["null","int"],"default":"null"},
        {"name":"flag","doc":null,"type":"bytes","default":"\u00ff"},{"name":"until","type":{"type":"int","logicalType":"date"}},
        {"name":"at","type":{"type":"long","logicalType":"timestamp-millis"},"default":253402300799999}]}"#;
    assert_eq!(
        through(Avro, schema, r#"{"name":"a","until":"9999-12-31"}"#).unwrap(),
        r#"{"name":"a","count":null,"flag":"/w==","until":"9999-12-31","at":"9999-12-31T23:59:59.999Z"}"#
    );
    let nameless = through(Avro, schema, r#"{"until":"9999-12-31"}"#);
    assert_refused(nameless.clone(), "/name");
    assert_refused(nameless, "its default is no string");
}

#[test]
fn protobuf_has_the_registrys_files_required_fields_and_any_type() {
    let types = "calendar_period color date datetime dayofweek decimal expr fraction interval latlng localized_text \
        money month phone_number postal_address quaternion timeofday";
    let imports: String =
        types.split(' ').map(|name| format!("import 'google/type/{name}.proto';")).collect();
    let schema = format!(
        "syntax = 'proto2'; {imports} import 'confluent/type/variant.proto'; import 'google/protobuf/any.proto';
         message M {{ required int32 id = 1; required int32 size = 2 [default = 7];
         optional google.type.Month month = 3; optional google.protobuf.Any more = 4; }}"
    );
    let more = r#""more":{"@type":"type.googleapis.com/wasmill.Opaque","type_url":"a/shop.Unknown","value":"CAE="}"#;
    assert_eq!(
        through(Protobuf, &schema, &format!(r#"{{"id":0,"month":"MAY",{more}}}"#)).unwrap(),
        format!(r#"{{"id":0,"size":7,"month":"MAY",{more}}}"#)
    );
    assert_refused(through(Protobuf, &schema, "{}"), "lacks the required field M.id");
}

#[test]
fn protobuf_takes_connects_options_and_the_largest_float() {
    let schema = r#"syntax = "proto3"; message M { repeated float f = 2;
        int32 n = 1 [(confluent.field_meta) = {params: [{key: "connect.type", value: "int16"}], rules: [{name: "a"}]}]; }"#;
    let json = through(Protobuf, schema, r#"{"n":1,"f":[3.4028235e38,-3.4028235e+38]}"#).unwrap();
    let floats = serde_json::from_str::<serde_json::Value>(&json).unwrap()["f"].take();
    assert_eq!([0, 1].map(|it| floats[it].as_f64().unwrap() as f32), [f32::MAX, f32::MIN]);
}

#[test]
fn json_schema_keeps_every_digit_and_names_what_does_not_fit() {
    let schema = r#"{"properties":{"price":{"oneOf":[{"type":"null"},{"type":"number","multipleOf":0.01}]}},"required":["price"]}"#;
    for json in [r#"{"price":19.99}"#, r#"{"price":0.10,"id":12345678901234567890123}"#] {
        assert_eq!(through(JsonSchema, schema, json).unwrap(), json);
    }
    assert_refused(through(JsonSchema, schema, r#"{"price":19.999}"#), "at /price");
    assert_refused(through(JsonSchema, schema, "{}"), "price");
}

#[test]
fn a_map_may_be_in_a_value_and_not_in_a_key() {
    let nested =
        "syntax = 'proto3'; message K { M m = 1; } message M { map<string, int32> f = 1; }";
    for (format, schema) in
        [(Avro, &*field(r#"{"type":"map","values":"int"}"#)), (Protobuf, nested)]
    {
        assert!(load(format, schema).is_ok());
        assert_refused(load_with(format, schema, |it| it.is_of_keys = true), "it has a map");
    }
}
