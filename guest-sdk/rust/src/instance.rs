//! What one instance keeps between calls: its config and the names from the pipeline file.

use crate::bindings::log;
use crate::bindings::types::{Failure, Manifest, Setup};
use crate::event::Names;
use crate::rows::Rows;
use crate::{Error, Event, Pointer, Result};
use serde::de::DeserializeOwned;
use std::any::Any;
use std::cell::{Cell, OnceCell};

pub(crate) struct Instance<P> {
    pub plugin: P,
    names: Names,
    pub outputs: Vec<String>,
}

thread_local! {
    static INSTANCE: OnceCell<Box<dyn Any>> = const { OnceCell::new() };
    static ROW: Cell<Option<u32>> = const { Cell::new(None) };
}

impl<P: DeserializeOwned + 'static> Instance<P> {
    pub fn init(
        setup: Setup,
        check: fn(&P) -> Result<()>,
        fields: fn(&P) -> Vec<Pointer>,
        manifest: impl FnOnce(&P) -> Result<Manifest>,
    ) -> Result<Manifest, String> {
        std::panic::set_hook(Box::new(|panic| {
            log::failing(ROW.get(), &panic.to_string().replacen(":\n", ": ", 1));
        }));
        let plugin = serde_json::from_str(&setup.config).map_err(|error| error.to_string())?;
        check(&plugin).map_err(|error| error.to_string())?;
        let mut manifest = manifest(&plugin).map_err(|error| error.to_string())?;
        manifest.abilities.push("packed".into());
        let names = Names { inputs: setup.inputs, fields: fields(&plugin) };
        let instance = Instance::<P> { plugin, names, outputs: setup.outputs };
        INSTANCE
            .with(|cell| cell.set(Box::new(instance)))
            .map_or(Err("init was called twice".into()), |()| Ok(manifest))
    }

    pub fn fields() -> Vec<String> {
        Self::call(|instance| Ok(instance.names.fields.iter().map(Pointer::to_string).collect()))
            .unwrap_or_default()
    }

    /// Runs one call, and blames an error on the last event that it took.
    pub fn call<T>(body: impl FnOnce(&Self) -> Result<T>) -> Result<T, Failure> {
        ROW.set(None);
        crate::memo::forget();
        INSTANCE
            .with(|cell| {
                let instance = cell.get().and_then(|any| any.downcast_ref());
                body(instance.ok_or("init was not called")?)
            })
            .map_err(|error: Error| Failure { row: ROW.get(), message: error.to_string() })
    }

    #[inline]
    pub fn take_event<'a>(&'a self, batch: &'a Rows, row: usize) -> Event<'a> {
        enter_row(row);
        Event { batch, names: &self.names, row }
    }
}

#[inline]
pub(crate) fn enter_row(row: usize) {
    ROW.set(Some(row as u32));
}

/// What follows is the work of no single row.
pub(crate) fn leave_row() {
    ROW.set(None);
}

/// Keeps the author's function from being inlined into the SDK's, so that a backtrace names it.
pub(crate) fn named<F>(function: F) -> F {
    std::hint::black_box(function)
}
