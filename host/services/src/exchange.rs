//! One try of a call, and whose fault it is if that fails.

use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue, RETRY_AFTER};
use reqwest::{Certificate, Identity, NoProxy, Proxy, Response, StatusCode, Url, redirect};
use std::error::Error;
use std::sync::Arc;
use std::time::{Duration, Instant};
use wasmill_pipeline::{Answer, Credentials, Oauth, Request, Secret, Service};
use wasmill_web::{Issuer, NoToken, TlsError, Token, authorization, read};

const ANSWER_BYTES_MAX: usize = 1 << 20;
const SHOWN_CHARS_MAX: usize = 200;
const RETRY_AFTER_MAX: Duration = Duration::from_secs(60);
/// However many calls want a token, the issuer is asked no more often.
const ISSUE_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error("{0}")]
    Unusable(String),
}

pub(super) struct Exchange {
    client: reqwest::Client,
    name: String,
    url: String,
    timeout: Duration,
    bad_statuses: Vec<u16>,
    issuer: Option<Arc<Issuer>>,
    bearer: tokio::sync::Mutex<Bearer>,
}

#[derive(Default)]
struct Bearer {
    token: Token,
    asked_at: Option<Instant>,
    /// Why the last request for one has failed.
    cause: String,
}

/// No record is at fault.
pub(super) struct Outage {
    /// With a remedy, and without the URL, which may hold secrets and a record's text.
    pub cause: String,
    pub retry_after: Option<Duration>,
}

impl From<String> for Outage {
    fn from(cause: String) -> Outage {
        Outage { cause, retry_after: None }
    }
}

fn root_cause(error: &dyn Error) -> String {
    let causes = std::iter::successors(Some(error), |&it| it.source());
    causes.last().unwrap_or(error).to_string()
}

fn client(service: &Service) -> Result<reqwest::Client, ClientError> {
    let Credentials { login, headers, ca, identity, .. } = &service.credentials;
    let unusable = |error: &dyn Error| ClientError::Unusable(root_cause(error));
    let mut own = HeaderMap::new();
    own.insert("accept", HeaderValue::from_static("application/json"));
    let login = login.as_ref().map(authorization);
    let all = headers.iter().map(|(name, value)| (name.as_str(), value));
    for (name, Secret(value)) in all.chain(login.iter().map(|it| (AUTHORIZATION.as_str(), it))) {
        let name = reqwest::header::HeaderName::try_from(name).map_err(|it| unusable(&it))?;
        // A secret that comes from a file often ends in a newline.
        let value = HeaderValue::try_from(value.trim()).map_err(|_| {
            ClientError::Unusable(format!("the value for `{name}` cannot be an HTTP header"))
        })?;
        own.insert(name, value);
    }
    let mut builder = reqwest::Client::builder()
        .user_agent(concat!("wasmill/", env!("CARGO_PKG_VERSION")))
        .default_headers(own)
        .redirect(redirect::Policy::none())
        .timeout(service.timeout)
        .no_proxy();
    if let Some(proxy) = ["HTTPS_PROXY", "https_proxy"].iter().find_map(|it| std::env::var(it).ok())
    {
        builder = Proxy::https(proxy)
            .into_iter()
            .fold(builder, |builder, proxy| builder.proxy(proxy.no_proxy(NoProxy::from_env())));
    }
    // This names the file that is wrong.
    wasmill_web::tls(ca.as_deref(), identity.as_ref())?;
    if let Some(ca) = ca {
        let roots = Certificate::from_pem_bundle(&read(ca)?).map_err(|it| unusable(&it))?;
        builder = builder.tls_certs_only(roots);
    }
    if let Some([certificate, key]) = identity {
        let identity = Identity::from_pkcs8_pem(&read(certificate)?, &read(key)?);
        builder = builder.identity(identity.map_err(|it| unusable(&it))?);
    }
    builder.build().map_err(|it| unusable(&it))
}

impl Exchange {
    pub fn new(service: &Service) -> Result<Exchange, ClientError> {
        let Credentials { oauth, ca, .. } = &service.credentials;
        let issuer = oauth.clone().map(|Oauth { url, login, scope }| {
            wasmill_web::Service::new(login.as_ref(), ca.as_deref(), None)
                .map(|service| Arc::new(Issuer::new(url, scope, service)))
        });
        Ok(Exchange {
            client: client(service)?,
            name: service.name.clone(),
            url: service.url.clone(),
            timeout: service.timeout,
            bad_statuses: service.bad_statuses.clone(),
            issuer: issuer.transpose()?,
            bearer: Default::default(),
        })
    }

