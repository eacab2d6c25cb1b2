//! Input files as people save them.

use crate::support::{Job, Outcome};
use std::io::Write;

const SOURCE: &str = "[source.in]\nkey = '/user'\ntimestamp = '/at'\n";
const CLEAN: &str = "{\"user\":\"007\",\"amount\":1200.5,\"at\":\"2024-03-01T09:30:00Z\",\"note\":\"é; \\\"x\\\", y\"}\n\
    {\"user\":7,\"amount\":-3,\"at\":\"2024-03-13T19:31:00Z\",\"note\":null}\n";
const CSV: &str = "user,amount,at,note\n007,1200.5,2024-03-01T09:30:00Z,\"é; \"\"x\"\", y\"\n7,-3,2024-03-13T19:31:00Z,\n";

fn read_with(source: &str, name: &str, content: impl AsRef<[u8]>) -> Outcome {
    let job = Job::new(&format!("{source}[sink.out]\ninput = 'in'"));
    job.write(name, content);
    job.call("run", &["--input", name])
}

fn read(name: &str, content: impl AsRef<[u8]>) -> Outcome {
    read_with(SOURCE, name, content)
}

fn gzip(content: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(content).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn a_file_is_read_by_its_name_and_the_sources_columns() {
    let clean = read("a.jsonl", CLEAN).succeeds().json();
    assert_eq!(clean.len(), 2);
    let titled = CSV.replace("user,amount,at,note", "Payments,,,\nUser,Amount,AT,Note");
    for (name, content) in [
        ("a.csv", titled.into()),
        ("a.csv.gz", gzip(CSV.as_bytes())),
        ("a.json", format!("[\n{}]", CLEAN.trim().replace('\n', ",\n")).into()),
    ] {
        assert_eq!(read(name, content).succeeds().json(), clean, "{name}");
    }
}

#[test]
fn what_is_unclear_or_broken_is_refused_with_its_line() {
    for (name, content, cause) in [
        ("a.csv", "user,at\n\"a\nb\",1\nc,2,3\n", "a.csv:4: the row has 3 cell(s)"),
        ("a.csv", "user,at\na,1\n\"b,2\nc,3\n", "a.csv:3: a quote is left open"),
        ("a.csv", "user,at\na,46037.5\n", "may be a spreadsheet's count of days"),
        ("a.csv", "user,at\na,\n", "the time is null or empty"),
        ("a.xlsx", "PK\x03\x04", "a workbook"),
    ] {
        read(name, content).exits(1).says(&[cause]);
    }
}

#[test]
fn a_doubtful_reading_is_pointed_out() {
    read_with("[source.in]\n", "a.csv", "ada,5\nbo,6\n")
        .succeeds()
        .says(&["line 1 is taken as the header"]);
    let job = Job::new("[source.in]\n[sink.out]\ninput = 'in'");
    crate::support::run(&mut job.command("run", &["--input", "-"]), "[{},{}]\n")
        .succeeds()
        .says(&["--input-format array"]);
}

#[test]
fn digits_in_a_tables_column_of_times_are_a_date_unless_a_unit_is_given() {
    let time = |unit: &str, cell: &str| {
        read_with(&format!("{SOURCE}{unit}\n"), "a.csv", format!("user,at\na,{cell}\n"))
            .succeeds()
            .json()[0]["timestamp"]
            .clone()
    };
    assert_eq!(
        ["20240313", "202403131930", "20240313193000"].map(|cell| time("", cell)),
        [1_710_288_000_000_i64, 1_710_358_200_000, 1_710_358_200_000]
    );
    assert_eq!(
        ["20240313", "46037"].map(|cell| time("timestamp_unit = 'ms'", cell)),
        [20_240_313, 46_037]
    );
}

#[test]
fn what_is_past_a_limit_is_refused() {
    read("a.json", "[".repeat(100_000)).exits(1).says(&["a.json:1"]);
    read("a.json", "[".repeat(300) + &"]".repeat(300)).exits(1).says(&["256 levels"]);
    let blank_lines = gzip(&[vec![b' '; 1 << 20], vec![b'\n']].concat()).repeat(10_000);
    read("a.jsonl.gz", blank_lines).exits(1).says(&["unpacks to more than 200 times"]);
}
