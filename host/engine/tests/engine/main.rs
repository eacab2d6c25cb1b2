//! Tasks with built-in logic, on a store in memory.

#![allow(clippy::unwrap_used)]

mod damaged_state;
mod generations;
mod operators;
mod rig;
