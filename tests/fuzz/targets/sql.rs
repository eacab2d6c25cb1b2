#![no_main]

use wasmill_formats::Datum;
use wasmill_sql::{Aggregation, Input, Mistake, Projection, Query, Record, Scope};

const VALUE: &str =
    r#"{"a":7,"b":-0.25,"c":"é 12","d":[1,{"a":null}],"e":"2024-03-31T00:30:00Z","f":1e300}"#;

fn check(mistake: Mistake) {
    assert!(mistake.text.get(mistake.place).is_some());
}

// A `select`, and on further lines a `where` and a record's value.
libfuzzer_sys::fuzz_target!(|text: &str| {
    let mut lines = text.splitn(3, '\n');
    let [select, condition] =
        [(); 2].map(|()| lines.next().filter(|it| !it.is_empty()).map(Into::into));
    let query = Query { select, condition };
    let value = Some(Datum::json(lines.next().unwrap_or(VALUE)));
    let record =
        Record { key: value, value, time: Some(1), window: Some([0, 9]), ..Record::default() };
    let mut buffer = Vec::new();
    for is_join in [false, true] {
        let input = Input { is_join, has_windows: true, is_stored: is_join };
        let Ok(projection) = Projection::compile(&query, input).map_err(check) else { continue };
        let records = [record, Record::default()];
        let scope = Scope::new(&records, None);
        drop(projection.keeps(&scope));
        if let Ok(Some(json)) = projection.value(&scope, &mut buffer) {
            serde_json::from_slice::<&serde_json::value::RawValue>(json).unwrap();
        }
    }
    let Ok(logic) = Aggregation::compile(&query, Input::default(), true).map_err(check) else {
        return;
    };
    let mut accumulator = logic.empty();
    drop((logic.admits(record), logic.ranks(&record)));
    if logic.fold(&mut accumulator, &record).is_ok() {
        buffer.clear();
        logic.write(&accumulator, 0, &mut buffer).unwrap();
        drop(logic.merge(&mut accumulator, &logic.read(&buffer, &Default::default()).unwrap()));
        drop(logic.result(&accumulator, (value, record.window), &mut buffer));
        drop(logic.subtract(&mut accumulator, &record));
    }
});
