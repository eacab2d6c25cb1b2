//! What every handler is given.

use crate::Vitals;
use crate::gate::Gate;
use crate::lab_view::Lab;
use crate::takings::Takings;
use std::sync::Arc;
use tokio::sync::Semaphore;
use wasmill_runtime::Job;

pub enum Subject {
    /// A run on files, which answers no other host.
    Job(Arc<Job>),
    Host {
        vitals: Arc<Vitals>,
        secret: String,
    },
    Lab(Arc<dyn Lab>),
}

impl Subject {
    /// Or why there is none.
    pub(crate) fn job(&self) -> Result<Arc<Job>, String> {
        match self {
            Subject::Job(job) => Ok(job.clone()),
            Subject::Host { vitals, .. } => vitals
                .job
                .lock()
                .clone()
                .map(|job| job.latest())
                .map_err(|cause| format!("the host is waiting: {cause}")),
            Subject::Lab(lab) => {
                lab.job().ok_or_else(|| "the node is down; start it in the lab".into())
            }
        }
    }

    pub(crate) fn secret(&self) -> Option<&str> {
        match self {
            Subject::Host { secret, .. } => Some(secret),
            Subject::Job(_) | Subject::Lab(_) => None,
        }
    }
}

pub struct Api {
    pub subject: Subject,
    pub gate: Gate,
    pub takings: Takings,
    pub description: serde_json::Value,
    /// For scrapes that wait for the log.
    pub lag_lookups: Arc<Semaphore>,
}
