//! How keys, values, timestamps and headers are written, in topics and in files.

mod datum;
pub mod headers;
mod key;
mod lines;
mod record_line;
mod time;

pub use datum::{Datum, Format, Kind};
pub use key::{Key, KeyPath, partition_of};
pub use lines::{LINE_BYTES_MAX, Lines};
pub use record_line::{Encoding, LineRecord, PrintedRecord, RecordLine, write_json};
pub use time::{TimeUnit, parse_time, timestamp_in};
pub use wasmill_json::{Number, Pointer, excerpt};
