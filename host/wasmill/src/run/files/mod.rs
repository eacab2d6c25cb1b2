//! A run on the embedded log: the same engine, store and plugins, fed from files.

mod input;

pub use input::Input;

use super::monitor::Monitor;
use super::{background, stop_signal, summary};
use crate::cli::Run;
use crate::clock::SystemClock;
use crate::project::Project;
use crate::state_dir::{LogKind, StateDir};
use anyhow::{Context, Result};
use std::fs::File;
use std::io;
use std::io::Write;
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use tempfile::TempDir;
use wasmill_embedded::{EmbeddedLog, Feeder, Options};
use wasmill_engine::{Loader, Tally};
use wasmill_pipeline::{InputOrder, Start, Topic, TopicRole, WindowForm};
use wasmill_runtime::{Clock, Job, Log, MemoryStore, Parts, Store, TopicValidation};
use wasmill_sandbox::THREAD_STACK_BYTES;
use wasmill_store::RocksStore;

const ARCHIVE_MEMORY: usize = 32 << 20;

/// What may differ between `wasmill run` and `wasmill test`.
pub struct Setting<'a> {
    pub input: Input,
    pub clock: Arc<dyn Clock>,
    pub loader: Arc<dyn Loader>,
    pub partitions: u32,
    /// Without one, state is temporary.
    pub state_dir: Option<&'a Path>,
    pub out: Box<dyn Write>,
}

/// A job that is ready for its input.
pub struct Prepared {
    job: Arc<Job>,
    feeder: Feeder,
    input: Input,
    stop: Arc<AtomicBool>,
    _state_dir: (StateDir, Option<TempDir>),
}

pub fn run(arguments: &Run, project: &Project) -> Result<()> {
    let serving = Some(&arguments.serving).filter(|serving| serving.listen.is_some());
    let listener = serving.map(wasmill_server::Listener::bind).transpose()?;
    let mut input = Input::open(&arguments.files, &project.pipeline)?;
    if arguments.partitions > Some(1) {
        // The API must be there before the first record is.
        input.look_ahead(listener.is_none());
    }
    let setting = Setting {
        input,
        clock: SystemClock::shared(),
        loader: Arc::new(crate::sandbox::open()?),
        partitions: arguments.partitions.unwrap_or(1),
        state_dir: arguments.state_dir.as_deref(),
        out: standard_output()?,
    };
    let prepared = Prepared::prepare(project, setting)?;
    let job = prepared.job.clone();
    let serve = |it: wasmill_server::Listener| {
        it.serve(wasmill_server::Subject::Job(job.clone()), THREAD_STACK_BYTES)
    };
    let server = listener.map(serve).transpose()?;
    let background = background::start(&job, arguments.watch.then_some(&project.pipeline))?;
    let (records, outcome) = prepared.run(arguments.keep_open, (background, server, job));
    tracing::info!("{}", summary(records));
    outcome
}

impl Prepared {
    pub fn prepare(project: &Project, setting: Setting) -> Result<Prepared> {
        let Setting { input, clock, loader, partitions, state_dir, out } = setting;
        let mut pipeline = project.pipeline_on_files()?;
        pipeline.topics = Default::default();
        pipeline.input_order =
            if input.is_strict() { InputOrder::ByLine } else { InputOrder::ByTime };
        // The files are the whole input, wherever a run on Kafka would start.
        pipeline.sources.iter_mut().for_each(|source| source.start = Start::Earliest);
        pipeline.sources.iter_mut().for_each(|source| source.fits = input.fits());
        // Windows are printed beside the value, whatever form they take on Kafka.
        for sink in &mut pipeline.sinks {
            // A schema that also has the bounds would not fit the value alone.
            if sink.window == WindowForm::Value
                && sink.inputs.iter().any(|it| project.pipeline.edge(it).window.is_some())
            {
                sink.topics.iter_mut().for_each(|topic| topic.transcoders.value = None);
            }
            sink.window = WindowForm::Headers;
        }
        let candidates = project.load_all(&*loader)?;

        // From here on, a signal must leave time to remove a temporary directory.
        let stop = stop_signal()?;
        let (is_lasting, mut temporary) = (state_dir.is_some(), None);
        let path = match state_dir {
            Some(path) => path,
            None => {
                let made = tempfile::Builder::new().prefix("wasmill-").tempdir();
                temporary.insert(made.context("cannot make a temporary directory")?).path()
            }
        };
        let mut state_dir = StateDir::lock(path, &pipeline.name)?;
        let host = state_dir.claim(&pipeline.name, LogKind::Embedded)?;
        let archive: Arc<dyn Store> = match is_lasting {
            true => Arc::new(RocksStore::open(&state_dir.log_path(), ARCHIVE_MEMORY)?),
            false => Arc::new(MemoryStore::default()),
        };
        let embedded = EmbeddedLog::open(
            archive,
            Options { keeps_changelogs: is_lasting, keeps_input: false, is_lasting, is_fed: true },
        )?;
        let log: Arc<dyn Log> = Arc::new(embedded.clone());
        // Each alias is a topic of its own here, since each source is fed its own records.
        TopicValidation::identify(&mut pipeline, &log, &clock)?;
        let sources = pipeline.sources.iter().map(|source| (&source.topic, TopicRole::Source));
        for (name, role) in
            sources.chain(pipeline.sink_topics().map(|topic| (topic, TopicRole::Sink)))
        {
            embedded.create(&Topic { name: name.clone(), role, partitions })?;
        }

        let validation = TopicValidation::run(pipeline.clone(), &log, &clock, partitions == 1)?;
        let store = Arc::new(RocksStore::open(
            &state_dir.state_path(),
            wasmill_runtime::store_memory(pipeline.memory),
        )?);
        let job = Job::open(
            validation,
            Parts {
                log,
                store,
                clock,
                loader,
                host,
                threads_max: 1,
                skips_removed_input: false,
                accepts_loss: false,
                cluster: None,
            },
        )?;
        job.deploys().adopt_file(&Vec::from_iter(candidates.into_iter().enumerate()), true)?;

        // Merged files stay merged only if no task runs ahead of another.
        let has_join = pipeline.steps.iter().any(|step| step.join().is_some());
        let is_strict = input.is_strict() || input.names().len() > 1 || has_join;
        let feeder = Feeder::start(
            job.clone(),
            embedded,
            input.names(),
            is_strict,
            is_lasting,
            out,
            Box::new(Monitor::default()),
        )?;
        Ok(Prepared { job, feeder, input, stop, _state_dir: (state_dir, temporary) })
    }

    /// Becomes true once a signal has cut the run short.
    pub fn stop_flag(&self) -> Arc<AtomicBool> {
        self.stop.clone()
    }

    /// `users` of the job are dropped before its state directory is.
    pub fn run(mut self, keeps_open: bool, users: impl Sized) -> (Tally, Result<()>) {
        let is_live = self.input.is_live();
        let input = self.input.read_in_background(self.job.topology.clone());
        let outcome =
            input.and_then(|input| self.feeder.run(&input, &self.stop, keeps_open, is_live));
        self.job.stop();
        drop(users);
        (self.feeder.records(), outcome)
    }
}

/// Without the buffer that Rust puts before it.
fn standard_output() -> Result<Box<dyn Write>> {
    let descriptor = io::stdout().as_fd().try_clone_to_owned();
    Ok(Box::new(File::from(descriptor.context("cannot write the output")?)))
}
