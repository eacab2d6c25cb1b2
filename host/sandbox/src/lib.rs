//! Runs plugins on wasmtime. A guest sees no files, network, clock or environment, and every call
//! into it has a limit on memory and on time.

mod abi;
mod guest;
mod imports;
mod plugin;
mod runner;

use guest::Guest;
use std::sync::Arc;
use std::time::Duration;
use wasmill_engine::{LoadError, Loader, Program};
use wasmill_pipeline::Step;
use wasmtime::component::Linker;
use wasmtime::{Config, Engine};

/// The precision of time limits.
const TICK: Duration = Duration::from_millis(10);

/// A thread that calls a plugin needs this much stack, and room for the host's own frames.
pub const GUEST_STACK_BYTES: usize = 512 << 10;

pub struct Sandbox {
    linker: Linker<Guest>,
}

impl Sandbox {
    pub fn new() -> Result<Sandbox, LoadError> {
        Sandbox::start()
            .map_err(|error| LoadError::Logic(format!("cannot start wasmtime: {error:#}")))
    }

    fn start() -> wasmtime::Result<Sandbox> {
        let mut config = Config::new();
        config
            .epoch_interruption(true)
            .max_wasm_stack(GUEST_STACK_BYTES)
            // A replay must give the same bits on any processor.
            .cranelift_nan_canonicalization(true)
            .relaxed_simd_deterministic(true);
        let engine = Engine::new(&config)?;
        let weak = engine.weak();
        std::thread::Builder::new().name("wasm-clock".into()).spawn(move || {
            while let Some(engine) = weak.upgrade() {
                engine.increment_epoch();
                drop(engine);
                std::thread::sleep(TICK);
            }
        })?;
        let mut linker = Linker::new(&engine);
        imports::add_to(&mut linker)?;
        Ok(Sandbox { linker })
    }
}

impl Loader for Sandbox {
    fn load(
        &self,
        component: &[u8],
        step: &Step,
        config: &serde_json::Value,
    ) -> Result<Arc<dyn Program>, LoadError> {
        Ok(Arc::new(plugin::Plugin::load(&self.linker, component, step, config)?))
    }
}
