#![no_main]

use std::io::Cursor;
use wasmill_formats::files::{Hints, Next, Values};
use wasmill_formats::*;

fn read(value: &[u8]) {
    let field = |pointer: &str| TimeField {
        pointer: pointer.parse().unwrap(),
        unit: Some(TimeUnit::S),
        spelling: Spelling::default(),
    };
    for format in [Format::Json, Format::Text, Format::Bytes] {
        let _ = RecordLine::parse(value)
            .and_then(|line| line.into_record(Encoding { key: format, value: format }));
        let _ = format
            .decode(value)
            .map(|datum| [Format::Json, Format::Text].map(|to| to.encode(datum)));
    }
    if let Ok(json) = str::from_utf8(value) {
        let _ = (
            field("/at").find(json),
            parse_time(json),
            KeyPath::List(vec![field("/user").pointer])
                .extract(json.into(), Default::default())
                .is_ok(),
        );
    }
}

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    for name in ["a", "a.csv", "a.json"] {
        let hints = Hints {
            name: name.into(),
            columns: vec!["at".into()],
            time_column: Some("at".into()),
            ..Hints::default()
        };
        let (Ok(mut values), mut value) =
            (Values::open(Box::new(Cursor::new(file.to_vec())), &hints), Vec::new())
        else {
            continue;
        };
        while let Ok(next @ (Next::Value | Next::Malformed(_))) = values.read(&mut value) {
            let is_row = name == "a.csv" && matches!(next, Next::Value);
            assert!(!is_row || Format::Json.decode(&value).is_ok());
            read(&value);
        }
    }
});
