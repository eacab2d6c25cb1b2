//! Bearer tokens, by OAuth's client credentials grant or from a file.

use crate::{Answer, Request, Service};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::Value;
use std::ops::RangeInclusive;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

const RENEWAL_DELAY: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_secs(3600);
/// Whoever writes the file need not say how long its token lasts.
const REREAD_DELAY: Duration = Duration::from_secs(2);
const DEFAULT_LIFE_SECONDS: u64 = 3600;

pub struct Issuer {
    url: String,
    scope: Option<String>,
    service: Service,
}

pub enum NoToken {
    Denied(String),
    Unavailable(String),
}

#[derive(Clone)]
pub struct Token {
    pub value: String,
    pub principal: String,
    expires: SystemTime,
    renew_at: SystemTime,
}

impl Default for Token {
    fn default() -> Token {
        Token::new(String::new(), UNIX_EPOCH)
    }
}

impl Token {
    /// It is to be renewed halfway through its life.
    pub fn new(value: String, expires: SystemTime) -> Token {
        let now = SystemTime::now();
        let delay = (expires.duration_since(now).unwrap_or_default() / 2).min(*RENEWAL_DELAY.end());
        Token { value, principal: "wasmill".into(), expires, renew_at: now + delay }
    }

    pub fn expires_millis(&self) -> i64 {
        self.expires.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64
    }

    pub fn is_due(&self) -> bool {
        self.renew_at <= SystemTime::now()
    }

    pub fn has_expired(&self) -> bool {
        self.expires <= SystemTime::now()
    }

    pub fn renewal_delay(&self) -> Duration {
        self.renew_at
            .duration_since(SystemTime::now())
            .unwrap_or_default()
            .max(*RENEWAL_DELAY.start())
    }
}

impl Issuer {
    /// A `file://` URL names a file that something else keeps fresh. The service has the client's login.
    pub fn new(url: String, scope: Option<String>, service: Service) -> Issuer {
        Issuer { url, scope, service }
    }

    pub fn fetch(&self) -> Result<Token, NoToken> {
        let file = self.url.strip_prefix("file://");
        let (value, life) = match file.map(std::fs::read_to_string) {
            Some(Ok(text)) if text.trim().is_empty() => {
                return Err(NoToken::Unavailable("the file is empty".into()));
            }
            Some(Ok(text)) => (text.trim().to_owned(), None),
            Some(Err(error)) => return Err(NoToken::Unavailable(error.to_string())),
            None => self.ask()?,
        };
        let claims =
            value.split('.').nth(1).and_then(|part| BASE64_URL_SAFE_NO_PAD.decode(part).ok());
        let claims: Value =
            claims.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default();
        let seconds = |count: u64| Duration::from_secs(count.min(u32::MAX.into()));
        let now = SystemTime::now();
        let by_life = now + seconds(life.unwrap_or(DEFAULT_LIFE_SECONDS));
        let mut token = Token::new(
            value,
            claims["exp"].as_u64().map_or(by_life, |it| UNIX_EPOCH + seconds(it)),
        );
        if token.has_expired() {
            return Err(NoToken::Unavailable("it has expired; check this machine's clock".into()));
        }
        token.principal = claims["sub"].as_str().map_or(token.principal, str::to_owned);
        token.renew_at = file.map_or(token.renew_at, |_| token.renew_at.min(now + REREAD_DELAY));
        Ok(token)
    }

    /// With its life in seconds.
    fn ask(&self) -> Result<(String, Option<u64>), NoToken> {
        let mut form = vec![("grant_type", "client_credentials")];
        form.extend(self.scope.as_deref().map(|scope| ("scope", scope)));
        let answer = self.service.ask(&self.url, &Request::Form(&form), &[]);
        let Answer { status, body } =
            answer.map_err(|error| NoToken::Unavailable(error.to_string()))?;
        let cause = format!(
            "status {status}, {}",
            body["error"].as_str().unwrap_or("no token").escape_debug()
        );
        match (body["access_token"].as_str(), status) {
            (Some(token), _) => Ok((token.to_owned(), body["expires_in"].as_u64())),
            (None, 400 | 401 | 403) => {
                Err(NoToken::Denied(format!("{cause}; check the client's id and secret")))
            }
            (None, _) => Err(NoToken::Unavailable(cause)),
        }
    }
}
