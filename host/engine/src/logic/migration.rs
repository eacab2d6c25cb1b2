//! Logic sees every stored value in its own layout. One of the other layout is migrated as it is read.

use crate::{Column, Failure, Plan, PluginValue, Schema, StoreError, Tables, stored};
use std::borrow::Cow;
use wasmill_formats::Datum;

pub trait Migrate: Send {
    /// Gives one value for each, from one state version to another.
    fn run(&mut self, stale: &Stale, source: u32, target: u32) -> Result<Column, Failure>;
}

/// Values of one cell, or with no cell accumulators.
#[derive(Default)]
pub struct Stale {
    pub cell: Option<String>,
    pub keys: Column,
    pub windows: Vec<[i64; 2]>,
    pub values: Column,
}

impl Stale {
    /// From entries of the store that are all of one cell, or all accumulators.
    pub(crate) fn of<'a>(
        schema: &Schema,
        entries: impl IntoIterator<Item = (&'a [u8], &'a [u8])>,
    ) -> Result<Stale, StoreError> {
        let mut stale = Stale::default();
        for (stored_key, stored_value) in entries {
            let value = PluginValue::read(stored_key, stored_value)?;
            stale.values.push(Some(Datum::raw(value.bytes)));
            if let Some((cell, key)) = value.cell {
                stale.cell.get_or_insert_with(|| cell.to_owned());
                stale.keys.push(Some(Datum::raw(key)));
                continue;
            }
            let (key, window) = schema.split_key(stored_key)?;
            let kind = stored::Accumulator::read(stored_value)?.key_kind;
            stale.keys.push(Some(Datum { kind, bytes: &key }));
            stale.windows.extend(window.map(|window| [window.start, window.end]));
        }
        Ok(stale)
    }
}

/// How one version of a step's logic reaches stored values.
#[derive(Default)]
pub struct Access {
    pub(crate) state_version: u32,
    /// The other layout that values may be in, and what migrates them.
    pub(super) other: Option<(u32, Box<dyn Migrate>)>,
    /// While a call is being recorded: the keys that it has read.
    pub(crate) reads: Option<Vec<Vec<u8>>>,
    /// As the current call sees them.
    pub tables: Tables,
}

impl Access {
    pub fn new(state_version: u32) -> Access {
        Access { state_version, ..Access::default() }
    }

    pub(crate) fn migrates_from(&self, state_version: u32) -> bool {
        self.other.as_ref().is_some_and(|(other, _)| *other == state_version)
    }

    /// Gives no null values.
    pub(crate) fn migrate(&mut self, stale: &Stale, source: u32) -> Result<Column, Failure> {
        let (target, values) = (self.state_version, &stale.values);
        let Some((_, migrator)) = self.other.as_mut().filter(|(other, _)| *other == source) else {
            return Err(StoreError::Foreign(format!(
                "a stored value has state version {source}, which logic with state version {target} cannot read"
            ))
            .into());
        };
        let checked = migrator.run(stale, source, target).and_then(|migrated| {
            match migrated.len() == values.len()
                && (0..values.len()).all(|row| migrated.get(row).is_some())
            {
                true => Ok(migrated),
                false => {
                    Err(Failure::malformed("it does not have one value for each that it was given"))
                }
            }
        });
        checked.map_err(|mut failure| {
            // The migration's rows are not the caller's.
            if let Failure::Record { row, .. } = &mut failure {
                *row = None;
            }
            if let Some(cause) = failure.cause_mut() {
                cause.message =
                    format!("migrating from state version {source} to {target}: {}", cause.message);
            }
            failure
        })
    }

    /// The logic's part of a cell's entry.
    pub(crate) fn in_own_layout<'a>(
        &mut self,
        key: &[u8],
        value: &'a [u8],
    ) -> Result<Cow<'a, [u8]>, Failure> {
        let PluginValue { state_version, bytes, .. } = PluginValue::read(key, value)?;
        if state_version == self.state_version {
            return Ok(value[value.len() - bytes.len()..].into());
        }
        let migrated =
            self.migrate(&Stale::of(&Schema::default(), [(key, value)])?, state_version)?;
        Ok(migrated.get(0).map_or(Vec::new(), |value| value.bytes.to_vec()).into())
    }

    /// The plan with all of its accumulators in this layout, migrated in one call.
    pub(super) fn bring_up_to_date<'p>(
        &mut self,
        plan: &'p Plan,
    ) -> Result<Cow<'p, Plan>, Failure> {
        let (own, slots) = (self.state_version, 0..plan.accumulators.len());
        let stale = |slot: usize| {
            let source = *plan.state_versions.get(slot).filter(|&&source| source != own)?;
            Some((source, plan.accumulators.get(slot)?))
        };
        let Some((source, _)) = slots.clone().find_map(stale) else {
            return Ok(Cow::Borrowed(plan));
        };
        let mut all = Stale::default();
        for (slot, (_, value)) in slots.clone().filter_map(|slot| Some((slot, stale(slot)?))) {
            all.keys.push(plan.keys.get(slot));
            all.windows.extend(plan.windows.get(slot));
            all.values.push(Some(value));
        }
        let migrated = self.migrate(&all, source)?;
        let mut migrated = (0..migrated.len()).map(|row| migrated.get(row));
        let current =
            |slot| stale(slot).map_or(plan.accumulators.get(slot), |_| migrated.next()?);
        Ok(Cow::Owned(Plan {
            accumulators: slots.map(current).collect(),
            state_versions: Vec::new(),
            ..plan.clone()
        }))
    }
}
