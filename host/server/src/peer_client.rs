//! Carries a host's questions to the others.

use crate::Listener;
use crate::admission::SECRET_HEADER;
use crate::bodies::Problem;
use crate::misuse::usage;
use crate::peers::{ROUTE, right_for};
use crate::tokens::Tokens;
use axum::http::StatusCode;
use axum::http::uri::Authority;
use serde_json::Value;
use std::path::Path;
use std::time::Duration;
use ureq::Agent;
use wasmill_runtime::{Contact, Error, Peers, Question, Result};

const ANSWER_BYTES_MAX: u64 = 1 << 30;

const ANSWER_WAIT_MAX: Duration = Duration::from_secs(4);

/// Longer than a host waits for Kafka, whose outage would else be blamed on the hosts.
const STATUS_WAIT_MAX: Duration = Duration::from_secs(7);

const THREADS_MAX: usize = 16;

/// With a secret that is new for each process.
pub fn contact(listener: &Listener, advertised: Option<&str>) -> anyhow::Result<Contact> {
    let own = listener.address;
    let address = match advertised {
        Some(address) if address.parse::<Authority>().is_ok_and(|it| it.port().is_some()) => {
            address.to_owned()
        }
        Some(address) => {
            return Err(usage(format!("--advertise takes a host and a port, not `{address}`")));
        }
        None if own.ip().is_unspecified() => {
            return Err(usage(format!(
                "other hosts cannot reach this one at {own}; add --advertise HOST:PORT"
            )));
        }
        None => own.to_string(),
    };
    let random =
        || getrandom::u64().map_err(|error| anyhow::anyhow!("cannot make a secret: {error}"));
    Ok(Contact {
        url: format!("{}://{address}", listener.scheme()),
        secret: format!("{:016x}{:016x}", random()?, random()?),
    })
}

pub struct HttpPeers {
    agent: Agent,
    tokens: Tokens,
    scheme: &'static str,
}

impl HttpPeers {
    pub fn new(listener: &Listener, ca: Option<&Path>) -> anyhow::Result<HttpPeers> {
        let config = Agent::config_builder()
            .tls_config(wasmill_web::tls(ca, None).map_err(|it| usage(it.to_string()))?)
            .http_status_as_error(false)
            .proxy(None)
            .max_redirects(0)
            .timeout_connect(Some(Duration::from_secs(1)))
            .timeout_global(Some(Duration::from_secs(30)));
        Ok(HttpPeers {
            agent: config.build().into(),
            tokens: listener.tokens.clone(),
            scheme: listener.scheme(),
        })
    }

    pub(crate) fn ask_one(
        &self,
        (Contact { url, secret }, question): &(Contact, Question),
    ) -> Result<Value> {
        let unreachable = |why: &dyn std::fmt::Display| {
            Error::retry(format!(
                "the host at {url} does not answer ({why}); if it has died, try again after its session has ended, and if not, check its --advertise"
            ))
        };
        if self.scheme == "https" && !url.starts_with("https:") {
            return Err(Error::retry(format!(
                "the host at {url} has no TLS, so this one does not ask it; give it --tls-cert"
            )));
        }
        let wait =
            if matches!(question, Question::Status) { STATUS_WAIT_MAX } else { ANSWER_WAIT_MAX };
        let request =
            self.agent.post(format!("{url}{ROUTE}")).config().timeout_recv_response(Some(wait));
        let mut request = request.build().header(SECRET_HEADER, secret);
        if let Some(token) = self.tokens.to_show(right_for(question)) {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        let response =
            request.content_type("application/json").send(serde_json::json!(question).to_string());
        let mut response = response.map_err(|error| unreachable(&error))?;
        let body = response
            .body_mut()
            .with_config()
            .limit(ANSWER_BYTES_MAX)
            .read_to_vec()
            .map_err(|error| unreachable(&error))?;
        if response.status().is_success() {
            return serde_json::from_slice(&body).map_err(|error| unreachable(&error));
        }
        Err(match (response.status(), serde_json::from_slice(&body)) {
            (StatusCode::UNPROCESSABLE_ENTITY, Ok(Problem { error })) => Error::refused(error),
            (StatusCode::FORBIDDEN, Ok(Problem { error })) => unreachable(&error),
            (StatusCode::UNAUTHORIZED, _) => Error::retry(format!(
                "the host at {url} does not take this one's token; give all hosts the same tokens"
            )),
            (StatusCode::TOO_MANY_REQUESTS, Ok(Problem { error }))
                if matches!(question, Question::Rows { .. }) =>
            {
                Error::postponed(error)
            }
            (_, Ok(Problem { error })) => Error::retry(error),
            (status, Err(_)) => unreachable(&status),
        })
    }
}

impl Peers for HttpPeers {
    fn ask(&self, questions: &[(Contact, Question)]) -> Vec<Result<Value>> {
        let ask_each = |part: &[(Contact, Question)]| {
            part.iter().map(|it| self.ask_one(it)).collect::<Vec<_>>()
        };
        if questions.len() <= 1 {
            return ask_each(questions);
        }
        std::thread::scope(|scope| {
            let parts = questions.chunks(questions.len().div_ceil(THREADS_MAX));
            let threads: Vec<_> = parts
                .map(|part| {
                    (part, std::thread::Builder::new().spawn_scoped(scope, || ask_each(part)))
                })
                .collect();
            let answers = threads.into_iter().map(|(part, thread)| {
                thread.ok().and_then(|it| it.join().ok()).unwrap_or_else(|| ask_each(part))
            });
            answers.flatten().collect()
        })
    }
}
