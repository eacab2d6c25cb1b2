mod authoring;
mod mending;
mod savepoints;
mod state;

pub use authoring::{Bench, Build, Inspect, New, Test};
pub use mending::{DeadLetters, Import, Reset};
pub use savepoints::{Rewind, Savepoint};
pub use state::{Erase, Query};
pub use wasmill_server::{Remote, Serving};

use crate::exit::usage;
use crate::logging::LogFormat;
use clap::{Args, Parser, Subcommand};
use std::path::{Path, PathBuf};
use std::time::Duration;
use wasmill_formats::files::Arrangement;

/// A stream processor for Kafka whose WebAssembly logic is swapped while the job runs.
#[derive(Parser)]
#[command(
    name = "wasmill",
    version,
    after_help = "Examples:\n  wasmill new totals && wasmill test totals\n  wasmill help run"
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Also log details, those of the Kafka client among them
    #[arg(short, long, global = true)]
    pub verbose: bool,
    /// How to write logs and errors
    #[arg(
        long,
        global = true,
        value_name = "FORMAT",
        env = "WASMILL_LOG_FORMAT",
        default_value = "text"
    )]
    pub log_format: LogFormat,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a pipeline on Kafka until stopped, or on files
    #[command(override_usage = "wasmill run <PIPELINE> [OPTIONS]")]
    #[command(after_help = "Examples:
  wasmill run pipeline.toml --brokers localhost:9092
  wasmill run pipeline.toml --input payments=payments.jsonl
  wasmill run pipeline.toml --records - --listen 127.0.0.1:7070 --watch")]
    Run(Run),
    /// Check a pipeline and its plugins, and print its stages, topics and stores
    #[command(after_help = "Examples:\n  wasmill check pipeline.toml --brokers localhost:9092")]
    Check(Check),
    /// Start a plugin: a project that builds, with a pipeline and a test
    #[command(after_help = "Examples:\n  wasmill new totals --op aggregate --lang python")]
    New(New),
    /// Build a plugin's source folder into a component
    #[command(after_help = "Examples:\n  wasmill build totals --output totals.wasm")]
    Build(Build),
    /// Check a pipeline's or a plugin's output and habits on files, or replay an incident
    #[command(after_help = "Examples:
  wasmill test totals
  wasmill test pipeline.toml --input payments=payments.jsonl --expected totals.jsonl --update
  wasmill test totals --from live.wasm
  wasmill test totals --incident incident.json")]
    Test(Test),
    /// Time a plugin on your input, at each batch size
    #[command(after_help = "Examples:\n  wasmill bench totals --input payments=payments.jsonl")]
    Bench(Bench),
    /// Show a plugin's op, versions, imports and digest
    #[command(after_help = "Examples:\n  wasmill inspect totals.wasm --json")]
    Inspect(Inspect),
    /// Replace a running step's logic or config, keeping its state
    #[command(after_help = "Examples:
  wasmill deploy totals totals.wasm --probation 10m
  wasmill deploy large --config '{\"at_least\":50}'")]
    Deploy(Deploy),
    /// Give a running job a pipeline file's sources, steps, sinks and logic, where they differ
    #[command(after_help = "Examples:\n  wasmill apply pipeline.toml --probation 10m")]
    Apply(Apply),
    /// Make a step's shadow its live version
    #[command(after_help = "Examples:\n  wasmill promote totals")]
    Promote(Promote),
    /// End a step's shadow
    #[command(after_help = "Examples:\n  wasmill discard totals")]
    Discard(OnStep),
    /// Take back a step's last deploy
    #[command(after_help = "Examples:\n  wasmill rollback totals")]
    Rollback(Rollback),
    /// List a step's versions, with the offsets at which each took over
    #[command(after_help = "Examples:\n  wasmill history totals --json")]
    History(OnStep),
    /// Get a paused task past its record
    #[command(after_help = "Examples:\n  wasmill skip totals --partition 3 --dead-letter")]
    Skip(Skip),
    /// Save a step's failing record, with the state that it read
    #[command(after_help = "Examples:\n  wasmill incident totals --output incident.json")]
    Incident(Incident),
    /// Read a running step's committed state
    #[command(after_help = "Examples:
  wasmill query totals ada
  wasmill query clicks --prefix eu- --from 2026-03-01T09:00:00Z
  wasmill query fraud ada --cell seen
  wasmill query fraud --state timers")]
    Query(Query),
    /// Remove a key from a running step's state, with its windows, buffers and timers
    #[command(after_help = "Examples:\n  wasmill erase totals ada --yes")]
    Erase(Erase),
    /// Show a running job's hosts, tasks, lag, versions and errors
    #[command(after_help = "Examples:\n  wasmill status --host http://127.0.0.1:7071")]
    Status(Status),
    /// List a job's dead letters, or replay them
    #[command(after_help = "Examples:
  wasmill dead-letters pipeline.toml --brokers localhost:9092
  wasmill dead-letters pipeline.toml --step totals --replay")]
    DeadLetters(DeadLetters),
    /// Seed a step's state from the changelog of a Kafka Streams store
    #[command(
        after_help = "Examples:\n  wasmill import pipeline.toml counts --topic app-counts-changelog --format long"
    )]
    Import(Import),
    /// Save a running job's state, offsets and logic as of one moment
    #[command(after_help = "Examples:
  wasmill savepoint /mnt/savepoints/payments
  wasmill savepoint s3://backups/payments --json")]
    Savepoint(Savepoint),
    /// Take a job back to a savepoint, and process its input since then again
    #[command(after_help = "Examples:
  wasmill rewind pipeline.toml --to 2026-03-01T09:00:00Z
  wasmill rewind pipeline.toml --to 2026-03-01T09:00:00Z --from s3://backups/payments --apply")]
    Rewind(Rewind),
    /// Forget a stopped job's offsets, state and internal topics
    #[command(after_help = "Examples:\n  wasmill reset pipeline.toml --brokers localhost:9092")]
    Reset(Reset),
    /// Serve the recovery lab, as `./x demo --console` does
    #[command(hide = true, after_help = "Examples:\n  wasmill lab plugins/total plugins/total-v2")]
    Lab(Lab),
    /// Print the JSON Schema of pipeline files, for editors
    #[command(after_help = "Examples:\n  wasmill schema > pipeline.schema.json")]
    Schema,
    /// Print a script that completes commands in a shell
    #[command(after_help = "Examples:\n  source <(wasmill completions bash)")]
    Completions {
        /// The shell to write for
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
pub struct Run {
    /// The pipeline file
    pub pipeline: PathBuf,
    /// Kafka's bootstrap servers [default: bootstrap.servers under [kafka]]
    #[arg(long, value_name = "HOST:PORT", conflicts_with = "files")]
    pub brokers: Option<String>,
    #[command(flatten)]
    pub files: Files,
    /// How many partitions each topic has in a run on files [default: 1]
    #[arg(long, value_name = "N", requires = "files", value_parser = clap::value_parser!(u32).range(1..=1024))]
    pub partitions: Option<u32>,
    /// At the end of the files, leave windows open and timers set
    #[arg(long, requires = "files")]
    pub keep_open: bool,
    /// Where state is kept [default: the user's state folder on Kafka, a temporary one on files]
    #[arg(long, value_name = "DIR")]
    pub state_dir: Option<PathBuf>,
    /// Where other hosts reach this one [default: where it listens]
    #[arg(long, value_name = "HOST:PORT", conflicts_with = "files")]
    pub advertise: Option<String>,
    /// After SIGTERM, how long to wait for other hosts to be ready for this one's tasks
    #[arg(long, value_name = "DURATION", default_value = "25s", value_parser = wasmill_pipeline::parse_duration)]
    pub handover: Duration,
    /// How long to keep the state of a task that has moved away
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = wasmill_pipeline::parse_duration)]
    pub keep_unused: Duration,
    /// Run the file's sources, steps, sinks and logic, even where others have been applied or deployed
    #[arg(long)]
    pub apply: bool,
    /// Start a new job from the newest savepoint in this folder or s3:// URL, or from this .savepoint file
    #[arg(long, value_name = "DEST", conflicts_with = "files")]
    pub from_savepoint: Option<String>,
    /// Where to read from, if a savepoint's offsets do not apply: earliest, latest, saved, a time or group:NAME
    #[arg(long, value_name = "[SOURCE=]WHERE", requires = "from_savepoint", value_parser = savepoints::start)]
    pub start: Vec<(Option<String>, wasmill_runtime::StartAt)>,
    /// Rebuild and deploy a plugin whenever its source changes
    #[arg(long)]
    pub watch: bool,
    /// Go on even though retention has removed input that the job had not read
    #[arg(long, conflicts_with = "files")]
    pub skip_removed_input: bool,
    /// Go on with what is left, where a broker has lost or damaged records
    #[arg(long, conflicts_with = "files")]
    pub accept_loss: bool,
    /// How long a thread may be stuck before /v1/live fails [default: 5m, and three times the longest `limits.time`]
    #[arg(long, value_name = "DURATION", conflicts_with = "files", value_parser = wasmill_pipeline::parse_duration)]
    pub stall_limit: Option<Duration>,
    #[command(flatten)]
    pub serving: Serving,
}

