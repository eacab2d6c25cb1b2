//! The commands that work on a job's topics, with no running host.

use clap::Args;
use std::path::PathBuf;
use wasmill_formats::Format;

#[derive(Args)]
pub struct Reset {
    /// The pipeline file
    pub pipeline: PathBuf,
    /// Kafka's bootstrap servers [default: bootstrap.servers under [kafka]]
    #[arg(long, value_name = "HOST:PORT")]
    pub brokers: Option<String>,
    /// The state directory to empty [default: the one that `run` uses on Kafka]
    #[arg(long, value_name = "DIR")]
    pub state_dir: Option<PathBuf>,
    /// Have the next run read its streams from this time, with no state from before it: epoch milliseconds or RFC 3339
    #[arg(long, value_name = "TIME", value_parser = wasmill_formats::parse_time)]
    pub to: Option<i64>,
    /// Do not ask first
    #[arg(short, long)]
    pub yes: bool,
}

#[derive(Args)]
pub struct Import {
    /// The pipeline file
    pub pipeline: PathBuf,
    /// The aggregate or process step to seed
    pub step: String,
    /// The Kafka Streams store's changelog
    #[arg(long)]
    pub topic: String,
    /// How its values are written: json, text, bytes, int, long, double, avro, protobuf or json-schema
    #[arg(long, value_parser = format)]
    pub format: Format,
    /// How its keys are written [default: as those of the step's input]
    #[arg(long, value_name = "FORMAT", value_parser = format)]
    pub key_format: Option<Format>,
    /// A transform plugin that makes what the step stores of each value
    #[arg(long)]
    pub plugin: Option<PathBuf>,
    /// That plugin's config, a JSON object
    #[arg(long, value_name = "JSON", requires = "plugin")]
    pub config: Option<String>,
    /// For a process step: the plugin's map that the entries go into
    #[arg(long, value_name = "NAME")]
    pub cell: Option<String>,
    /// Kafka's bootstrap servers [default: bootstrap.servers under [kafka]]
    #[arg(long, value_name = "HOST:PORT")]
    pub brokers: Option<String>,
}

fn format(name: &str) -> serde_json::Result<Format> {
    serde_json::from_value(name.into())
}

#[derive(Args)]
pub struct DeadLetters {
    /// The pipeline file
    pub pipeline: PathBuf,
    /// Only those of this step or source
    #[arg(long)]
    pub step: Option<String>,
    /// Have the job take each again, once, at the step that failed
    #[arg(long)]
    pub replay: bool,
    /// Also list those that have been sent to be replayed
    #[arg(long, conflicts_with = "replay")]
    pub all: bool,
    /// Kafka's bootstrap servers [default: bootstrap.servers under [kafka]]
    #[arg(long, value_name = "HOST:PORT")]
    pub brokers: Option<String>,
}
