//! The ways of logging in that need more than properties: bearer tokens, AWS IAM and Kerberos.

mod iam;
mod kerberos;
mod tokens;

pub(crate) use tokens::Tokens;

use kerberos::Tickets;
use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::Duration;
use wasmill_pipeline::{KafkaProperty, Secret};
use wasmill_runtime::{Error, Result};
use wasmill_web::{Issuer, Service};

/// librdkafka's names for them. It fetches tokens only when it is built with libcurl, so it is never given these.
const OAUTH: [&str; 7] = [
    "sasl.oauthbearer.token.endpoint.url",
    "sasl.oauthbearer.client.id",
    "sasl.oauthbearer.client.secret",
    "sasl.oauthbearer.scope",
    "sasl.oauthbearer.extensions",
    "https.ca.location",
    "sasl.oauthbearer.method",
];
const MECHANISM: [&str; 2] = ["sasl.mechanism", "sasl.mechanisms"];

pub(crate) fn is_own(property: &str) -> bool {
    OAUTH.contains(&property)
}

/// What it has stays fresh for as long as a clone of it lives.
#[derive(Clone, Default)]
pub(crate) struct Login {
    pub tokens: Option<Arc<Tokens>>,
    _tickets: Option<Arc<Tickets>>,
    /// Properties that go over the user's.
    pub overrides: Vec<(&'static str, &'static str)>,
}

impl Login {
    pub fn start(properties: &[KafkaProperty], brokers: &str) -> Result<Login> {
        let value =
            |name: &str| properties.iter().rfind(|it| it.name == name).map(|it| it.value.0.clone());
        let mut login = Login::default();
        let [url, id, secret, scope, extensions, ca, _method] = OAUTH.map(value);
        let is_sasl =
            value("security.protocol").is_some_and(|it| it.to_lowercase().contains("sasl"));
        match (MECHANISM.into_iter().find_map(value).as_deref(), url) {
            (Some("AWS_MSK_IAM"), _) => {
                let signer = iam::Signer::new(brokers).map_err(Error::refused)?;
                login.tokens = Some(Tokens::start(tokens::Origin::Iam(signer.into()), "")?);
                login.overrides.extend(MECHANISM.map(|name| (name, "OAUTHBEARER")));
            }
            (_, Some(url)) => {
                let pair = id.zip(secret).map(|(id, secret)| Secret(format!("{id}:{secret}")));
                let ca = ca.as_deref().filter(|&ca| ca != "probe").map(Path::new);
                let service =
                    Service::new(pair.map(wasmill_pipeline::Login::Basic).as_ref(), ca, None)
                        .map_err(|error| error.to_string());
                let issuer = Issuer::new(url, scope, service.map_err(Error::refused)?);
                let origin = tokens::Origin::Issuer(issuer.into(), OAUTH[0]);
                login.tokens = Some(Tokens::start(origin, &extensions.unwrap_or_default())?);
            }
            (Some("GSSAPI") | None, None) if is_sasl => {
                kerberos::find_plugins();
                if value("sasl.kerberos.kinit.cmd").is_none() {
                    login._tickets = Tickets::start(value)?;
                    login.overrides.push((kerberos::RELOGIN, "0"));
                }
            }
            _ => {}
        }
        Ok(login)
    }
}

trait Perishable: Send + Sync + 'static {
    fn renew(&self) -> Result<()>;

    /// Until the next renewal.
    fn delay(&self) -> Duration;
}

/// Gets the first, and has a thread get the others.
fn keep_fresh<T: Perishable>(credential: T) -> Result<Arc<T>> {
    credential.renew()?;
    let credential = Arc::new(credential);
    let weak: Weak<T> = Arc::downgrade(&credential);
    let renew = move || {
        let mut last_warning = None;
        while let Some(delay) = weak.upgrade().map(|it| it.delay()) {
            std::thread::sleep(delay);
            let warning = weak.upgrade().and_then(|it| it.renew().err()).map(|it| it.message);
            if let Some(reason) = warning.as_ref().filter(|_| warning != last_warning) {
                tracing::warn!("{reason}; trying again");
            }
            last_warning = warning;
        }
    };
    let thread = std::thread::Builder::new().name("login".into()).spawn(renew);
    thread.map(|_| credential).map_err(|error| Error::retry(error.to_string()))
}
