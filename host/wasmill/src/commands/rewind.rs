use super::{confirm, print};
use crate::exit::usage;
use crate::project::Project;
use crate::{cli, savepoints};
use anyhow::{Result, bail};
use indicatif::ProgressBar;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use wasmill_formats::time_text;
use wasmill_pipeline::Pipeline;
use wasmill_runtime::{Error, Outline, Restoration};

pub fn run(arguments: &cli::Rewind) -> Result<()> {
    let (project, loader) =
        (Project::open(&arguments.pipeline)?, Arc::new(crate::sandbox::open()?));
    let scheduled = project.pipeline.savepoints.as_ref().map(|it| (it.location.clone(), None));
    let given = arguments.from.as_deref().map(savepoints::location_and_manifest).transpose()?;
    let (location, manifest) = given.or(scheduled).ok_or_else(|| {
        usage("say where the savepoints are, with --from DEST or with `url` under [savepoints]")
    })?;
    let (log, pipeline) =
        (project.connect(arguments.brokers.as_deref())?, project.pipeline_on_kafka()?);
    let wishes = savepoints::wishes(&project, &pipeline, &*loader, arguments.apply)?;
    let (repository, parts) = (savepoints::repository(&location)?, savepoints::parts(log, loader)?);
    let restoration = Restoration::rewind(wishes, &repository, manifest, arguments.to, parts)?;
    let show = |bar: &ProgressBar, done: usize, all: usize| {
        bar.set_length(all as u64);
        bar.set_position(done as u64);
    };
    let bar = ProgressBar::no_length();
    restoration.verify(&mut |done, all| {
        show(&bar, done, all);
        Ok(())
    })?;
    bar.finish_and_clear();
    let (outline, name) = (restoration.outline()?, &pipeline.name);
    print(describe(&pipeline, &outline))?;
    if !arguments.yes && !confirm(&format!("Rewind `{name}`?"))? {
        bail!("nothing was changed; answer y, or pass --yes");
    }
    let (bar, stop) = (ProgressBar::no_length(), crate::run::stop_signal()?);
    restoration.carry_out(&mut |done, all| {
        show(&bar, done, all);
        let is_stopping = stop.load(Ordering::Relaxed);
        if is_stopping { Err(Error::refused("stopped; the job is as it was")) } else { Ok(()) }
    })?;
    bar.finish_and_clear();
    if let Err(error) = repository.note_taken_back(name, outline.at) {
        tracing::warn!(
            "{error}; a start from {location} may get a savepoint that has been taken back"
        );
    }
    print(format!(
        "rewound `{name}` to {}; its hosts go on from there, now or when they next run",
        time_text(outline.at)
    ))
}

fn describe(pipeline: &Pipeline, outline: &Outline) -> String {
    let (name, at) = (&pipeline.name, time_text(outline.at));
    let mut lines =
        vec![format!("`{name}` goes back to its state of {at}, from {}:", outline.savepoint)];
    for source in &outline.sources {
        let caveat = match source.is_compacted && source.reread > 0 {
            true => ", of which compaction may have left only each key's last record",
            false => "",
        };
        lines.push(format!(
            "  source `{}` reads {} offset(s) of topic `{}` again{caveat}",
            source.name, source.reread, source.topic
        ));
    }
    lines.extend(outline.steps.iter().filter_map(savepoints::describe).map(|it| format!("  {it}")));
    lines.extend(pipeline.sinks.iter().map(|sink| {
        format!(
            "  sink `{}` emits the results of all that again, to topic `{}`",
            sink.name,
            sink.topic_names().cloned().collect::<Vec<_>>().join("`, `")
        )
    }));
    lines.push(
        "What has been emitted since then stays in those topics. A key's new results follow its old ones, \
         and a stream's records come twice."
            .into(),
    );
    lines.join("\n")
}
