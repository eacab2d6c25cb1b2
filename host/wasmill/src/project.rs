//! A pipeline file, and the logic that it names.

use crate::exit::{Invalid, usage};
use crate::plugin_build::{self, Component};
use anyhow::Result;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use wasmill_engine::{LoadError, Loader};
use wasmill_kafka::Settings;
use wasmill_pipeline::{Diagnostic, LogicSource, Pipeline, Step};
use wasmill_runtime::{Candidate, Code};

const FILE_BYTES_MAX: u64 = 4 << 20;

pub struct Project {
    pub pipeline: Pipeline,
    path: PathBuf,
    text: String,
}

impl Project {
    pub fn open(path: &Path) -> Result<Project> {
        let mut text = String::new();
        (File::open(path).and_then(|file| file.take(FILE_BYTES_MAX + 1).read_to_string(&mut text)))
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
        let pipeline = Pipeline::parse(&text, path, &|name| std::env::var(name).ok());
        let pipeline =
            pipeline.map_err(|diagnostic| Invalid::Pipeline(diagnostic.render(&text, path)))?;
        let project = Project { pipeline, path: path.to_owned(), text };
        for property in &project.pipeline.kafka {
            wasmill_kafka::check_property(&property.name, &property.value)
                .map_err(|reason| project.invalid(Diagnostic::at(property.span.clone(), reason)))?;
        }
        Ok(project)
    }

    fn invalid(&self, diagnostic: Diagnostic) -> anyhow::Error {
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
                (LoadError::Config(_), Some(span)) => {
                    self.invalid(Diagnostic::at(span.clone(), error.to_string()))
                }
                _ => at_logic(error.to_string()),
            }
        })
    }

    pub fn load_all(&self, loader: &dyn Loader) -> Result<Vec<Candidate>> {
        self.pipeline.steps.iter().map(|step| self.load(step, loader)).collect()
    }

    pub fn threads(&self) -> usize {
        (self.pipeline.threads)
            .unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from))
    }

    /// Nothing if neither the flag nor the file names a broker.
    pub fn kafka(&self, brokers: Option<&str>) -> Option<Settings> {
        Settings::new(&self.pipeline, brokers, self.threads())
    }
}
