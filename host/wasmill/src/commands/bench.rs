//! `wasmill bench`: one task on records in memory, with no log and no disk.

use super::{parse_config, print, table};
use crate::cli::Bench;
use crate::clock;
use crate::exit::usage;
use crate::project::Project;
use crate::run::files::Input;
use anyhow::{Result, bail};
use serde::Serialize;
use std::sync::Arc;
use std::time::{Duration, Instant};
use wasmill_embedded::Arrival;
use wasmill_engine::{BATCH_ROWS_MAX, Program, Records, Running, Task, Topology};
use wasmill_pipeline::{EdgeKind, Partitioning, PhysicalPlan};
use wasmill_runtime::MemoryStore;
use wasmill_runtime::log::INTERNAL_RECORD_BYTES_MAX;
use wasmill_sandbox::{Meter, Reading};

const BATCH_SIZES: [usize; 4] = [1, 8, 64, BATCH_ROWS_MAX];
const INPUT_BYTES_MAX: usize = 32 << 20;
const TIME_PER_SIZE: Duration = Duration::from_millis(500);

/// Nanoseconds for each record.
#[derive(Serialize)]
struct Cost {
    batch: usize,
    boundary_ns: f64,
    plugin_ns: f64,
    state_ns: f64,
    total_ns: f64,
}

pub fn run(arguments: &Bench) -> Result<()> {
    let mut sandbox = crate::sandbox::open()?;
    let project =
        Project::around(&arguments.path, &sandbox, parse_config(arguments.config.as_deref())?)?;
    let input = Input::open(&arguments.files.or_beside(project.folder())?, &project.pipeline)?;
    let topology = topology(&project)?;
    let (meter, records) = (sandbox.meter(), read(input, &topology)?);
    let programs: Vec<Arc<dyn Program>> =
        project.load_all(&sandbox)?.into_iter().map(|it| it.program).collect();
    let mut running: Vec<_> =
        programs.iter().map(|program| Running::new(1, &**program, false)).collect();
    // The first is only to start the instances.
    let sizes = [BATCH_ROWS_MAX].into_iter().chain(BATCH_SIZES);
    let costs = sizes.map(|size| measure(&topology, &records, &mut running, size, &meter));
    let costs = &costs.collect::<Result<Vec<_>>>()?[1..];
    if arguments.json {
        return print(serde_json::to_string(costs)?);
    }
    let row = |it: &Cost| {
        [it.batch as f64, it.boundary_ns, it.plugin_ns, it.state_ns, it.total_ns, 1e9 / it.total_ns]
            .map(|figure| format!("{figure:.0}"))
    };
    print("nanoseconds for each record, on one thread, without Kafka or a disk")?;
    print(table(
        ["BATCH", "BOUNDARY", "PLUGIN", "STATE", "TOTAL", "RECORDS/S"],
        costs.iter().map(row),
    ))
}

fn topology(project: &Project) -> Result<Arc<Topology>> {
    let pipeline = project.pipeline_on_files()?;
    let plan = PhysicalPlan::new(&pipeline, Partitioning::Single);
    if plan.stages.len() > 1
        || !pipeline.services.is_empty()
        || pipeline.sources.iter().any(|it| it.gives.kind == EdgeKind::Global)
    {
        return Err(usage(
            "`bench` takes a pipeline of one stage with no global table and no service; give it one with just this plugin",
        ));
    }
    Ok(Arc::new(Topology::without_broker(pipeline, plan, INTERNAL_RECORD_BYTES_MAX)))
}

fn read(input: Input, topology: &Arc<Topology>) -> Result<Records> {
    let (names, mut records) = (input.names(), Records::default());
    for arrival in input.read_in_background(topology.clone())? {
        match arrival {
            Arrival::Chunk(_) if records.bytes() > INPUT_BYTES_MAX => break,
            Arrival::Chunk(chunk) => chunk.records.iter().for_each(|record| records.push(record)),
            Arrival::Malformed(line, reason) => bail!(
                "{}:{}: {}",
                names[line.file],
                line.number,
                wasmill_engine::printable(&reason)
            ),
            Arrival::Unreadable(line, error) => {
                bail!("{}:{}: {error}", names[line.file], line.number)
            }
            Arrival::End => break,
        }
    }
    if records.is_empty() {
        bail!("the input has no records");
    }
    if records.len() < BATCH_ROWS_MAX {
        tracing::warn!(
            "the input's {} records are repeated to fill a batch; more would show the real cost",
            records.len()
        );
        let once = records.clone();
        (once.len()..BATCH_ROWS_MAX).for_each(|index| records.push(once.get(index % once.len())));
    }
    Ok(records)
}

fn measure(
    topology: &Arc<Topology>,
    records: &Records,
    running: &mut [Running],
    batch: usize,
    meter: &Meter,
) -> Result<Cost> {
    let (mut total, mut count, now) = (Duration::ZERO, 0, clock::now());
    meter.take();
    while total < TIME_PER_SIZE {
        let mut task = Task::open(topology.clone(), 0, 0, |_| Arc::new(MemoryStore::default()))?;
        let (began, mut next) = (Instant::now(), 0);
        while next < records.len()
            && task.paused().is_none()
            && (next < batch || began.elapsed() < TIME_PER_SIZE)
        {
            next = task.process(records, next..records.len().min(next + batch), running, now)?;
            task.outbox().clear();
        }
        let _never_committed = task.prepare_commit(running, now)?;
        (total, count) = (total + began.elapsed(), count + next);
        if let Some(fault) = task.paused() {
            bail!("{} failed: {}", fault.culprit(), fault.cause);
        }
    }
    let (Reading { boundary, plugin }, each) =
        (meter.take(), |time: Duration| time.as_nanos() as f64 / count as f64);
    let state = total.saturating_sub(boundary + plugin);
    Ok(Cost {
        batch,
        boundary_ns: each(boundary),
        plugin_ns: each(plugin),
        state_ns: each(state),
        total_ns: each(total),
    })
}
