//! From a pipeline file to a checked [`Pipeline`], and from that and its topics' partition counts
//! to a [`PhysicalPlan`] of stages, stores and internal topics.

mod check;
mod config;
mod decimals;
mod described;
mod diagnostic;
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
mod secrets;
mod surroundings;
mod values;
mod window;
mod words;

pub use config::{Config, Variables};
pub use diagnostic::{Diagnostic, nearest};
pub use ids::{StageId, StepId};
pub use json_schema::schema;
pub use model::*;
pub use operation::*;
pub use plan::*;
pub use provenance::{Keying, Provenance};
pub use secrets::Secret;
pub use surroundings::*;
pub use values::{parse_duration, parse_size};
pub use window::*;

use sha2::{Digest, Sha256};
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
        environment::expand_table(table.get_mut(), &[], variable)?;
        let file = serde::Deserialize::deserialize(toml::de::Deserializer::from(table.clone()))?;
        let settings = serde::Deserialize::deserialize(toml::de::Deserializer::from(table))?;
        let folder = path.parent().unwrap_or(Path::new(""));
        let mut pipeline = check::pipeline(file, folder, digests(settings))?;
        let names = pipeline.steps.iter().flat_map(|step| step.config.names());
        let variables = Variables::read(names.collect::<BTreeSet<_>>(), variable);
        pipeline.steps.iter_mut().for_each(|step| step.variables = variables.clone());
        Ok(pipeline)
    }

    /// The text without the values that the steps' configs take from the environment.
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.steps.first().map_or(text.into(), |step| step.variables.mask(text))
    }
}

fn digests(mut settings: toml::Table) -> [String; 2] {
    settings.retain(|key, _| !["kafka", "registry", "savepoints"].contains(&key));
    forget(&mut settings, "step", &["plugin", "builtin", "config"]);
    for section in ["source", "step"] {
        forget(&mut settings, section, &["renamed_from", "fresh"]);
    }
    let of_settings = digest(&settings);
    settings.retain(|key, _| ["guarantee", "source", "step", "sink"].contains(&key));
    forget(&mut settings, "step", &["limits", "on_error"]);
    forget(&mut settings, "source", &["start", "on_error"]);
    [of_settings, digest(&settings)]
}

fn forget(settings: &mut toml::Table, section: &str, keys: &[&str]) {
    let tables = settings.get_mut(section).and_then(toml::Value::as_table_mut);
    for table in tables.into_iter().flatten().filter_map(|(_, table)| table.as_table_mut()) {
        table.retain(|key, _| !keys.contains(&key));
    }
}

fn digest(settings: &toml::Table) -> String {
    let mut json = serde_json::json!(settings);
    json.sort_all_objects();
    format!("{:x}", Sha256::digest(json.to_string()))
}
