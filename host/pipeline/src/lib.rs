//! From a pipeline file to a checked [`Pipeline`], and from that and its topics' partition counts
//! to a [`Layout`] of stages, stores and internal topics.

mod check;
mod diagnostic;
mod environment;
mod file;
mod layout;
mod model;
mod values;
mod window;
mod words;

pub use diagnostic::{Diagnostic, nearest};
pub use layout::*;
pub use model::*;
pub use values::{duration_text, parse_duration, parse_size};
pub use window::*;

use sha2::{Digest, Sha256};
use std::path::Path;

impl Pipeline {
    /// Checks the text of the file at `path`. `variable` looks up each `${NAME}`.
    pub fn parse(
        text: &str,
        path: &Path,
        variable: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Pipeline, Diagnostic> {
        let mut table = toml::de::DeTable::parse(text)?;
        environment::expand_table(table.get_mut(), variable)?;
        let file = serde::Deserialize::deserialize(toml::de::Deserializer::from(table.clone()))?;
        let settings = serde::Deserialize::deserialize(toml::de::Deserializer::from(table))?;
        check::pipeline(file, path.parent().unwrap_or(Path::new("")), settings_digest(settings))
    }
}

fn settings_digest(mut settings: toml::Table) -> String {
    settings.remove("kafka");
    let steps = settings.get_mut("step").and_then(toml::Value::as_table_mut);
    for step in steps.into_iter().flatten().filter_map(|(_, step)| step.as_table_mut()) {
        step.retain(|key, _| !["plugin", "builtin", "config"].contains(&key));
    }
    let mut json = serde_json::json!(settings);
    json.sort_all_objects();
    format!("{:x}", Sha256::digest(json.to_string()))
}
