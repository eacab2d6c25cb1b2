//! A pipeline file, and the logic that it names.

use crate::exit::{Invalid, usage};
use crate::plugin_build::{self, Component};
use anyhow::Result;
use parking_lot::Mutex;
use serde_json::Value;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use wasmill_engine::{LoadError, Loader, printable};
use wasmill_formats::files::{Hints, unpacked};
use wasmill_kafka::{KafkaLog, Settings};
use wasmill_pipeline::{Client, Diagnostic, LogicSource, Op, Pipeline, Step};
use wasmill_runtime::log::Aliased;
use wasmill_runtime::{Candidate, Code, Log};
use wasmill_sandbox::Sandbox;

const PIPELINE_FILE: &str = "pipeline.toml";
const FILE_BYTES_MAX: u64 = 4 << 20;

#[derive(Clone)]
pub struct Project {
    pub pipeline: Pipeline,
    path: PathBuf,
    text: String,
    is_made_up: bool,
    /// By service. They outlast edits, and with them their caches and their rate limits.
    pub(crate) clients: Arc<Mutex<BTreeMap<String, Arc<dyn Client>>>>,
}

pub fn connect(settings: Settings) -> Result<Arc<dyn Log>> {
    Ok(Arc::new(Aliased(Arc::new(KafkaLog::connect(settings)?))))
}

fn is_plugin(path: &Path) -> bool {
    path.extension().is_some_and(|it| it == "wasm") || plugin_build::Language::of(path).is_ok()
}

impl Project {
    pub fn open(path: &Path) -> Result<Project> {
        let mut text = String::new();
        let decoded = File::open(path).and_then(|file| unpacked(Box::new(file), &Hints::default()));
        (decoded.and_then(|file| file.take(FILE_BYTES_MAX + 1).read_to_string(&mut text)))
            .map_err(|error| {
                usage(format!("cannot read the pipeline file {}: {error}", path.display()))
            })?;
        if text.len() as u64 > FILE_BYTES_MAX {
            return Err(usage(format!(
                "{} is over {} MiB: too large for a pipeline file",
                path.display(),
                FILE_BYTES_MAX >> 20
            )));
        }
        Project::parse(path, text)
    }

    /// A pipeline file, a folder's pipeline.toml, or else a pipeline made up for a plugin. `config`
    /// replaces that of its one plugin.
    pub fn around(path: &Path, sandbox: &Sandbox, config: Option<Value>) -> Result<Project> {
        let is_pipeline = path.extension().is_some_and(|it| it == "toml");
        let folder = path.parent().filter(|it| *it != Path::new("")).unwrap_or(Path::new("."));
        let mut project = match path.join(PIPELINE_FILE) {
            _ if is_pipeline => Project::open(path)?,
            beside if beside.is_file() => {
                let mut project = Project::open(&beside)?;
                if is_plugin(path) {
                    project.plugin_step(path)?;
                }
                project
            }
            // A component that has been built in its project takes the place of its source.
            _ if path.is_file() && folder.join(PIPELINE_FILE).is_file() && is_plugin(folder) => {
                let mut project = Project::open(&folder.join(PIPELINE_FILE))?;
                project.plugin_step(folder)?.logic = LogicSource::Plugin(path.to_owned());
                project
            }
            _ => Project::of_plugin(
                path,
                sandbox.outline(&plugin_build::component(path)?.bytes)?.op,
            )?,
        };
        if let Some(config) = config {
            let step = project.plugin_step(path)?;
            (step.config, step.config_span) = (step.config.replaced_by(config), None);
        }
        Ok(project)
    }

