//! Sorts Kafka's errors by what the runtime should do next.

use crate::context::{Context, is_refusal};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use std::time::{Duration, Instant};
use wasmill_runtime::{Error, ErrorKind, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(8);
/// A refused connection is a clear answer; it is retried only for a broker that is just starting.
const REFUSED_TIMEOUT: Duration = Duration::from_secs(3);

/// What to change, for errors that no retry will mend.
fn remedy(code: Code) -> Option<&'static str> {
    Some(match code {
        Code::TopicAuthorizationFailed
        | Code::GroupAuthorizationFailed
        | Code::ClusterAuthorizationFailed
        | Code::TransactionalIdAuthorizationFailed => {
            "this client lacks an ACL; `wasmill check` lists all that it needs"
        }
        Code::Authentication | Code::SaslAuthenticationFailed => {
            "check the credentials under [kafka]"
        }
        Code::MessageSizeTooLarge
        | Code::MessageBatchTooLarge
        | Code::InvalidTimestamp
        | Code::InvalidRecord => {
            "if the topic's settings have changed, start again to have them read"
        }
        Code::InvalidReplicationFactor
        | Code::InvalidConfig
        | Code::PolicyViolation
        | Code::TopicDeletionDisabled => "check [topics] against the broker's size and policies",
        Code::InvalidSessionTimeout => {
            "set session.timeout.ms under [kafka] within the broker's bounds"
        }
        Code::InvalidTransactionTimeout => {
            "set transaction.timeout.ms under [kafka] within the broker's bound"
        }
        Code::InconsistentGroupProtocol => {
            "another application uses this group; give the pipeline another `name`"
        }

        Code::NonEmptyGroup => "stop all of its hosts first",
        Code::UnsupportedVersion | Code::UnsupportedFeature => "Wasmill needs a newer broker",
        _ => return None,
    })
}

pub(crate) fn classify(action: &str, code: Code) -> Error {
    match remedy(code) {
        Some(remedy) => Error::refused(format!("cannot {action}: {code}; {remedy}")),
        None => Error::retry(format!("cannot {action}: {code}")),
    }
}

pub(crate) fn failed_to(action: &str) -> impl Fn(KafkaError) -> Error {
    move |error| match error.rdkafka_error_code() {
        Some(code) => classify(action, code),
        None => Error::retry(format!("cannot {action}: {error}")),
    }
}

/// Within a transaction nothing can simply be tried again.
pub(crate) fn or_restart(mut error: Error) -> Error {
    if error.kind == ErrorKind::Retry {
        error.kind = ErrorKind::Restart;
    }
    error
}

pub(crate) fn await_broker(client: &BaseConsumer<Context>, brokers: &str) -> Result<()> {
    let began = Instant::now();
    while client.client().fetch_cluster_id(Duration::from_millis(500)).is_none() {
        while client.poll(Duration::ZERO).is_some() {}
        let last_error = client.context().last_error.lock().clone();
        let patience = if last_error.is_some() { REFUSED_TIMEOUT } else { CONNECT_TIMEOUT };
        if began.elapsed() > patience
            || last_error.as_ref().is_some_and(|(code, _)| is_refusal(*code))
        {
            let (code, reason) = last_error.unwrap_or((None, "no answer".into()));
            let remedy = match code {
                Some(Code::SSL) => {
                    "check that ssl.ca.location under [kafka] names the authority of the broker's certificate, \
                    and whether the broker wants one from this client"
                }
                code => code.and_then(remedy).unwrap_or(
                    "check the address, that the broker is running, and its security.protocol",
                ),
            };
            return Err(Error::refused(format!(
                "cannot reach a Kafka broker at {brokers}: {reason}; {remedy}"
            )));
        }
    }
    Ok(())
}
