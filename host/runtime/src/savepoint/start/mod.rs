//! Gives a job the state of a savepoint, as a new [edition](crate::control::Edition).
//!
//! A [`Restoration`] is planned and checked first, which changes nothing. It then claims the next edition, creates
//! that one's topics and seeds them. A last message switches the job to it, with its offsets and its logic. Any host
//! that runs opens the job again, and restores its tasks as it always does.

mod inputs;
mod layout;
mod local_copy;
mod logic;
mod outline;
mod purpose;
mod seeding;

pub use inputs::StartAt;
pub use outline::{Outline, SourceOutline, StepOutline};

use super::{Repository, Savepoint};
use crate::control::roster::Roster;
use crate::control::{self, ClusterMetadata, Control, Edition, Fork, Message, Origin};
use crate::job::Ids;
use crate::storage::store_partition;
use crate::topics::provision::{self, TopicValidation, control_topic, open_control};
use crate::{Candidate, Error, Job, Parts, Result, Store, roster};
use inputs::SourceStart;
use layout::Layout;
use local_copy::LocalCopy;
use logic::StepLogic;
use purpose::Purpose;
use seeding::Seeder;
use std::sync::Arc;
use wasmill_formats::time_text;
use wasmill_pipeline::{Pipeline, TopicName};

const CLOCK_SKEW_MILLIS: i64 = 60_000;
/// About 2 GiB of entries.
const COPIED_CHUNKS_MAX: usize = 4096;

/// What the user has asked for.
#[derive(Clone)]
pub struct Wishes {
    pub pipeline: Pipeline,
    /// By step: the file's logic, if that loads.
    pub logic: Vec<Option<Candidate>>,
    /// Whether the file's logic is to run even if the job has had it before.
    pub apply: bool,
    /// Each for the source that it names, or else for all.
    pub starts: Vec<(Option<String>, StartAt)>,
}

pub struct Restoration {
    parts: Parts,
    savepoint: Savepoint,
    /// The savepoint as the user wrote it.
    given: String,
    purpose: Purpose,
    /// The local store that gets a copy of the state.
    copied_to: Option<Arc<dyn Store>>,
    layout: Layout,
    starts: Vec<SourceStart>,
    logic: Vec<StepLogic>,
    roster: Roster,
    /// As it was at the planning.
    metadata: Arc<ClusterMetadata>,
}

fn metadata_of(pipeline: &Pipeline, parts: &Parts) -> Result<Arc<ClusterMetadata>> {
    let control = open_control(pipeline, &parts.log, &parts.clock)?;
    Ok(control.map(|control| control.metadata()).unwrap_or_default())
}

fn await_other_seeder(metadata: &ClusterMetadata, parts: &Parts) -> Result<()> {
    match metadata.editions.is_being_seeded(parts.clock.wall()) {
        true => Err(Error::retry(
            "another process is giving the job the state of a savepoint; if it has died, try again in 20 s",
        )),
        false => Ok(()),
    }
}

fn has_own_state(name: &str) -> Error {
    Error::refused(format!(
        "`{name}` has run on these brokers, and did not start from that savepoint. Leave out --from-savepoint to go on \
         with its own state, take it back with `wasmill rewind`, or use `wasmill reset` or another `name` first"
    ))
}

impl Restoration {
    /// For a job that has never run. Nothing if it has started from this savepoint already, which need not exist any
    /// more. `open` gives the repository that the user has `given`, and the manifest's name if that was part of it.
    pub fn first(
        wishes: Wishes,
        given: &str,
        open: &dyn Fn() -> Result<(Repository, Option<String>)>,
        parts: Parts,
    ) -> Result<Option<Restoration>> {
        let (name, metadata) = (&wishes.pipeline.name, metadata_of(&wishes.pipeline, &parts)?);
        if let Some(origin) = &metadata.editions.origin {
            let is_same = origin.given == given
                || match open()? {
                    (_, Some(manifest)) => manifest == origin.savepoint,
                    (repository, None) => {
                        repository.list()?.iter().any(|it| it.name == origin.savepoint)
                    }
                };
            return if is_same { Ok(None) } else { Err(has_own_state(name)) };
        }
        if !metadata.shapes.is_empty() && !metadata.editions.awaits_first() {
            return Err(has_own_state(name));
        }
        await_other_seeder(&metadata, &parts)?;
        let savepoint = match open()? {
            (repository, Some(manifest)) => repository.open(&manifest)?,
            (repository, None) => repository.open_newest(name)?,
        };
        let roster = savepoint.manifest.roster.clone();
        let edition = metadata.editions.next();
        Restoration::plan(
            wishes,
            edition,
            savepoint,
            given,
            roster,
            metadata,
            parts,
            Purpose::FirstStart,
        )
        .map(Some)
    }

