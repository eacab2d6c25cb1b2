//! What a run on files prints.

use crate::one_step;
use crate::support::{Job, Outcome, limited};
use serde_json::json;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::process::{Command, Stdio};

const RECORDS: usize = 5000;
const FIRST_RUN: [&str; 4] = ["--records", "in.jsonl", "--state-dir", "state"];

fn counting() -> Job {
    let job = Job::new(&one_step("aggregate", "builtin = 'count'"));
    job.write("in.jsonl", "{\"key\":\"a\",\"value\":1,\"timestamp\":1}\n".repeat(RECORDS));
    job
}

fn printing_to(command: &mut Command, out: impl Into<Stdio>) -> Outcome {
    let ended = command.stdin(Stdio::null()).stdout(out).output().unwrap();
    let stderr = String::from_utf8_lossy(&ended.stderr).into_owned();
    Outcome { code: ended.status.code(), stdout: String::new(), stderr }
}

/// Runs on with one more record, and asserts that every count up to that one's has been printed once.
#[track_caller]
fn assert_next_run_completes(job: &Job, printed: &str) {
    let next = || job.run(r#"{"key":"a","value":1}"#, &["--state-dir", "state"]).succeeds();
    let rest = next();
    assert!(rest.pairs().len() > 1, "nothing was left over");
    let all = Outcome { stdout: printed.to_owned() + &rest.stdout, ..rest }.pairs();
    assert_eq!(all, (1..=all.len()).map(|count| format!("a={count}")).collect::<Vec<_>>());
    assert_eq!(next().pairs(), [format!("a={}", all.len() + 1)]);
}

#[test]
fn what_a_closed_pipe_did_not_take_is_printed_by_the_next_run() {
    let job = counting();
    for _ in 0..2 {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        printing_to(&mut job.command("run", &FIRST_RUN), writer)
            .exits(1)
            .says(&["cannot write the output", "the next run with this --state-dir first prints"]);
    }
    assert_next_run_completes(&job, "");
}

#[test]
fn a_line_that_a_full_disk_cut_short_is_printed_whole_by_the_next_run() {
    // The output begins near the limit, which leaves the state directory room.
    const LIMIT_BLOCKS: u64 = 1 << 20;
    let (job, start) = (counting(), LIMIT_BLOCKS * 512 - 1000);
    let out = File::options().create(true).append(true).open(job.path("out")).unwrap();
    out.set_len(start).unwrap();
    let mut command = limited(&format!("-f {LIMIT_BLOCKS}"), &job.command("run", &FIRST_RUN));
    printing_to(&mut command, out).exits(1).says(&["cannot write the output"]);

    let (mut out, mut printed) = (File::open(job.path("out")).unwrap(), String::new());
    std::io::Seek::seek(&mut out, std::io::SeekFrom::Start(start)).unwrap();
    out.read_to_string(&mut printed).unwrap();
    assert_next_run_completes(&job, &printed[..=printed.rfind('\n').unwrap()]);
}

#[test]
fn what_a_killed_run_had_committed_is_printed_by_the_next() {
    let job = Job::new(&one_step("transform", "builtin = 'flatten'"));
    // One record, so one commit, with more output than a pipe holds.
    job.write("in.jsonl", json!({ "value": (0..RECORDS).collect::<Vec<_>>() }).to_string());
    let mut command = job.command("run", &FIRST_RUN);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let (mut out, mut stdout) = (BufReader::new(child.stdout.take().unwrap()), String::new());
    out.read_line(&mut stdout).unwrap();
    child.kill().unwrap();
    child.wait().unwrap();
    out.read_to_string(&mut stdout).unwrap();

    let rest = job.run("", &["--state-dir", "state"]).succeeds();
    let all = Outcome { stdout: stdout + &rest.stdout, ..rest }.json();
    // The kill may fall between printing some lines and noting that.
    let values: std::collections::BTreeSet<_> = all.iter().map(|it| it["value"].as_u64()).collect();
    assert_eq!(values.len(), RECORDS);
    assert!(all.len() < RECORDS + 100, "{}", all.len());
}

#[test]
fn repeated_and_binary_headers_are_printed_in_a_form_that_is_read_back() {
    let job = Job::new("[source.in]\n[sink.out]\ninput = 'in'");
    let repeated = json!(["hop", "a", "id", null, "hop", "b"]);
    for headers in [repeated, json!({ "raw": { "base64": "/wA=" }, "text": "t" })] {
        let first = job.run(&json!({ "value": 1, "headers": headers }).to_string(), &[]).succeeds();
        assert_eq!(first.json()[0]["headers"], headers);
        let again = job.run(&first.stdout.replace("\"out\"", "\"in\""), &[]).succeeds();
        assert_eq!(again.stdout, first.stdout);
    }
}

#[test]
fn a_quoted_cell_keeps_its_line_breaks_as_they_are() {
    let job = Job::new("[source.in]\n[sink.out]\ninput = 'in'");
    job.write("a.csv", "id,note\r\n1,\"a\r\nb\rc\nd\"\r\n2,e\r\n3\r\n");
    let outcome = job.call("run", &["--input", "a.csv"]).exits(1).says(&["a.csv:6: "]);
    let notes: Vec<_> = outcome.json().iter().map(|line| line["value"]["note"].clone()).collect();
    assert_eq!(notes, ["a\r\nb\rc\nd", "e"]);
}
