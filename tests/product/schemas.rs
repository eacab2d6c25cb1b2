//! On files, records are JSON, and are held to the schemas that topics would have.

use crate::records;
use crate::support::{Job, Outcome};

fn through(format: &str, schema: &str, values: &[&str]) -> Outcome {
    let job = Job::new(&format!(
        "[source.in]\n[sink.out]\ninput = 'in'\nformat = '{format}'\nschema = {{ file = 's', id = 1 }}"
    ));
    job.write("s", schema);
    let lines: Vec<_> = values.iter().map(|value| format!("k {value}")).collect();
    job.run(&records(&lines.iter().map(String::as_str).collect::<Vec<_>>()), &[])
}

fn field(kind: &str) -> String {
    format!(r#"{{"type":"record","name":"R","fields":[{{"name":"f","type":{kind}}}]}}"#)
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
        let values: Vec<_> = values.iter().map(|value| format!("{{\"f\":{value}}}")).collect();
        let printed =
            through("avro", &field(&kind), &values.iter().map(String::as_str).collect::<Vec<_>>())
                .succeeds()
                .pairs();
        assert_eq!(printed, values.iter().map(|value| format!("k={value}")).collect::<Vec<_>>());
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
        through("avro", &field(kind), &[value]).exits(1).says(&["does not fit sink `out`", cause]);
    }
    through("protobuf", "syntax = 'proto3'; message M { int32 a = 1; }", &[r#"{"b":1}"#])
        .exits(1)
        .says(&["it is not a M", "'b'"]);
    through("protobuf", "syntax = 'proto3';\nmessage M { int32 a }", &[]).exits(2).says(&["s:2:"]);
    through("avro", "{", &[]).exits(2).says(&["not an Avro schema"]);
}

#[test]
fn java_numbers_are_checked_and_a_schema_must_come_from_somewhere() {
    let job = Job::new(
        "[source.in]\nkey_format = 'long'\n[sink.out]\ninput = 'in'\nformat = 'int'\nkey_format = 'long'",
    );
    assert_eq!(job.run(r#"{"key":5,"value":3.0}"#, &[]).succeeds().pairs(), ["5=3"]);
    job.run(r#"{"key":5,"value":3.5}"#, &[]).exits(1).says(&["3.5 is not a Java int"]);
    job.edit("[source.in]\nformat = 'avro'");
    job.call("check", &[]).exits(2).says(&["add a [registry]"]);
}

#[test]
fn avro_schemas_that_confluents_clients_take_are_taken() {
    let schema = r#"// A comment.
        {"type":"error","doc":null,"name":"R","namespace":"my-db.public.orders", /* and another */ "fields":[
        {"name":"name","type":"string","default":null},{"name":"count","type":["null","int"],"default":"null"},
        {"name":"flag","doc":null,"type":"bytes","default":"\u00ff"},{"name":"until","type":{"type":"int","logicalType":"date"}},
        {"name":"at","type":{"type":"long","logicalType":"timestamp-millis"},"default":253402300799999}]}"#;
    assert_eq!(
        through("avro", schema, &[r#"{"name":"a","until":"9999-12-31"}"#]).succeeds().pairs(),
        [
            r#"k={"name":"a","count":null,"flag":"/w==","until":"9999-12-31","at":"9999-12-31T23:59:59.999Z"}"#
        ]
    );
    through("avro", schema, &[r#"{"until":"9999-12-31"}"#])
        .exits(1)
        .says(&["/name", "its default is no string"]);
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
        through("protobuf", &schema, &[&format!(r#"{{"id":0,"month":"MAY",{more}}}"#)])
            .succeeds()
            .pairs(),
        [format!(r#"k={{"id":0,"size":7,"month":"MAY",{more}}}"#)]
    );
    through("protobuf", &schema, &["{}"]).exits(1).says(&["lacks the required field M.id"]);
}

#[test]
fn json_schema_keeps_every_digit_and_names_what_does_not_fit() {
    let schema = r#"{"properties":{"price":{"oneOf":[{"type":"null"},{"type":"number","multipleOf":0.01}]}},"required":["price"]}"#;
    let values = [r#"{"price":19.99}"#, r#"{"price":0.10,"id":12345678901234567890123}"#];
    assert_eq!(
        through("json-schema", schema, &values).succeeds().pairs(),
        values.map(|it| format!("k={it}"))
    );
    through("json-schema", schema, &[r#"{"price":19.999}"#]).exits(1).says(&["at /price"]);
    through("json-schema", schema, &["{}"]).exits(1).says(&["price"]);
    through("json-schema", r#"{"$ref":"other.json"}"#, &["{}"])
        .exits(2)
        .says(&["other.json", "references"]);
}

#[test]
fn protobuf_takes_connects_options_and_the_largest_float() {
    let schema = r#"syntax = "proto3"; message M { repeated float f = 2;
        int32 n = 1 [(confluent.field_meta) = {params: [{key: "connect.type", value: "int16"}], rules: [{name: "a"}]}]; }"#;
    let printed = through("protobuf", schema, &[r#"{"n":1,"f":[3.4028235e38,-3.4028235e+38]}"#]);
    let floats = printed.succeeds().json()[0]["value"]["f"].take();
    assert_eq!([0, 1].map(|it| floats[it].as_f64().unwrap() as f32), [f32::MAX, f32::MIN]);
}

#[test]
fn a_sinks_key_may_have_no_map() {
    for (format, schema) in [
        ("avro", field(r#"{"type":"map","values":"int"}"#)),
        (
            "protobuf",
            "syntax = 'proto3'; message K { M m = 1; } message M { map<string, int32> f = 1; }"
                .into(),
        ),
    ] {
        let job = Job::new(&format!(
            "[source.in]\n[sink.out]\ninput = 'in'\nkey_format = '{format}'\nkey_schema = {{ file = 's', id = 1 }}"
        ));
        job.write("s", schema);
        job.run("", &[]).exits(2).says(&["it has a map"]);
    }
}
