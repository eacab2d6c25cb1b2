//! Runs plugins on wasmtime. A guest sees no files, network, real clock or environment, and every call
//! into it has a limit on memory and on time.

mod abi;
mod backtrace;
mod cache;
mod compiler;
mod guest;
mod imports;
mod instance;
mod logging;
mod meter;
mod packed;
mod plugin;
mod runner;
mod wasi;
mod wasi_imports;

pub use instance::Outline;
pub use meter::{Meter, Reading};

use crate::instance::Linked;
use guest::Guest;
use parking_lot::Mutex;
use plugin::Plugin;
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;
use wasmill_engine::{LoadError, Loader, Program, Setup};
use wasmtime::component::Linker;

/// The precision of time limits.
const TICK: Duration = Duration::from_millis(10);

const GUEST_STACK_BYTES: usize = 512 << 10;
/// For a thread that calls plugins: a guest, the migration that it sets off, and the host's own frames.
pub const THREAD_STACK_BYTES: usize = 2 * GUEST_STACK_BYTES + (4 << 20);

pub struct Sandbox {
    linker: Linker<Guest>,
    /// By digest, while in use: another config needs no compiling.
    compiled: Mutex<BTreeMap<[u8; 32], Weak<Linked>>>,
    /// The last one outlined, since that is loaded next.
    outlined: Mutex<Option<Arc<Linked>>>,
    cache: Option<PathBuf>,
    meter: Option<Arc<Meter>>,
}

impl Sandbox {
    pub fn new() -> Result<Sandbox, LoadError> {
        Sandbox::start()
            .map_err(|error| LoadError::Logic(format!("cannot start wasmtime: {error:#}")))
    }

    fn start() -> wasmtime::Result<Sandbox> {
        let engine = compiler::engine()?;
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
        wasi_imports::add_to(&mut linker)?;
        let (compiled, outlined) = Default::default();
        Ok(Sandbox { linker, compiled, outlined, cache: None, meter: None })
    }

    pub fn caching_in(self, cache: Option<PathBuf>) -> Sandbox {
        Sandbox { cache, ..self }
    }

    /// Times the calls to all that is loaded from now on.
    pub fn meter(&mut self) -> Arc<Meter> {
        self.meter.insert(Arc::new(Meter::new())).clone()
    }

    pub fn outline(&self, component: &[u8]) -> Result<Outline, LoadError> {
        let linked = self.link(component)?;
        self.outlined.lock().insert(linked).outline()
    }

    fn link(&self, component: &[u8]) -> Result<Arc<Linked>, LoadError> {
        let digest = Sha256::digest(component).into();
        let known = self.compiled.lock().get(&digest).and_then(Weak::upgrade);
        let linked = known
            .map_or_else(
                || Linked::new(&self.linker, component, self.cache.as_deref()).map(Arc::new),
                Ok,
            )
            .map_err(LoadError::Logic)?;
        let mut compiled = self.compiled.lock();
        compiled.retain(|_, linked| linked.strong_count() > 0);
        compiled.insert(digest, Arc::downgrade(&linked));
        Ok(linked)
    }
}

impl Loader for Sandbox {
    fn load(&self, component: &[u8], setup: &Setup) -> Result<Arc<dyn Program>, LoadError> {
        Ok(Arc::new(Plugin::load(self.link(component)?, setup, self.meter.clone())?))
    }
}
