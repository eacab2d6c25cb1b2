//! The expressions of the `sql` built-in. Text is parsed, compiled once into a tree that names the fields which it
//! reads, and evaluated on each record's JSON as it lies, with no tree built for the record.

mod aggregate;
mod arithmetic;
mod columns;
mod compile;
mod expr;
mod folds;
mod functions;
mod order;
mod parse;
mod projection;
mod scope;
mod value;

pub use aggregate::{Accumulator, Aggregation, Generations, Rank, generation_of};
pub use compile::Input;
pub use folds::{StateId, state_id};
pub use order::sort_key;
pub use parse::{Mistake, Query};
pub use projection::Projection;
pub use scope::{Record, Scope};
pub use value::Value;

/// What is wrong with a record is plain text.
type Outcome<T> = Result<T, String>;
