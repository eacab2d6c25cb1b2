//! From a pipeline file to a checked [`Pipeline`], and from that and its topics' partition counts
//! to a [`Layout`] of stages, stores and internal topics.

mod check;
mod decimals;
mod diagnostic;
mod environment;
mod file;
mod grace;
mod identity;
mod layout;
mod model;
mod schema;
mod secrets;
mod surroundings;
mod values;
mod window;
mod words;

pub use diagnostic::{Diagnostic, nearest};
pub use identity::{Identity, Keying, Provenance};
pub use layout::*;
pub use model::*;
pub use schema::schema;
pub use secrets::Secret;
pub use surroundings::*;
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
        decimals::keep_digits(table.get_mut());
        environment::expand_table(table.get_mut(), variable)?;
        let file = serde::Deserialize::deserialize(toml::de::Deserializer::from(table.clone()))?;
        let settings = serde::Deserialize::deserialize(toml::de::Deserializer::from(table))?;
        check::pipeline(file, path.parent().unwrap_or(Path::new("")), digests(settings))
    }
}

fn digests(mut settings: toml::Table) -> [String; 2] {
    settings.retain(|key, _| !["kafka", "registry"].contains(&key));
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
