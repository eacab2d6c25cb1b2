//! What release 606739d stored opens whole, and runs on. Its fixtures hold the effects of parts 1
//! and 2 of an input, and these tests bring part 3.

mod answers;
mod topics;

use crate::support::{Job, broker, eventually, root, run, wasmill};
use answers::{Answers, Record};
use std::path::PathBuf;
use std::process::Command;

/// The pipeline's name in the fixtures.
const PINNED: &str = "pinned-0010";

fn fixture(file: &str) -> PathBuf {
    root().join("tests/fixtures/606739d").join(file)
}

fn text_of(file: &str) -> String {
    std::fs::read_to_string(fixture(file)).unwrap()
}

fn records(lines: &str) -> Vec<Record> {
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn answers(replays_letters: bool) -> Answers {
    let parts = [1, 2, 3].map(|part| records(&text_of(&format!("input-{part}.jsonl"))));
    Answers::new(&parts.concat(), if replays_letters { 0 } else { parts[1][0].timestamp })
}

/// A state directory is of use only under the `name` that it was written with.
fn unpack(archive: &str, name: Option<&str>) -> Job {
    let mut job = Job::new("");
    job.name = name.unwrap_or(&job.name).into();
    let plugins = format!("plugin = \"{}", fixture("").display());
    let text = text_of("pipeline.toml").replace(PINNED, &job.name).replace("plugin = \"", &plugins);
    job.write("pipeline.toml", text);
    run(Command::new("tar").arg("-xf").arg(fixture(archive)).arg("-C").arg(job.path("")), "")
        .succeeds();
    job
}

fn run_on_files(job: &Job, partitions: &str, input: &str) {
    let flags = ["--state-dir", "state", "--partitions", partitions];
    let printed = job.run(input, &flags).succeeds().stdout;
    let output = records(&(std::fs::read_to_string(job.path("output.jsonl")).unwrap() + &printed));
    assert_eq!(answers(false).differences(&output), "");
}

#[test]
fn a_state_directory_of_a_run_on_files() {
    run_on_files(&unpack("files-1.tar.xz", Some(PINNED)), "1", &text_of("input-3.jsonl"));
}

#[test]
fn the_embedded_log_of_a_run_on_two_partitions() {
    let job = unpack("files-2.tar.xz", Some(PINNED));
    std::fs::remove_dir_all(job.path("state/state")).unwrap();
    // A global table has no changelog, so its rows are given again.
    let earlier = text_of("input-1.jsonl") + &text_of("input-2.jsonl");
    let rows: String = earlier.split_inclusive('\n').filter(|it| it.contains("-regions")).collect();
    run_on_files(&job, "2", &(rows + &text_of("input-3.jsonl")));
}

/// Returns whether it restored its state from the changelogs.
fn run_on_kafka(job: &Job) -> bool {
    let (topics, sinks) = topics::recreate(job);
    let input = text_of("input-3.jsonl").replace(PINNED, &job.name);
    topics::produce(&input);
    job.call("dead-letters", &["--brokers", &broker().address, "--replay"]).succeeds();
    let mut host = job.start();
    let (answers, differences) = (answers(true), std::cell::RefCell::new(String::new()));
    let mut reader = topics::Reader::new(&sinks);
    eventually(
        || format!("the answers:\n{}\n{}", differences.borrow(), host.log()),
        || {
            differences.replace(answers.differences(reader.all()));
            differences.borrow().is_empty().then_some(())
        },
    );
    let history = host.call(&["history", "totals", "--json"]).succeeds().json().remove(0);
    assert_eq!(history["versions"].as_array().unwrap().len(), 2);
    let status = host.await_caught_up();
    host.stop();
    assert_eq!(answers.differences(reader.all()), "");
    // A local copy finds one record more in each changelog, in the place of its last commit marker.
    let tasks = status["tasks"].as_array().unwrap().iter();
    let restored: u64 = tasks.map(|task| task["restore"]["records"].as_u64().unwrap()).sum();
    restored > 2 * topics.iter().filter(|topic| topic.ends_with("-changelog")).count() as u64
}

#[test]
fn the_internal_topics_of_a_job_on_kafka() {
    let job = unpack("kafka.tar.xz", None);
    std::fs::remove_dir_all(job.path("state")).unwrap();
    assert!(run_on_kafka(&job));
}

#[test]
fn the_state_directory_of_a_job_on_kafka() {
    // Test runs that share a broker would share this name too.
    let turn = std::fs::File::create(std::env::temp_dir().join("wasmill-pinned.lock")).unwrap();
    turn.lock().unwrap();
    assert!(!run_on_kafka(&unpack("kafka.tar.xz", Some(PINNED))));
}

#[test]
fn its_logic_does_not_pass_for_older_than_a_deploy_that_was_made_for_later_steps() {
    let job = unpack("kafka.tar.xz", None);
    std::fs::remove_dir_all(job.path("state")).unwrap();
    topics::recreate(&job);
    job.start().stop();
    let first = std::fs::read_to_string(job.path("pipeline.toml")).unwrap();
    let added =
        "[step.copy]\nop = 'transform'\ninput = 'large'\nbuiltin = 'sql'\nconfig.select = 'amount'";
    job.write("pipeline.toml", format!("{first}\n{added}"));
    let mut host = job.start();
    host.call(&["deploy", "large", "--config", r#"{"field":"/amount","at_least":60}"#]).succeeds();
    host.stop();
    job.write("pipeline.toml", first);
    job.spawn("state", &[]).wait().exits(1).says(&["step `large`", "--apply"]);
}

#[test]
fn an_incident_file() {
    let replay = |flags: &[&str]| {
        let mut command = wasmill();
        command.arg("test").arg(fixture("total.wasm")).arg("--incident");
        run(command.arg(fixture("incident.json")).args(flags), "")
    };
    replay(&[]).exits(1).says(&["/amount"]);
    // The bad tip has a number there, which is added to the total that the release had stored.
    let output = replay(&["--config", r#"{"field":"/meant"}"#]).succeeds().json().remove(0);
    let [first, second] = ["input-1.jsonl", "input-2.jsonl"].map(|part| -> i64 {
        let own = records(&text_of(part)).into_iter().filter(|it| it.value["region"] == "r0");
        own.filter_map(|record| record.value["amount"].as_i64()).sum()
    });
    // How much of part 2 came before it depended on how the partitions interleaved.
    let stored = output["output"].as_i64().unwrap() - 1_000_000;
    assert!((first..=first + second).contains(&stored), "{output}");
}
