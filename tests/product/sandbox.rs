//! What a plugin can see and say.

use crate::support::Job;
use crate::{one_step, records};
use serde_json::json;

#[test]
fn a_plugin_that_imports_wasi_finds_nothing_there_and_the_same_each_time() {
    let job = Job::new(&one_step("transform", "plugin = \"@curious\""));
    let [first, second] =
        [(); 2].map(|()| job.run(&records(&["a 1", "a 2"]), &[]).succeeds().json());
    let nothing = json!({"variables": 0, "arguments": 0, "folders": 0, "tcp": false, "udp": false, "seconds": 0, "elapsed": 0});
    assert_eq!(first[0]["value"]["found"], nothing);
    assert_eq!(first, second);
    assert_ne!(first[0]["value"]["seed"], first[1]["value"]["seed"]);
}

#[test]
fn a_flood_of_log_lines_is_cut_short_and_fails_no_record() {
    let outcome = Job::new(&one_step("process", "plugin = \"@rogue\"\nlimits.time = '1m'"))
        .run(&records(&["a \"chatter\""]), &[]);
    let outcome = outcome.succeeds().says(&["logs over 100 lines a second"]);
    assert_eq!(outcome.pairs(), ["a=1"]);
    assert!(outcome.stderr.lines().count() < 5000);
}

#[test]
fn one_record_cannot_run_a_step_past_its_time_limit_again_and_again() {
    let job = Job::new(
        "[source.in]\n[step.words]\nop = 'transform'\ninput = 'in'\nplugin = \"@split-words\"\nrekeys = true\n\
         [step.s]\nop = 'process'\ninput = 'words'\nplugin = \"@rogue\"\nlimits.time = '200ms'\non_error = 'skip'\n[sink.out]\ninput = 's'",
    );
    job.run(&records(&["a \"loop ok\""]), &[]).succeeds().says(&["1 skipped"]);
    let endless = format!("a \"{}\"", "loop ".repeat(1000));
    job.run(&records(&[&endless]), &[]).exits(1).says(&["twice for one input record"]);
}
