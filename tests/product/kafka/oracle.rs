//! A few seeds of the batch oracle in `tests/batch`.

use crate::support::{Broker, broker, plugin, root, run};
use std::process::Command;

/// Between them they have each kind of window and of join, a lookup in a step's table, a silence, and each kind of restart.
const SEEDS: &str = "21,246,282";

/// A rewind, a move, a rescale and a growth.
const SAVEPOINT_SEEDS: &str = "0,1,2,15";

/// Between them they have `sql` over a stream and a table, and `top` over a table and in local windows.
const REPORT_SEEDS: &str = "0,6,16,27";

#[test]
fn final_results_equal_a_query_over_the_whole_input() {
    agrees(&[SEEDS]);
}

#[test]
fn final_results_are_the_same_after_a_rewind_or_a_move_to_a_second_cluster() {
    agrees(&[SAVEPOINT_SEEDS, "--savepoints", "--second-broker", &Broker::start().address]);
}

#[test]
fn steps_that_are_added_to_a_running_job_catch_up_to_the_same_results() {
    agrees(&["21,246", "--edits"]);
}

#[test]
fn expressions_local_windows_and_top_lists_equal_the_query_too() {
    agrees(&[REPORT_SEEDS, "--reports"]);
}

fn agrees(arguments: &[&str]) {
    let mut oracle = Command::new("python3");
    oracle.args(["-B", "tests/batch", "--wasmill", env!("CARGO_BIN_EXE_wasmill")]).args(arguments);
    oracle.args(["--broker", &broker().address, "--dedupe"]).arg(plugin("dedupe"));
    let outcome = run(oracle.current_dir(root()), "");
    assert_eq!(outcome.code, Some(0), "{}{}", outcome.stdout, outcome.stderr);
}
