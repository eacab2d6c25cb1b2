//! What the control topic's messages add up to. Every host reads them in one order, and so comes
//! to the same decisions.

use super::editions::{Edition, Editions};
use super::edits::{Applied, Edits};
use super::history::{Flows, VersionHistory};
use super::messages::{Build, Deploy, Edit, Entry, Message, Posting, Unreadable};
use super::roster::Roster;
use super::{Assignment, Share, Subscription, TaskSlot};
use crate::log::{Generation, Offsets, Partition};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use wasmill_engine::Record;
use wasmill_pipeline::{Homes, Op, Pipeline, Shape, Step, TopicName};

const ASSIGNMENTS_KEPT: usize = 4;
/// This long after a chunk with no deploy, or a subscription with no member, its host is gone.
const ORPHAN_MILLIS_MAX: i64 = 3_600_000;

/// By [name](crate::admin::letters::replay_name): the offset before which dead letters are to be replayed.
pub(crate) type Replays = BTreeMap<String, i64>;

#[derive(Clone, Default)]
pub(crate) struct ClusterMetadata {
    pub job_id: Option<String>,
    pub shapes: BTreeMap<String, Shape>,
    pub roster: Option<Roster>,
    pub editions: Editions,
    pub edits: Edits,
    pub created: BTreeSet<String>,
    pub homes: Homes,
    pub homes_revision: u32,
    pub starts: BTreeMap<String, i64>,
    /// By step: the topic of an import that has begun and not ended.
    pub imports: BTreeMap<String, String>,
    pub replays: Arc<Replays>,
    /// By the stem of a changelog's name: those that had been asked for when its first edition was declared.
    pub replays_before: BTreeMap<String, Arc<Replays>>,
    /// Where the job had got to whose state was imported, or saved.
    pub imported_offsets: Offsets,
    /// By step and op, since in a rolling restart one name may stand for two steps.
    histories: BTreeMap<(String, String), VersionHistory>,
    pub flows: Flows,
    no_history: VersionHistory,
    /// Uploads that are over: their deploy or shadow has landed, void or not, or they were abandoned.
    landed: BTreeSet<String>,
    chunks: BTreeMap<String, Chunk>,
    assignments: Vec<PostedAssignment>,
    /// By key, each with when it was posted.
    subscriptions: BTreeMap<String, (i64, Subscription)>,
}

#[derive(Clone)]
struct Chunk {
    deploy: String,
    at: i64,
    bytes: Arc<[u8]>,
}

#[derive(Clone)]
struct PostedAssignment {
    key: String,
    assignment: Assignment,
    void: bool,
}

pub(crate) enum Verdict<'a> {
    Run(&'a Assignment, &'a Share),
    /// This generation has an assignment, and the member has no place in it.
    Omitted,
    Unassigned,
}

