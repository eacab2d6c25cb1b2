//! From a pipeline file to a checked [`Pipeline`], and from that and its topics' partition counts
//! to a [`PhysicalPlan`] of stages, stores and internal topics.

mod aliases;
mod applied;
mod calendar;
mod check;
mod config;
mod decimals;
mod definition;
mod described;
mod diagnostic;
mod digests;
mod environment;
mod file;
mod grace;
mod ids;
mod json_schema;
mod keying;
mod model;
mod operation;
mod plan;
mod provenance;
mod request;
mod secrets;
mod service;
mod sink;
mod surroundings;
mod values;
mod window;
mod words;

pub use aliases::{alias, unaliased};
pub use calendar::{Calendar, Placement};
pub use config::{Config, Variables};
pub use definition::{Definition, PartKind};
pub use diagnostic::{Diagnostic, nearest};
pub use ids::{StageId, StepId};
pub use json_schema::schema;
pub use model::*;
pub use operation::*;
pub use plan::*;
pub use provenance::{Keying, Provenance};
pub use request::{Body, RequestForm, Template};
pub use secrets::Secret;
pub use service::*;
pub use sink::*;
pub use surroundings::*;
pub use values::{Start, parse_duration, parse_size};
pub use window::*;

use serde_json::json;
use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::Path;

impl Pipeline {
    /// Checks the text of the file at `path`. `variable` looks up each `${NAME}`.
    pub fn parse(
        text: &str,
        path: &Path,
        variable: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Pipeline, Diagnostic> {
        let mut table = toml::de::DeTable::parse(text)?;
        decimals::keep_digits(table.get_mut());
        Pipeline::of_table(table, path, variable)
    }

    fn of_table(
        mut table: toml::Spanned<toml::de::DeTable>,
        path: &Path,
        variable: environment::Lookup,
    ) -> Result<Pipeline, Diagnostic> {
        let written = table.clone();
        environment::expand_table(table.get_mut(), &[], variable)?;
        let file = serde::Deserialize::deserialize(toml::de::Deserializer::from(table.clone()))?;
        let settings = serde::Deserialize::deserialize(toml::de::Deserializer::from(table))?;
        let definition = Definition::of(written.get_ref())?;
        let folder = path.parent().unwrap_or(Path::new(""));
        let mut pipeline =
            check::pipeline(file, folder, digests::of_settings(settings), definition)?;
        let names = pipeline.steps.iter().flat_map(|step| step.config.names());
        let names = names.chain(names_for_services(written)?);
        let variables = Variables::read(names.collect::<BTreeSet<_>>(), variable);
        pipeline.steps.iter_mut().for_each(|step| step.variables = variables.clone());
        Ok(pipeline)
    }

    /// The text without the values that the steps' configs and the lookups take from the environment.
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.steps.first().map_or(text.into(), |step| step.variables.mask(text))
    }
}

/// Those whose values a service is sent, and so may repeat in an error.
fn names_for_services(
    file: toml::Spanned<toml::de::DeTable>,
) -> Result<BTreeSet<String>, Diagnostic> {
    let file = json!(<toml::Table as serde::Deserialize>::deserialize(
        toml::de::Deserializer::from(file)
    )?);
    let steps = file["step"].as_object().into_iter().flatten();
    let requests: Vec<_> = steps.map(|(_, step)| [&step["path"], &step["headers"]]).collect();
    Ok(Config::written(json!([file["service"], requests])).names())
}
