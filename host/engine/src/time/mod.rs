//! Event time: how a node's clock follows its inputs', and how a sorter holds rows back.

pub(crate) mod combiner;
pub(crate) mod former;
pub(crate) mod sorter;
pub(crate) mod stream_time;
