//! Reads committed state, outside any task.

mod entries;
mod results;
mod selection;

pub use entries::{Browser, views_of};
pub(crate) use results::result_of;
pub use results::{Search, look_up};
pub use selection::{Details, Keys, Page, Selection, StoredRow, View};
