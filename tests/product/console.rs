//! The recovery lab, in a browser. The console on a cluster is in `kafka/console.rs`.

use crate::support::{Host, plugin, root, run, wasmill};
use std::process::Command;

/// Runs a script of `tests/console`. It leaves its screenshots in the target's `tmp/screenshots`.
#[track_caller]
pub fn browse(script: &str, arguments: &[&str]) {
    let mut node = Command::new("node");
    node.arg(root().join("tests/console").join(script)).args(arguments);
    run(node.current_dir(env!("CARGO_TARGET_TMPDIR")), "").succeeds();
}

pub fn lab() -> Command {
    let mut command = wasmill();
    command
        .arg("lab")
        .args([plugin("total"), plugin("total-v2")])
        .args(["--listen", "127.0.0.1:0"]);
    command
}

#[test]
fn in_the_lab_totals_outlast_a_crash_a_wiped_disk_and_swaps() {
    let mut lab = Host::spawn(&mut lab());
    browse("lab.cjs", &[&lab.url()]);
    lab.stop().says(&["the recovery lab is at http://127.0.0.1:"]);
}
