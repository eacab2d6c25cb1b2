use super::{parse_config, print};
use crate::clock::SystemClock;
use crate::exit::usage;
use crate::project::Project;
use crate::{cli, plugin_build};
use anyhow::{Context, Result, anyhow};
use indicatif::ProgressBar;
use std::sync::Arc;
use wasmill_engine::{Loader, Program, Seeding, Setup};
use wasmill_formats::{Encoding, Format, Transcoders};
use wasmill_pipeline::{Op, SchemaSettings, Source, Step};
use wasmill_runtime::{Import, Job, MemoryStore, Parts, TopicValidation};
use wasmill_schemas::Purpose;

pub fn run(arguments: &cli::Import) -> Result<()> {
    let (project, loader) =
        (Project::open(&arguments.pipeline)?, Arc::new(crate::sandbox::open()?));
    let index = project.pipeline.step_named(&arguments.step).map_err(usage)?;
    let step = &project.pipeline.steps[index];
    Seeding::check_fit(step, arguments.cell.as_deref()).map_err(usage)?;
    let mut import = Import {
        step: index,
        from: changelog(arguments, &project, step)?,
        cell: arguments.cell.clone(),
        converter: converter(arguments, step, &*loader)?,
    };
    let candidate = project.load(step, &*loader)?;
    let (log, clock) = (project.connect(arguments.brokers.as_deref())?, SystemClock::shared());
    let validation = TopicValidation::run(project.pipeline.clone(), &log, &clock, false)?;
    import.from.keying = validation.pipeline.steps[index].keying;
    let parts = Parts {
        log,
        clock,
        loader,
        store: Arc::new(MemoryStore::default()),
        host: "import".into(),
        threads_max: 1,
        skips_removed_input: false,
        accepts_loss: false,
        cluster: None,
    };
    let (job, bar) = (Job::open(validation, parts)?, ProgressBar::no_length());
    let records = job.admin().import(&import, candidate, &mut |done, all| {
        bar.set_length(all);
        bar.set_position(done);
    });
    bar.finish_and_clear();
    print(format!(
        "imported {} record(s) of `{}` into step `{}`",
        records?, arguments.topic, step.name
    ))
}

fn changelog(arguments: &cli::Import, project: &Project, step: &Step) -> Result<Source> {
    let own_keys = if step.group_by().is_some() { None } else { step.takes[0].key_format };
    let encoding = Encoding {
        key: arguments.key_format.or(own_keys).unwrap_or(Format::Text),
        value: arguments.format,
    };
    let transcoder = |format: Format| {
        if !format.has_schema() {
            return Ok(format.transcoder());
        }
        let registry = project.registry()?.ok_or_else(|| {
            usage(format!("importing {format} needs a [registry] in the pipeline file"))
        })?;
        let settings = SchemaSettings {
            contents: None,
            file: None,
            message: None,
            subject: String::new(),
            id: None,
            is_framed: true,
            is_of_keys: false,
            span: 0..0,
        };
        wasmill_schemas::transcoder(format, &settings, Purpose::Reading, Some(&registry))
            .map(Some)
            .map_err(|error| anyhow!("{error}"))
    };
    Ok(Source {
        topic: arguments.topic.clone(),
        encoding,
        transcoders: Transcoders {
            key: transcoder(encoding.key)?,
            value: transcoder(encoding.value)?,
        },
        envelope: None,
        key: None,
        timestamp: None,
        ..project.pipeline.sources[0].clone()
    })
}

fn converter(
    arguments: &cli::Import,
    step: &Step,
    loader: &dyn Loader,
) -> Result<Option<Arc<dyn Program>>> {
    let Some(path) = &arguments.plugin else { return Ok(None) };
    let config =
        parse_config(arguments.config.as_deref())?.unwrap_or_else(|| serde_json::json!({}));
    let setup = Setup {
        op: Op::Transform,
        inputs: vec![arguments.topic.clone()],
        outputs: Vec::new(),
        rekeys: false,
        ..Setup::new(step, &config)
    };
    let program = loader.load(&plugin_build::component(path)?.bytes, &setup);
    program.map(Some).with_context(|| format!("cannot convert values with {}", path.display()))
}
