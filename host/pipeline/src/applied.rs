//! A host's own file, with the definition that `apply` has given its job.

use crate::definition::{Definition, SECTIONS};
use crate::environment::{self, Lookup};
use crate::{Diagnostic, Pipeline, decimals};
use std::path::Path;
use toml::de::DeTable;

impl Pipeline {
    /// As [`parse`](Self::parse), but with the sources, steps and sinks of the text `applied`. That may name only the
    /// variables that the file's own do, or whoever may deploy could read the host's whole environment.
    pub fn parse_applied(
        text: &str,
        applied: &str,
        path: &Path,
        variable: Lookup,
    ) -> Result<Pipeline, Diagnostic> {
        let (mut file, mut applied) = (DeTable::parse(text)?, DeTable::parse(applied)?);
        decimals::keep_digits(file.get_mut());
        decimals::keep_digits(applied.get_mut());
        let (own, new) = (Definition::of(file.get_ref())?, Definition::of(applied.get_ref())?);
        for (named, known) in new.variables().iter().zip(own.variables()) {
            if let Some(name) = named.difference(&known).next() {
                return Err(Diagnostic::at(0..0, environment::not_named(name)));
            }
        }
        let is_defined = |key: &toml::Spanned<_>| SECTIONS.contains(&AsRef::as_ref(key.get_ref()));
        let kept = std::mem::take(file.get_mut()).into_iter().filter(|it| !is_defined(&it.0));
        let taken = applied.into_inner().into_iter().filter(|it| is_defined(&it.0));
        *file.get_mut() = kept.chain(taken).collect();
        Pipeline::of_table(file, path, variable)
    }
}
