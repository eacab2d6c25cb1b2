use super::{parse_config, print};
use crate::cli::Inspect;
use crate::plugin_build;
use crate::project::Project;
use anyhow::Result;
use serde::Serialize;
use sha2::{Digest, Sha256};
use wasmill_engine::{Declared, LoadError, Loader, Manifest, Setup, printable};
use wasmill_sandbox::Outline;

#[derive(Serialize)]
struct Report {
    name: String,
    #[serde(flatten)]
    outline: Outline,
    digest: String,
    bytes: usize,
    /// A plugin gives it only once it has accepted a config.
    #[serde(flatten)]
    started: Option<Started>,
}

#[derive(Serialize)]
struct Started {
    #[serde(flatten)]
    manifest: Manifest,
    unordered: bool,
    fields: Vec<String>,
}

pub fn run(arguments: &Inspect) -> Result<()> {
    let (component, sandbox) =
        (plugin_build::component(&arguments.plugin)?, crate::sandbox::open()?);
    let outline = sandbox.outline(&component.bytes)?;
    let config = parse_config(arguments.config.as_deref())?;
    let mut project = Project::around(&arguments.plugin, &sandbox, config)?;
    let step = project.plugin_step(&arguments.plugin)?;
    let config = step.expand(&step.config).map_err(crate::exit::usage)?;
    let started = match sandbox.load(&component.bytes, &Setup::new(step, &config)) {
        Ok(program) => {
            let Declared { fields, is_unordered } = program.declared();
            let fields =
                fields.iter().map(|it| step.variables.mask(&it.to_string()).into()).collect();
            Some(Started { manifest: program.manifest().clone(), unordered: is_unordered, fields })
        }
        Err(error @ LoadError::Config(_)) => {
            tracing::warn!("{error}; to see its state version, give one with --config");
            None
        }
        Err(error) => return Err(error.into()),
    };
    let (digest, bytes) =
        (format!("{:x}", Sha256::digest(&component.bytes)), component.bytes.len());
    let report = Report { name: component.name, outline, digest, bytes, started };
    print(if arguments.json { serde_json::to_string(&report)? } else { text(report) })
}

fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    if items.is_empty() { "none".into() } else { items.join(", ") }
}

fn text(Report { name, outline, digest, bytes, started }: Report) -> String {
    let mut rows =
        vec![("name", name), ("op", outline.op.to_string()), ("WIT version", outline.wit_version)];
    if let Some(Started { manifest, unordered, fields }) = started {
        let Manifest { state_version, merges, subtracts, migrates_from, migrates_to, .. } =
            manifest;
        let abilities = [
            merges.then_some("merge"),
            subtracts.then_some("subtract"),
            unordered.then_some("unordered"),
        ];
        rows.extend([
            ("state version", state_version.to_string()),
            ("migrates from", list(migrates_from)),
            ("migrates to", list(migrates_to)),
            ("abilities", list(abilities.into_iter().flatten())),
            ("fields", list(fields.iter().map(|it| format!("\"{}\"", printable(it))))),
        ]);
    }
    rows.extend([
        ("imports", list(outline.imports)),
        ("bytes", bytes.to_string()),
        ("SHA-256", digest),
    ]);
    rows.iter().map(|(title, value)| format!("{title:15}{value}")).collect::<Vec<_>>().join("\n")
}
