//! Runs the product as a user would. Shared by tests and benchmarks.

#![allow(dead_code, unused_imports, reason = "tests and benchmarks each use a part")]

mod api;
mod broker;
mod cluster;
mod host;
mod job;
mod proxy;
mod services;
mod traffic;
mod web;

pub use api::{Api, DEPLOY_TOKEN, READ_TOKEN, Reply, with_tokens};
pub use broker::{Broker, FOR_EVER, Message, RELEASE, TIMEOUT, broker, free_port};
pub use cluster::Cluster;
pub use host::Host;
pub use job::Job;
pub use proxy::{Link, Network, Proxy, Request};
pub use services::{Realm, S3, certificates, registry, serve, shop_client};
pub use traffic::{PAYMENT, Traffic};
pub use web::{WebRequest, WebService};

use serde_json::Value;
use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

pub fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap()
}

/// The second is for `./x test --long`.
pub fn short_or_long<T>(short: T, long: T) -> T {
    if std::env::var_os("WASMILL_TEST_LONG").is_some() { long } else { short }
}

/// For comparing without regard to order. Unlike a set, it shows a result that has been doubled.
pub fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items: Vec<_> = items.into_iter().collect();
    items.sort();
    items
}

pub fn wasmill() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_wasmill"));
    for setting in ["HOST", "TOKEN", "READ_TOKEN", "DEPLOY_TOKEN", "CA", "LOG_FORMAT"] {
        command.env_remove(format!("WASMILL_{setting}"));
    }
    command
}

/// A shipped or test plugin, built once.
pub fn plugin(name: &str) -> PathBuf {
    static BUILT: Mutex<BTreeMap<String, Arc<OnceLock<PathBuf>>>> = Mutex::new(BTreeMap::new());
    let built = BUILT.lock().unwrap().entry(name.to_owned()).or_default().clone();
    let build = || {
        let folders = ["plugins", "tests/plugins", "tests/guests"]
            .map(|parent| root().join(parent).join(name));
        let folder = folders.iter().find(|folder| folder.exists()).unwrap();
        let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{name}.wasm"));
        run(wasmill().arg("build").arg(folder).arg("-o").arg(&file), "").succeeds();
        file
    };
    built.get_or_init(build).clone()
}

pub fn run(command: &mut Command, stdin: impl Into<Vec<u8>>) -> Outcome {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let (mut pipe, stdin) = (child.stdin.take().unwrap(), stdin.into());
    std::thread::spawn(move || pipe.write_all(&stdin));
    let output = child.wait_with_output().unwrap();
    Outcome {
        code: output.status.code(),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
    }
}

#[derive(Debug, Clone)]
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn exits(self, code: i32) -> Outcome {
        assert_eq!(self.code, Some(code), "standard error:\n{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn succeeds(self) -> Outcome {
        self.exits(0)
    }

    #[track_caller]
    pub fn says(self, phrases: &[&str]) -> Outcome {
        for phrase in phrases {
            assert!(self.stderr.contains(phrase), "no `{phrase}` in:\n{}", self.stderr);
        }
        self
    }

    pub fn json(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Each printed row as `key=value` or `key@start-end=value`, with the value as it was written.
    pub fn pairs(&self) -> Vec<String> {
        #[derive(serde::Deserialize)]
        struct Row<'a> {
            key: Value,
            #[serde(borrow)]
            value: &'a serde_json::value::RawValue,
            window: Option<Value>,
        }
        let pair = |line| {
            let Row { key, value, window } = serde_json::from_str(line).unwrap();
            let window = window
                .map(|window| format!("@{}-{}", window["start"], window["end"]))
                .unwrap_or_default();
            format!("{}{window}={value}", key.as_str().map_or(key.to_string(), str::to_owned))
        };
        self.stdout.lines().map(pair).collect()
    }
}

/// Polls until there is a value. The deadline only keeps a broken run from hanging.
#[track_caller]
pub fn eventually<T>(what: impl Fn() -> String, mut poll: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(120);
    loop {
        if let Some(value) = poll() {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {}", what());
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Writes a benchmark's figures where `./x bench --json` asks for them.
pub fn save_figures(figures: &serde_json::Map<String, Value>) {
    if let Some(file) = std::env::var_os("WASMILL_BENCH_JSON") {
        std::fs::write(file, serde_json::to_string_pretty(figures).unwrap() + "\n").unwrap();
    }
}

/// The command under a shell's `ulimit`. Past a limit on file sizes, writes fail as on a full disk.
pub fn limited(limit: &str, command: &Command) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!(r#"trap '' XFSZ; ulimit {limit}; exec "$@""#), "sh"]);
    shell
        .arg(command.get_program())
        .args(command.get_args())
        .current_dir(command.get_current_dir().unwrap());
    shell
}