    /// To the last savepoint at or before this time, of those that the job's present state goes on from.
    pub fn rewind(
        wishes: Wishes,
        repository: &Repository,
        only: Option<&str>,
        to: i64,
        parts: Parts,
    ) -> Result<Restoration> {
        let (name, metadata) = (&wishes.pipeline.name, metadata_of(&wishes.pipeline, &parts)?);
        let roster = Some(Roster::of(&metadata, &wishes.pipeline));
        let roster = roster.filter(|it| metadata.roster.is_some() && !it.entries.is_empty());
        let roster = roster
            .ok_or_else(|| Error::refused(format!("`{name}` has never run on these brokers")))?;
        await_other_seeder(&metadata, &parts)?;
        let (all, location) = (repository.list()?, repository.archive.location());
        let own =
            all.iter().filter(|it| it.job == *name && only.is_none_or(|only| it.name == only));
        let (later, earlier): (Vec<_>, Vec<_>) = own.partition(|it| it.at > to);
        if later.is_empty() && earlier.is_empty() {
            let which = only.map_or(format!("of `{name}`"), |it| format!("`{it}` of `{name}`"));
            return Err(Error::refused(format!(
                "{location} has no savepoint {which}, or does not exist; check the path"
            )));
        }
        if to > parts.clock.wall() + CLOCK_SKEW_MILLIS {
            return Err(Error::refused(format!(
                "{} is in the future, since it is {} now; check its time zone",
                time_text(to),
                time_text(parts.clock.wall())
            )));
        }
        for listed in earlier {
            let savepoint = repository.open(&listed.name)?;
            let Fork { edition, at, .. } = savepoint.manifest.cut;
            if metadata.job_id.as_ref() == Some(&savepoint.manifest.job_id)
                && metadata.editions.follows(edition, at)
            {
                let next = metadata.editions.next();
                return Restoration::plan(
                    wishes,
                    next,
                    savepoint,
                    &location,
                    roster,
                    metadata,
                    parts,
                    Purpose::Rewind,
                );
            }
        }
        let next =
            later.last().map(|it| format!("; the first after it is at {}", time_text(it.at)));
        Err(Error::refused(format!(
            "{location} has no savepoint of `{name}` from {} or before, apart from any that a reset or a rewind has left behind{}",
            time_text(to),
            next.unwrap_or_default()
        )))
    }

    /// Of a job that has been halted for this edition since before the savepoint. Its steps keep their versions.
    /// Unless it `moves_steps`, they keep their partitions too, and only the inputs' growth is taken up.
    pub(super) fn rescale(
        job: &Job,
        savepoint: Savepoint,
        edition: u32,
        moves_steps: bool,
    ) -> Result<Restoration> {
        let (mut pipeline, metadata) = (job.topology.pipeline.clone(), job.control.metadata());
        for step in &mut pipeline.steps {
            let saved = savepoint.manifest.store(&step.identity.stored).filter(|_| !moves_steps);
            step.stored_partitions = saved.map(|it| it.partitions.len() as u32);
        }
        let wishes = Wishes { pipeline, logic: Vec::new(), apply: false, starts: Vec::new() };
        let (roster, parts) = (savepoint.manifest.roster.clone(), job.parts.clone());
        let purpose = if moves_steps { Purpose::Rescale } else { Purpose::GrowthAlone };
        Restoration::plan(wishes, edition, savepoint, "", roster, metadata, parts, purpose)
    }

