//! Whether one version may follow another, given the state that is stored.
//!
//! At most two layouts coexist, so a value's state version is enough to name its layout.

use crate::control::{Build, Deploy, LogicRef, Migration, Reason, VersionHistory};
use crate::{Error, Result};
use wasmill_engine::Layout;
use wasmill_pipeline::Op;

/// The migration that `next` needs in order to follow `current`. Its layout is fitted to that.
pub(crate) fn migration(
    step: &str,
    history: &VersionHistory,
    current: &Deploy,
    next: &mut Build,
) -> Result<Option<Migration>> {
    if !current.op.is_stateful() {
        return Ok(None);
    }
    let pending = history.pending(current);
    let (from, to) = (current.build.manifest.state_version, next.manifest.state_version);
    refuse_other_builtin(step, current, next)?;
    Layout::succeed(current.build.manifest.layout.as_ref(), next.manifest.layout.as_mut())
        .map_err(|reason| Error::refused(format!("step `{step}`: {reason}")))?;
    let next = &*next;
    if from == to {
        // The newest code that can migrate does, so that a fix to a migration can be deployed.
        return Ok(pending.map(|pending| match next.manifest.migrates(pending.other, to) {
            true => Migration { by: next.clone(), ..pending.clone() },
            false => pending.clone(),
        }));
    }
    let mut builds = std::iter::once(next).chain(current.builds());
    let Some(by) = builds.find(|build| build.manifest.migrates(from, to)) else {
        return Err(Error::refused(if to < from {
            format!(
                "step `{step}` holds state version {from}, and {} has no way down to state version {to}; \
                 first deploy a build of it that has",
                current.build.name()
            )
        } else {
            format!(
                "step `{step}` holds state version {from}, and the new logic has state version {to} with no \
                 migration from {from}; add one to the plugin, or run it as a step with a new name and fresh = true"
            )
        }));
    };
    // Other code with the newer of the two numbers may well mean another layout by it.
    let is_third = |pending: &&Migration| {
        to != pending.other || (to > from && !next.has_code(&pending.left_by))
    };
    if let Some(pending) = pending.filter(is_third) {
        return Err(Error::postponed(format!(
            "step `{step}` is still sweeping values from state version {} to {from}, and a third layout has to wait for that",
            pending.other
        )));
    }
    Ok(Some(Migration {
        other: from,
        left_by: current.build.logic.clone(),
        by: by.clone(),
        since: history.number() + 1,
    }))
}

/// For a built-in whose config says what it stores.
pub(super) fn refuse_misleading(
    step: &str,
    current: &Build,
    next: &Build,
    reason: &Reason,
    is_shadow: bool,
) -> Result<()> {
    let Some((current, next)) = current.manifest.layout.as_ref().zip(next.manifest.layout.as_ref())
    else {
        return Ok(());
    };
    let cause = match reason {
        _ if is_shadow && current.admission != next.admission => {
            "a shadow gets only the records that the live `where` lets in, so it cannot try another; add a step beside this one"
        }
        Reason::Rollback { .. } if !current.covers(next) => {
            "the version before has a column whose state has been dropped since; deploy its config to have that column start from nothing, or use `wasmill rewind`"
        }
        _ => return Ok(()),
    };
    Err(Error::refused(format!("step `{step}`: {cause}")))
}

fn refuse_other_builtin(step: &str, current: &Deploy, next: &Build) -> Result<()> {
    match (&current.build.logic, &next.logic) {
        (LogicRef::Builtin(old), LogicRef::Builtin(new))
            if old != new && current.op == Op::Aggregate =>
        {
            Err(Error::refused(format!(
                "step `{step}` holds the state of built-in `{old}`, which means nothing to `{new}`; \
                 give the step a new name and fresh = true"
            )))
        }
        _ => Ok(()),
    }
}

/// What lets `parent` read the values that `deploy` writes or finds: their state version, and the migrator.
pub(super) fn way_back<'a>(deploy: &'a Deploy, parent: &Build) -> Result<Option<(u32, &'a Build)>> {
    let (own, parents) = (deploy.build.manifest.state_version, parent.manifest.state_version);
    let layouts = deploy.build.manifest.layout.as_ref().zip(parent.manifest.layout.as_ref());
    if layouts.is_some_and(|(own, parents)| !own.covers(parents)) {
        return Err(Error::refused(
            "probation needs a way back, and this drops the state of a column; deploy it without probation",
        ));
    }
    match &deploy.migration {
        Some(migration) if own == parents => Ok(Some((migration.other, &migration.by))),
        None => Ok(None),
        Some(migration) if migration.by.manifest.migrates(own, parents) => {
            Ok(Some((own, &migration.by)))
        }
        Some(_) => Err(Error::refused(format!(
            "probation needs a way down, and nothing migrates from state version {own} back to {parents}"
        ))),
    }
}
