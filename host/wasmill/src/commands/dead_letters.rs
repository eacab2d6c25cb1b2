use super::print;
use crate::cli;
use crate::clock::SystemClock;
use crate::exit::usage;
use crate::project::Project;
use anyhow::Result;
use serde_json::{Map, json, value::RawValue};
use std::collections::BTreeSet;
use wasmill_engine::Letter;
use wasmill_formats::{Datum, Format, headers, write_json};
use wasmill_runtime::DeadLetters;

pub fn run(arguments: &cli::DeadLetters) -> Result<()> {
    let project = Project::open(&arguments.pipeline)?;
    let pipeline = &project.pipeline;
    let is_known = |name: &str| {
        pipeline.sources.iter().any(|it| it.name == name) || pipeline.step_named(name).is_ok()
    };
    if let Some(name) = arguments.step.as_deref().filter(|name| !is_known(name)) {
        return Err(usage(pipeline.step_named(name).err().unwrap_or_default()));
    }
    let mut letters = DeadLetters::open(
        pipeline,
        project.connect(arguments.brokers.as_deref())?,
        SystemClock::shared(),
    )?;
    let (mut names, mut fit, mut unfit) = (BTreeSet::new(), 0, 0);
    letters.each(|letter, is_replayed| {
        if arguments.step.as_ref().is_some_and(|step| step != letter.step)
            || (is_replayed && !arguments.all)
        {
            return Ok(());
        }
        let can_replay = letter.task_partition().is_some() && is_known(letter.step);
        *(if can_replay { &mut fit } else { &mut unfit }) += 1;
        names.extend(can_replay.then(|| letter.step.to_owned()));
        let state = match (is_replayed, can_replay) {
            (true, _) => "replayed",
            (false, true) => "waiting",
            (false, false) => "not-replayable",
        };
        if arguments.replay { Ok(()) } else { print(line(letter, state)?) }
    })?;
    if !arguments.replay {
        return Ok(());
    }
    if unfit > 0 {
        tracing::warn!(
            "{unfit} cannot be replayed: they are a table's updates, or from a timer, a window's close or a step that is gone"
        );
    }
    if fit > 0 {
        letters.replay(names.into_iter().collect())?;
    }
    print(format!("{fit} dead letter(s) go back to the job, now or when it next runs"))
}

/// As JSON if it is that, else as text, else in base64.
fn shown(bytes: Option<&[u8]>, formats: &[Format]) -> Result<Box<RawValue>> {
    let datum = |bytes| {
        formats.iter().find_map(|format| format.decode(bytes).ok()).unwrap_or(Datum::raw(bytes))
    };
    let mut json = Vec::new();
    write_json(&mut json, bytes.map(datum))?;
    Ok(serde_json::from_slice(&json)?)
}

fn line(letter: &Letter, state: &str) -> Result<String> {
    let Letter { record, step, version, cause, origin, time, .. } = letter;
    let headers: Map<_, _> = headers::iter(&letter.headers)
        .map(|(name, value)| (name.into(), json!(value.map(String::from_utf8_lossy))))
        .collect();
    let (key, value) =
        (shown(record.key, &[Format::Text])?, shown(record.value, &[Format::Json, Format::Text])?);
    let rest = json!({
        "timestamp": time, "headers": headers, "step": step, "version": version, "cause": cause,
        "origin": origin, "offset": record.offset, "state": state,
    });
    Ok(format!("{{\"key\":{key},\"value\":{value},{}", &rest.to_string()[1..]))
}
