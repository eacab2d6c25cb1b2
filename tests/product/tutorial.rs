//! docs/tutorial.md, as it is printed, in an empty directory.

use crate::docs::blocks;
use crate::support::{Host, root, run};
use std::fs::{read_to_string, write};
use std::path::Path;
use std::process::Command;

/// New Rust projects share their built dependencies.
pub fn shell(folder: &Path, script: &str) -> Command {
    let binaries = Path::new(env!("CARGO_BIN_EXE_wasmill")).parent().unwrap();
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]).current_dir(folder).env_remove("WASMILL_HOST");
    shell.env("PATH", format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap()));
    shell.env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("authors"));
    shell
}

fn follow(language: usize, source: &str) {
    let page = read_to_string(root().join("docs/tutorial.md")).unwrap();
    let [commands, edits, typed] = ["sh", "diff", "json"].map(|kind| blocks(&page, kind));
    let [_install, starts @ .., test, start, deploy] = &commands[..] else {
        panic!("{commands:?}")
    };
    let empty = tempfile::tempdir().unwrap();
    run(&mut shell(empty.path(), &starts[language]), "").succeeds();
    let folder = empty.path().join("totals");
    assert_eq!(run(&mut shell(&folder, test), "").succeeds().stdout, blocks(&page, "text")[0]);

    let mut host =
        Host::spawn(&mut shell(&folder, &format!("exec {}", start.replace(":7070", ":0"))));
    host.feed(typed[0].trim(), 2);
    let [before, after] = ["-", "+"]
        .map(|sign| edits[language].lines().find_map(|it| it.strip_prefix(sign)).unwrap());
    let text = read_to_string(folder.join(source)).unwrap();
    assert!(text.contains(before));
    write(folder.join(source), text.replace(before, after)).unwrap();
    let deployed = run(shell(&folder, deploy).env("WASMILL_HOST", host.url()), "").succeeds();
    assert_eq!(deployed.stdout, blocks(&page, "text")[1]);
    host.feed(typed[1].trim(), 3);
    assert_eq!(host.wait().succeeds().pairs(), ["ada=30", "ada=530", "ada=630"]);

    let stale = run(&mut shell(&folder, test), "").exits(1).stdout;
    assert!(
        stale.contains("FAILED  output")
            && stale.contains(r#"+{"topic":"totals","key":"ada","value":130"#),
        "{stale}"
    );
}

#[test]
fn in_rust() {
    follow(0, "src/lib.rs");
}

#[test]
fn in_python() {
    follow(1, "plugin.py");
}

#[test]
fn in_typescript() {
    follow(2, "plugin.ts");
}

#[test]
fn in_go() {
    follow(3, "plugin.go");
}

#[test]
fn the_archive_runs_a_new_plugin_with_nothing_of_the_builders() {
    let empty = tempfile::tempdir().unwrap();
    let pack = r#"root=$0; source "$0/scripts/toolchain.sh"; source "$0/scripts/dist.sh"; make_archive "$1" ."#;
    let mut bash = Command::new("bash");
    bash.args(["-ec", pack]).arg(root()).arg(env!("CARGO_BIN_EXE_wasmill")).current_dir(&empty);
    run(&mut bash, "").succeeds();
    let script = "tar -xf wasmill-*.tar.gz --strip-components 1; bin/wasmill new unpacked; bin/wasmill build unpacked; \
        sed -i 's/^plugin = .*/plugin = \"unpacked.wasm\"/' unpacked/pipeline.toml; \
        env -i bin/wasmill run unpacked/pipeline.toml --records unpacked/input.jsonl; env -i ldd bin/wasmill";
    let printed = run(&mut shell(empty.path(), script), "").succeeds().stdout;
    assert!(printed.contains(r#""value":162"#) && !printed.contains("/toolchain/"), "{printed}");
}
