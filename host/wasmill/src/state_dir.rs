//! A state directory: `wasmill.json` says whose it is, `state/` is the RocksDB of committed state,
//! and after a run on files `log/` is the embedded log's archive.

use crate::exit::usage;
use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

const FORMAT: u32 = 1;
const IDENTITY: &str = "wasmill.json";
const IDENTITY_DRAFT: &str = "wasmill.json.new";
const SCRATCH: &str = "rescaling";
const STATE: &str = "state";
const LOG: &str = "log";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogKind {
    Kafka,
    Embedded,
}

#[derive(Serialize, Deserialize)]
struct Identity {
    format: u32,
    pipeline: String,
    log: LogKind,
    /// Names this host in the group, and in its transactional ids.
    host: String,
}

/// Held by one process at a time. The lock goes with the process, however it ends.
pub struct StateDir {
    pub path: PathBuf,
    identity: Option<Identity>,
    _lock: File,
}

impl StateDir {
    pub fn default_path(pipeline: &str) -> Result<PathBuf> {
        let base = dirs::state_dir().or_else(dirs::data_local_dir);
        Ok(base
            .ok_or_else(|| usage("there is no home folder for state; pass --state-dir"))?
            .join("wasmill")
            .join(pipeline))
    }

    /// Takes the directory, creating it if need be, unless it is another's.
    pub fn lock(path: &Path, pipeline: &str) -> Result<StateDir> {
        let shown = path.display();
        let lock = (fs::create_dir_all(path).and_then(|()| File::open(path)))
            .with_context(|| format!("cannot use {shown} as the state directory"))?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => bail!(
                "the state directory {shown} is in use by another process; stop that one, or pass another --state-dir"
            ),
            Err(TryLockError::Error(error)) => {
                return Err(error).context(format!("cannot lock {shown}"));
            }
        }
        let identity = read_identity(path)?;
        if let Some(other) = identity.as_ref().filter(|identity| identity.pipeline != pipeline) {
            bail!(
                "the state directory {shown} was written by another pipeline, `{}`; pass another --state-dir",
                other.pipeline
            );
        }
        Ok(StateDir { path: path.to_owned(), identity, _lock: lock })
    }

    pub fn log_kind(&self) -> Option<LogKind> {
        self.identity.as_ref().map(|identity| identity.log)
    }

    /// Marks a new directory as this pipeline's, and returns the host's id.
    pub fn claim(&mut self, pipeline: &str, log: LogKind) -> Result<String> {
        if let Some(identity) = &self.identity {
            let was = match identity.log {
                _ if identity.log == log => return Ok(identity.host.clone()),
                LogKind::Kafka => "Kafka",
                LogKind::Embedded => "files",
            };
            bail!(
                "the state directory {} is from a run on {was}; pass another --state-dir",
                self.path.display()
            );
        }
        let host = format!("{:012x}", fastrand::u64(..1 << 48));
        let identity =
            Identity { format: FORMAT, pipeline: pipeline.to_owned(), log, host: host.clone() };
        let write = || -> io::Result<()> {
            let draft = self.path.join(IDENTITY_DRAFT);
            let mut file = File::create(&draft)?;
            writeln!(file, "{}", serde_json::json!(identity))?;
            file.sync_all()?;
            fs::rename(draft, self.path.join(IDENTITY))
        };
        write().with_context(|| format!("cannot write to {}", self.path.display()))?;
        self.identity = Some(identity);
        Ok(host)
    }

    pub fn state_path(&self) -> PathBuf {
        self.path.join(STATE)
    }

    pub fn scratch_path(&self) -> PathBuf {
        self.path.join(SCRATCH)
    }

    pub fn log_path(&self) -> PathBuf {
        self.path.join(LOG)
    }

    /// Removes what Wasmill put there, and nothing else.
    pub fn empty(self) -> Result<()> {
        let outcomes = [
            fs::remove_dir_all(self.log_path()),
            fs::remove_dir_all(self.state_path()),
            fs::remove_dir_all(self.scratch_path()),
            fs::remove_file(self.path.join(IDENTITY)),
        ];
        match outcomes
            .into_iter()
            .filter_map(Result::err)
            .find(|error| error.kind() != io::ErrorKind::NotFound)
        {
            Some(error) => Err(error).context(format!("cannot empty {}", self.path.display())),
            None => Ok(()),
        }
    }
}

fn read_identity(path: &Path) -> Result<Option<Identity>> {
    let file = path.join(IDENTITY);
    match fs::read(&file) {
        Ok(json) => match serde_json::from_slice(&json) {
            Ok(identity @ Identity { format: FORMAT, .. }) => Ok(Some(identity)),
            _ => bail!(
                "{} is damaged, or from a newer Wasmill; pass another --state-dir",
                file.display()
            ),
        },
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            if let Some(name) = [STATE, LOG].into_iter().find(|name| path.join(name).exists()) {
                bail!(
                    "{} holds a `{name}` that Wasmill did not create; pass another --state-dir",
                    path.display()
                );
            }
            Ok(None)
        }
        Err(error) => Err(error).context(format!("cannot read {}", file.display())),
    }
}
