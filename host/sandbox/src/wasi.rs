//! WASI 0.2 with nothing behind it, for plugins whose language imports it: no files, network,
//! arguments or environment. Output is discarded, clocks stand still, and the random seed is fixed.

use rand::SeedableRng;
use rand::rngs::StdRng;
use std::time::Duration;
use wasmtime::component::ResourceTable;
use wasmtime_wasi::{HostWallClock, WasiCtx};

/// Streams and the like take the host's memory, not the guest's.
const HANDLES_MAX: usize = 1024;
const RANDOM_BYTES_MAX: u64 = 1 << 20;

pub struct Wasi {
    pub context: WasiCtx,
    pub handles: ResourceTable,
}

impl Wasi {
    pub fn new() -> Box<Wasi> {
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

struct Epoch;

impl HostWallClock for Epoch {
    fn resolution(&self) -> Duration {
        Duration::from_nanos(1)
    }

    fn now(&self) -> Duration {
        Duration::ZERO
    }
}
