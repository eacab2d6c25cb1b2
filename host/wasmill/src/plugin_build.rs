//! From a plugin's source folder or `.wasm` file to the bytes of a component.

use crate::exit::usage;
use anyhow::{Context, Result, anyhow, bail};
use serde::Deserialize;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;
use wasmill_runtime::COMPONENT_BYTES_MAX;

const TARGET: &str = "wasm32-unknown-unknown";

pub struct Component {
    pub name: String,
    pub bytes: Vec<u8>,
}

/// Builds a folder, or reads a file. A path with no plugin there is an [`Invalid`](crate::exit::Invalid).
pub fn component(path: &Path) -> Result<Component> {
    let cannot_read = |error| usage(format!("cannot read the plugin {}: {error}", path.display()));
    let real = path.canonicalize().map_err(cannot_read)?;
    let name = real.file_name().unwrap_or_default().to_string_lossy();
    let name = name.trim_end_matches(".wasm").to_owned();
    if real.is_dir() {
        return Ok(Component { bytes: build(&real, &name)?, name });
    }
    let mut bytes = Vec::new();
    let file = File::open(&real).map_err(cannot_read)?;
    file.take(COMPONENT_BYTES_MAX as u64 + 1).read_to_end(&mut bytes).map_err(cannot_read)?;
    if bytes.len() > COMPONENT_BYTES_MAX {
        bail!(
            "{} is larger than {} MiB, the most for a component",
            path.display(),
            COMPONENT_BYTES_MAX >> 20
        );
    }
    Ok(Component { name, bytes })
}

#[derive(Deserialize)]
struct Artifact {
    manifest_path: PathBuf,
    filenames: Vec<PathBuf>,
}

fn build(folder: &Path, name: &str) -> Result<Vec<u8>> {
    let manifest = folder.join("Cargo.toml");
    if !manifest.is_file() {
        return Err(usage(format!("{} is not a plugin: it has no Cargo.toml", folder.display())));
    }
    let messages = with_notice(name, || run_cargo(folder))?;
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
        .context("cannot run cargo, which building a plugin needs; install Rust, or give a built .wasm file")?;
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

/// Says what is going on, unless it is over at once.
fn with_notice<T>(name: &str, work: impl FnOnce() -> T) -> T {
    let (done, waiting) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            if waiting.recv_timeout(Duration::from_secs(1)) == Err(mpsc::RecvTimeoutError::Timeout)
            {
                tracing::info!("building plugin `{name}`");
            }
        });
        let outcome = work();
        drop(done);
        outcome
    })
}
