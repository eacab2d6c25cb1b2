//! Asks a service for JSON, over HTTP or TLS.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;
use std::path::{Path, PathBuf};
use std::time::Duration;
use ureq::tls::{
    Certificate, ClientCert, PemItem, PrivateKey, RootCerts, TlsConfig, TlsProvider, parse_pem,
};
use ureq::{Agent, RequestBuilder};
use wasmill_pipeline::{Login, Secret};

const TIMEOUT: Duration = Duration::from_secs(5);
const ANSWER_BYTES_MAX: u64 = 16 << 20;

pub struct Service {
    agent: Agent,
    authorization: Option<Secret>,
}

pub enum Request<'a> {
    Get,
    /// With its content type.
    Post(&'a str, &'a Value),
    Form(&'a [(&'a str, &'a str)]),
}

pub struct Answer {
    pub status: u16,
    /// Null if it is not JSON.
    pub body: Value,
}

fn read(path: &Path) -> Result<Vec<u8>, String> {
    std::fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))
}

fn certificates(path: &Path) -> Result<Vec<Certificate<'static>>, String> {
    let certificate = |item| if let Ok(PemItem::Certificate(it)) = item { Some(it) } else { None };
    let found: Vec<_> = parse_pem(&read(path)?).map_while(certificate).collect();
    Some(found)
        .filter(|it| !it.is_empty())
        .ok_or_else(|| format!("{} holds no PEM certificate", path.display()))
}

/// Without a `ca`, the system's are trusted. `identity` is a certificate's file and its key's.
pub fn tls(ca: Option<&Path>, identity: Option<&[PathBuf; 2]>) -> Result<TlsConfig, String> {
    let roots = ca.map(certificates).transpose()?;
    let identity = identity.map(|[certificate, key]| {
        let key = PrivateKey::from_pem(&read(key)?)
            .map_err(|_| format!("{} holds no PEM key", key.display()))?;
        Ok::<_, String>(ClientCert::new_with_certs(&certificates(certificate)?, key))
    });
    let tls = TlsConfig::builder()
        .provider(TlsProvider::NativeTls)
        .root_certs(
            roots.map_or(RootCerts::PlatformVerifier, |roots| RootCerts::new_with_certs(&roots)),
        )
        .client_cert(identity.transpose()?);
    Ok(tls.build())
}

impl Service {
    pub fn new(
        login: Option<&Login>,
        ca: Option<&Path>,
        identity: Option<&[PathBuf; 2]>,
    ) -> Result<Service, String> {
        let config = Agent::config_builder()
            .tls_config(tls(ca, identity)?)
            .http_status_as_error(false)
            .proxy(None)
            .max_redirects(0)
            .timeout_global(Some(TIMEOUT));
        let authorization = login.map(|login| match login {
            Login::Basic(Secret(pair)) => Secret(format!("Basic {}", BASE64_STANDARD.encode(pair))),
            Login::Bearer(Secret(token)) => Secret(format!("Bearer {token}")),
        });
        Ok(Service { agent: config.build().into(), authorization })
    }

    /// An error says why there was no answer.
    pub fn ask(&self, url: &str, request: &Request) -> Result<Answer, String> {
        let response = match request {
            Request::Get => self.logged_in(self.agent.get(url)).call(),
            Request::Post(kind, body) => {
                self.logged_in(self.agent.post(url)).content_type(*kind).send(body.to_string())
            }
            Request::Form(pairs) => {
                self.logged_in(self.agent.post(url)).send_form(pairs.iter().copied())
            }
        };
        let mut response = response.map_err(|error| error.to_string())?;
        let body = response.body_mut().with_config().limit(ANSWER_BYTES_MAX).read_to_vec();
        let body =
            serde_json::from_slice(&body.map_err(|error| error.to_string())?).unwrap_or_default();
        Ok(Answer { status: response.status().as_u16(), body })
    }

    fn logged_in<B>(&self, request: RequestBuilder<B>) -> RequestBuilder<B> {
        match &self.authorization {
            Some(Secret(value)) => request.header("authorization", value),
            None => request,
        }
    }
}
