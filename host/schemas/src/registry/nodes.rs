//! A registry's nodes, and the login to them.

use crate::Error;
use parking_lot::Mutex;
use serde_json::Value;
use std::collections::BTreeMap;
use wasmill_pipeline::{Credentials, Oauth, RegistrySettings, Secret};
use wasmill_web::{Answer, Issuer, NoToken, Request, Service, TlsError, Token};

/// Without it, Confluent's registry leaves out the rules that older clients would stumble over.
const NEWER_FIELDS: (&str, &str) = ("confluent-accept-unknown-properties", "true");

pub(super) struct Nodes {
    urls: Vec<String>,
    service: Service,
    headers: BTreeMap<String, Secret>,
    issuer: Option<Issuer>,
    token: Mutex<Token>,
}

impl Nodes {
    pub fn new(settings: &RegistrySettings) -> Result<Nodes, TlsError> {
        let RegistrySettings { urls, credentials, .. } = settings;
        let Credentials { login, oauth, headers, ca, identity } = credentials;
        let issuer = oauth.clone().map(|Oauth { url, login, scope }| {
            Service::new(login.as_ref(), ca.as_deref(), None)
                .map(|service| Issuer::new(url, scope, service))
        });
        Ok(Nodes {
            urls: urls.clone(),
            service: Service::new(login.as_ref(), ca.as_deref(), identity.as_ref())?,
            headers: headers.clone(),
            issuer: issuer.transpose()?,
            token: Mutex::default(),
        })
    }

    fn bearer(&self) -> Result<Option<String>, Error> {
        let (Some(issuer), mut token) = (&self.issuer, self.token.lock()) else { return Ok(None) };
        let cause = |why| format!("cannot get a token for the schema registry: {why}");
        match token.is_due().then(|| issuer.fetch()) {
            Some(Ok(next)) => *token = next,
            Some(Err(NoToken::Denied(why))) if token.has_expired() => {
                return Err(Error::Denied(cause(why)));
            }
            Some(Err(NoToken::Unavailable(why))) if token.has_expired() => {
                return Err(Error::Unavailable(cause(why)));
            }
            _ => {}
        }
        Ok(Some(format!("Bearer {}", token.value)))
    }

    /// Nothing only if the registry itself says that there is no such thing. A proxy's 404 is an outage.
    pub fn ask(&self, path: &str, request: &Request) -> Result<Option<Value>, Error> {
        let bearer = self.bearer()?;
        let headers =
            self.headers.iter().map(|(name, Secret(value))| (name.as_str(), value.as_str()));
        let headers: Vec<_> = headers
            .chain(bearer.as_deref().map(|it| ("authorization", it)))
            .chain([NEWER_FIELDS])
            .collect();
        let (mut outcome, mut unknown_to) = (Ok(None), 0);
        for url in &self.urls {
            let unavailable = |why| {
                Error::Unavailable(format!("the schema registry at {url} does not answer: {why}"))
            };
            let Answer { status, body } = match self
                .service
                .ask(&format!("{url}{path}"), request, &headers)
                .map_err(|error| error.to_string())
            {
                Ok(answer) => answer,
                Err(why) if why.contains("certificate") => {
                    outcome = Err(Error::Denied(format!(
                        "TLS with the schema registry at {url} failed: {why}; check `ca`, `certificate` and `key` under [registry]"
                    )));
                    continue;
                }
                Err(why) => {
                    outcome = Err(unavailable(why));
                    continue;
                }
            };
            let message = format!(
                "{:.1000}",
                body["message"].as_str().unwrap_or_default().replace(char::is_control, " ")
            );
            outcome = match (status, body["error_code"].as_u64()) {
                (200, _) if !body.is_null() => return Ok(Some(body)),
                // Another node may have heard of it.
                (404, Some(40401..=40403)) => {
                    unknown_to += 1;
                    continue;
                }
                (400 | 409 | 422, Some(_)) if !matches!(request, Request::Get) => {
                    return Err(format!("the schema registry refuses it: {message}").into());
                }
                (401, _) => {
                    *self.token.lock() = Token::default();
                    Err(Error::Denied(format!(
                        "the schema registry at {url} refuses this client (401); check the login under [registry]"
                    )))
                }
                (403, _) => Err(Error::Forbidden(format!(
                    "the schema registry at {url} refuses this client (403) for {path}; give its login the right to that subject"
                ))),
                _ => Err(unavailable(format!("status {status} for {path}"))),
            };
        }
        // An unknown id makes a bad record, so every node has to have said so.
        let is_doubtful = path.starts_with("/schemas/") && unknown_to < self.urls.len();
        if unknown_to == 0 || is_doubtful { outcome } else { Ok(None) }
    }
}
