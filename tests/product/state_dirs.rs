//! State that outlasts a run on files.

use crate::support::{Job, Outcome, run};
use crate::{one_step, records};

fn counting() -> String {
    one_step("aggregate", "builtin = 'count'")
}

fn count_once(job: &Job) -> Outcome {
    job.run(&records(&["a {\"b\":1}"]), &["--state-dir", "state"])
}

#[test]
fn a_later_run_goes_on_from_the_changelog_if_the_store_is_lost() {
    let job = Job::new(&counting());
    for count in 1..=3 {
        assert_eq!(count_once(&job).succeeds().pairs(), [format!("a={count}")]);
    }
    std::fs::remove_dir_all(job.path("state/state")).unwrap();
    // One record each for the count, the offset and the version: the rest has been compacted.
    assert_eq!(
        count_once(&job).succeeds().says(&["replayed 3 changelog records"]).pairs(),
        ["a=4"]
    );
    assert_eq!(job.run(&records(&["a 1"]), &[]).succeeds().pairs(), ["a=1"]);
}

#[test]
fn what_was_printed_survives_kill_9_and_sigterm() {
    let job = Job::new(&counting());
    let mut host = job.start_on_stdin(&["--state-dir", "state"]);
    host.feed(&records(&["a 1", "a 1"]), 2);
    drop(host);
    let mut host = job.start_on_stdin(&["--state-dir", "state"]);
    host.feed(&records(&["a 1"]), 1);
    host.signal("TERM");
    host.await_log("stopped after standard input:1");
    assert_eq!(host.wait().succeeds().pairs(), ["a=3"]);
}

#[test]
fn a_directory_in_use_or_of_another_pipeline_is_refused_and_unharmed() {
    let job = Job::new(&counting());
    let mut host = job.start_on_stdin(&["--state-dir", "state"]);
    host.feed(&records(&["a 1"]), 1);
    count_once(&job).exits(1).says(&["state is in use by another process"]);
    job.call("reset", &["--state-dir", "state", "--yes"]).exits(1).says(&["in use"]);
    host.wait().succeeds();

    let (other, path) = (Job::new(&counting()), job.path("state"));
    let cause = format!("written by another pipeline, `{}`", job.name);
    other.run("", &["--state-dir", path.to_str().unwrap()]).exits(1).says(&[&cause]);
    other.call("reset", &["--state-dir", path.to_str().unwrap(), "--yes"]).exits(1).says(&[&cause]);
    assert_eq!(count_once(&job).succeeds().pairs(), ["a=2"]);
}

#[test]
fn a_pipeline_that_no_longer_fits_its_state_is_refused_with_the_difference() {
    let job = Job::new(&counting());
    count_once(&job).succeeds();
    job.run("", &["--state-dir", "state", "--partitions", "2"])
        .exits(1)
        .says(&["`partitions` was 1 and is now 2"]);
    job.edit(&one_step("aggregate", "builtin = 'count'\ngroup_by = '/b'"));
    count_once(&job).exits(1).says(&["`group_by` was not set and is now \"/b\""]);
    job.edit(&one_step("aggregate", "builtin = 'max'"));
    count_once(&job).exits(1).says(&["built-in `count`", "`max`"]);

    let before =
        "[source.other]\n[step.added]\nop = 'aggregate'\ninput = 'other'\nbuiltin = 'count'\n";
    job.edit(&format!("{before}{}", counting()));
    let outcome = job.run(r#"{"topic":"in","key":"a","value":1}"#, &["--state-dir", "state"]);
    assert_eq!(outcome.succeeds().pairs(), ["a=2"]);
}

#[test]
fn reset_asks_first_and_removes_only_its_own() {
    let job = Job::new(&counting());
    count_once(&job).succeeds();
    job.write("state/notes.txt", "mine");
    let reset = |answer| run(&mut job.command("reset", &["--state-dir", "state"]), answer);
    reset("").exits(1).says(&["nothing was deleted"]);
    assert_eq!(count_once(&job).succeeds().pairs(), ["a=2"]);
    reset("y\n").succeeds();
    assert_eq!(count_once(&job).succeeds().pairs(), ["a=1"]);
    assert!(job.path("state/notes.txt").exists());
}
