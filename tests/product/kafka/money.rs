use super::*;

#[test]
fn amounts_reach_json_and_avro_decimal_sinks_exactly() {
    let avro = "[sink.avro]\ntopic = 'NAME-avro'\ninput = 's'\nformat = 'avro'\n\
                schema = { file = 'total.avsc', framed = false }";
    let job =
        with_topics(&(pipeline("", "", "builtin = 'sum'\nconfig.field = '/amount'") + avro), 1);
    job.write("total.avsc", r#"{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}"#);
    broker().create(&job.topic("avro"), 1, &[]);
    broker().produce(&job.topic("in"), [("a", r#"{"amount":19.99}"#), ("a", r#"{"amount":4.99}"#)]);
    let host = job.start();
    assert_eq!(broker().await_messages(&job.topic("out"), 2)[1].value_text(), "24.98");
    // The length in zigzag, and then the cents.
    let expected = [&[4][..], &2498_i16.to_be_bytes()].concat();
    assert_eq!(broker().await_messages(&job.topic("avro"), 2)[1].value, Some(expected));
    host.stop();
}