impl ClusterMetadata {
    pub fn apply(&mut self, record: &Record) -> Result<(), Unreadable> {
        let key = record.key.and_then(|key| str::from_utf8(key).ok());
        let key = key.ok_or(Unreadable::Foreign)?;
        let Some(value) = record.value else {
            self.chunks.remove(key);
            self.subscriptions.remove(key);
            self.assignments.retain(|posted| posted.key != key);
            return Ok(());
        };
        match Entry::read(key, value)? {
            Entry::Chunk { deploy, bytes } => {
                let (deploy, at, bytes) = (deploy.to_owned(), record.time, bytes.into());
                self.chunks.insert(key.to_owned(), Chunk { deploy, at, bytes });
            }
            Entry::Message(Message::Job { .. }) => drop(self.job_id.get_or_insert(key.to_owned())),
            Entry::Message(Message::Topic { topic, shape }) => {
                if let Some(name) = TopicName::parse(&topic).filter(|it| it.role.is_compacted()) {
                    let before = self.replays_before.entry(name.stem.to_owned());
                    before.or_insert_with(|| self.replays.clone());
                }
                self.shapes.entry(topic).or_insert(shape);
            }
            Entry::Message(Message::Created { topic }) => drop(self.created.insert(topic)),
            Entry::Message(Message::Homes { revision, homes }) => {
                if revision == self.homes_revision + 1 {
                    (self.homes_revision, self.homes) = (revision, homes);
                }
            }
            Entry::Message(Message::Deploy(deploy)) => {
                if self.landed.insert(deploy.id.clone()) {
                    self.history_mut(&deploy.step, deploy.op).deploy(deploy);
                }
            }
            Entry::Message(Message::Shadow(shadow)) => {
                if self.landed.insert(shadow.id.clone()) {
                    self.history_mut(&shadow.step, shadow.op).start_shadow(shadow);
                }
            }
            Entry::Message(Message::Abandon { upload }) => drop(self.landed.insert(upload)),
            Entry::Message(Message::Discard { step, op, shadow }) => {
                self.history_mut(&step, op).shadow.take_if(|known| known.id == shadow);
            }
            Entry::Message(Message::Swept { edition, step, op, since, partitions, of }) => {
                if edition == self.editions.current {
                    self.history_mut(&step, op).note_swept(since, partitions, of);
                }
            }
            Entry::Message(Message::Settled { edition }) => {
                if edition == self.editions.current {
                    self.editions.earlier_counts.clear();
                }
            }
            Entry::Message(Message::Start { topics, at }) => {
                self.starts = topics.into_iter().map(|topic| (topic, at)).collect()
            }
            Entry::Message(Message::Import { step, is_done: true, offsets, .. }) => {
                self.imports.remove(&step);
                self.imported_offsets.extend(
                    offsets
                        .into_iter()
                        .map(|(topic, index, offset)| (Partition { topic, index }, offset)),
                );
            }
            Entry::Message(Message::Import { step, topic, .. }) => {
                drop(self.imports.insert(step, topic))
            }
            Entry::Message(Message::Replay { names, until }) => {
                let mut replays = (*self.replays).clone();
                for name in names {
                    let known = replays.entry(name).or_default();
                    *known = until.max(*known);
                }
                self.replays = replays.into();
            }
            Entry::Message(Message::Roster(roster)) => self.change_over(roster, &[]),
            Entry::Message(Message::Changeover { roster, deploys }) => {
                self.change_over(roster, &deploys)
            }
            Entry::Message(Message::Propose(edit)) => {
                self.landed.insert(edit.id.clone());
                let void = self.edits.propose(edit).into_iter().flat_map(|edit| edit.deploys);
                self.landed.extend(void.map(|deploy| deploy.id));
            }
            Entry::Message(Message::Enact { edit }) => {
                self.edits.take_pending(edit).into_iter().for_each(|edit| self.enact(edit))
            }
            Entry::Message(Message::Recall { edit, reason }) => {
                self.edits.take_pending(edit).iter().for_each(|edit| self.recall(edit, &reason))
            }
            Entry::Message(Message::Unapply { deploys }) => self.unapply(&deploys),
            Entry::Message(Message::CaughtUp { names }) => {
                self.edits.catching_up.retain(|name| !names.contains(name))
            }
            Entry::Message(Message::Claim { edition, halts, at }) => {
                self.editions.claim(edition, halts, key, at, !self.shapes.is_empty());
            }
            Entry::Message(Message::Seeding { edition, at }) => {
                self.editions.hear(edition, Some(at))
            }
            Entry::Message(Message::Unmovable { digest, reason }) => {
                self.editions.unmovable = Some((digest, reason))
            }
            Entry::Message(Message::Release { claim }) => self.editions.release(&claim),
            Entry::Message(Message::Withdraw { edition }) => self.editions.hear(edition, None),
            Entry::Message(Message::Edition { edition, deploys }) => self.enter(edition, &deploys),
            Entry::Message(Message::Subscription(subscription)) => {
                drop(self.subscriptions.insert(key.to_owned(), (record.time, subscription)))
            }
            Entry::Message(Message::Assignment(assignment)) => {
                let void = self
                    .assignments
                    .iter()
                    .any(|earlier| are_rivals(&earlier.assignment, &assignment));
                self.assignments.push(PostedAssignment { key: key.to_owned(), assignment, void });
            }
        }
        Ok(())
    }

    /// Whether the live logic is that of another flow than the pipeline's.
    pub fn is_of_other_flow(&self, pipeline: &Pipeline) -> bool {
        self.edits.is_midway()
            || self.roster.as_ref().is_some_and(|it| it.is_of_other_flow(pipeline))
    }

    pub fn next_roster_number(&self) -> u32 {
        self.roster.as_ref().map_or(0, |last| last.number + 1)
    }

    fn is_next(&self, roster: &Roster) -> bool {
        roster.number == self.next_roster_number()
    }

    fn change_over(&mut self, roster: Roster, deploys: &[Deploy]) {
        let mut present = roster.entries.iter().filter(|it| it.is_present());
        if !self.is_next(&roster) || present.any(|it| self.edits.dropped.contains(&it.stored)) {
            self.landed.extend(deploys.iter().map(|deploy| deploy.id.clone()));
        } else if self.land_together(deploys) {
            self.enter_roster(roster);
        }
    }

    fn enter_roster(&mut self, mut roster: Roster) {
        // 0.1.0 recorded no flows, so its versions count as those of the first that is known.
        for history in self.histories.values_mut() {
            history
                .deploys
                .iter_mut()
                .filter(|it| it.flow.is_none())
                .for_each(|it| it.flow.clone_from(&roster.flow));
        }
        if !std::mem::take(&mut roster.is_of_import) {
            self.flows.enter(&roster);
        }
        self.edits.awaits_roster = false;
        self.roster = Some(roster);
    }

