//! Avro, Protobuf and JSON Schema as JSON, with schemas from files or from a registry with Confluent's API.

mod avro;
mod catalog;
mod decimal;
mod json_schema;
mod protobuf;
mod registry;
mod schema;
mod sources;
mod wire;

pub use registry::Registry;
pub use schema::contents_of;
pub use sources::Purpose;
pub use wire::transcoder;

/// For one record. A few bytes can announce millions of items.
const DECODED_BYTES_MAX: usize = 64 << 20;

/// Classed by the caller's next step.
#[derive(Debug, Clone)]
pub enum Error {
    /// Mend the schema or the pipeline.
    Invalid(String),
    /// Mend the login.
    Denied(String),
    /// Mend the rights that the login has.
    Forbidden(String),
    /// Try again later.
    Unavailable(String),
}

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (Error::Invalid(text)
        | Error::Denied(text)
        | Error::Forbidden(text)
        | Error::Unavailable(text)) = self;
        f.write_str(text)
    }
}

impl From<String> for Error {
    fn from(reason: String) -> Error {
        Error::Invalid(reason)
    }
}
