//! Runs a job over a [`Log`], a [`Store`] and a [`Clock`], all three handed in.
//!
//! A [`Host`], its [`Service`]s and its [`Worker`]s are step functions. They start no threads: the binary drives each
//! from one, and tests drive them all from a seed.

mod backlog;
mod budget;
mod cluster;
mod control;
pub mod embedded;
mod error;
mod globals;
mod homes;
mod host;
mod import;
mod incidents;
mod job;
mod letters;
pub mod log;
mod meters;
mod orders;
mod plan;
mod provision;
mod reading;
mod remains;
mod restore;
mod roster;
mod service;
mod shelf;
mod skipping;
pub mod status;
mod store;
mod truncation;
mod versions;
mod watch;
mod worker;
mod write_batch;

pub use budget::store_memory;
pub use cluster::{Found, Peers, Question};
pub use control::{Contact, Reason, Role};
pub use error::{Error, ErrorKind, Result};
pub use host::Host;
pub use import::Import;
pub use incidents::IncidentFile;
pub use job::{Cluster, Job, Parts};
pub use letters::DeadLetters;
pub use log::Log;
pub use meters::{Latencies, Meters};
pub use provision::{Survey, control_topic};
pub use remains::Remains;
pub use service::Service;
pub use skipping::{Passed, Passing, Skip};
pub use store::{MemoryStore, Store};
pub use versions::{
    COMPONENT_BYTES_MAX, Candidate, Code, DeployFollower, Deployed, Difference, History, Manner,
    ShadowRunner, ShadowStatus, Takeover, VersionStatus,
};
pub use worker::Worker;
pub use write_batch::WriteBatch;

use std::time::Duration;

pub trait Clock: Send + Sync {
    /// Epoch milliseconds. It may jump.
    fn wall(&self) -> i64;

    /// Time since some fixed moment. It never goes back.
    fn elapsed(&self) -> Duration;

    /// What reads the CPU time of the thread that calls it.
    fn cpu_clock(&self) -> Option<fn() -> Duration> {
        None
    }
}

/// What one call of a step function came to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Activity {
    /// Call again at once: it did work, or has done its own waiting.
    Busy,
    /// Call again after a short pause.
    Idle,
    Stopped,
}