    fn unapply(&mut self, deploys: &[Deploy]) {
        if self.land_together(deploys) {
            self.edits.current = None;
            // The logic is now that file's, even if its host never gets as far as a task.
            if let Some((roster, deploy)) = self.roster.as_mut().zip(deploys.first()) {
                roster.flow.clone_from(&deploy.flow);
                roster.number += 1;
            }
        }
    }

    /// Returns whether they have landed. It is all of them or none.
    fn land_together(&mut self, deploys: &[Deploy]) -> bool {
        let can_land = |deploy: &Deploy| {
            !self.landed.contains(&deploy.id)
                && self.history_of(&deploy.step, deploy.op).admits(deploy)
        };
        let can_all_land = deploys.iter().all(can_land);
        self.landed.extend(deploys.iter().map(|deploy| deploy.id.clone()));
        for deploy in deploys.iter().filter(|_| can_all_land) {
            self.history_mut(&deploy.step, deploy.op).deploy(deploy.clone());
        }
        can_all_land
    }

    fn enact(&mut self, edit: Arc<Edit>) {
        // Where it brings no deploy, it counts on the logic that ran when it was proposed.
        let holds = |(step, logic): (&String, &String)| {
            let mut own = self.histories.iter().filter(|(key, _)| key.0 == *step);
            edit.deploys.iter().any(|it| it.step == *step)
                || own.any(|(_, history)| history.stands_in_for(logic, &self.flows))
        };
        if !edit.logic.iter().all(holds) || !self.land_together(&edit.deploys) {
            return self.recall(&edit, "one of its steps has been given other logic meanwhile");
        }
        self.histories.retain(|(step, _), _| !edit.drops.contains(step));
        self.edits.enter(edit);
    }

    pub fn applied(&self, edit: &Edit) -> crate::Result<Applied> {
        serde_json::from_slice(&self.component(&edit.id)).map_err(|_| {
            crate::Error::damaged(
                "the control topic does not hold all of the applied pipeline; run with --apply",
            )
        })
    }

    /// Hosts may have declared topics for it, which a mended edit would not fit.
    fn recall(&mut self, edit: &Arc<Edit>, reason: &str) {
        self.landed.extend(edit.deploys.iter().map(|deploy| deploy.id.clone()));
        let entries = || self.roster.iter().flat_map(|roster| &roster.entries);
        let unused = edit.adds.iter().filter(|&name| entries().all(|it| it.stored != *name));
        self.edits.dropped.extend(unused.cloned());
        self.edits.recalled = Some((edit.clone(), reason.to_owned()));
    }

    fn enter(&mut self, edition: Edition, deploys: &[Deploy]) {
        let uploads = deploys.iter().flat_map(Deploy::builds).filter_map(Build::upload);
        let uploads: BTreeSet<_> = uploads.map(str::to_owned).collect();
        // A host may have taken one for broken off, and removed its chunks.
        let is_whole = self.landed.is_disjoint(&uploads);
        self.landed.extend(uploads);
        if !is_whole || !self.editions.is_open(edition.number) || !self.is_next(&edition.roster) {
            return;
        }
        self.editions.enter(&edition);
        self.histories.values_mut().for_each(VersionHistory::restart_sweeps);
        for of_step in deploys.chunk_by(|a, b| a.step == b.step) {
            self.history_mut(&of_step[0].step, of_step[0].op).restore(of_step.to_vec());
        }
        let offsets = edition.offsets.into_iter();
        self.imported_offsets =
            offsets.map(|(topic, index, offset)| (Partition { topic, index }, offset)).collect();
        self.enter_roster(edition.roster);
    }

    pub fn history(&self, step: &Step) -> &VersionHistory {
        self.history_of(&step.identity.stored, step.op())
    }

    fn history_of(&self, step: &str, op: Op) -> &VersionHistory {
        self.histories.get(&(step.to_owned(), op.to_string())).unwrap_or(&self.no_history)
    }

    /// The stored names of all steps that have had a version for this op.
    pub fn deployed(&self, op: Op) -> impl Iterator<Item = &str> {
        self.histories.keys().filter(move |key| key.1 == op.to_string()).map(|key| &*key.0)
    }

    fn history_mut(&mut self, step: &str, op: Op) -> &mut VersionHistory {
        self.histories.entry((step.to_owned(), op.to_string())).or_default()
    }

    pub fn component(&self, deploy: &str) -> Vec<u8> {
        let own = self.chunks.values().filter(|chunk| chunk.deploy == deploy);
        own.map(|chunk| &chunk.bytes[..]).collect::<Vec<_>>().concat()
    }

