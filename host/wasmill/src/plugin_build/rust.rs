//! Rust plugins, by cargo, which rebuilds only what has changed.

use anyhow::{Context, Result, anyhow, bail};
use serde::Deserialize;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const TARGET: &str = "wasm32-unknown-unknown";

#[derive(Deserialize)]
struct Artifact {
    manifest_path: PathBuf,
    filenames: Vec<PathBuf>,
}

pub fn build(folder: &Path, name: &str) -> Result<Vec<u8>> {
    let manifest = folder.join("Cargo.toml");
    let messages = run_cargo(folder)?;
    let module = (messages.lines().filter_map(|line| serde_json::from_str::<Artifact>(line).ok()))
        .filter(|artifact| artifact.manifest_path == manifest)
        .flat_map(|artifact| artifact.filenames)
        .find(|file| file.extension().is_some_and(|extension| extension == "wasm"))
        .ok_or_else(|| {
            anyhow!(
                "{} makes no Wasm module; put crate-type = [\"cdylib\"] under [lib]",
                manifest.display()
            )
        })?;
    let module = fs::read(&module).with_context(|| format!("cannot read {}", module.display()))?;
    (wit_component::ComponentEncoder::default().validate(true).module(&module))
        .and_then(|mut encoder| encoder.encode())
        .with_context(|| {
            format!(
                "cannot make a component of `{name}`, which may import only Wasmill's interfaces"
            )
        })
}

fn run_cargo(folder: &Path) -> Result<String> {
    let output = Command::new("cargo")
        .args(["build", "--quiet", "--release", "--lib", "--target", TARGET])
        .arg("--message-format=json-render-diagnostics")
        .current_dir(folder)
        .stdin(Stdio::null())
        .stderr(Stdio::inherit())
        .output()
        .context("cannot run cargo, which building a plugin needs; install Rust from https://rustup.rs, then run `rustup target add wasm32-unknown-unknown`")?;
    if !output.status.success() {
        let hint = if has_target(folder) {
            String::new()
        } else {
            format!("; run `rustup target add {TARGET}`")
        };
        bail!("the plugin in {} does not build{hint}", folder.display());
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

fn has_target(folder: &Path) -> bool {
    let output = Command::new("rustc")
        .args(["--print", "target-libdir", "--target", TARGET])
        .current_dir(folder)
        .output();
    output.is_ok_and(|output| Path::new(String::from_utf8_lossy(&output.stdout).trim()).is_dir())
}
