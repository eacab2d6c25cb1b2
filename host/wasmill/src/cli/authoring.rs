//! The commands of a plugin's author.

use super::Files;
use crate::plugin_build::Language;
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use std::path::PathBuf;
use wasmill_pipeline::Op;

#[derive(Args)]
pub struct New {
    /// A folder that is new or empty
    pub folder: PathBuf,
    /// What the plugin does
    #[arg(long, default_value = "aggregate", value_parser = ops())]
    pub op: Op,
    /// What it is written in
    #[arg(long, default_value = "rust")]
    pub lang: Language,
}

fn ops() -> impl TypedValueParser<Value = Op> {
    PossibleValuesParser::new(["transform", "aggregate", "join", "process"])
        .try_map(|name| serde_json::from_value(name.into()))
}

#[derive(Args)]
pub struct Build {
    /// The folder with the plugin's Cargo.toml, pyproject.toml or package.json
    #[arg(default_value = ".")]
    pub folder: PathBuf,
    /// Where to write the component [default: NAME.wasm in that folder]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// First replace a Rust or Go plugin's copy of the SDK, in wasmill-sdk/, with this Wasmill's
    #[arg(long)]
    pub update_sdk: bool,
}

#[derive(Args)]
pub struct Test {
    /// A pipeline file, a folder with a pipeline.toml, or a plugin alone. Its input is input.jsonl there
    #[arg(default_value = ".")]
    pub path: PathBuf,
    #[command(flatten)]
    pub files: Files,
    /// The output that it should give [default: expected.jsonl there]
    #[arg(long, value_name = "FILE")]
    pub expected: Option<PathBuf>,
    /// Write the output to that file
    #[arg(long)]
    pub update: bool,
    /// Also check that it can take over the state which this older plugin makes of the input
    #[arg(long, value_name = "PLUGIN")]
    pub from: Option<PathBuf>,
    /// Only replay this file, which `wasmill incident` saved
    #[arg(long, value_name = "FILE", conflicts_with_all = ["files", "expected", "update", "from"])]
    pub incident: Option<PathBuf>,
    /// A JSON object [default: the plugin's config in the pipeline or the incident]
    #[arg(long, value_name = "JSON")]
    pub config: Option<String>,
}

#[derive(Args)]
pub struct Bench {
    /// A plugin or a pipeline, as for `test`
    #[arg(default_value = ".")]
    pub path: PathBuf,
    #[command(flatten)]
    pub files: Files,
    /// A JSON object [default: the plugin's config in the pipeline]
    #[arg(long, value_name = "JSON")]
    pub config: Option<String>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Inspect {
    /// A component, or a source folder to build
    #[arg(default_value = ".")]
    pub plugin: PathBuf,
    /// A JSON object [default: its config in the folder's pipeline.toml]
    #[arg(long, value_name = "JSON")]
    pub config: Option<String>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}
