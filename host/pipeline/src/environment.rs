//! Replaces `${NAME}` in the file's strings. `$${` is a literal `${`. The steps' configs are only
//! checked here, and keep their references.

use crate::Diagnostic;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

pub(crate) type Lookup<'a> = &'a dyn Fn(&str) -> Option<String>;

/// `path` has the keys that lead to the table.
pub(crate) fn expand_table(
    table: &mut DeTable,
    path: &[&str],
    variable: Lookup,
) -> Result<(), Diagnostic> {
    table.iter_mut().try_for_each(|(key, value)| {
        expand_value(value, &[path, &[key.get_ref().as_ref()]].concat(), variable)
    })
}

fn expand_value(
    value: &mut Spanned<DeValue>,
    path: &[&str],
    variable: Lookup,
) -> Result<(), Diagnostic> {
    let span = value.span();
    match value.get_mut() {
        DeValue::Table(table) => expand_table(table, path, variable),
        DeValue::Array(items) => {
            (items.iter_mut()).try_for_each(|item| expand_value(item, path, variable))
        }
        DeValue::String(text) => {
            let expanded = expand(text, variable).map_err(|message| {
                Diagnostic::at(span, message).help("for a literal `${`, write `$${`")
            })?;
            if !matches!(path, ["step", _, "config", ..]) {
                *text = expanded.into();
            }
            Ok(())
        }
        _ => Ok(()),
    }
}

pub(crate) fn expand(mut text: &str, variable: Lookup) -> Result<String, String> {
    let mut expanded = String::new();
    while let Some((before, after)) = text.split_once("${") {
        expanded.push_str(before);
        text = after;
        if before.ends_with('$') {
            expanded.push('{');
            continue;
        }
        let (name, rest) = after.split_once('}').ok_or("`${` has no closing `}`")?;
        let value = variable(name);
        expanded += &value.ok_or(format!("the environment variable {name} is not set"))?;
        text = rest;
    }
    Ok(expanded + text)
}

pub(crate) fn not_named(name: &str) -> String {
    format!(
        "it names `${{{name}}}`, and this host's pipeline file does not in such a place. Name it there and \
         restart the hosts with it set, or write `$${{` for a literal `${{`"
    )
}
