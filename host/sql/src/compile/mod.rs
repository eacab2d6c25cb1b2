//! From parsed SQL to an [`Expr`]. All that can be known to be wrong is refused here.

mod calls;
mod casts;
mod context;
mod operators;
mod paths;

pub use context::Input;
pub(crate) use context::{Compiler, Fields, Mode};
