//! `wasmill test`: the output is as expected, and stays so however the host calls the plugins.

mod audit;
mod diff;
mod incident;
mod watched;

use super::{parse_config, print};
use crate::cli::{Files, Test};
use crate::exit::usage;
use crate::project::Project;
use crate::run::files::{Input, Prepared, Setting};
use anyhow::{Context, Result, bail};
use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;
use wasmill_engine::Loader;
use wasmill_pipeline::LogicSource;
use wasmill_runtime::Clock;
use wasmill_sandbox::Sandbox;
use watched::Watcher;

const OUTPUT_BYTES_MAX: u64 = 64 << 20;

/// At 2100-01-01, so that no output depends on when a test runs.
struct StoppedClock;

impl Clock for StoppedClock {
    fn wall(&self) -> i64 {
        4_102_444_800_000
    }

    fn elapsed(&self) -> Duration {
        Duration::ZERO
    }
}

pub fn run(arguments: &Test) -> Result<()> {
    if let Some(file) = &arguments.incident {
        return incident::replay(arguments, file);
    }
    let sandbox = Arc::new(crate::sandbox::open()?);
    let project =
        Project::around(&arguments.path, &sandbox, parse_config(arguments.config.as_deref())?)?;
    let files = arguments.files.or_beside(project.folder())?;
    let watcher = Watcher::new(&sandbox, false);
    let output = rehearse(&project, &files, watcher.clone(), false)?;

    let expected = arguments.expected.clone().unwrap_or(project.folder().join("expected.jsonl"));
    let mut verdicts = vec![("output", compare(&output, &expected, arguments.update)?)];
    let singly = rehearse(&project, &files, sandbox.clone(), true)?;
    verdicts
        .push(("batch size", diff::between(("in batches", &output), ("one at a time", &singly))));
    let afresh = rehearse(&project, &files, Watcher::new(&sandbox, true), true)?;
    let forgetting =
        diff::between(("on one instance", &singly), ("on a new one for each call", &afresh));
    let remedy = "\nhelp: keep nothing in statics or globals; use the accumulator or `state`";
    verdicts.push(("fresh instance", forgetting.map(|diff| diff + remedy)));
    verdicts.extend(audit::verdicts(&watcher.samples()));
    if let Some(old) = &arguments.from {
        verdicts.push(("takeover", take_over(&project, arguments, old, &files, &sandbox)?));
    }

    for (check, fault) in &verdicts {
        match fault {
            None => print(format!("ok      {check}"))?,
            Some(fault) => print(format!("FAILED  {check}\n{fault}\n"))?,
        }
    }
    match verdicts.iter().filter(|(_, fault)| fault.is_some()).count() {
        0 => Ok(()),
        failed => bail!("{failed} of {} checks failed", verdicts.len()),
    }
}

fn rehearse(
    project: &Project,
    files: &Files,
    loader: Arc<dyn Loader>,
    singly: bool,
) -> Result<String> {
    let mut input = Input::open(files, &project.pipeline)?;
    input.timestamp = Some(0);
    if singly {
        input.chunk_records_max = 1;
    }
    let mut printed = tempfile::tempfile().context("cannot make a temporary file")?;
    let (clock, out) = (Arc::new(StoppedClock), Box::new(printed.try_clone()?));
    let setting = Setting { input, clock, loader, partitions: 1, state_dir: None, out };
    let prepared = Prepared::prepare(project, setting)?;
    let stop = prepared.stop_flag();
    let (records, outcome) = prepared.run(false, ());
    if stop.load(Ordering::Relaxed) {
        bail!("the test was interrupted");
    }
    if outcome.map(|()| records.read)? == 0 {
        bail!("the input has no records");
    }
    printed.rewind()?;
    read_bounded(printed).context("cannot compare the output")
}

fn read_bounded(file: File) -> io::Result<String> {
    if file.metadata()?.len() > OUTPUT_BYTES_MAX {
        return Err(io::Error::other(format!(
            "it is over {} MiB; test on less",
            OUTPUT_BYTES_MAX >> 20
        )));
    }
    io::read_to_string(file.take(OUTPUT_BYTES_MAX))
}

fn compare(output: &str, file: &Path, updates: bool) -> Result<Option<String>> {
    let shown = file.display();
    if updates {
        fs::write(file, output).with_context(|| format!("cannot write {shown}"))?;
        tracing::info!("wrote {} line(s) to {shown}", output.lines().count());
        return Ok(None);
    }
    let expected = match File::open(file).and_then(read_bounded) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
        read => read.with_context(|| format!("cannot read {shown}"))?,
    };
    let diff = diff::between((&shown.to_string(), &expected), ("output", output));
    Ok(diff.map(|diff| diff + "\nhelp: if the output is right, run this again with --update"))
}

/// Runs the old plugin in the new one's place, and gives the new one what it stored.
fn take_over(
    project: &Project,
    arguments: &Test,
    old: &Path,
    files: &Files,
    sandbox: &Arc<Sandbox>,
) -> Result<Option<String>> {
    let mut before = project.clone();
    let step = before.plugin_step(&arguments.path)?;
    if !step.op().is_stateful() {
        return Err(usage(format!("a {} has no state for --from to check", step.op())));
    }
    let (name, new) = (step.name.clone(), project.load(step, &**sandbox)?.program);
    step.logic = LogicSource::Plugin(old.to_owned());
    let watcher = Watcher::new(sandbox, false);
    rehearse(&before, files, watcher.clone(), false).context("the old plugin fails")?;
    let samples = watcher.samples();
    Ok(samples.iter().filter(|it| it.step == name).find_map(|it| audit::takeover(it, &*new).err()))
}
