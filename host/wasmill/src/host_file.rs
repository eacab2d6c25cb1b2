//! A host's pipeline file, as the runtime asks for it: alone, or with what `apply` has brought.

use crate::exit::Invalid;
use crate::project::Project;
use crate::schemas;
use wasmill_pipeline::{Diagnostic, Pipeline};
use wasmill_runtime::{Applied, Error, ErrorKind, PipelineFile, Result};

impl PipelineFile for Project {
    fn digest(&self) -> &str {
        &self.pipeline.definition.digest
    }

    fn parse(&self, applied: Option<&Applied>) -> Result<Pipeline> {
        let Some(Applied { pipeline, schemas }) = applied else { return Ok(self.pipeline.clone()) };
        let mut pipeline = self.with_definition(pipeline).map_err(refusal)?;
        schemas::attach_contents(&mut pipeline, schemas)?;
        Ok(pipeline)
    }

    fn add_schemas(&self, pipeline: Pipeline) -> Result<Pipeline> {
        let is_own = pipeline.definition.digest == self.pipeline.definition.digest;
        // Its places are in a text that this host does not show.
        let invalid = |it| if is_own { self.invalid(it) } else { refusal(it).into() };
        self.with_schemas(pipeline, &invalid).map_err(|error| {
            let kind = if error.is::<Invalid>() { ErrorKind::Invalid } else { ErrorKind::Refused };
            error.downcast().unwrap_or_else(|error| Error { kind, message: format!("{error:#}") })
        })
    }
}

fn refusal(Diagnostic { message, help, .. }: Diagnostic) -> Error {
    let help = help.map(|help| format!("; {help}")).unwrap_or_default();
    Error::refused(format!("the applied pipeline does not fit this host: {message}{help}"))
}
