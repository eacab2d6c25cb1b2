//! Write Wasmill plugins in Rust.
//!
//! A plugin is a type that implements [`Transform`], [`Aggregate`], [`Join`] or [`Process`]. The
//! type is also the plugin's config: it is deserialized from the step's `config` table.
//!
//! ```
//! use serde::{Deserialize, Serialize};
//! use wasmill_sdk::{Aggregate, Event, Result};
//!
//! #[derive(Deserialize)]
//! struct Payment {
//!     amount: i64,
//! }
//!
//! #[derive(Deserialize)]
//! struct Largest {}
//!
//! impl Aggregate for Largest {
//!     type Acc = i64;
//!
//!     fn fold(&self, largest: &mut i64, event: Event) -> Result<()> {
//!         *largest = event.value::<Payment>()?.amount.max(*largest);
//!         Ok(())
//!     }
//!
//!     fn result(&self, largest: &i64) -> impl Serialize {
//!         largest
//!     }
//! }
//!
//! wasmill_sdk::export_aggregate!(Largest);
//! # fn main() {}
//! ```
//!
//! Keep nothing in statics: the host may replace the instance between any two records.

#![warn(missing_docs)]

mod aggregate;
#[doc(hidden)]
pub mod bindings;
mod codec;
mod column;
mod event;
mod field;
mod host;
mod instance;
mod join;
pub mod log;
mod memo;
mod migrations;
mod output;
mod process;
mod rows;
pub mod state;
mod table;
#[cfg(not(target_arch = "wasm32"))]
pub mod testing;
mod transform;

pub use aggregate::Aggregate;
pub use codec::Codec;
pub use event::{Event, Window};
pub use join::Join;
pub use migrations::Migrations;
pub use output::{Output, Record};
pub use process::{Domain, Process, Timer, Timers};
/// For values whose shape the plugin does not know. They hold a fraction as a float, so emit a
/// [`Number`] of more than 15 digits in a type of your own.
pub use serde_json::{Map as JsonObject, Value as Json, json};
pub use table::{Table, TableRow};
pub use transform::Transform;
#[doc(inline)]
pub use wasmill_json::{Number, Pointer};

#[doc(hidden)]
pub use {
    aggregate::ExportedAggregate, join::ExportedJoin, process::ExportedProcess,
    transform::ExportedTransform,
};

/// Any error. It fails the record at hand, and the step's `on_error` decides what follows.
///
/// ```
/// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
/// let error: Error = "the amount is negative".into();
/// # Ok(()) });
/// ```
pub type Error = Box<dyn std::error::Error>;

/// What a plugin's methods return: `?` works on any error, and on a `String`.
///
/// ```
/// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
/// fn amount(event: Event) -> Result<u32> {
///     Ok(event.field::<String>(&"/amount".parse()?)?.parse()?)
/// }
/// # Ok(()) });
/// ```
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// JSON kept as its text. [`Json`] would round a number that 64 bits cannot hold.
///
/// ```
/// # use wasmill_sdk::{*, state::*, testing::*}; example(|event, timers, out| {
/// let untouched: Verbatim = event.verbatim()?;
/// # Ok(()) });
/// ```
pub type Verbatim = Box<serde_json::value::RawValue>;
