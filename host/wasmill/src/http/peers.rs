//! Questions between hosts, at both ends.

use super::Problem;
use super::routes::{Answer, blocking};
use crate::exit::usage;
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::uri::Authority;
use serde_json::Value;
use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;
use ureq::Agent;
use wasmill_runtime::{Contact, Error, Job, Peers, Question, Result};

pub const ROUTE: &str = "/v1/peer";
const ANSWER_BYTES_MAX: u64 = 1 << 30;
const THREADS_MAX: usize = 16;

pub async fn answer(State(job): State<Arc<Job>>, Json(question): Json<Question>) -> Answer<Value> {
    blocking(move || Ok(job.answer(&question)?)).await
}

/// With a secret that is new for each process.
pub fn contact(listener: &TcpListener, advertised: Option<&str>) -> anyhow::Result<Contact> {
    let own = listener.local_addr()?;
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
        url: format!("http://{address}"),
        secret: format!("{:016x}{:016x}", random()?, random()?),
    })
}

pub struct HttpPeers(Agent);

impl HttpPeers {
    pub fn new() -> HttpPeers {
        let config = Agent::config_builder()
            .http_status_as_error(false)
            .proxy(None)
            .max_redirects(0)
            .timeout_connect(Some(Duration::from_secs(1)))
            .timeout_recv_response(Some(Duration::from_secs(4)))
            .timeout_global(Some(Duration::from_secs(30)));
        HttpPeers(config.build().into())
    }

    fn ask_one(&self, (Contact { url, secret }, question): &(Contact, Question)) -> Result<Value> {
        let unreachable = |why: &dyn std::fmt::Display| {
            Error::retry(format!(
                "the host at {url} does not answer ({why}); if it has died, try again after its session has ended, and if not, check its --advertise"
            ))
        };
        let request = self
            .0
            .post(format!("{url}{ROUTE}"))
            .header("authorization", format!("Bearer {secret}"));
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
