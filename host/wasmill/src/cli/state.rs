//! The commands that read and erase a running job's state.

use clap::Args;
use wasmill_engine::View;
use wasmill_server::Remote;

#[derive(Args)]
pub struct Query {
    /// A step that has state
    pub step: String,
    /// One key [default: all, in key order]
    #[arg(allow_negative_numbers = true)]
    pub key: Option<String>,
    /// Which sort: results, table, buffer, cells or timers [default: the first of those that the step has]
    #[arg(long, value_name = "SORT", value_parser = view)]
    pub state: Option<View>,
    /// Only this one of a plugin's cells
    #[arg(long, value_name = "NAME", conflicts_with = "state")]
    pub cell: Option<String>,
    /// Only keys that begin with this
    #[arg(long, conflicts_with_all = ["key", "from_key", "to_key"])]
    pub prefix: Option<String>,
    /// Only keys from this one on, in byte order
    #[arg(long, value_name = "KEY", conflicts_with = "key")]
    pub from_key: Option<String>,
    /// Only keys up to and including this one
    #[arg(long, value_name = "KEY", conflicts_with = "key")]
    pub to_key: Option<String>,
    /// Let standbys answer, and say how stale they may be
    #[arg(long)]
    pub standby: bool,
    /// Only windows that start at or after this, or records and timers from it on: epoch milliseconds or RFC 3339
    #[arg(long, value_name = "TIME", value_parser = wasmill_formats::parse_time)]
    pub from: Option<i64>,
    /// Only windows that start at or before this
    #[arg(long, value_name = "TIME", value_parser = wasmill_formats::parse_time)]
    pub to: Option<i64>,
    /// Keys are given in base64, for those that are not text
    #[arg(long)]
    pub base64: bool,
    #[command(flatten)]
    pub remote: Remote,
}

fn view(name: &str) -> serde_json::Result<View> {
    serde_json::from_value(name.into())
}

#[derive(Args)]
pub struct Erase {
    /// A step that has state
    pub step: String,
    /// The key, as `query` shows it
    #[arg(allow_negative_numbers = true)]
    pub key: String,
    /// The key is given in base64
    #[arg(long)]
    pub base64: bool,
    /// Do not ask first
    #[arg(short, long)]
    pub yes: bool,
    #[command(flatten)]
    pub remote: Remote,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}
