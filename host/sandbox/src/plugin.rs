//! A compiled component, and how an instance of it starts.

use crate::instance::{Compiled, Linked};
use crate::logging::Log;
use crate::meter::Meter;
use crate::runner::*;
use std::sync::Arc;
use wasmill_engine::{Declared, LoadError, Logic, Manifest, Migrate, Program, Setup};
use wasmill_pipeline::Op;

const MIGRATIONS_MAX: usize = 256;

pub struct Plugin {
    compiled: Arc<Compiled>,
    manifest: Manifest,
    declared: Declared,
}

impl Plugin {
    pub fn load(
        linked: Arc<Linked>,
        setup: &Setup,
        meter: Option<Arc<Meter>>,
    ) -> Result<Plugin, LoadError> {
        let is_for = |op: &Op| linked.export(&op.to_string()).is_ok();
        if let Some(op) = Op::ALL.iter().find(|op| is_for(op) && !is_for(&setup.op.interface())) {
            let Setup { step, op: wanted, .. } = setup;
            let hint = if *wanted == Op::Lookup { ", which runs a plugin for a join" } else { "" };
            return Err(LoadError::Logic(format!(
                "this plugin is for op = \"{op}\", but step `{step}` has op = \"{wanted}\"{hint}"
            )));
        }
        let compiled = Arc::new(Compiled {
            reads_input_keys: linked.imports("grouping"),
            linked,
            setup: setup.clone(),
            log: Arc::new(Log::new(setup)),
            meter,
        });
        let (manifest, declared) = match setup.op {
            Op::Transform => compiled.start::<TransformExports>(true, 1)?.into_description(),
            Op::Aggregate => compiled.start::<AggregateExports>(true, 1)?.into_description(),
            Op::Join | Op::Lookup => compiled.start::<JoinExports>(true, 1)?.into_description(),
            Op::Process => compiled.start::<ProcessExports>(true, 1)?.into_description(),
        };
        if declared.is_unordered && !manifest.merges {
            let reason = "only an aggregate with `merge` can be unordered; give it that (in Rust, with `MERGES = true`), or take the declaration away";
            return Err(LoadError::Logic(reason.into()));
        }
        match manifest.migrates_from.len() + manifest.migrates_to.len() {
            0 => {}
            1..=MIGRATIONS_MAX => drop(compiled.start::<MigrateExports>(false, 1)?),
            _ => {
                return Err(LoadError::Logic(format!(
                    "a plugin may name at most {MIGRATIONS_MAX} migrations"
                )));
            }
        }
        Ok(Plugin { compiled, manifest, declared })
    }
}

impl Program for Plugin {
    fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    fn declared(&self) -> Declared {
        self.declared.clone()
    }

    fn instantiate(&self, logs: bool) -> Logic {
        let compiled = self.compiled.clone();
        match compiled.setup.op {
            Op::Transform => Logic::Transform(Runner::<TransformExports>::new(compiled, logs)),
            Op::Aggregate => Logic::Aggregate(Runner::<AggregateExports>::new(compiled, logs)),
            Op::Join | Op::Lookup => Logic::Join(Runner::<JoinExports>::new(compiled, logs)),
            Op::Process => Logic::Process(Runner::<ProcessExports>::new(compiled, logs)),
        }
    }

    fn migrator(&self) -> Option<Box<dyn Migrate>> {
        Some(Runner::<MigrateExports>::new(self.compiled.clone(), true))
    }
}