    pub fn subscription(&self, host: &str) -> Option<&Subscription> {
        self.subscriptions.get(&format!("hello/{host}")).map(|(_, subscription)| subscription)
    }

    /// The one that counts for an assignment: what it has prepared, once that is the job's.
    pub fn due_subscription(&self, host: &str) -> Option<&Subscription> {
        let posted = self.subscription(host)?;
        let next = posted.next.as_ref().filter(|(edit, _)| self.edits.is_current(*edit));
        Some(next.map_or(posted, |(_, next)| next))
    }

    pub fn last_assignment(&self) -> Option<&Assignment> {
        self.assignments.iter().rfind(|posted| !posted.void).map(|posted| &posted.assignment)
    }

    /// The tasks that have had the same owner in every assignment since the one that this member had
    /// in this generation. Nobody else can have committed for them. `own` names an assignment's task as the caller does.
    pub fn unmoved_since(
        &self,
        generation: i32,
        member: &str,
        own: impl Fn(&Assignment, TaskSlot) -> Option<TaskSlot>,
    ) -> BTreeSet<TaskSlot> {
        let posted = self.assignments.iter().filter(|posted| !posted.void);
        let is_first = |it: &Assignment| {
            it.generation == generation && it.shares.iter().any(|share| share.member == member)
        };
        let since = posted.map(|posted| &posted.assignment).skip_while(|it| !is_first(it));
        let owners = since.map(|assignment| -> BTreeSet<_> {
            let shares = assignment.shares.iter();
            let tasks =
                shares.flat_map(|share| share.tasks.iter().map(move |it| (*it, &share.member)));
            tasks.filter_map(|(task, member)| Some((own(assignment, task)?, member))).collect()
        });
        let unmoved = owners.reduce(|before, after| &before & &after).unwrap_or_default();
        unmoved.into_iter().map(|(task, ..)| task).collect()
    }

    pub fn verdict(&self, generation: &Generation) -> Verdict<'_> {
        let of_generation = self
            .assignments
            .iter()
            .filter(|posted| posted.assignment.generation == generation.number);
        for PostedAssignment { assignment, void, .. } in of_generation {
            if let Some(share) =
                assignment.shares.iter().find(|share| share.member == generation.member)
            {
                return if *void { Verdict::Omitted } else { Verdict::Run(assignment, share) };
            }
        }
        match self.last_assignment() {
            Some(assignment) if assignment.generation == generation.number => Verdict::Omitted,
            _ => Verdict::Unassigned,
        }
    }

    /// Uploads that seem to have broken off.
    pub fn orphans(&self, now: i64) -> BTreeSet<&str> {
        let old = self.chunks.values().filter(|chunk| now - chunk.at > ORPHAN_MILLIS_MAX);
        old.map(|chunk| &*chunk.deploy).filter(|&upload| !self.landed.contains(upload)).collect()
    }

    /// Tombstones for the assignments, subscriptions and chunks that nobody needs any more.
    pub fn litter(&self, now: i64) -> Vec<Posting> {
        let kept: BTreeSet<_> = self
            .histories
            .values()
            .flat_map(VersionHistory::kept)
            .filter_map(Build::upload)
            .chain(self.edits.pending.iter().chain(&self.edits.current).map(|edit| &*edit.id))
            .collect();
        let chunks = self.chunks.iter().filter(|(_, chunk)| {
            !kept.contains(&*chunk.deploy) && self.landed.contains(&chunk.deploy)
        });
        // The oldest first, so that no reader ever has a gap between two that it knows.
        let assignments =
            self.assignments.iter().rev().skip(ASSIGNMENTS_KEPT).rev().map(|posted| &posted.key);
        let is_member = |host: &str| {
            self.last_assignment()
                .is_some_and(|assignment| assignment.shares.iter().any(|share| share.host == host))
        };
        let subscriptions = self.subscriptions.iter().filter(|(_, (at, subscription))| {
            now - at > ORPHAN_MILLIS_MAX && !is_member(&subscription.host)
        });
        chunks
            .map(|(key, _)| key)
            .chain(assignments)
            .chain(subscriptions.map(|(key, _)| key))
            .map(|key| (key.clone(), None))
            .collect()
    }
}

/// The first assignment of a generation wins, and one that lands after a later generation's is void.
/// The number alone does not tell, since it starts again when
/// a group expires, and stays when a host restarts quickly. But if two assignments share no member, all
/// members of the earlier one have been replaced, and their commits are rejected.
fn are_rivals(a: &Assignment, b: &Assignment) -> bool {
    let is_in_b = |share: &Share| b.shares.iter().any(|other| other.member == share.member);
    a.generation >= b.generation && a.shares.iter().any(is_in_b)
}
