//! Runs a job over a [`Log`], a [`Store`] and a [`Clock`], all three handed in.
//!
//! A [`Host`], its [`Service`]s and its [`Worker`]s are step functions. They start no threads: the binary drives each
//! from one, and tests drive them all from a seed.

mod admin;
mod assignor;
mod cluster;
mod control;
mod coordinator;
mod deploy;
mod driver;
pub mod embedded;
mod error;
mod homes;
mod job;
pub mod log;
mod mailbox;
mod roster;
mod service;
pub mod status;
mod storage;
mod topics;
mod worker;

pub use admin::import::Import;
pub use admin::incidents::IncidentFile;
pub use admin::letters::DeadLetters;
pub use admin::reset::JobReset;
pub use admin::skipping::{Passed, Passing, Skip};
pub use cluster::{Found, Peers, Question};
pub use control::{Contact, Reason, Role};
pub use coordinator::Host;
pub use deploy::{
    COMPONENT_BYTES_MAX, Candidate, Code, DeployFollower, Deployed, Difference, History, Manner,
    ShadowRunner, ShadowStatus, Takeover, VersionStatus,
};
pub use driver::Driver;
pub use error::{Error, ErrorKind, Result};
pub use job::{Cluster, Job, Parts};
pub use log::Log;
pub use service::Service;
pub use status::meters::{Latencies, Meters};
pub use storage::budget::store_memory;
pub use topics::provision::{TopicValidation, control_topic};
pub use wasmill_state::{MemoryStore, Store, WriteBatch};
pub use worker::Worker;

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
