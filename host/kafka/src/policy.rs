//! The one policy for all clients: how long a call may take, what an error means, and when a client
//! is replaced.
//!
//! librdkafka can stay with a broker that has frozen or moved, for good. So no client is trusted to
//! heal. One that misses a deadline is dropped, and its successor starts from the bootstrap addresses
//! and the brokers that were last seen.

use parking_lot::Mutex;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use std::sync::mpsc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};
use wasmill_runtime::{Error, ErrorKind, Result};

/// For a question, and for each step of a commit.
pub(crate) const DEADLINE: Duration = Duration::from_secs(5);
/// For a change to topics or groups, which the controller makes.
pub(crate) const CHANGE_DEADLINE: Duration = Duration::from_secs(15);
/// For what only spares others a wait.
pub(crate) const COURTESY_DEADLINE: Duration = Duration::from_secs(2);
/// How long a reader or a producer may get nowhere.
pub(crate) const STALL_MAX: Duration = Duration::from_secs(10);
const STUCK_CLIENTS_MAX: usize = 256;

/// Every client has these, unless the pipeline file says otherwise.
pub(crate) const CONNECTIONS: [(&str, &str); 5] = [
    ("client.id", "wasmill"),
    ("reconnect.backoff.max.ms", "1000"),
    ("socket.connection.setup.timeout.ms", "10000"),
    ("socket.keepalive.enable", "true"),
    // A client that bootstraps anew after an outage can lose its coordinator for good.
    ("metadata.recovery.strategy", "none"),
];
/// How long a broker may leave a request unanswered. A transactional producer goes by its transaction's timeout.
pub(crate) const SILENCE: (&str, &str) = ("socket.timeout.ms", "10000");

/// What to change, for errors that no retry will mend.
///
/// librdkafka says `Authentication` for any handshake that breaks off, and `UnsupportedFeature` for
/// a broker whose versions it has yet to learn. So neither is among them.
fn remedy(code: Code) -> Option<&'static str> {
    Some(match code {
        Code::TopicAuthorizationFailed
        | Code::GroupAuthorizationFailed
        | Code::ClusterAuthorizationFailed
        | Code::TransactionalIdAuthorizationFailed => {
            "this client lacks an ACL; `wasmill check` lists all that it needs"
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
        Code::UnsupportedVersion => "Wasmill needs a newer broker",
        _ => return None,
    })
}

/// librdkafka goes on after such a batch, and its records would be lost without a word.
pub(crate) fn is_damage(code: Code) -> bool {
    matches!(
        code,
        Code::BadMessage | Code::BadCompression | Code::NotImplemented | Code::InvalidMessage
    )
}

/// A leader or a coordinator is moving, or is too new for the broker that was asked.
pub(crate) fn is_moving(code: Code) -> bool {
    is_leader_moving(code) || is_coordinator_moving(code)
}

pub(crate) fn is_leader_moving(code: Code) -> bool {
    matches!(
        code,
        Code::NotLeaderForPartition
            | Code::LeaderNotAvailable
            | Code::OffsetNotAvailable
            | Code::FencedLeaderEpoch
            | Code::UnknownLeaderEpoch
            | Code::UnknownTopicOrPartition
            | Code::UnknownPartition
    )
}

fn is_coordinator_moving(code: Code) -> bool {
    matches!(
        code,
        Code::NotCoordinator | Code::CoordinatorNotAvailable | Code::CoordinatorLoadInProgress
    )
}

/// librdkafka's own codes are negative, and mean that no broker has answered or that its cache is stale. It also goes on
/// asking a coordinator that it has cached.
pub(crate) fn discredits_client(code: Code) -> bool {
    ((code as i32) < 0 && !is_leader_moving(code)) || is_coordinator_moving(code)
}

pub(crate) fn classify(action: &str, code: Code) -> Error {
    explain(action, code, None)
}

/// With what a broker or a connection has said of it.
pub(crate) fn explain(action: &str, code: Code, reason: Option<&str>) -> Error {
    let reason = reason.map(|it| format!(": {:.500}", it.replace(char::is_control, " ")));
    let cause = format!("cannot {action}: {code}{}", reason.unwrap_or_default());
    match remedy(code) {
        Some(remedy) => Error::refused(format!("{cause}; {remedy}")),
        None if code == Code::UnstableOffsetCommit => Error::retry(
            "waiting for the last owner's transaction to end (if that takes minutes, look for it with `kafka-transactions.sh find-hanging`)",
        ),
        None => Error::retry(cause),
    }
}

pub(crate) fn code_of(error: KafkaError) -> Code {
    error.rdkafka_error_code().unwrap_or(Code::Fail)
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

/// Whether it comes to hold in time. Brokers learn of a change a moment after the controller has made it.
pub(crate) fn soon(patience: Duration, mut holds: impl FnMut() -> Result<bool>) -> Result<bool> {
    let began = Instant::now();
    while !holds()? {
        if began.elapsed() > patience {
            return Ok(false);
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(true)
}

/// For a call that librdkafka may never return from. It is left behind on its thread, with its client.
pub(crate) fn within<T: Send + 'static>(
    deadline: Duration,
    action: &str,
    call: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (sender, answer) = mpsc::channel();
    let thread =
        std::thread::Builder::new().name("call".into()).spawn(move || drop(sender.send(call())));
    let thread = thread.map_err(|error| Error::retry(format!("cannot {action}: {error}")))?;
    answer.recv_timeout(deadline).unwrap_or_else(|_| {
        leave_behind(thread);
        Err(classify(action, Code::OperationTimedOut))
    })
}

/// The threads of clients that are stuck in a call, or are being closed.
static LEFT_BEHIND: Mutex<Vec<JoinHandle<()>>> = Mutex::new(Vec::new());

pub(crate) fn leave_behind(thread: JoinHandle<()>) {
    LEFT_BEHIND.lock().push(thread);
}

/// Call it before making a client.
pub(crate) fn refuse_too_many_stuck() -> Result<()> {
    let mut left_behind = LEFT_BEHIND.lock();
    left_behind.retain(|thread| !thread.is_finished());
    match left_behind.len() > STUCK_CLIENTS_MAX {
        true => Err(Error::refused(format!(
            "over {STUCK_CLIENTS_MAX} Kafka clients are stuck; start the host again"
        ))),
        false => Ok(()),
    }
}
