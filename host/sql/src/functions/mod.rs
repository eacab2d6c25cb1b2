//! The functions on single values. Operators and casts are among them, under names that no call can spell.

mod logic;
mod numbers;
mod signature;
mod text;
mod times;

pub(crate) use signature::{Arguments, Function};

pub(crate) fn all() -> impl Iterator<Item = &'static Function> {
    [logic::ALL, numbers::ALL, text::ALL, times::ALL].into_iter().flatten()
}

pub(crate) fn named(name: &str) -> Option<&'static Function> {
    all().find(|function| function.names.contains(&name))
}
