//! Input files as people save them.

use crate::assert_refused;
use serde_json::Value;
use std::io::{Cursor, Write};
use wasmill_formats::files::{Hints, Next, Values};

const CLEAN: &str = "{\"user\":\"007\",\"amount\":1200.5,\"at\":\"2024-03-01T09:30:00Z\",\"note\":\"é; \\\"x\\\", y\"}\n\
    {\"user\":7,\"amount\":-3,\"at\":\"2024-03-13T19:31:00Z\",\"note\":null}\n";
const CSV: &str = "user,amount,at,note\n007,1200.5,2024-03-01T09:30:00Z,\"é; \"\"x\"\", y\"\n7,-3,2024-03-13T19:31:00Z,\n";

/// The values, for a source with its key in `user` and its time in `at`. Or the first fault, with its line.
fn read(name: &str, content: impl Into<Vec<u8>>) -> Result<Vec<String>, String> {
    let (columns, time_column) = (vec!["user".into(), "at".into()], Some("at".into()));
    let hints = Hints { name: name.into(), columns, time_column, ..Hints::default() };
    let mut file = Values::open(Box::new(Cursor::new(content.into())), &hints)
        .map_err(|error| error.to_string())?;
    let (mut values, mut value) = (Vec::new(), Vec::new());
    loop {
        match file.read(&mut value).unwrap_or_else(|error| Next::Malformed(error.to_string())) {
            Next::Value => values.push(String::from_utf8(value.clone()).unwrap()),
            Next::Malformed(reason) => return Err(format!("{name}:{}: {reason}", file.line())),
            Next::End => return Ok(values),
        }
    }
}

fn gzip(content: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(content).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn every_usual_form_gives_the_clean_files_values() {
    let semicolons = CSV.replace(',', ";").replace("\"\"; y", "\"\", y");
    let items = CLEAN.trim().replace('\n', ",");
    let pretty = format!("{:#}", serde_json::from_str::<Value>(&format!("[{items}]")).unwrap());
    let utf16: Vec<_> =
        format!("\u{feff}{CSV}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let forms: Vec<(&str, Vec<u8>)> = vec![
        ("a.csv", CSV.into()),
        ("export", CSV.trim().into()),
        ("a.CSV", format!("\u{feff}{}\r\n \r\n,,,\r\n", CSV.replace('\n', "\r\n")).into()),
        ("a.csv", CSV.replace('\n', "\r").into()),
        (
            "a.csv",
            CSV.replace("0Z,", "0Z, ")
                .replace("user,amount,at,note", "User , Amount , AT , Note")
                .into(),
        ),
        ("a.csv", format!("Payments,,,\nExported,today,,\n\n{CSV}").into()),
        ("a.csv", format!("sep=;\n{semicolons}").into()),
        ("a.csv", semicolons.replace("1200.5", "1.200,5").into()),
        ("a.tsv", CSV.replace(',', "\t").replace("\"\"\t y", "\"\", y").into()),
        (
            "a.tsv",
            CSV.replace(',', "\t")
                .replace("\"\"\t y", "\"\", y")
                .replace("1200.5", "1200,5")
                .into(),
        ),
        ("a.csv", CSV.replace("1200.5", "\"1,200.5\"").replace(",-3", ",\u{2212}3").into()),
        ("a.csv", CSV.replace("\n7", "\n\u{feff}user,amount,at,note\n7").into()),
        ("a.txt", utf16),
        ("a.csv.gz", gzip(CSV.as_bytes())),
        ("a", CLEAN.split_inclusive('\n').flat_map(|line| gzip(line.as_bytes())).collect()),
        ("a.jsonl", format!("[{items}]").into()),
        ("a.json", pretty.clone().into()),
        ("a.json", pretty.trim_matches(['[', ']']).replace("},", "}").into()),
        ("a.jsonl", CLEAN.replace('\n', "\r").into()),
    ];
    let parse = |json: &str| serde_json::from_str::<Value>(json).unwrap();
    let clean: Vec<_> = CLEAN.lines().map(parse).collect();
    for (name, content) in forms {
        let values: Vec<_> = read(name, &*content).unwrap().iter().map(|it| parse(it)).collect();
        assert_eq!(values, clean, "{}", String::from_utf8_lossy(&content));
    }
}

#[test]
fn what_is_unclear_or_broken_is_refused_with_its_line() {
    let packed = gzip(CLEAN.as_bytes());
    let cases: Vec<(&str, Vec<u8>, &str)> = vec![
        (
            "a.csv",
            "user;at;amount\r\n\r\na;1;1.234\r\n".into(),
            "a.csv:3: in column `amount`, `1.234` may have a thousands mark",
        ),
        (
            "a.csv",
            "user,at\n\"a\nb\",1\nc,2,3\n".into(),
            "a.csv:4: the row has 3 cell(s), and the header 2",
        ),
        ("a.csv", "user,at\na,1\n\"b,2\nc,3\n".into(), "a.csv:3: a quote is left open"),
        (
            "a.csv",
            "user,at\nTotal,1\na,1\nTotal,2\n".into(),
            "a.csv:4: the last row seems to hold totals",
        ),
        ("a.csv", "user,at\na,46037.5\n".into(), "may be a spreadsheet's count of days"),
        (
            "a.csv",
            "user;at;x\na;1;1,5\na;1;2.25\n".into(),
            "a.csv:3: in column `x`, `2.25` has a point",
        ),
        ("a.csv", "user,at,at\n".into(), "two columns are called `at`"),
        ("a.csv", b"user,at\n\xe9,1\n".into(), "save the file as UTF-8"),
        (
            "a.json",
            "[{\"user\":1,\"at\":1},\n".into(),
            "a.json:2: the file ends before its array does",
        ),
        ("a.xlsx", b"PK\x03\x04".into(), "a workbook"),
        ("a.gz", packed[..packed.len() - 9].into(), "cut short"),
    ];
    for (name, content, cause) in cases {
        assert_refused(read(name, content), cause);
    }
}

#[test]
fn one_odd_cell_or_row_changes_no_other() {
    assert_eq!(
        read("a.csv", "price;ip\n1,50;192.168.100.200").unwrap(),
        [r#"{"price":1.50,"ip":"192.168.100.200"}"#]
    );
    assert_refused(
        read("a.csv", "name,amount\na,1\nb,2\nSmith, J, Jr,3"),
        "a.csv:4: the row has 4",
    );
}

#[test]
fn what_is_past_a_limit_is_refused() {
    let long = vec![b'a'; 17 << 20];
    for (name, start, what) in
        [("a.jsonl", "\"", "line"), ("a.csv", "user,at\n\"", "row"), ("a.json", "[\"", "value")]
    {
        let outcome = read(name, [start.as_bytes(), &long].concat());
        assert_refused(outcome.map(drop), &format!("the {what} is longer than 16 MiB"));
    }
    assert_refused(read("a.csv", ",".repeat(100_000)), "more than 16384 cells");
}
