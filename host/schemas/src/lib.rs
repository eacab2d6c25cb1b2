//! Avro and Protobuf.
