//! The flags of the HTTP API, at the host's end and at a command's.

use axum::http::HeaderValue;
use clap::Args;
use std::path::PathBuf;

#[derive(Args, Default)]
#[group(skip)]
#[command(next_help_heading = "HTTP API, metrics and console")]
pub struct Serving {
    /// Serve them here [default: 127.0.0.1:7070 on Kafka, nowhere on files]
    #[arg(long, value_name = "ADDR")]
    pub listen: Option<String>,
    /// Tokens that may read, one on each line [default: WASMILL_READ_TOKEN]
    #[arg(long, value_name = "FILE")]
    pub read_token_file: Option<PathBuf>,
    /// Tokens that may also deploy and skip [default: WASMILL_DEPLOY_TOKEN]
    #[arg(long, value_name = "FILE")]
    pub deploy_token_file: Option<PathBuf>,
    /// Serve HTTPS with this certificate chain, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,
    /// Its private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
    /// The authorities that sign other hosts' certificates [default: the system's]
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub tls_ca: Option<PathBuf>,
    /// Let web pages of this origin read, such as https://dash.example.com; repeat it for more
    #[arg(long, value_name = "ORIGIN", env = "WASMILL_ALLOW_ORIGIN", value_delimiter = ',', value_parser = origin)]
    pub allow_origin: Vec<HeaderValue>,
    /// How many queries this host answers in a second [default: 100]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub query_rate: Option<u32>,
}

/// As a browser would send it, whatever the case and with no default port.
fn origin(text: &str) -> Result<HeaderValue, String> {
    let is_bare = |url: &url::Url| {
        ["http", "https"].contains(&url.scheme())
            && url.as_str() == url.origin().ascii_serialization() + "/"
            && !url.as_str().contains('*')
    };
    let url = url::Url::parse(text).ok().filter(is_bare);
    url.and_then(|url| url.origin().ascii_serialization().try_into().ok()).ok_or_else(|| {
        "write a scheme, a host and optionally a port, such as https://dash.example.com, with no path and no `*`".into()
    })
}

#[derive(Args)]
pub struct Remote {
    /// The running host to ask
    #[arg(long, value_name = "URL", env = "WASMILL_HOST", default_value = "http://127.0.0.1:7070")]
    pub host: String,
    /// The token to show it [default: WASMILL_TOKEN]
    #[arg(long, value_name = "FILE")]
    pub token_file: Option<PathBuf>,
    /// The authorities that sign its certificate [default: the system's]
    #[arg(long, value_name = "FILE", env = "WASMILL_CA")]
    pub ca: Option<PathBuf>,
}

pub const DEFAULT_ADDRESS: &str = "127.0.0.1:7070";