    /// The file is matched with `roster`.
    #[expect(clippy::too_many_arguments, reason = "they are what a restoration is made of")]
    fn plan(
        wishes: Wishes,
        edition: u32,
        savepoint: Savepoint,
        given: &str,
        roster: Roster,
        metadata: Arc<ClusterMetadata>,
        parts: Parts,
        purpose: Purpose,
    ) -> Result<Restoration> {
        let Wishes { mut pipeline, logic, apply, starts } = wishes;
        let manifest = &savepoint.manifest;
        roster::resolve_by(&mut pipeline, &roster)?;
        let existing = provision::describe_ends(&pipeline, &*parts.log)?;
        (pipeline.edition, pipeline.earlier_editions) = (edition, Default::default());
        if purpose.is_same_job() && !roster.stands_for(&pipeline) {
            return Err(Error::refused(
                "this file has other sources or steps than the job that runs; rewind with the hosts' file, or the last one that was applied",
            ));
        }
        // They would take the job back to their own flow, and replace the logic that is chosen here or exit.
        if matches!(purpose, Purpose::Rewind)
            && roster.is_of_other_flow(&pipeline)
            && !parts.log.members(&pipeline.name)?.is_empty()
        {
            return Err(Error::refused(
                "this file differs from the one that the hosts run in its guarantee, sources, steps or sinks; \
                 rewind with the hosts' file or the last one that was applied, or stop the hosts first",
            ));
        }
        let starts = inputs::find(&pipeline, manifest, &existing, &starts, &parts, purpose)?;
        let layout = Layout::plan(pipeline, manifest, existing, &starts, &*parts.log)?;
        let roster = layout.enter(&roster, manifest, &metadata, &parts)?;
        let roster = match purpose {
            Purpose::Rescale | Purpose::GrowthAlone => {
                roster.with_absent_state_in(manifest.cut.edition)
            }
            Purpose::FirstStart | Purpose::Rewind => roster.without_absent_state(),
        };
        let logic = logic::choose(&layout.pipeline, &savepoint, &metadata, logic, apply, &parts)?;
        let given = given.to_owned();
        let planned = Restoration {
            parts,
            savepoint,
            given,
            purpose,
            copied_to: None,
            layout,
            starts,
            logic,
            roster,
            metadata,
        };
        planned.validate()?.refuse_unprovided()?;
        Ok(planned)
    }

    fn validate(&self) -> Result<TopicValidation> {
        let Layout { pipeline, plan, existing, homes } = self.layout.clone();
        TopicValidation::of_plan(
            pipeline,
            plan,
            existing,
            homes,
            &self.parts.log,
            &self.parts.clock,
        )
    }

    /// Reads all of the savepoint as [`carry_out`](Self::carry_out) will, and writes nothing. `progress` gets how
    /// many chunks are done and how many there are, and an error from it ends the work.
    pub fn verify(&self, progress: &mut dyn FnMut(usize, usize) -> Result<()>) -> Result<()> {
        Seeder::new(self, None).seed(progress)
    }

    /// For a host that is to run the job. It then has the state without a restore, unless that is too large for one host's disk to be asked to take.
    pub fn keep_copy_in(&mut self, store: Arc<dyn Store>) {
        self.copied_to =
            (self.savepoint.manifest.chunks().count() <= COPIED_CHUNKS_MAX).then_some(store);
    }

    /// After an error the job is as it was, and this has to be planned again.
    pub fn carry_out(&self, progress: &mut dyn FnMut(usize, usize) -> Result<()>) -> Result<()> {
        let (Parts { log, clock, .. }, pipeline) = (&self.parts, &self.layout.pipeline);
        let (ids, edition) = (Ids::default(), pipeline.edition);
        let new_id = || ids.next(&self.parts);
        if self.metadata.job_id.is_none() && !pipeline.topics.are_provided {
            log.create(&control_topic(pipeline))?;
        }
        let control = Control::open(log, clock, &pipeline.control_topic())?;
        await_other_seeder(&control.metadata(), &self.parts)?;
        let claim = Message::Claim { edition, halts: false, at: clock.wall() }.posting(&new_id());
        control.post(std::slice::from_ref(&claim))?;
        let own = control.metadata().editions.last_claim.clone().filter(|it| it.key == claim.0);
        let own =
            own.ok_or_else(|| Error::retry("another process has begun to restore the job"))?;
        let outcome = match self.purpose.is_same_job() || own.is_first {
            true => self.seed_and_switch(&control, &new_id, progress),
            false => Err(has_own_state(&pipeline.name)),
        };
        if outcome.is_err() {
            let withdrawn = control.post(&[Message::Withdraw { edition }.posting(&new_id())]);
            // No host may be running yet that would delete them.
            if withdrawn.is_ok()
                && control.metadata().editions.is_over(edition)
                && !pipeline.topics.are_provided
            {
                let names = self.layout.plan.topics.iter().filter(|it| it.role.is_internal());
                let own = names.map(|it| &*it.name).filter(|it| TopicName::parse(it).is_some());
                let _retired_later = log.delete(&own.collect::<Vec<_>>());
            }
        }
        outcome
    }

