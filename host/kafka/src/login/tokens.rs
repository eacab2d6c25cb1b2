//! Bearer tokens for SASL OAUTHBEARER, and the clients that are handed them.

use super::{Perishable, iam, keep_fresh};
use crate::client::Client;
use crate::ffi;
use parking_lot::Mutex;
use std::sync::Arc;
use std::time::Duration;
use wasmill_runtime::{Error, Result};
use wasmill_web::{Issuer, NoToken, Token};

pub(super) enum Origin {
    /// With the property that names it.
    Issuer(Box<Issuer>, &'static str),
    Iam(Box<iam::Signer>),
}

pub(crate) struct Tokens {
    origin: Origin,
    /// Names and values in turn.
    extensions: Vec<String>,
    current: Mutex<Token>,
    clients: Mutex<Vec<Arc<dyn Client>>>,
}

impl Tokens {
    pub(super) fn start(origin: Origin, extensions: &str) -> Result<Arc<Tokens>> {
        let pairs = extensions.split(',').filter_map(|pair| pair.split_once('='));
        keep_fresh(Tokens {
            origin,
            extensions: pairs.flat_map(<[_; 2]>::from).map(|it| it.trim().to_owned()).collect(),
            current: Mutex::default(),
            clients: Mutex::default(),
        })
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
}

impl Perishable for Tokens {
    fn renew(&self) -> Result<()> {
        let (token, origin) = match &self.origin {
            Origin::Issuer(issuer, property) => (issuer.fetch(), *property),
            Origin::Iam(signer) => (signer.sign().map_err(NoToken::Unavailable), "AWS IAM"),
        };
        let cause = |why| format!("cannot get a token from {origin}: {why}");
        *self.current.lock() = token.map_err(|error| match error {
            NoToken::Denied(why) => Error::refused(cause(why)),
            NoToken::Unavailable(why) => Error::retry(cause(why)),
        })?;
        self.clients.lock().iter().for_each(|client| self.present(&**client));
        Ok(())
    }

    fn delay(&self) -> Duration {
        self.current.lock().renewal_delay()
    }
}
