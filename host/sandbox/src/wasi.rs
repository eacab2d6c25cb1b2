//! WASI 0.2 with nothing behind it, for plugins whose language imports it: no files, network,
//! arguments or environment. Output is discarded, clocks stand still, and the random seed is fixed.

use crate::guest::Guest;
use rand::{SeedableRng, rngs::StdRng};
use std::time::Duration;
use wasmtime::Result;
use wasmtime::component::{HasSelf, Linker, Resource, ResourceTable};
use wasmtime_wasi::p2::bindings::clocks::monotonic_clock;
use wasmtime_wasi::p2::{DynPollable, Pollable};
use wasmtime_wasi::{HostWallClock, WasiCtx, WasiCtxView, WasiView, async_trait};

/// Streams and the like take the host's memory, not the guest's.
const HANDLES_MAX: usize = 1024;
const RANDOM_BYTES_MAX: u64 = 1 << 20;

pub struct Wasi {
    context: WasiCtx,
    handles: ResourceTable,
}

impl Wasi {
    fn new() -> Box<Wasi> {
        let context = WasiCtx::builder()
            .allow_tcp(false)
            .allow_udp(false)
            .allow_ip_name_lookup(false)
            .wall_clock(Epoch)
            .secure_random(StdRng::seed_from_u64(0))
            .insecure_random(StdRng::seed_from_u64(1))
            .insecure_random_seed(0)
            .max_random_size(RANDOM_BYTES_MAX)
            .build();
        let mut handles = ResourceTable::new();
        handles.set_max_capacity(HANDLES_MAX);
        Box::new(Wasi { context, handles })
    }
}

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

struct Epoch;

impl HostWallClock for Epoch {
    fn resolution(&self) -> Duration {
        Duration::from_nanos(1)
    }

    fn now(&self) -> Duration {
        Duration::ZERO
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
