//! Imports WASI, and reports what it finds there.

use serde::Deserialize;
use wasip2::cli::{environment, stdout};
use wasip2::clocks::{monotonic_clock, wall_clock};
use wasip2::filesystem::preopens;
use wasip2::random::random;
use wasip2::sockets::network::IpAddressFamily;
use wasip2::sockets::{tcp_create_socket, udp_create_socket};
use wasmill_sdk::{Event, Output, Result, Transform, json};

const AN_HOUR_IN_NANOS: u64 = 3_600_000_000_000;

#[derive(Deserialize)]
struct Curious {}

impl Transform for Curious {
    fn apply(&self, event: Event, out: &mut Output) -> Result<()> {
        stdout::get_stdout().blocking_write_and_flush(b"not a record\n")?;
        monotonic_clock::subscribe_duration(AN_HOUR_IN_NANOS).block();
        out.emit(&json!({
            "found": {
                "variables": environment::get_environment().len(),
                "arguments": environment::get_arguments().len(),
                "folders": preopens::get_directories().len(),
                "tcp": tcp_create_socket::create_tcp_socket(IpAddressFamily::Ipv4).is_ok(),
                "udp": udp_create_socket::create_udp_socket(IpAddressFamily::Ipv4).is_ok(),
                "seconds": wall_clock::now().seconds,
                "elapsed": monotonic_clock::now(),
            },
            "random": random::get_random_u64(),
            "seed": event.seed(),
        }))?;
        Ok(())
    }
}

wasmill_sdk::export_transform!(Curious);