impl Run {
    pub fn reads_files(&self) -> bool {
        self.files.records.is_some() || !self.files.input.is_empty()
    }
}

#[derive(Args, Clone)]
#[group(skip)]
pub struct Files {
    /// Run without Kafka: FILE has values for SOURCE, as lines, a JSON array or CSV, perhaps in gzip
    #[arg(long, value_name = "SOURCE=FILE", num_args = 1.., group = "files")]
    pub input: Vec<String>,
    /// Run without Kafka: each line is a whole record as JSON; - is standard input
    #[arg(long, value_name = "FILE", group = "files")]
    pub records: Option<PathBuf>,
    /// How the --input files of JSON sources are laid out [default: by their names and first lines]
    #[arg(long, value_name = "FORMAT", requires = "input")]
    pub input_format: Option<InputFormat>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum InputFormat {
    Lines,
    Array,
    Csv,
}

impl From<InputFormat> for Arrangement {
    fn from(format: InputFormat) -> Arrangement {
        match format {
            InputFormat::Lines => Arrangement::Lines,
            InputFormat::Array => Arrangement::Json,
            InputFormat::Csv => Arrangement::Table,
        }
    }
}

impl Files {
    /// With none given, the records in the folder's input.jsonl. They must bear being read again.
    pub fn or_beside(&self, folder: &Path) -> anyhow::Result<Files> {
        let is_stdin = |it: &str| it == "-" || it.ends_with("=-");
        if self.input.iter().any(|it| is_stdin(it))
            || self.records.as_deref() == Some(Path::new("-"))
        {
            return Err(usage("give files, not standard input"));
        }
        match folder.join("input.jsonl") {
            _ if self.records.is_some() || !self.input.is_empty() => Ok(self.clone()),
            beside if beside.exists() => Ok(Files { records: Some(beside), ..self.clone() }),
            beside => {
                Err(usage(format!("there is no {}; give --records or --input", beside.display())))
            }
        }
    }
}

#[derive(Args)]
pub struct Check {
    /// The pipeline file
    pub pipeline: PathBuf,
    /// Also check it against these brokers, changing nothing there
    #[arg(long, value_name = "HOST:PORT")]
    pub brokers: Option<String>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Deploy {
    /// The step to change
    pub step: String,
    /// A component, or a source folder to build [default: the live logic]
    #[arg(required_unless_present = "config")]
    pub plugin: Option<PathBuf>,
    /// A JSON object [default: the live config]
    #[arg(long, value_name = "JSON")]
    pub config: Option<String>,
    /// Only try it beside the live version; `status` shows how they differ
    #[arg(long, conflicts_with = "probation")]
    pub shadow: bool,
    #[command(flatten)]
    pub probation: Probation,
    #[command(flatten)]
    pub remote: Remote,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
#[group(skip)]
pub struct Probation {
    /// For this long, fall back if it fails on a record that the version before handles
    #[arg(long, value_name = "DURATION", value_parser = wasmill_pipeline::parse_duration)]
    pub probation: Option<Duration>,
}

impl Probation {
    pub fn millis(&self) -> Option<u64> {
        self.probation.map(|span| span.as_millis() as u64)
    }
}

#[derive(Args)]
pub struct Apply {
    /// The pipeline file
    pub pipeline: PathBuf,
    #[command(flatten)]
    pub probation: Probation,
    #[command(flatten)]
    pub remote: Remote,
    /// Do not ask before deleting the state of removed sources and steps
    #[arg(long)]
    pub yes: bool,
    /// Print a line of JSON for each step
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct OnStep {
    /// The step's name
    pub step: String,
    #[command(flatten)]
    pub remote: Remote,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Rollback {
    #[command(flatten)]
    pub on: OnStep,
    /// The version to take back; refused unless it is the live one
    #[arg(long, value_name = "N")]
    pub version: Option<u32>,
}

#[derive(Args)]
pub struct Promote {
    #[command(flatten)]
    pub on: OnStep,
    #[command(flatten)]
    pub probation: Probation,
}

#[derive(Args)]
pub struct Skip {
    /// The step or source that failed
    pub step: String,
    /// The paused task's partition
    #[arg(long, value_name = "N")]
    pub partition: u32,
    /// Send the record to the job's dead-letter topic
    #[arg(long)]
    pub dead_letter: bool,
    #[command(flatten)]
    pub remote: Remote,
}

#[derive(Args)]
pub struct Incident {
    /// The step that failed
    pub step: String,
    /// Which task [default: one that is paused, or else the last to fail]
    #[arg(long, value_name = "N")]
    pub partition: Option<u32>,
    /// Where to save it [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    pub remote: Remote,
}

#[derive(Args)]
pub struct Status {
    #[command(flatten)]
    pub remote: Remote,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Lab {
    /// The plugin to start with: an aggregate that totals `amount`
    pub first: PathBuf,
    /// Its successor
    pub second: PathBuf,
    /// Serve the console here [default: 127.0.0.1:7070]
    #[arg(long, value_name = "ADDR")]
    pub listen: Option<String>,
}
