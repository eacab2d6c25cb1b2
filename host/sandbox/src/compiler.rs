//! From a component's bytes to native code.

use crate::GUEST_STACK_BYTES;
use rayon::ThreadPoolBuilder;
use wasmill_engine::printable;
use wasmtime::component::Component;
use wasmtime::{Config, Engine};

pub fn engine() -> wasmtime::Result<Engine> {
    Engine::new(
        Config::new()
            .epoch_interruption(true)
            .max_wasm_stack(GUEST_STACK_BYTES)
            // A replay must give the same bits on any processor.
            .cranelift_nan_canonicalization(true)
            .relaxed_simd_deterministic(true),
    )
}

pub fn compile(engine: &Engine, bytes: &[u8]) -> Result<Component, String> {
    const REMEDY: &str = "make one from the plugin's source folder with `wasmill build`";
    match bytes {
        [0, b'a', b's', b'm', 1, 0, 0, 0, ..] => {
            Err(format!("this is a core WebAssembly module, not a component; {REMEDY}"))
        }
        [0, b'a', b's', b'm', ..] => compile_apart(engine, bytes),
        _ => Err(format!("this is not a WebAssembly component; {REMEDY}")),
    }
}

/// On an engine and threads of its own, since both hold on to the compiler's memory until they end.
#[allow(unsafe_code)]
fn compile_apart(lasting: &Engine, bytes: &[u8]) -> Result<Component, String> {
    let failed = |error: wasmtime::Error| format!("cannot compile the component: {error:#}");
    let invalid = |error: wasmtime::Error| {
        format!("this is not a valid WebAssembly component: {}", printable(&format!("{error:#}")))
    };
    let precompile = || engine().map_err(failed)?.precompile_component(bytes).map_err(invalid);
    let code = ThreadPoolBuilder::new()
        .thread_name(|_| "compiler".into())
        .build_scoped(rayon::ThreadBuilder::run, |pool| pool.install(precompile))
        .map_err(|error| failed(error.into()))??;
    // SAFETY: wasmtime has just made these bytes.
    unsafe { Component::deserialize(lasting, code) }.map_err(failed)
}