    fn of_plugin(plugin: &Path, op: Op) -> Result<Project> {
        let (sources, inputs) = match op {
            Op::Join | Op::Lookup => {
                ("[source.left]\n[source.right]\nkind = 'table'", "left = 'left'\nright = 'right'")
            }
            Op::Aggregate => ("[source.in]", "input = 'in'"),
            Op::Transform | Op::Process => ("[source.in]", "input = 'in'\nrekeys = true"),
        };
        let text = format!(
            "name = 'test'\n{sources}\n[step.plugin]\nop = '{op}'\n{inputs}\nplugin = ''\n[sink.out]\ninput = 'plugin'"
        );
        let folder = if plugin.is_dir() { plugin } else { plugin.parent().unwrap_or(plugin) };
        let mut project = Project::parse(&folder.join(PIPELINE_FILE), text)?;
        project.pipeline.steps[0].logic = LogicSource::Plugin(plugin.to_owned());
        Ok(Project { is_made_up: true, ..project })
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    /// The step that runs this plugin, or the only one that runs any.
    pub fn plugin_step(&mut self, plugin: &Path) -> Result<&mut Step> {
        let runs = |step: &Step, wanted: Option<&Path>| match &step.logic {
            LogicSource::Plugin(path) => {
                wanted.is_none_or(|it| it.canonicalize().ok() == path.canonicalize().ok())
            }
            LogicSource::Builtin(_) => false,
        };
        let steps = &mut self.pipeline.steps;
        let is_alone =
            !is_plugin(plugin) && steps.iter().filter(|step| runs(step, None)).count() == 1;
        let found = steps.iter_mut().find(|step| runs(step, Some(plugin).filter(|_| !is_alone)));
        found.ok_or_else(|| {
            usage(format!("{} has no one step that runs {}", self.path.display(), plugin.display()))
        })
    }

    fn parse(path: &Path, text: String) -> Result<Project> {
        let pipeline = Pipeline::parse(&text, path, &|name| std::env::var(name).ok());
        let pipeline =
            pipeline.map_err(|diagnostic| Invalid::Pipeline(diagnostic.render(&text, path)))?;
        let project = Project {
            pipeline,
            path: path.to_owned(),
            text,
            is_made_up: false,
            clients: Default::default(),
        };
        for property in &project.pipeline.kafka {
            wasmill_kafka::check_property(&property.name, &property.value.0)
                .map_err(|reason| project.invalid(Diagnostic::at(property.span.clone(), reason)))?;
        }
        Ok(project)
    }

    /// With the sources, steps and sinks of another text.
    pub fn with_definition(&self, applied: &str) -> Result<Pipeline, Diagnostic> {
        Pipeline::parse_applied(&self.text, applied, &self.path, &|name| std::env::var(name).ok())
    }

    pub fn invalid(&self, diagnostic: Diagnostic) -> anyhow::Error {
        if self.is_made_up {
            return usage(format!(
                "{}; --config gives one, and a {PIPELINE_FILE} all else",
                diagnostic.message
            ));
        }
        Invalid::Pipeline(diagnostic.render(&self.text, &self.path)).into()
    }

    /// Builds the step's plugin if need be, and loads it with its config.
    pub fn load(&self, step: &Step, loader: &dyn Loader) -> Result<Candidate> {
        let at_logic =
            |message: String| self.invalid(Diagnostic::at(step.logic_span.clone(), message));
        let code = match &step.logic {
            LogicSource::Builtin(name) => Code::Builtin(name.clone()),
            LogicSource::Plugin(path) => match plugin_build::component(path) {
                Ok(Component { name, bytes }) => Code::Component { name, bytes },
                Err(error) if error.is::<Invalid>() => return Err(at_logic(error.to_string())),
                Err(error) => return Err(error),
            },
        };
        Candidate::load(code, step.config.clone(), step, loader).map_err(|error| {
            match (&error, &step.config_span) {
                (LoadError::Expression(it), Some(span))
                    if let Some(start) = self.find_string(span.start, it.key, &it.text) =>
                {
                    let place = start + it.place.start..start + it.place.end;
                    self.invalid(Diagnostic::at(place, printable(&it.reason)))
                }
                (LoadError::Config(_) | LoadError::Expression(_), Some(span)) => {
                    self.invalid(Diagnostic::at(span.clone(), error.to_string()))
                }
                _ => at_logic(error.to_string()),
            }
        })
    }

    /// Where the text under this key of a config begins in the file, unless it is written with escapes.
    fn find_string(&self, config: usize, key: &str, text: &str) -> Option<usize> {
        let mut rest = self.text[config..]
            .match_indices(key)
            .map(|(at, _)| &self.text[config + at + key.len()..]);
        let value = rest.find_map(|after| after.trim_start().strip_prefix('='))?.trim_start();
        let long = ["\"\"\"", "'''"].iter().find_map(|quotes| value.strip_prefix(quotes));
        let inner = long.map(|it| it.strip_prefix('\n').unwrap_or(it)).or(value.get(1..))?;
        inner.starts_with(text).then(|| self.text.len() - inner.len())
    }

    pub fn load_all(&self, loader: &dyn Loader) -> Result<Vec<Candidate>> {
        self.pipeline.steps.iter().map(|step| self.load(step, loader)).collect()
    }

    pub fn threads(&self) -> usize {
        (self.pipeline.threads)
            .unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from))
    }

    pub fn connect(&self, brokers: Option<&str>) -> Result<Arc<dyn Log>> {
        let settings = self
            .kafka(brokers)
            .ok_or_else(|| usage("say where the job runs, with --brokers HOST:PORT"))?;
        connect(settings)
    }

    /// Nothing if neither the flag nor the file names a broker.
    pub fn kafka(&self, brokers: Option<&str>) -> Option<Settings> {
        Settings::new(&self.pipeline, brokers, self.threads())
    }
}
