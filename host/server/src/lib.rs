//! The HTTP API of a running host, and the client that the commands use.

mod admission;
mod answers;
mod api;
mod bodies;
mod changes;
mod client;
mod console;
mod flags;
mod gate;
mod lab;
pub mod lab_view;
mod letters;
mod metrics;
mod misuse;
mod openapi;
mod peer_client;
mod peers;
mod rate_limiter;
mod reads;
mod rejection;
mod route;
mod routes;
mod rows;
mod server;
mod tokens;
mod topology;
mod vitals;

pub use api::Subject;
pub use bodies::{DeployRequest, PromoteRequest, RowsPage, RowsRequest, SkipRequest, Upload};
pub use client::{Client, Postponed};
pub use flags::{Remote, Serving};
pub use letters::DeadLetter;
pub use misuse::Misuse;
pub use peer_client::{HttpPeers, contact};
pub use server::{Listener, Server};
pub use vitals::{Pulse, Vitals};
