//! A run on the embedded log: the same engine, store and plugins, fed from files.

mod driver;
mod input;
mod output;

use super::{sidelines, stop_signal, summary};
use crate::cli::Run;
use crate::clock::SystemClock;
use crate::http;
use crate::project::Project;
use crate::state_dir::{LogKind, StateDir};
use anyhow::{Context, Result};
use driver::Driver;
use input::Input;
use std::sync::Arc;
use wasmill_pipeline::{Start, Topic, TopicRole, WindowForm};
use wasmill_runtime::embedded::{EmbeddedLog, Options};
use wasmill_runtime::{Job, Log, MemoryStore, Parts, Store, Survey};
use wasmill_sandbox::Sandbox;
use wasmill_store::RocksStore;

const ARCHIVE_MEMORY: usize = 32 << 20;

pub fn run(arguments: &Run, mut project: Project) -> Result<()> {
    // The files are the whole input, wherever a run on Kafka would start.
    project.pipeline.sources.iter_mut().for_each(|source| source.start = Start::Earliest);
    // Windows are printed beside the value, whatever form they take on Kafka.
    project.pipeline.sinks.iter_mut().for_each(|sink| sink.window = WindowForm::Headers);
    let pipeline = &project.pipeline;
    let input = Input::open(arguments, pipeline)?;
    let (clock, loader) = (SystemClock::shared(), Arc::new(Sandbox::new()?));
    let candidates = project.load_all(&*loader)?;
    let listener =
        arguments.listen.as_deref().map(|address| http::bind(Some(address), false)).transpose()?;

    // From here on, a signal must leave time to remove a temporary directory.
    let stop = stop_signal()?;
    let temporary;
    let path = match &arguments.state_dir {
        Some(path) => path,
        None => {
            temporary = tempfile::Builder::new()
                .prefix("wasmill-")
                .tempdir()
                .context("cannot make a temporary directory")?;
            temporary.path()
        }
    };
    let mut state_dir = StateDir::lock(path, &pipeline.name)?;
    let host = state_dir.claim(&pipeline.name, LogKind::Embedded)?;
    let is_lasting = arguments.state_dir.is_some();
    let archive: Arc<dyn Store> = match is_lasting {
        true => Arc::new(RocksStore::open(&state_dir.log_path(), ARCHIVE_MEMORY)?),
        false => Arc::new(MemoryStore::default()),
    };
    let embedded = EmbeddedLog::open(
        archive,
        Options { keeps_changelogs: is_lasting, is_lasting, has_one_worker: true },
    )?;
    let partitions = arguments.partitions.unwrap_or(1);
    let sources = pipeline.sources.iter().map(|source| (&source.topic, TopicRole::Source));
    for (name, role) in
        sources.chain(pipeline.sinks.iter().map(|sink| (&sink.topic, TopicRole::Sink)))
    {
        embedded.create(&Topic { name: name.clone(), role, partitions })?;
    }

    let log: Arc<dyn Log> = Arc::new(embedded.clone());
    let survey = Survey::take(pipeline.clone(), &log, &clock, partitions == 1)?;
    let store = Arc::new(RocksStore::open(
        &state_dir.state_path(),
        wasmill_runtime::store_memory(pipeline.memory),
    )?);
    let job = Job::open(
        survey,
        Parts {
            log,
            store,
            clock,
            loader,
            host,
            threads_max: 1,
            skips_removed_input: false,
            is_on_files: true,
            cluster: None,
        },
    )?;
    for (step, candidate) in candidates.into_iter().enumerate() {
        job.adopt(step, candidate, true)?;
    }
    let mut driver = Driver::start(
        job.clone(),
        embedded,
        input.names(),
        input.is_strict() || pipeline.steps.iter().any(|step| step.join.is_some()),
        is_lasting,
    )?;
    let _server = listener.map(|listener| http::serve(listener, job.clone(), None)).transpose()?;
    let _sidelines = sidelines::start(&job, arguments.watch)?;
    let outcome =
        driver.run(&input.read_in_background(job.blueprint.clone())?, &stop, arguments.keep_open);
    job.stop();
    tracing::info!("{}", summary(driver.records()));
    outcome
}
