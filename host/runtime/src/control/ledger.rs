//! What the control topic's messages add up to. Every host reads them in one order, and so comes
//! to the same decisions.

use super::messages::{Deploy, Entry, Message, Plan, Posting, Share, Unreadable};
use crate::log::Generation;
use std::collections::{BTreeMap, BTreeSet};
use wasmill_engine::Record;
use wasmill_pipeline::Shape;

/// For each step, the newest versions whose components stay in the topic.
const COMPONENTS_KEPT: usize = 3;
const PLANS_KEPT: usize = 4;
/// Chunks with no deploy this long after them are from an upload that broke off.
const UPLOAD_MILLIS_MAX: i64 = 3_600_000;

#[derive(Default)]
pub(crate) struct Ledger {
    pub job_id: Option<String>,
    pub shapes: BTreeMap<String, Shape>,
    pub created: BTreeSet<String>,
    /// By step. A version's number is its place here, from 1.
    histories: BTreeMap<String, Vec<Deploy>>,
    void_deploys: BTreeSet<String>,
    chunks: BTreeMap<String, Chunk>,
    plans: Vec<PostedPlan>,
}

struct Chunk {
    deploy: String,
    at: i64,
    bytes: Vec<u8>,
}

struct PostedPlan {
    key: String,
    plan: Plan,
    void: bool,
}

pub(crate) enum Verdict<'a> {
    Run(&'a Plan, &'a Share),
    /// This generation has a plan, and the member has no place in it.
    Omitted,
    Unplanned,
}

impl Ledger {
    pub fn apply(&mut self, record: &Record) -> Result<(), Unreadable> {
        let key = record.key.and_then(|key| str::from_utf8(key).ok());
        let key = key.ok_or(Unreadable::Foreign)?;
        let Some(value) = record.value else {
            self.chunks.remove(key);
            self.plans.retain(|posted| posted.key != key);
            return Ok(());
        };
        match Entry::read(key, value)? {
            Entry::Chunk { deploy, bytes } => {
                let (deploy, at, bytes) = (deploy.to_owned(), record.time, bytes.to_vec());
                self.chunks.insert(key.to_owned(), Chunk { deploy, at, bytes });
            }
            Entry::Message(Message::Job { .. }) => drop(self.job_id.get_or_insert(key.to_owned())),
            Entry::Message(Message::Topic { topic, shape }) => {
                self.shapes.entry(topic).or_insert(shape);
            }
            Entry::Message(Message::Created { topic }) => drop(self.created.insert(topic)),
            Entry::Message(Message::Deploy(deploy)) => {
                let history = self.histories.entry(deploy.step.clone()).or_default();
                if history.last().map(|current| &current.id) == deploy.parent.as_ref() {
                    history.push(deploy);
                } else {
                    self.void_deploys.insert(deploy.id);
                }
            }
            Entry::Message(Message::Plan(plan)) => {
                let void = self.plans.iter().any(|earlier| are_rivals(&earlier.plan, &plan));
                self.plans.push(PostedPlan { key: key.to_owned(), plan, void });
            }
        }
        Ok(())
    }

    pub fn history(&self, step: &str) -> &[Deploy] {
        self.histories.get(step).map_or(&[], Vec::as_slice)
    }

    pub fn component(&self, deploy: &str) -> Vec<u8> {
        let own = self.chunks.values().filter(|chunk| chunk.deploy == deploy);
        own.flat_map(|chunk| &chunk.bytes).copied().collect()
    }

    pub fn last_plan(&self) -> Option<&Plan> {
        self.plans.iter().rfind(|posted| !posted.void).map(|posted| &posted.plan)
    }

    pub fn verdict(&self, generation: &Generation) -> Verdict<'_> {
        let of_generation =
            self.plans.iter().filter(|posted| posted.plan.generation == generation.number);
        for PostedPlan { plan, void, .. } in of_generation {
            if let Some(share) = plan.shares.iter().find(|share| share.member == generation.member)
            {
                return if *void { Verdict::Omitted } else { Verdict::Run(plan, share) };
            }
        }
        match self.last_plan() {
            Some(plan) if plan.generation == generation.number => Verdict::Omitted,
            _ => Verdict::Unplanned,
        }
    }

    /// Tombstones for the plans and chunks that nobody needs any more.
    pub fn litter(&self, now: i64) -> Vec<Posting> {
        let superseded: BTreeSet<_> = (self.histories.values())
            .flat_map(|history| history.iter().rev().skip(COMPONENTS_KEPT))
            .map(|deploy| &deploy.id)
            .chain(&self.void_deploys)
            .collect();
        let is_deployed =
            |id: &String| self.histories.values().flatten().any(|deploy| deploy.id == *id);
        let chunks = self.chunks.iter().filter(|(_, chunk)| {
            superseded.contains(&chunk.deploy)
                || (now - chunk.at > UPLOAD_MILLIS_MAX && !is_deployed(&chunk.deploy))
        });
        let plans = self.plans.iter().rev().skip(PLANS_KEPT).map(|posted| &posted.key);
        chunks.map(|(key, _)| key).chain(plans).map(|key| (key.clone(), None)).collect()
    }
}

/// The first plan of a generation wins. The number alone does not tell, since it starts again when
/// a group expires, and stays when a host restarts quickly. But if two plans share no member, all
/// members of the earlier one have been replaced, and their commits are rejected.
fn are_rivals(a: &Plan, b: &Plan) -> bool {
    let is_in_b = |share: &Share| b.shares.iter().any(|other| other.member == share.member);
    a.generation == b.generation && a.shares.iter().any(is_in_b)
}
