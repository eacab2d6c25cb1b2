//! What an operator has decided for single records. A skip is good for one failure of one row,
//! and lapses once the task is past that row.
//!
//! Skips are not state. A task that restarts before it has committed one pauses again.

use super::feed::Feed;
use crate::fault::{Pass, Subject};
use crate::{Fault, Record, Topology};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::ops::Range;
use wasmill_pipeline::OnError;

/// Several are open when several rows of one input record fail, since those commit together.
const OPEN_MAX: usize = 4096;
const DECISIONS_SHOWN_MAX: usize = 16;

/// A request to skip a record, and what has come of it.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Decision {
    /// That of the failure which the task was paused on.
    pub id: String,
    pub outcome: SkipOutcome,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum SkipOutcome {
    /// The task has yet to get past the record.
    Pending,
    Skipped,
    DeadLettered,
    /// The record did not fail again.
    Processed,
    /// It could not be dead-lettered.
    Refused,
}

impl Pass {
    fn of(feed: Feed) -> Pass {
        match feed {
            Feed::Input(_) => Pass::Input,
            Feed::Suppressed { node, .. } => Pass::Suppressed(node),
            Feed::Letter { node, .. } => Pass::Letter(node),
            Feed::Held { node, .. } => Pass::Held(node),
            Feed::Time { first_node, .. } => Pass::Time(first_node),
        }
    }
}

impl Subject {
    pub(super) fn new(feed: Feed, record: &Record) -> Subject {
        let digest = foldhash::fast::FixedState::default().hash_one((record.key, record.value));
        Subject { pass: Pass::of(feed), digest }
    }
}

struct Skip {
    fault: Fault,
    policy: OnError,
    /// By the pass that is under way.
    is_used: bool,
}

impl Skip {
    fn covers(&self, fault: &Fault) -> bool {
        let own = &self.fault;
        let is_same_row = own.subject.digest == fault.subject.digest;
        let is_same_input = (&own.origin, own.rows_left) == (&fault.origin, fault.rows_left);
        own.step == fault.step
            && match own.origin {
                // A step before it may put the wall clock into the row, which then differs each time.
                Some(_) => is_same_input && (is_same_row || own.cause.starts_with(&fault.cause)),
                // What time has set off may be set off by a record the next time.
                None => is_same_row,
            }
    }

    /// Whether a pass that has succeeded would have met its row.
    fn is_behind(&self, feed: Feed, mut causes: Range<usize>, topology: &Topology) -> bool {
        match (feed, &self.fault.origin, self.fault.subject.pass) {
            (Feed::Input(records), Some(origin), _) => causes.any(|cause| {
                let Record { topic, offset, rows_left, .. } = records.get(cause);
                (offset, rows_left) == (origin.offset, self.fault.rows_left)
                    && topology.plan.topic(topic).name == origin.topic
            }),
            (Feed::Time { first_node, .. }, _, Pass::Time(own)) => first_node <= own,
            (_, _, own) => own == Pass::of(feed),
        }
    }
}

#[derive(Default)]
pub(super) struct Skips {
    open: Vec<Skip>,
    /// The latest few.
    decisions: VecDeque<Decision>,
}

impl Skips {
    pub fn grant(&mut self, fault: Fault, policy: OnError) {
        self.open.drain(..self.open.len().saturating_sub(OPEN_MAX));
        self.decisions.drain(..self.decisions.len().saturating_sub(DECISIONS_SHOWN_MAX));
        let id = fault.id.clone().unwrap_or_default();
        self.decisions.push_back(Decision { id, outcome: SkipOutcome::Pending });
        self.open.push(Skip { fault, policy, is_used: false });
    }

    /// Uses up the first that covers this failure. Returns its place and its policy.
    pub fn take(&mut self, fault: &Fault) -> Option<(usize, OnError)> {
        let index = self.open.iter().position(|skip| !skip.is_used && skip.covers(fault))?;
        self.open[index].is_used = true;
        Some((index, self.open[index].policy))
    }

    /// Withdraws the one just taken, which could not be carried out.
    pub fn refuse(&mut self, index: usize) {
        let skip = self.open.remove(index);
        self.note(&skip, SkipOutcome::Refused);
    }

    /// The pass has been undone.
    pub fn roll_back(&mut self) {
        self.open.iter_mut().for_each(|skip| skip.is_used = false);
    }

    /// The pass has succeeded.
    pub fn conclude(&mut self, feed: Feed, causes: Range<usize>, topology: &Topology) {
        for skip in std::mem::take(&mut self.open) {
            match (skip.is_used, skip.policy) {
                (true, OnError::DeadLetter) => self.note(&skip, SkipOutcome::DeadLettered),
                (true, _) => self.note(&skip, SkipOutcome::Skipped),
                _ if skip.is_behind(feed, causes.clone(), topology) => {
                    self.note(&skip, SkipOutcome::Processed)
                }
                _ => self.open.push(skip),
            }
        }
    }

    fn note(&mut self, skip: &Skip, outcome: SkipOutcome) {
        let own = self.decisions.iter_mut().filter(|it| Some(&it.id) == skip.fault.id.as_ref());
        own.for_each(|decision| decision.outcome = outcome);
    }

    pub fn decisions(&self) -> Vec<Decision> {
        self.decisions.iter().cloned().collect()
    }
}
