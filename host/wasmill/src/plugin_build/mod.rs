//! From a plugin's source folder or `.wasm` file to the bytes of a component.

mod go;
mod js;
mod python;
mod rust;
mod sdk;
mod workshop;

pub use js::JCO_VERSION;
pub use python::COMPONENTIZE_PY;
pub use sdk::write_sdk;

use crate::exit::usage;
use anyhow::{Result, bail};
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;
use walkdir::{DirEntry, WalkDir};
use wasmill_runtime::COMPONENT_BYTES_MAX;

const FILES_MAX: usize = 10_000;

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub enum Language {
    Rust,
    #[value(alias = "py")]
    Python,
    /// JavaScript or TypeScript
    #[value(aliases = ["javascript", "ts", "typescript"])]
    Js,
    #[value(alias = "golang")]
    Go,
}

impl Language {
    pub fn manifest(self) -> &'static str {
        match self {
            Language::Rust => "Cargo.toml",
            Language::Python => "pyproject.toml",
            Language::Js => "package.json",
            Language::Go => "go.mod",
        }
    }

    pub fn of(folder: &Path) -> Result<Language> {
        let mut all = [Language::Rust, Language::Python, Language::Js, Language::Go].into_iter();
        all.find(|language| folder.join(language.manifest()).is_file()).ok_or_else(|| {
            usage(format!(
                "{} is not a plugin: it has no Cargo.toml, pyproject.toml, package.json or go.mod; `wasmill new` makes one",
                folder.display()
            ))
        })
    }
}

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

fn build(folder: &Path, name: &str) -> Result<Vec<u8>> {
    with_notice(name, || match Language::of(folder)? {
        Language::Rust => rust::build(folder, name),
        Language::Python => python::build(folder),
        Language::Js => js::build(folder),
        Language::Go => go::build(folder),
    })
}

/// A folder's files, but for what a build, a test or an editor leaves there. Or just a component.
pub fn source_files(path: &Path) -> impl Iterator<Item = DirEntry> {
    let is_source = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        let is_beside_source =
            ["target", "venv", "pipeline.toml", "input.jsonl", "expected.jsonl", "README.md"]
                .contains(&&*name)
                || name.ends_with(".wasm");
        let is_other = name.starts_with('.')
            || ["node_modules", "__pycache__"].contains(&&*name)
            || (entry.depth() == 1 && is_beside_source);
        entry.depth() == 0 || !is_other
    };
    let entries = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
    entries.filter_entry(is_source).flatten().filter(|it| it.file_type().is_file()).take(FILES_MAX)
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
