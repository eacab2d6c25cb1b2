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
fn a_record_comes_out_as_its_schema_has_it_or_is_refused() {
    let price = field(r#"{"type":"bytes","logicalType":"decimal","precision":4,"scale":2}"#);
    let message = "syntax = 'proto2'; message M { required int32 f = 1 [default = 7]; }";
    for (format, schema, value, printed, cause) in [
        ("avro", &*price, r#"{"f":1.5}"#, r#"k={"f":1.50}"#, "does not fit the type decimal"),
        ("protobuf", message, "{}", r#"k={"f":7}"#, "it is not a M"),
        (
            "json-schema",
            r#"{"properties":{"f":{"type":"number"}}}"#,
            r#"{"f":0.10}"#,
            r#"k={"f":0.10}"#,
            "at /f",
        ),
    ] {
        assert_eq!(through(format, schema, &[value]).succeeds().pairs(), [printed]);
        through(format, schema, &[r#"{"f":true}"#])
            .exits(1)
            .says(&["does not fit sink `out`", cause]);
    }
}

#[test]
fn a_broken_schema_is_a_mistake_in_the_pipeline() {
    through("protobuf", "syntax = 'proto3';\nmessage M { int32 a }", &[]).exits(2).says(&["s:2:"]);
    through("avro", "{", &[]).exits(2).says(&["not an Avro schema"]);
    through("json-schema", r#"{"$ref":"other.json"}"#, &["{}"])
        .exits(2)
        .says(&["other.json", "references"]);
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
fn a_sinks_key_may_have_no_map() {
    let job = Job::new(
        "[source.in]\n[sink.out]\ninput = 'in'\nkey_format = 'avro'\nkey_schema = { file = 's', id = 1 }",
    );
    job.write("s", field(r#"{"type":"map","values":"int"}"#));
    job.run("", &[]).exits(2).says(&["it has a map"]);
}
