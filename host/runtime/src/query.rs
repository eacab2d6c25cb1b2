use crate::status::Phase;
use crate::versions::Version;
use crate::{Error, Job, Result};
use wasmill_engine::{Failure, Selection, StoredRow, look_up};
use wasmill_pipeline::Op;

impl Job {
    /// A step's committed results, in key order.
    pub fn query(&self, step: usize, selection: &Selection) -> Result<Vec<StoredRow>> {
        let (name, layout) = (&self.blueprint.pipeline.steps[step].name, &self.blueprint.layout);
        let spec = &self.blueprint.pipeline.steps[step];
        let place = layout
            .locate(step)
            .and_then(|(stage, node)| Some((stage, node.store?)))
            .filter(|_| spec.op == Op::Aggregate);
        let Some((stage, store)) = place else {
            return Err(Error::refused(format!(
                "step `{name}` is not an aggregate, so it has no results to query"
            )));
        };
        loop {
            let version = self.versions[step]
                .current()
                .ok_or_else(|| Error::retry("the job is still starting"))?;
            let rows = self.read_rows(step, (stage, store), &version, selection);
            // A newer version may have committed values that this one cannot read.
            if self.versions[step].current().is_some_and(|now| now.number == version.number) {
                return rows;
            }
        }
    }

    fn read_rows(
        &self,
        step: usize,
        (stage, store): (usize, usize),
        version: &Version,
        selection: &Selection,
    ) -> Result<Vec<StoredRow>> {
        let (spec, layout) = (&self.blueprint.pipeline.steps[step], &self.blueprint.layout);
        let (name, mut running) = (&spec.name, version.start_aside());
        let partitions = layout.store_partitions(store);
        self.check_available(name, stage, partitions)?;
        // Every partition, even for one key: the input's producer may use any partitioner.
        let mut rows = Vec::new();
        for partition in 0..partitions {
            match look_up(spec, &self.shelf(store, partition), selection, &mut running) {
                Ok(found) => rows.extend(found),
                Err(Failure::Store(error)) => return Err(error.into()),
                Err(failure) => {
                    return Err(Error::refused(format!("step `{name}` failed: {failure}")));
                }
            }
            rows.sort_by(|a, b| a.position.cmp(&b.position));
            if let Some(last) = rows.get(selection.limit.saturating_sub(1)) {
                rows.truncate(rows.partition_point(|row| row.position <= last.position));
            }
        }
        self.check_available(name, stage, partitions)?;
        Ok(rows)
    }

    fn check_available(&self, step: &str, stage: usize, partitions: u32) -> Result<()> {
        let tasks = self.tasks_of(stage);
        for partition in 0..partitions {
            let why = match tasks
                .iter()
                .find(|task| task.partition == partition)
                .map(|task| task.phase)
            {
                Some(Phase::Running | Phase::Paused) => continue,
                Some(Phase::Starting | Phase::Restoring) => "is being restored; try again shortly",
                None if !self.is_ready() => "has no host yet; try again shortly",
                None => "is not on this host",
            };
            return Err(Error::retry(format!(
                "the store of step `{step}` is unavailable: partition {partition} {why}"
            )));
        }
        Ok(())
    }
}
