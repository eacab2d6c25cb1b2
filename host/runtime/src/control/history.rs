//! One step's versions, as the control topic's messages make them.

use super::messages::{Build, Deploy, Migration, Reason};
use super::roster::Roster;
use std::collections::{BTreeMap, BTreeSet};
use wasmill_pipeline::Pipeline;

/// The flows that have run, each with the stored names of its sources and steps.
#[derive(Clone, Default)]
pub(crate) struct Flows(BTreeMap<String, BTreeSet<String>>);

impl Flows {
    pub(super) fn enter(&mut self, roster: &Roster) {
        self.0.extend(roster.flow.clone().map(|flow| (flow, roster.stored_names())));
    }

    pub fn has_run(&self, flow: &str) -> bool {
        self.0.contains_key(flow)
    }

    /// Whether both were deployed among the same sources and steps. Renames and sinks do not count.
    fn are_alike(&self, a: &Deploy, b: &Deploy) -> bool {
        let names = |deploy: &Deploy| self.0.get(deploy.flow.as_ref()?);
        a.flow == b.flow || names(a).is_some_and(|it| Some(it) == names(b))
    }

    /// Whether it was deployed among the pipeline's sources and steps.
    pub fn fits(&self, deploy: &Deploy, pipeline: &Pipeline) -> bool {
        deploy.flow.as_ref().is_none_or(|flow| {
            *flow == pipeline.flow_digest || self.0.get(flow) == Some(&pipeline.stored_names())
        })
    }
}

#[derive(Clone, Default)]
pub(crate) struct VersionHistory {
    /// A version's number is its place here, from 1.
    pub deploys: Vec<Deploy>,
    pub shadow: Option<Deploy>,
    /// The versions that rollbacks go back to, the nearest last. One that was taken back is not among them.
    earlier: Vec<u32>,
    /// By the version that a sweep began with: the partitions that have finished it, until all have.
    swept_partitions: BTreeMap<u32, BTreeSet<u32>>,
    finished_sweeps: BTreeSet<u32>,
}

impl VersionHistory {
    pub fn number(&self) -> u32 {
        self.deploys.len() as u32
    }

    pub fn current(&self) -> Option<&Deploy> {
        self.deploys.last()
    }

    pub fn version(&self, number: u32) -> Option<&Deploy> {
        self.deploys.get(number.checked_sub(1)? as usize)
    }

    /// The number of the last version that came with another flow, or 0. The flow must not run without it.
    pub fn flow_since(&self) -> u32 {
        let came = |it: &Deploy| it.came_with_flow && matches!(it.reason, Reason::Deploy);
        self.deploys.iter().rposition(came).map_or(0, |index| index as u32 + 1)
    }

    /// The current version, and then those that it stands in for: each was for a flow like its own, and was replaced by a deploy
    /// that still holds. A file that has one of them is merely older than that deploy. Nothing is known of what came before a savepoint's.
    pub fn interchangeable(&self, flows: &Flows) -> impl Iterator<Item = &Deploy> {
        let before = |&number: &u32| {
            let deploy = self.version(number)?;
            if deploy.came_with_flow || matches!(deploy.reason, Reason::Savepoint { .. }) {
                return None;
            }
            // A return to earlier logic, by a rollback or a deploy, takes back all that came between.
            let mut earlier = self.deploys[..number as usize - 1].iter();
            let same = earlier.rposition(|it| it.build.is_same_as(&deploy.build));
            Some(same.map_or(number - 1, |index| index as u32 + 1))
        };
        std::iter::successors(Some(self.number()), before)
            .filter_map(|number| self.version(number))
            .take_while(|it| self.current().is_some_and(|live| flows.are_alike(it, live)))
    }

    /// Whether the logic with this fingerprint is [interchangeable](Self::interchangeable) with the current one.
    pub fn stands_in_for(&self, fingerprint: &str, flows: &Flows) -> bool {
        self.interchangeable(flows).any(|it| it.build.fingerprint() == fingerprint)
    }

    /// What a rollback brings back.
    pub fn previous(&self) -> Option<(u32, &Deploy)> {
        self.earlier.last().and_then(|&number| Some((number, self.version(number)?)))
    }

    /// The deploy's migration, unless its sweep has finished everywhere.
    pub fn pending<'a>(&self, deploy: &'a Deploy) -> Option<&'a Migration> {
        deploy
            .migration
            .as_ref()
            .filter(|migration| !self.finished_sweeps.contains(&migration.since))
    }

    pub fn swept_partitions(&self, since: u32) -> BTreeSet<u32> {
        self.swept_partitions.get(&since).cloned().unwrap_or_default()
    }

    /// All whose components must stay in the topic.
    pub fn kept(&self) -> impl Iterator<Item = &Build> {
        let earlier = self.earlier.iter().filter_map(|&number| self.version(number));
        let live = self.current().into_iter().chain(&self.shadow).flat_map(Deploy::builds);
        live.chain(earlier.map(|deploy| &deploy.build))
    }

    pub(super) fn admits(&self, deploy: &Deploy) -> bool {
        let is_there =
            |upload| upload == deploy.id || self.kept().any(|kept| kept.upload() == Some(upload));
        self.current().map(|current| &current.id) == deploy.parent.as_ref()
            && deploy.builds().filter_map(Build::upload).all(is_there)
    }

    pub(super) fn deploy(&mut self, deploy: Deploy) {
        if !self.admits(&deploy) {
            return;
        }
        match (&deploy.reason, self.current()) {
            (Reason::Rollback { .. } | Reason::Fallback { .. }, _) => drop(self.earlier.pop()),
            (_, Some(_)) => self.earlier.push(self.number()),
            (_, None) => {}
        }
        self.earlier.drain(..self.earlier.len().saturating_sub(deploy.keeps));
        self.deploys.push(deploy);
        self.shadow = None;
    }

    /// Goes on with the logic of a savepoint's state, which no earlier version need be able to read.
    pub fn restore(&mut self, deploys: Vec<Deploy>) {
        self.earlier.clear();
        for (index, mut deploy) in deploys.into_iter().enumerate() {
            self.earlier.extend((index > 0).then_some(self.number()));
            deploy.parent = self.current().map(|current| current.id.clone());
            deploy.migration.iter_mut().for_each(|it| it.since = self.number() + 1);
            self.deploys.push(deploy);
        }
        self.shadow = None;
    }

    pub(super) fn start_shadow(&mut self, shadow: Deploy) {
        if self.admits(&shadow) {
            self.shadow = Some(shadow);
        }
    }

    /// For other partitions.
    pub(super) fn restart_sweeps(&mut self) {
        self.swept_partitions.clear();
    }

    pub(super) fn note_swept(&mut self, since: u32, partitions: Vec<u32>, of: u32) {
        let swept = self.swept_partitions.entry(since).or_default();
        swept.extend(partitions);
        if swept.len() as u32 >= of {
            self.swept_partitions.remove(&since);
            self.finished_sweeps.insert(since);
        }
    }
}
