//! What the builds share that run in a plugin's own folder. Python's and JavaScript's tools always start
//! afresh, so their last component is kept with a digest of all that went into it.

use super::sdk::{self, WORKSHOP};
use super::{Language, source_files};
use anyhow::{Context, Result, bail};
use sha2::{Digest, Sha256};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use wasmill_pipeline::Op;

/// Relative to the plugin's folder, where the tools run.
pub const WIT: &str = ".wasmill/rust/wit";
pub const OUTPUT: &str = ".wasmill/plugin.wasm";

/// The interfaces that a plugin of this op imports, and those that it exports beside `lifecycle`.
pub fn interfaces(op: Op) -> (&'static [&'static str], &'static [&'static str]) {
    match op {
        Op::Transform => (&["log", "tables"], &["transform", "packed"]),
        Op::Aggregate => {
            (&["log", "state", "tables", "grouping"], &["aggregate", "migrate", "packed"])
        }
        Op::Join | Op::Lookup => (&["log", "state", "tables"], &["join", "migrate", "packed"]),
        Op::Process => (&["log", "state", "tables", "timers"], &["process", "migrate", "packed"]),
    }
}

/// In `within` of the folder or of one above it, or else on the `PATH`.
pub fn find_tool(folder: &Path, within: &[&str], name: &str) -> Option<PathBuf> {
    let near = folder.ancestors().flat_map(|above| within.iter().map(|it| above.join(it)));
    let path = std::env::var_os("PATH").unwrap_or_default();
    near.chain(std::env::split_paths(&path)).map(|it| it.join(name)).find(|it| it.is_file())
}

/// Makes the workshop, and keeps other builds out of it until the file is dropped.
pub fn lock(folder: &Path) -> Result<File> {
    let home = folder.join(WORKSHOP);
    let opened = fs::create_dir_all(&home).and_then(|()| File::open(&home));
    let locked = opened.and_then(|file| file.lock().map(|()| file));
    locked.with_context(|| format!("cannot write to {}", home.display()))
}

/// `installed` are files or folders that change when a dependency is installed.
pub fn build_if_stale(
    folder: &Path,
    language: Language,
    installed: &[PathBuf],
    build: impl FnOnce(&Path) -> Result<()>,
) -> Result<Vec<u8>> {
    let (home, output) = (folder.join(WORKSHOP), folder.join(OUTPUT));
    let cannot_write = || format!("cannot write to {}", home.display());
    let _lock = lock(folder)?;
    sdk::write_sdk(folder, language)?;
    let digest =
        digest(folder, installed).with_context(|| format!("cannot read {}", folder.display()))?;
    let stamp = home.join("digest");
    if !output.exists() || fs::read_to_string(&stamp).ok().as_ref() != Some(&digest) {
        fs::write(&stamp, "").with_context(cannot_write)?;
        build(&home)?;
        fs::write(&stamp, digest).with_context(cannot_write)?;
    }
    fs::read(&output).with_context(|| format!("cannot read {}", output.display()))
}

fn digest(folder: &Path, installed: &[PathBuf]) -> io::Result<String> {
    let mut digest = Sha256::new_with_prefix(env!("CARGO_PKG_VERSION"));
    sdk::add_to_digest(&mut digest)?;
    for entry in source_files(folder) {
        let length = io::copy(&mut File::open(entry.path())?, &mut digest)?;
        digest.update(format!("{:?} {length}", entry.path().strip_prefix(folder)));
    }
    for path in installed {
        digest.update(format!("{:?}", path.metadata().and_then(|it| it.modified()).ok()));
    }
    Ok(format!("{:x}", digest.finalize()))
}

/// Shows what the tool says only if it fails.
pub fn run_tool(command: &mut Command, folder: &Path) -> Result<()> {
    let output = command.current_dir(folder).stdin(Stdio::null()).output();
    let output =
        output.with_context(|| format!("cannot run {}", command.get_program().display()))?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        bail!("the plugin in {} does not build:\n{}", folder.display(), said.trim());
    }
    Ok(())
}
