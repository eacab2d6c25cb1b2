//! A call that failed, with the state that it read: all that it takes to make that call again.

use super::Invocation;
use super::tables::TableEntry;
use crate::saved::Saved;
use crate::{PluginValue, *};
use serde::{Deserialize, Serialize};
use wasmill_formats::Datum;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Incident {
    pub fault: Fault,
    pub(super) call: Invocation,
    pub(super) state: Vec<CellEntry>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) tables: Vec<TableEntry>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct CellEntry {
    pub(super) cell: String,
    pub(super) key: Saved,
    pub(super) value: Saved,
    pub(super) state_version: u32,
}

impl Incident {
    pub(super) fn new(
        fault: Fault,
        call: Invocation,
        tables: &Tables,
        mut reads: Vec<Vec<u8>>,
        state: &mut State,
    ) -> Result<Incident, StoreError> {
        reads.sort_unstable();
        reads.dedup();
        let mut entries = Vec::new();
        for stored_key in &reads {
            let Some(stored) = state.get(stored_key)? else { continue };
            let PluginValue { cell, state_version, bytes, .. } =
                PluginValue::read(stored_key, stored)?;
            let (cell, key) = cell.unwrap_or_default();
            let [key, value] = [key, bytes].map(|bytes| Datum::raw(bytes).into());
            entries.push(CellEntry { cell: cell.to_owned(), key, value, state_version });
        }
        Ok(Incident { fault, call, state: entries, tables: tables.recorded() })
    }
}
