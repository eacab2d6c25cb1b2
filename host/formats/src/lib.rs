//! How keys, values, timestamps and headers are written, in topics and in files.

mod datum;
pub mod debezium;
pub mod decimal;
mod document;
mod equality;
pub mod files;
pub mod headers;
mod key;
mod partitioner;
mod record_line;
mod spelling;
mod time;
mod transcoder;
mod zone;

pub use datum::{Datum, Format, Kind, json_at, text_at};
pub use document::Document;
pub use equality::is_same_json;
pub use key::{Key, KeyPath, Keying, partition_of};
pub use partitioner::{Partitioner, Partitioners};
pub use record_line::{
    Encoding, LineRecord, PrintedRecord, RecordLine, printed_headers, write_json,
};
pub use time::{LIKELY_SECONDS, Spelling, TimeField, TimeUnit, parse_time, time_text};
pub use transcoder::{
    KEY_SCHEMA_HEADER, Transcoder, Transcoders, Undecoded, VALUE_SCHEMA_HEADER, float_in,
    float_to_json, whole_in,
};
pub use wasmill_json::{Number, PATHS_MAX, Place, Pointer, excerpt, find_all};
pub use zone::{DAY_MILLIS, Zone, month_of, start_of_month};
