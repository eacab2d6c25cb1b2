//! Logic that needs no plugin. It runs behind the same traits, and is the baseline for Wasm's cost.

mod aggregates;
mod joins;
mod plans;
mod sql;
mod top;
mod transforms;

use crate::{Declared, LoadError, Logic, Manifest, Needs, Program};
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::sync::Arc;
use wasmill_formats::{Datum, Number, Pointer};
use wasmill_pipeline::{Op, Step, nearest};

pub fn load(name: &str, step: &Step, config: &Value) -> Result<Arc<dyn Program>, LoadError> {
    let (found, names): (_, &[&str]) = match step.op() {
        Op::Aggregate => (aggregates::load(name, step, config)?, aggregates::NAMES),
        Op::Join | Op::Lookup => (joins::load(name, step, config)?, joins::NAMES),
        Op::Process => {
            return Err(LoadError::Logic(
                "op = \"process\" has no built-ins; give a `plugin`".into(),
            ));
        }
        Op::Transform => (transforms::load(name, step, config)?, transforms::NAMES),
    };
    found.ok_or_else(|| {
        let hint = match nearest(name, names) {
            Some(near) => format!("did you mean `{near}`?"),
            None => format!("use one of: {}", names.join(", ")),
        };
        LoadError::Logic(format!("there is no built-in {} `{name}`; {hint}", step.op()))
    })
}

struct Builtin<F> {
    manifest: Manifest,
    declared: Declared,
    needs: Needs,
    instantiate: F,
}

impl<F: Fn() -> Logic + Send + Sync> Program for Builtin<F> {
    fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    fn declared(&self) -> Declared {
        self.declared.clone()
    }

    fn needs(&self) -> Needs {
        self.needs
    }

    fn instantiate(&self, _: bool) -> Logic {
        (self.instantiate)()
    }
}

#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Nothing {}

fn configured<T: DeserializeOwned>(config: &Value) -> Result<T, LoadError> {
    T::deserialize(config).map_err(|error| LoadError::Config(error.to_string()))
}

fn text_of(value: Option<Datum<'_>>) -> Result<&str, String> {
    value.ok_or("the record is a tombstone")?.as_str()
}

/// Nothing for a tombstone, a null or an empty cell, as in SQL.
fn number_in(value: Option<Datum>, field: &Pointer) -> Result<Option<Number>, String> {
    value.map_or(Ok(None), |value| Ok(field.optional_number(value.as_str()?)?))
}
