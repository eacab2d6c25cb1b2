//! The WASI interfaces that a plugin may import.

use crate::Guest;
use crate::wasi::Wasi;
use wasmtime::Result;
use wasmtime::component::{HasSelf, Linker, Resource};
use wasmtime_wasi::p2::bindings::clocks::monotonic_clock;
use wasmtime_wasi::p2::{DynPollable, Pollable};
use wasmtime_wasi::{WasiCtxView, WasiView, async_trait};

pub fn add_to(linker: &mut Linker<Guest>) -> Result<()> {
    wasmtime_wasi::p2::add_to_linker_sync(linker)?;
    // A real sleep would be beyond the reach of the time limit.
    monotonic_clock::add_to_linker::<_, HasSelf<Guest>>(linker.allow_shadowing(true), |guest| guest)
}

impl WasiView for Guest {
    /// Made on first use: most plugins never ask, and an instance must be quick to replace.
    fn ctx(&mut self) -> WasiCtxView<'_> {
        let wasi = self.wasi.get_or_insert_with(Wasi::new);
        WasiCtxView { ctx: &mut wasi.context, table: &mut wasi.handles }
    }
}

struct Elapsed;

#[async_trait]
impl Pollable for Elapsed {
    async fn ready(&mut self) {}
}

impl monotonic_clock::Host for Guest {
    fn now(&mut self) -> Result<u64> {
        Ok(0)
    }

    fn resolution(&mut self) -> Result<u64> {
        Ok(1)
    }

    fn subscribe_instant(&mut self, _: u64) -> Result<Resource<DynPollable>> {
        self.subscribe_duration(0)
    }

    fn subscribe_duration(&mut self, _: u64) -> Result<Resource<DynPollable>> {
        let handles = self.ctx().table;
        let elapsed = handles.push(Elapsed)?;
        wasmtime_wasi::p2::subscribe(handles, elapsed)
    }
}
