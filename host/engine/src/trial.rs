//! Tries new logic on a sample of a step's committed state, before it is deployed.

use crate::query::result_of;
use crate::{Committed, Failure, PluginValue, Running, Schema, Stale, stored};
use wasmill_formats::Datum;

/// Migrates up to `limit` values of each sort, back again too if the logic is on probation, and
/// gives each accumulator's result.
pub fn try_on_state(
    committed: &dyn Committed,
    schema: &Schema,
    running: &mut Running,
    limit: usize,
) -> Result<(), Failure> {
    for space in schema.descriptors().filter(|it| it.is_logics()).map(|it| it.space) {
        let (mut from, end) = (vec![space], [space + 1]);
        while let page @ [.., (last_key, last_value)] = &committed.scan(&from, &end, limit)?[..] {
            page.iter().try_for_each(|(key, value)| try_on_value(schema, key, value, running))?;
            // On to the next cell, if these were a cell's.
            let Some((_, key)) = PluginValue::read(last_key, last_value)?.cell else { break };
            from = stored::end_of(&last_key[..last_key.len() - key.len()]);
        }
    }
    Ok(())
}

fn try_on_value(
    schema: &Schema,
    stored_key: &[u8],
    stored_value: &[u8],
    running: &mut Running,
) -> Result<(), Failure> {
    let value = PluginValue::read(stored_key, stored_value)?;
    let own = running.access.state_version;
    // The local copy of a partition that has moved away may be of any age.
    if value.state_version != own && !running.access.migrates_from(value.state_version) {
        return Ok(());
    }
    let mut stale = Stale::of(schema, [(stored_key, stored_value)])?;
    if value.state_version != own {
        stale.values = running.access.migrate(&stale, value.state_version)?;
    }
    if let Some(probation) =
        running.probation.as_mut().filter(|it| it.parent.access.state_version != own)
    {
        probation.parent.access.migrate(&stale, own)?;
    }
    if value.cell.is_none() {
        let (key, window) = schema.split_key(stored_key)?;
        let kind = stored::Accumulator::read(stored_value)?.key_kind;
        result_of(Datum { kind, bytes: &key }, window, stored_value, running)?;
    }
    Ok(())
}
