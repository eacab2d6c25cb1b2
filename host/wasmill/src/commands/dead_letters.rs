use super::print;
use crate::cli;
use crate::clock::SystemClock;
use crate::exit::usage;
use crate::project::Project;
use anyhow::Result;
use std::collections::BTreeSet;
use wasmill_runtime::DeadLetters;
use wasmill_server::DeadLetter;

pub fn run(arguments: &cli::DeadLetters) -> Result<()> {
    let project = Project::open(&arguments.pipeline)?;
    let pipeline = &mut project.pipeline.clone();
    if let Some(name) = arguments.step.as_deref().filter(|name| !pipeline.has_source_or_step(name))
    {
        return Err(usage(pipeline.step_named(name).err().unwrap_or_default()));
    }
    let mut letters = DeadLetters::open(
        pipeline,
        project.connect(arguments.brokers.as_deref())?,
        SystemClock::shared(),
    )?;
    let (mut names, mut fit, mut unfit) = (BTreeSet::new(), 0, 0);
    letters.each(|letter, is_replayed| {
        if arguments
            .step
            .as_ref()
            .is_some_and(|step| pipeline.stored_name(step) != Some(letter.stored))
            || (is_replayed && !arguments.all)
        {
            return Ok(());
        }
        let can_replay = letter.can_replay_in(pipeline);
        *(if can_replay { &mut fit } else { &mut unfit }) += 1;
        names.extend(can_replay.then(|| letter.stored.to_owned()));
        if arguments.replay {
            return Ok(());
        }
        print(serde_json::to_string(&DeadLetter::new(letter, is_replayed, pipeline))?)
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
