//! A few seeds of the batch oracle in `tests/batch`.

use crate::support::{broker, plugin, root, run};
use std::process::Command;

/// Between them they have each kind of window and of join, a lookup in a step's table, a silence, and each kind of restart.
const SEEDS: &str = "21,246,282";

#[test]
fn final_results_equal_a_query_over_the_whole_input() {
    let mut oracle = Command::new("python3");
    oracle.args(["-B", "tests/batch", SEEDS, "--wasmill", env!("CARGO_BIN_EXE_wasmill")]);
    oracle.args(["--broker", &broker().address, "--dedupe"]).arg(plugin("dedupe"));
    let outcome = run(oracle.current_dir(root()), "");
    assert_eq!(outcome.code, Some(0), "{}{}", outcome.stdout, outcome.stderr);
}
