//! The HTTP services that lookups call. They are named in each host's own file and in no definition,
//! so neither a record nor whoever may deploy can choose what a host connects to.

use crate::Credentials;
use std::fmt::Debug;
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

#[derive(Debug, Clone)]
pub struct Service {
    pub name: String,
    /// With no login, no query, and no slash at the end.
    pub url: String,
    pub credentials: Credentials,
    pub timeout: Duration,
    pub concurrency: usize,
    /// In calls a second.
    pub rate: Option<f64>,
    pub bad_statuses: Vec<u16>,
    pub span: Range<usize>,
    /// Missing until the job is about to run.
    pub client: Option<Arc<dyn Client>>,
}

pub trait Client: Debug + Send + Sync {
    /// Returns at once. The call is tried until it has an answer, or until nobody holds it.
    fn call(&self, request: Request, terms: Terms) -> Call;

    /// Why calls are being tried again, while any are.
    fn trouble(&self) -> Option<String>;
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Request {
    /// What follows the service's URL, encoded.
    pub path: String,
    pub headers: Vec<(String, String)>,
    /// JSON to post.
    pub body: Option<String>,
}

#[derive(Debug, Clone, Default)]
pub struct Terms {
    /// How old an answer to the same request may be.
    pub cache: Duration,
    /// Calls with the same one are made one after another.
    pub turn: Option<Vec<u8>>,
}

pub type Call = Arc<OnceLock<Answer>>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Answer {
    /// JSON.
    Found(Arc<str>),
    NotFound,
    /// The record is at fault, for this reason.
    Rejected(String),
}

impl Request {
    pub fn bytes(&self) -> usize {
        let headers: usize = self.headers.iter().map(|(name, it)| name.len() + it.len()).sum();
        self.path.len() + headers + self.body.as_ref().map_or(0, String::len)
    }
}

impl Answer {
    pub fn bytes(&self) -> usize {
        if let Answer::Found(json) = self { json.len() } else { 0 }
    }
}
