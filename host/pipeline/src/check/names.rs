//! Names become parts of topic names, so Kafka's rules bind them.

use super::Checked;
use crate::file::Setting;
use crate::{Diagnostic, Identity, Pipeline, TopicRole};
use toml::Spanned;

/// Two names and a suffix stay within Kafka's 249 characters.
const NAME_CHARS_MAX: usize = 100;
const TOPIC_CHARS_MAX: usize = 249;

fn check(name: &Spanned<String>, chars_max: usize, marks: &str) -> Checked<()> {
    let text = name.get_ref();
    let allowed = |c: char| c.is_ascii_alphanumeric() || marks.contains(c);
    if text.len() <= chars_max && text.chars().all(allowed) && text.chars().any(|c| c != '.') {
        return Ok(());
    }
    Err(Diagnostic::at(name.span(), format!("`{text}` cannot be used as a name"))
        .help(format!("use 1 to {chars_max} ASCII letters, digits and the marks {marks}")))
}

pub(super) fn check_pipeline_name(name: &Spanned<String>) -> Checked<()> {
    check(name, NAME_CHARS_MAX, "-_.")
}

/// No dots here: one sets a branch apart from its step.
pub(super) fn check_part_name(name: &Spanned<String>) -> Checked<()> {
    check(name, NAME_CHARS_MAX, "-_")
}

pub(super) fn identity(
    name: &Spanned<String>,
    renamed_from: &Setting<String>,
    is_fresh: bool,
) -> Checked<Identity> {
    if let Some(old) = renamed_from {
        check_part_name(old)?;
        if old.get_ref() == name.get_ref() {
            return Err(Diagnostic::at(old.span(), "this is its own name")
                .help("give the name that it had before, or remove `renamed_from`"));
        }
        if is_fresh {
            return Err(Diagnostic::at(old.span(), "it cannot be both renamed and fresh")
                .help("remove `fresh` to keep what it has, or `renamed_from` to start empty"));
        }
    }
    let renamed_from = super::value_of(renamed_from);
    Ok(Identity { stored: name.get_ref().clone(), renamed_from, is_fresh, reads_anew: false })
}

/// The topic of a source or sink, which defaults to its name.
pub(super) fn topic<'a>(
    name: &'a Spanned<String>,
    topic: &'a Setting<String>,
    pipeline: &Pipeline,
) -> Checked<&'a Spanned<String>> {
    let topic = topic.as_ref().unwrap_or(name);
    check(topic, TOPIC_CHARS_MAX, "-_.")?;
    if TopicRole::is_reserved(&pipeline.name, topic.get_ref()) {
        let message = "this name is kept for one of the pipeline's internal topics";
        return Err(Diagnostic::at(topic.span(), message)
            .help("choose another topic, or another `name` for the pipeline"));
    }
    Ok(topic)
}
