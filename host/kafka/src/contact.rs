//! The first contact with a cluster, at which a wrong address or login is told from an outage.

use crate::client::Client;
use crate::context::is_refusal;
use crate::handle::ConsumerHandle;
use rdkafka::consumer::Consumer;
use rdkafka::error::RDKafkaErrorCode as Code;
use std::time::{Duration, Instant};
use wasmill_runtime::{Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(8);
/// A refused connection is a clear answer; it is retried only for a broker that is just starting.
const REFUSED_TIMEOUT: Duration = Duration::from_secs(3);

/// It answers `Refused` only if a broker has turned this client down.
pub(crate) fn await_broker(client: &ConsumerHandle, brokers: &str) -> Result<()> {
    let began = Instant::now();
    while client.client().fetch_cluster_id(Duration::from_millis(500)).is_none() {
        client.serve_events();
        let last_error = client.context().last_error.lock().clone();
        let patience = if last_error.is_some() { REFUSED_TIMEOUT } else { CONNECT_TIMEOUT };
        let (code, reason) = last_error.unwrap_or((None, "no answer".into()));
        let is_refused = is_refusal(code, &reason);
        if began.elapsed() > patience || is_refused {
            let remedy = match code {
                Some(Code::SSL) => {
                    "check that ssl.ca.location under [kafka] names the authority of the broker's certificate, \
                    and whether the broker wants one from this client"
                }
                Some(Code::Authentication) if is_refused => "check the credentials under [kafka]",
                _ => "check the address, that the broker is running, and its security.protocol",
            };
            let message = format!("cannot reach a Kafka broker at {brokers}: {reason}; {remedy}");
            return Err(if is_refused { Error::refused(message) } else { Error::retry(message) });
        }
    }
    Ok(())
}
