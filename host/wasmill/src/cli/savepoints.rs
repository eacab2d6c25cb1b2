//! The commands that take a savepoint, and go back to one.

use clap::Args;
use std::path::PathBuf;
use wasmill_pipeline::Start;
use wasmill_runtime::StartAt;
use wasmill_server::Remote;

#[derive(Args)]
pub struct Savepoint {
    /// A folder of this machine, or s3://BUCKET/PATH. It may have other savepoints
    pub dest: String,
    #[command(flatten)]
    pub remote: Remote,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Rewind {
    /// The pipeline file that the hosts run
    pub pipeline: PathBuf,
    /// Go back to the last savepoint at or before this: epoch milliseconds or RFC 3339
    #[arg(long, value_name = "TIME", value_parser = wasmill_formats::parse_time)]
    pub to: i64,
    /// The folder or s3:// URL that has the savepoints [default: `url` under [savepoints]]
    #[arg(long, value_name = "DEST")]
    pub from: Option<String>,
    /// Go on with the file's logic and configs, even if the job has had them before
    #[arg(long)]
    pub apply: bool,
    /// Kafka's bootstrap servers [default: bootstrap.servers under [kafka]]
    #[arg(long, value_name = "HOST:PORT")]
    pub brokers: Option<String>,
    /// Do not ask first
    #[arg(short, long)]
    pub yes: bool,
}

pub(super) fn start(text: &str) -> Result<(Option<String>, StartAt), String> {
    let (source, place) = text.split_once('=').map_or((None, text), |(it, rest)| (Some(it), rest));
    let start = match (place, place.strip_prefix("group:")) {
        ("saved", _) => StartAt::Saved,
        ("earliest", _) => StartAt::Elsewhere(Start::Earliest),
        ("latest", _) => StartAt::Elsewhere(Start::Latest),
        (_, Some(group)) if !group.is_empty() => StartAt::Elsewhere(Start::Group(group.into())),
        _ if place.starts_with(|it: char| it.is_ascii_digit()) => {
            StartAt::Elsewhere(Start::Time(wasmill_formats::parse_time(place)?))
        }
        _ => return Err("write earliest, latest, saved, a time or group:NAME".into()),
    };
    Ok((source.map(str::to_owned), start))
}
