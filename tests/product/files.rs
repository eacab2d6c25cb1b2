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
fn every_usual_form_gives_the_clean_files_result() {
    let clean = read("a.jsonl", CLEAN).succeeds().json();
    let semicolons = CSV.replace(',', ";").replace("\"\"; y", "\"\", y");
    let items = CLEAN.trim().replace('\n', ",");
    let pretty =
        format!("{:#}", serde_json::from_str::<serde_json::Value>(&format!("[{items}]")).unwrap());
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
    assert_eq!(clean.len(), 2);
    for (name, content) in forms {
        assert_eq!(
            read(name, &content).succeeds().json(),
            clean,
            "{}",
            String::from_utf8_lossy(&content)
        );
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
        ("a.csv", "user,at\na,\n".into(), "the time is null or empty"),
        ("a.csv", "user,at\na,01-03-2024\n".into(), "the day or the month first"),
        (
            "a.csv",
            "user;at;x\na;1;1,5\na;1;2.25\n".into(),
            "a.csv:3: in column `x`, `2.25` has a point",
        ),
        ("a.csv", "user,at,at\n".into(), "two columns are called `at`"),
        ("a.csv", b"user,at\n\xe9,1\n".into(), "save the file as UTF-8"),
        ("a.csv", "user,at\na,01/03/2024\n".into(), "the day or the month first"),
        (
            "a.json",
            "[{\"user\":1,\"at\":1},\n".into(),
            "a.json:2: the file ends before its array does",
        ),
        ("a.xlsx", b"PK\x03\x04".into(), "a workbook"),
        ("a.gz", packed[..packed.len() - 9].into(), "cut short"),
    ];
    for (name, content, cause) in cases {
        read(name, content).exits(1).says(&[cause]);
    }
}

#[test]
fn one_odd_cell_or_row_changes_no_other() {
    let read = |content| read_with("[source.in]\n", "a.csv", content);
    assert_eq!(
        read("price;ip\n1,50;192.168.100.200").succeeds().pairs(),
        [r#"null={"price":1.50,"ip":"192.168.100.200"}"#]
    );
    read("name,amount\na,1\nb,2\nSmith, J, Jr,3").exits(1).says(&["a.csv:4: the row has 4"]);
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
    let long = vec![b'a'; 17 << 20];
    for (name, start, cause) in [
        ("a.jsonl", "\"", "the line"),
        ("a.csv", "user,at\n\"", "the row"),
        ("a.json", "[\"", "the value"),
    ] {
        read(name, [start.as_bytes(), &long].concat())
            .exits(1)
            .says(&[&format!("{cause} is longer than 16 MiB")]);
    }
    read("a.json", "[".repeat(100_000)).exits(1).says(&["a.json:1"]);
    read("a.json", "[".repeat(300) + &"]".repeat(300)).exits(1).says(&["256 levels"]);
    read("a.csv", ",".repeat(100_000)).exits(1).says(&["more than 16384 cells"]);
    let blank_lines = gzip(&[vec![b' '; 1 << 20], vec![b'\n']].concat()).repeat(10_000);
    read("a.jsonl.gz", blank_lines).exits(1).says(&["unpacks to more than 200 times"]);
}

#[test]
fn the_usual_spellings_of_a_time_are_read() {
    let times = |settings: &str, spellings: &[&str]| -> Vec<_> {
        let lines: String = spellings.iter().map(|it| format!("\"{it}\"\n")).collect();
        let printed =
            read_with(&format!("[source.in]\ntimestamp = ''\n{settings}\n"), "a.jsonl", lines)
                .succeeds()
                .json();
        printed.iter().map(|it| it["timestamp"].as_i64().unwrap()).collect()
    };
    let (time, spellings) = (
        1_710_358_200_000,
        [
            "2024-03-13 19:30:00",
            "2024-03-13T19:30",
            "2024-03-13 19:30:00 UTC",
            "2024-03-13 20:30:00 +0100",
            "2024/03/13 19:30:00.000",
            "13.03.2024 19:30",
            "13/03/2024 19:30",
            "3/13/2024 7:30:00 PM",
            "13-03-2024 19:30",
            "3/13/2024, 7:30:00 PM",
            "Mar 13 2024 19:30",
            "13 Mar 2024 19:30",
            "March 13, 2024 7:30 PM",
            "Wed, 13 Mar 2024 19:30:00 GMT",
            "20240313T193000Z",
            "20240313193000",
            "1710358200000",
        ],
    );
    assert_eq!(times("", &spellings), vec![time; spellings.len()]);
    assert_eq!(times("", &["2024-03-13"]), [1_710_288_000_000]);
    assert_eq!(times("timezone = '+01:00'", &["2024-03-13 20:30", "2024-03-13 19:30Z"]), [time; 2]);
    assert_eq!(times("timestamp_format = '%d/%m/%y'", &["01/02/70"]), [31 * 86_400_000]);
}
