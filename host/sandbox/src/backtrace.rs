use wasmill_engine::printable;
use wasmtime::{FrameInfo, WasmBacktrace};

const NAME_BYTES_MAX: usize = 256;
/// What lies between a panic and its trap.
const PANIC_MACHINERY: [&str; 6] = [
    "core::panicking::",
    "std::panicking::",
    "std::sys::",
    "std::process::abort",
    "__rust",
    "rust_panic",
];

/// The guest's functions at a trap, innermost first.
pub fn of(error: &wasmtime::Error) -> Vec<String> {
    let frames = error.downcast_ref::<WasmBacktrace>().map_or(&[][..], WasmBacktrace::frames);
    let names = frames.iter().map(name_of);
    let mut names: Vec<_> =
        names.filter(|name| !PANIC_MACHINERY.iter().any(|start| name.starts_with(start))).collect();
    // Endless recursion needs only one line.
    names.dedup();
    names
}

fn name_of(frame: &FrameInfo) -> String {
    let name = match frame.func_name() {
        Some(name) => format!("{:#}", rustc_demangle::demangle(name)),
        None => format!("function {}", frame.func_index()),
    };
    printable(&name[..name.floor_char_boundary(NAME_BYTES_MAX)])
}
