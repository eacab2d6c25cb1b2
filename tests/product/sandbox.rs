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