    pub async fn ask(&self, Request { path, headers, body }: &Request) -> Result<Answer, Outage> {
        // Parsing resolves `..`, however it is spelled.
        let is_within = |url: &Url| {
            url.as_str()
                .strip_prefix(&self.url)
                .is_some_and(|it| it.is_empty() || it.starts_with(['/', '?']))
        };
        let Some(url) = Url::parse(&format!("{}{path}", self.url)).ok().filter(is_within) else {
            return Ok(Answer::Rejected(format!(
                "its `path` leads out of service `{}`",
                self.name
            )));
        };
        let mut request = match body {
            Some(json) => {
                self.client.post(url).header(CONTENT_TYPE, "application/json").body(json.clone())
            }
            None => self.client.get(url),
        };
        let own = headers.iter().filter_map(|(name, value)| {
            Some((name.parse().ok()?, HeaderValue::from_bytes(value.trim().as_bytes()).ok()?))
        });
        request = request.headers(own.collect());
        if let Some(issuer) = &self.issuer {
            request = request.bearer_auth(self.token(issuer).await?);
        }
        let mut response = request.send().await.map_err(|error| self.unanswered(error))?;
        let mut body = Vec::new();
        while body.len() <= ANSWER_BYTES_MAX
            && let Some(chunk) = response.chunk().await.map_err(|error| self.unanswered(error))?
        {
            body.extend_from_slice(&chunk);
        }
        if response.status() == StatusCode::UNAUTHORIZED {
            self.bearer.lock().await.token = Token::default();
        }
        self.judge(&response, &body)
    }

    fn unanswered(&self, error: reqwest::Error) -> Outage {
        Outage::from(match error.is_timeout() {
            true => format!(
                "it has not answered in {:?}; if it is only slow, raise its `timeout`",
                self.timeout
            ),
            false => format!("it cannot be reached: {}", root_cause(&error.without_url())),
        })
    }

    fn judge(&self, response: &Response, body: &[u8]) -> Result<Answer, Outage> {
        let (status, name) = (response.status().as_u16(), &self.name);
        let remedy = match status {
            _ if self.bad_statuses.contains(&status) => {
                let said = String::from_utf8_lossy(body);
                let said = said.trim();
                let said = said
                    .char_indices()
                    .nth(SHOWN_CHARS_MAX)
                    .map_or(said.into(), |(end, _)| format!("{}…", &said[..end]));
                return Ok(Answer::Rejected(format!(
                    "service `{name}` answered it with status {status}: {said}"
                )));
            }
            404 | 410 => return Ok(Answer::NotFound),
            200..300 if body.len() > ANSWER_BYTES_MAX => {
                let limit = ANSWER_BYTES_MAX >> 20;
                return Ok(Answer::Rejected(format!(
                    "the answer of service `{name}` is over {limit} MiB"
                )));
            }
            200..300 => match wasmill_formats::Format::Json.decode(body.trim_ascii()) {
                _ if status == 204 || body.trim_ascii() == b"null" => return Ok(Answer::NotFound),
                Ok(json) => return Ok(Answer::Found(String::from_utf8_lossy(json.bytes).into())),
                // Such as the page that a proxy shows in its place.
                Err(_) => "but not with JSON; check its `url` and the step's `path`",
            },
            300..=399 => "and no redirect is followed; give it the `url` that it has moved to",
            401 | 403 | 407 => "so check its login",
            405 => "so it may want a POST, which a step's `body` makes, or a GET",
            429 => "so give it a lower `rate`",
            _ => {
                "and is asked again; if only certain records cause that, add it to its `bad_statuses`"
            }
        };
        let seconds =
            response.headers().get(RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok());
        let retry_after = seconds.map(|it| Duration::from_secs(it).min(RETRY_AFTER_MAX));
        Err(Outage { cause: format!("it answers with status {status}, {remedy}"), retry_after })
    }

    async fn token(&self, issuer: &Arc<Issuer>) -> Result<String, String> {
        let mut bearer = self.bearer.lock().await;
        if bearer.token.is_due() && bearer.asked_at.is_none_or(|at| at.elapsed() >= ISSUE_INTERVAL)
        {
            let issuer = issuer.clone();
            match tokio::task::spawn_blocking(move || issuer.fetch())
                .await
                .map_err(|it| it.to_string())?
            {
                Ok(token) => {
                    (bearer.token, bearer.cause) = (token, "it has refused the last".into())
                }
                Err(NoToken::Denied(cause) | NoToken::Unavailable(cause)) => bearer.cause = cause,
            }
            bearer.asked_at = Some(Instant::now());
        }
        match bearer.token.has_expired() {
            true => Err(format!("there is no token for it: {}", bearer.cause)),
            false => Ok(bearer.token.value.clone()),
        }
    }
}
