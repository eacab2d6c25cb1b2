//! Bearer tokens for SASL OAUTHBEARER: by OAuth's client credentials grant, or from a file. librdkafka
//! fetches them only when it is built with libcurl.

use crate::client::Client;
use crate::ffi;
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use parking_lot::Mutex;
use serde_json::Value;
use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use wasmill_pipeline::{KafkaProperty, Login, Secret};
use wasmill_web::{Answer, Request, Service};

/// librdkafka's names for them, which it is never given.
pub(crate) const PROPERTIES: [&str; 7] = [
    "sasl.oauthbearer.token.endpoint.url",
    "sasl.oauthbearer.client.id",
    "sasl.oauthbearer.client.secret",
    "sasl.oauthbearer.scope",
    "sasl.oauthbearer.extensions",
    "https.ca.location",
    "sasl.oauthbearer.method",
];
const RENEWAL_DELAY: std::ops::RangeInclusive<Duration> =
    Duration::from_secs(1)..=Duration::from_secs(3600);

pub(crate) struct Tokens {
    url: String,
    service: Service,
    scope: Option<String>,
    /// Names and values in turn.
    extensions: Vec<String>,
    current: Mutex<Token>,
    clients: Mutex<Vec<Arc<dyn Client>>>,
}

#[derive(Default)]
pub(crate) struct Token {
    pub value: String,
    pub principal: String,
    /// Since the epoch.
    pub expires: Duration,
}

fn now() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}

impl Tokens {
    /// Fetches the first, and renews it halfway through its life. Nothing if no endpoint is set.
    pub fn start(properties: &[KafkaProperty]) -> Result<Option<Arc<Tokens>>, String> {
        let value =
            |name: &str| properties.iter().rfind(|it| it.name == name).map(|it| it.value.0.clone());
        let [url, id, secret, scope, extensions, ca, _method] = PROPERTIES.map(value);
        let Some(url) = url else { return Ok(None) };
        let login =
            id.zip(secret).map(|(id, secret)| Login::Basic(Secret(format!("{id}:{secret}"))));
        let extensions = extensions
            .iter()
            .flat_map(|all| all.split(',').filter_map(|pair| pair.split_once('=')));
        let tokens = Arc::new(Tokens {
            service: Service::new(
                login.as_ref(),
                ca.as_deref().filter(|&ca| ca != "probe").map(Path::new),
                None,
            )?,
            extensions: extensions
                .flat_map(|(name, value)| [name, value].map(|it| it.trim().to_owned()))
                .collect(),
            url,
            scope,
            current: Mutex::default(),
            clients: Mutex::default(),
        });
        tokens.renew()?;
        let weak = Arc::downgrade(&tokens);
        std::thread::Builder::new()
            .name("tokens".into())
            .spawn(move || keep_fresh(&weak))
            .map_err(|error| error.to_string())?;
        Ok(Some(tokens))
    }

    fn renew(&self) -> Result<(), String> {
        let (value, life) = self
            .fetch()
            .map_err(|why| format!("cannot get a token from {}: {why}", PROPERTIES[0]))?;
        let claims =
            value.split('.').nth(1).and_then(|part| BASE64_URL_SAFE_NO_PAD.decode(part).ok());
        let claims: Value =
            claims.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default();
        let by_life = now().as_secs().saturating_add(life.unwrap_or(3600));
        let expires =
            Duration::from_secs(claims["exp"].as_u64().unwrap_or(by_life).min(u32::MAX.into()));
        if expires <= now() {
            return Err(format!(
                "the token from {} has expired; check this machine's clock",
                PROPERTIES[0]
            ));
        }
        *self.current.lock() =
            Token { principal: claims["sub"].as_str().unwrap_or("wasmill").into(), value, expires };
        self.clients.lock().iter().for_each(|client| self.present(&**client));
        Ok(())
    }

    /// Hands the client this token and each later one, until it is forgotten.
    pub fn supply(&self, client: Arc<dyn Client>) {
        let mut clients = self.clients.lock();
        self.present(&*client);
        clients.push(client);
    }

    pub fn forget(&self, client: &dyn Client) {
        self.clients.lock().retain(|known| !std::ptr::addr_eq(&**known, client));
    }

    fn present(&self, client: &dyn Client) {
        if let Err(code) = ffi::set_token(client.base(), &self.current.lock(), &self.extensions) {
            tracing::warn!("librdkafka refuses the OAUTHBEARER token or its extensions: {code}");
        }
    }

    /// With its life in seconds.
    fn fetch(&self) -> Result<(String, Option<u64>), String> {
        if let Some(path) = self.url.strip_prefix("file://") {
            return Ok((
                std::fs::read_to_string(path).map_err(|error| error.to_string())?.trim().to_owned(),
                None,
            ));
        }
        let mut form = vec![("grant_type", "client_credentials")];
        form.extend(self.scope.as_deref().map(|scope| ("scope", scope)));
        let Answer { status, body } = self.service.ask(&self.url, &Request::Form(&form))?;
        let code = body["error"].as_str().unwrap_or("no token").escape_debug();
        let token = body["access_token"]
            .as_str()
            .ok_or_else(|| format!("status {status}, {code}; check the client's id and secret"))?;
        Ok((token.to_owned(), body["expires_in"].as_u64()))
    }
}

fn keep_fresh(tokens: &Weak<Tokens>) {
    while let Some(expires) = tokens.upgrade().map(|tokens| tokens.current.lock().expires) {
        std::thread::sleep(
            (expires.saturating_sub(now()) / 2).clamp(*RENEWAL_DELAY.start(), *RENEWAL_DELAY.end()),
        );
        if let Some(Err(reason)) = tokens.upgrade().map(|tokens| tokens.renew()) {
            tracing::warn!("{reason}; trying again");
        }
    }
}
