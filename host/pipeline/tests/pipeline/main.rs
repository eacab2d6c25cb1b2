//! From a pipeline file's text to a refusal or a plan.

#![allow(clippy::unwrap_used)]

mod calendar;
mod plans;
mod refusals;

use std::path::Path;
use wasmill_pipeline::Pipeline;

/// A refusal comes as users see it.
fn parse(body: &str) -> Result<Pipeline, String> {
    let (text, path) = (format!("name = 'job'\n{body}"), Path::new("pipeline.toml"));
    Pipeline::parse(&text, path, &|_| None).map_err(|error| error.render(&text, path))
}

/// A pipeline from the source `in` through the step `s` to the sink `out`.
fn one_step(op: &str, settings: &str) -> String {
    format!(
        "[source.in]\n[step.s]\nop = '{op}'\ninput = 'in'\n{settings}\n[sink.out]\ninput = 's'\n"
    )
}
