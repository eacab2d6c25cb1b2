use crate::bodies::Problem;
use crate::flags::Remote;
use crate::misuse::usage;
use crate::savepoints::Begun;
use crate::{RowsPage, RowsRequest};
use anyhow::{Context, Result, anyhow, bail};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::time::{Duration, Instant};
use ureq::http::{Response, StatusCode, Uri};
use ureq::{Agent, Body, RequestBuilder};
use wasmill_runtime::Piece;
use wasmill_runtime::report::Status;

const ANSWER_BYTES_MAX: u64 = 1 << 30;
const EAGER_BYTES_MAX: usize = 16 << 10;
/// How long a command waits for its turn at a host that is at its limit.
const TURN_WAIT_MAX: Duration = Duration::from_secs(30);

/// The request has to wait for a sweep.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Postponed(String);

/// The host cannot answer for now, as while its tasks start.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unavailable(String);

pub struct Client {
    agent: Agent,
    base: String,
    authorization: Option<String>,
}

impl Client {
    pub fn new(remote: &Remote) -> Result<Client> {
        let host = remote.host.trim_end_matches('/');
        let base = if host.contains("://") { host.to_owned() } else { format!("http://{host}") };
        if !base.parse::<Uri>().is_ok_and(|uri| matches!(uri.scheme_str(), Some("http" | "https")))
        {
            return Err(usage(format!("`{host}` is not a URL such as http://127.0.0.1:7070")));
        }
        let token =
            crate::tokens::given(remote.token_file.as_deref(), "WASMILL_TOKEN")?.into_iter().next();
        let config = Agent::config_builder()
            .tls_config(
                wasmill_web::tls(remote.ca.as_deref(), None).map_err(|it| usage(it.to_string()))?,
            )
            .http_status_as_error(false)
            .proxy(None)
            .max_redirects(0)
            .timeout_connect(Some(Duration::from_secs(5)))
            .timeout_global(Some(Duration::from_secs(300)));
        Ok(Client {
            agent: config.build().into(),
            base,
            authorization: token.map(|token| format!("Bearer {token}")),
        })
    }

    pub fn status(&self) -> Result<Status> {
        self.answer(|| self.signed(self.agent.get(format!("{}/v1/status", self.base))).call())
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
                ("state", request.state.map(|view| view.to_string())),
                ("cell", request.cell.clone()),
                ("from", from),
                ("to", to),
                ("key", key),
                ("prefix", prefix),
                ("from_key", from_key),
                ("to_key", to_key),
                ("base64", base64),
                ("standby", standby),
                ("after", after),
                ("limit", request.limit.map(|limit| limit.to_string())),
            ],
        )
    }

    pub fn get<T: DeserializeOwned, const N: usize>(
        &self,
        step: &str,
        what: &str,
        query: [(&str, Option<String>); N],
    ) -> Result<T> {
        let pairs = query.iter().filter_map(|(name, value)| Some((name, value.as_ref()?)));
        let url = self.step_url(step, what)?;
        self.answer(|| self.signed(self.agent.get(&url)).query_pairs(pairs.clone()).call())
    }

    pub fn post<T: DeserializeOwned>(
        &self,
        step: &str,
        action: &str,
        request: &impl Serialize,
    ) -> Result<T> {
        self.send(self.step_url(step, action)?, request)
    }

    /// `route` is what follows `/v1/`.
    pub fn post_to<T: DeserializeOwned>(&self, route: &str, request: &impl Serialize) -> Result<T> {
        self.send(format!("{}/v1/{route}", self.base), request)
    }

    pub fn edit_progress(&self, edit: u32) -> Result<wasmill_runtime::EditProgress> {
        self.answer(|| self.signed(self.agent.get(format!("{}/v1/edits/{edit}", self.base))).call())
    }

    fn send<T: DeserializeOwned>(&self, url: String, request: &impl Serialize) -> Result<T> {
        let body = serde_json::to_vec(request)?;
        self.answer(|| {
            let request = self.signed(self.agent.post(&url)).content_type("application/json");
            // A host that refuses a large body does not read it, and its answer would be lost.
            let request = if body.len() > EAGER_BYTES_MAX {
                request.header("expect", "100-continue")
            } else {
                request
            };
            request.send(&body)
        })
    }

    pub fn begin_savepoint(&self) -> Result<Begun> {
        self.post_to_savepoints("")
    }

    pub fn next_piece(&self, savepoint: &Begun) -> Result<Piece> {
        self.post_to_savepoints(&format!("/{}/next", savepoint.id))
    }

    pub fn abandon_savepoint(&self, savepoint: &Begun) -> Result<Begun> {
        self.post_to_savepoints(&format!("/{}/abandon", savepoint.id))
    }

    fn post_to_savepoints<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        let url = format!("{}/v1/savepoints{path}", self.base);
        self.answer(|| self.signed(self.agent.post(&url)).send_empty())
    }

    fn signed<B>(&self, request: RequestBuilder<B>) -> RequestBuilder<B> {
        self.authorization
            .iter()
            .fold(request, |request, value| request.header("authorization", value))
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
        ask: impl Fn() -> Result<Response<Body>, ureq::Error>,
    ) -> Result<T> {
        let (base, began) = (&self.base, Instant::now());
        let unanswered = |error: ureq::Error| match error.to_string() {
            why if why.contains("certificate") => anyhow!(
                "the certificate of {base} is not trusted ({why}); give its authority with --ca"
            ),
            why => anyhow!(
                "no Wasmill host answers at {base} ({why}); start one with `wasmill run`, or pass --host"
            ),
        };
        let mut response = ask().map_err(unanswered)?;
        while response.status() == StatusCode::TOO_MANY_REQUESTS && began.elapsed() < TURN_WAIT_MAX
        {
            std::thread::sleep(Duration::from_millis(100));
            response = ask().map_err(unanswered)?;
        }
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
            Ok(Problem { error }) if response.status() == StatusCode::SERVICE_UNAVAILABLE => {
                Err(Unavailable(error).into())
            }
            Ok(Problem { error }) if response.status() == StatusCode::UNAUTHORIZED => {
                bail!("{error}; give one of its tokens in WASMILL_TOKEN or with --token-file")
            }
            Ok(Problem { error }) => bail!(error),
            Err(_) => bail!("{base} answered {}; is that a Wasmill host?", response.status()),
        }
    }
}
