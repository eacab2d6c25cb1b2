use super::{Problem, RowsPage, RowsRequest};
use crate::cli::Remote;
use crate::exit::usage;
use anyhow::{Context, Result, anyhow, bail};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::time::Duration;
use ureq::http::{Response, StatusCode, Uri};
use ureq::{Agent, Body};
use wasmill_runtime::status::Status;

const ANSWER_BYTES_MAX: u64 = 1 << 30;

/// The request has to wait for a sweep.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Postponed(String);

pub struct Client {
    agent: Agent,
    base: String,
}

impl Client {
    pub fn new(remote: &Remote) -> Result<Client> {
        let host = remote.host.trim_end_matches('/');
        let base = if host.contains("://") { host.to_owned() } else { format!("http://{host}") };
        if !base.parse::<Uri>().is_ok_and(|uri| uri.scheme_str() == Some("http")) {
            return Err(usage(format!("`{host}` is not a URL such as http://127.0.0.1:7070")));
        }
        let config = Agent::config_builder()
            .http_status_as_error(false)
            .proxy(None)
            .max_redirects(0)
            .timeout_connect(Some(Duration::from_secs(5)))
            .timeout_global(Some(Duration::from_secs(300)));
        Ok(Client { agent: config.build().into(), base })
    }

    pub fn status(&self) -> Result<Status> {
        self.answer(self.agent.get(format!("{}/v1/status", self.base)).call())
    }

    pub fn rows(&self, step: &str, request: &RowsRequest) -> Result<RowsPage> {
        let [from, to] = [request.from, request.to].map(|time| time.map(|time| time.to_string()));
        let RowsRequest { key, prefix, from_key, to_key, after, .. } = request.clone();
        let [base64, standby] =
            [request.base64, request.standby].map(|flag| Some(flag.to_string()));
        self.get(
            step,
            "rows",
            [
                ("from", from),
                ("to", to),
                ("key", key),
                ("prefix", prefix),
                ("from_key", from_key),
                ("to_key", to_key),
                ("base64", base64),
                ("standby", standby),
                ("after", after),
            ],
        )
    }

    pub fn get<T: DeserializeOwned, const N: usize>(
        &self,
        step: &str,
        what: &str,
        query: [(&str, Option<String>); N],
    ) -> Result<T> {
        let pairs = query.into_iter().filter_map(|(name, value)| Some((name, value?)));
        self.answer(self.agent.get(self.step_url(step, what)?).query_pairs(pairs).call())
    }

    pub fn post<T: DeserializeOwned>(
        &self,
        step: &str,
        action: &str,
        request: &impl Serialize,
    ) -> Result<T> {
        let body = serde_json::to_vec(request)?;
        self.answer(
            self.agent
                .post(self.step_url(step, action)?)
                .content_type("application/json")
                .send(&body),
        )
    }

    fn step_url(&self, step: &str, action: &str) -> Result<String> {
        if step.is_empty() || !step.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
            return Err(usage(format!(
                "`{step}` is not the name of a step; `wasmill status` lists them"
            )));
        }
        Ok(format!("{}/v1/steps/{step}/{action}", self.base))
    }

    fn answer<T: DeserializeOwned>(
        &self,
        response: Result<Response<Body>, ureq::Error>,
    ) -> Result<T> {
        let base = &self.base;
        let mut response = response.map_err(|error| {
            anyhow!("no Wasmill host answers at {base} ({error}); start one with `wasmill run`, or pass --host")
        })?;
        let body = response.body_mut().with_config().limit(ANSWER_BYTES_MAX).read_to_vec();
        let body = body.with_context(|| format!("the answer from {base} broke off"))?;
        if response.status().is_success() {
            return serde_json::from_slice(&body)
                .with_context(|| format!("what answers at {base} is not a Wasmill host"));
        }
        match serde_json::from_slice(&body) {
            Ok(Problem { error }) if response.status() == StatusCode::CONFLICT => {
                Err(Postponed(error).into())
            }
            Ok(Problem { error }) => bail!(error),
            Err(_) => bail!("{base} answered {}; is that a Wasmill host?", response.status()),
        }
    }
}