    pub(super) fn seed_and_switch(
        &self,
        control: &Control,
        new_id: &dyn Fn() -> String,
        progress: &mut dyn FnMut(usize, usize) -> Result<()>,
    ) -> Result<()> {
        const HEARTBEAT_MILLIS: i64 = 4000;
        let (Parts { log, clock, .. }, number) = (&self.parts, self.layout.pipeline.edition);
        let superseded = || Error::retry("another process has changed the job meanwhile");
        let (topology, provided, _) = self.validate()?.provision(log, clock, new_id)?;
        let mut copy = None;
        if let Some(store) = self.copied_to.clone() {
            store_partition::claim(
                &*store,
                provided.metadata().job_id.as_deref().unwrap_or_default(),
            )?;
            copy = Some(LocalCopy::new(store, &topology.pipeline, &topology.plan));
        }
        let writer = format!("{}-savepoint-{number}", topology.pipeline.name);
        let (mut writer, mut heard_at) = (log.writer(&writer, &Arc::new(topology))?, 0);
        let mut seeder = Seeder::new(self, Some(&mut *writer));
        seeder.copy = copy;
        seeder.seed(&mut |done, all| {
            if clock.wall() - heard_at > HEARTBEAT_MILLIS {
                heard_at = clock.wall();
                control
                    .post(&[Message::Seeding { edition: number, at: heard_at }
                        .posting(&number.to_string())])?;
                control.metadata().editions.is_open(number).then_some(()).ok_or_else(superseded)?;
            }
            progress(done, all)
        })?;
        let (mut postings, mut deploys) = (Vec::new(), Vec::new());
        for logic in &self.logic {
            let (own, components) = logic.to_post(new_id, clock.wall());
            deploys.extend(own);
            for (digest, upload, bytes) in components {
                postings.extend(control::chunks(digest, &upload, bytes));
            }
        }
        control.catch_up()?;
        // A first start's is the empty one that came with its topics.
        let before =
            if self.purpose.is_same_job() { self.metadata.clone() } else { control.metadata() };
        let next_roster = before.next_roster_number();
        let manifest = &self.savepoint.manifest;
        let lineage =
            manifest.lineage.iter().chain([&manifest.cut]).filter(|_| self.purpose.is_same_job());
        let earlier_counts = |it: &SourceStart| {
            let topic = self.layout.pipeline.sources[it.source].topic.clone();
            (!it.earlier_counts.is_empty()).then(|| (topic, it.earlier_counts.clone()))
        };
        let edition = Edition {
            number,
            origin: Origin { savepoint: self.savepoint.name(), given: self.given.clone() },
            lineage: lineage.cloned().collect(),
            offsets: self.starts.iter().flat_map(SourceStart::to_post).collect(),
            earlier_counts: self.starts.iter().filter_map(earlier_counts).collect(),
            at: clock.wall(),
            roster: Roster {
                number: next_roster,
                flow: Some(self.layout.pipeline.flow_digest.clone()),
                ..self.roster.clone()
            },
        };
        postings.push(Message::Edition { edition, deploys }.posting(&new_id()));
        // It may have landed though no answer came, and must then not be repeated.
        let posted = control.post(&postings);
        if posted.is_err() && control.catch_up().is_err() && self.purpose.is_same_job() {
            return Err(Error::refused(
                "Kafka has not confirmed the switch to the new state; the hosts' logs show whether it has happened",
            ));
        }
        match control.metadata().editions.current == number {
            true => Ok(()),
            false => posted.and(Err(superseded())),
        }
    }
}
