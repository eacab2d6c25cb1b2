//! A schema as its texts, before it is compiled, and what it is wanted for.

use std::path::Path;
use wasmill_formats::Format;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Reading,
    /// It may register the schema.
    Writing,
}

#[derive(serde::Serialize, serde::Deserialize)]
pub(crate) struct Text {
    /// By which others refer to it.
    pub name: String,
    pub text: String,
    /// The names of those that it refers to.
    pub imports: Vec<String>,
}

/// A schema, after all that it refers to.
pub(crate) struct Sources {
    pub format: Format,
    pub imported: Vec<Text>,
    pub root: Text,
}

pub(crate) fn read_text(file: &Path) -> Result<String, String> {
    let text = std::fs::read_to_string(file)
        .map_err(|error| format!("cannot read {}: {error}", file.display()))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
