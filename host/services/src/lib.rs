//! Makes the calls of lookups, on one thread for each service. A call waits for its key's turn, looks
//! in the cache, and is then tried until the service has answered it.

mod exchange;
mod turns;

pub use exchange::ClientError;

use exchange::{Exchange, Outage};
use parking_lot::Mutex;
use quick_cache::Weighter;
use quick_cache::sync::Cache;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, oneshot};
use tokio::time::{Instant, sleep, sleep_until};
use turns::Turns;
use wasmill_pipeline::{Answer, Call, Client, Request, Service, Terms};

const CACHE_BYTES: u64 = 32 << 20;
const CACHE_ENTRY_BYTES: usize = 256;
const FIRST_RETRY_DELAY: Duration = Duration::from_millis(100);
const RETRY_DELAY_MAX: Duration = Duration::from_secs(5);
/// A call that fails for less long is not worth a word.
const TROUBLE_DELAY: Duration = Duration::from_secs(1);
const WARN_INTERVAL: Duration = Duration::from_secs(30);
/// How far the rate limit lets calls catch up, since a timer goes by whole milliseconds.
const RATE_SLACK: Duration = Duration::from_millis(2);

pub struct ServiceClient {
    caller: Arc<Caller>,
    runtime: Handle,
    /// Its thread ends with this.
    _life: oneshot::Sender<()>,
}

struct Caller {
    name: String,
    exchange: Exchange,
    turns: Turns,
    cache: Cache<Request, Cached, ByBytes>,
    open: Semaphore,
    /// Between two tries of any calls.
    interval: Duration,
    /// It is fair, so calls start in their order.
    next_try: tokio::sync::Mutex<Instant>,
    failing: Mutex<Failing>,
}

#[derive(Clone)]
struct Cached {
    answer: Answer,
    asked_at: Instant,
}

#[derive(Clone)]
struct ByBytes;

impl Weighter<Request, Cached> for ByBytes {
    fn weight(&self, request: &Request, cached: &Cached) -> u64 {
        (CACHE_ENTRY_BYTES + request.bytes() + cached.answer.bytes()) as u64
    }
}

#[derive(Default)]
struct Failing {
    /// Each call that keeps failing holds this, with the latest cause.
    cause: Weak<Mutex<String>>,
    warned_at: Option<Instant>,
    /// The service has asked for no call before this.
    resumes_at: Option<Instant>,
}

impl ServiceClient {
    pub fn new(service: &Service) -> Result<ServiceClient, ClientError> {
        let entries = CACHE_BYTES as usize / CACHE_ENTRY_BYTES / 4;
        let caller = Caller {
            name: service.name.clone(),
            exchange: Exchange::new(service)?,
            turns: Turns::default(),
            cache: Cache::with_weighter(entries, CACHE_BYTES, ByBytes),
            open: Semaphore::new(service.concurrency),
            interval: service.rate.map_or(Duration::ZERO, |it| Duration::from_secs_f64(1.0 / it)),
            next_try: Instant::now().into(),
            failing: Mutex::default(),
        };
        let no_thread = |error| ClientError::Unusable(format!("cannot start its thread: {error}"));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let (runtime, (_life, end)) = (runtime.map_err(no_thread)?, oneshot::channel());
        let handle = runtime.handle().clone();
        let thread = std::thread::Builder::new().name("lookups".into());
        thread.spawn(move || drop(runtime.block_on(end))).map_err(no_thread)?;
        Ok(ServiceClient { caller: caller.into(), runtime: handle, _life })
    }
}

impl std::fmt::Debug for ServiceClient {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the client of `{}`", self.caller.name)
    }
}

impl Client for ServiceClient {
    fn call(&self, request: Request, Terms { cache, turn }: Terms) -> Call {
        if let Some(answer) = self.caller.cached(&request, cache) {
            return Arc::new(answer.into());
        }
        let (call, caller) = (Call::default(), self.caller.clone());
        let (wanted, mut turn) = (Arc::downgrade(&call), turn.map(|key| caller.turns.queue(key)));
        self.runtime.spawn(async move {
            if let Some(turn) = &mut turn {
                turn.wait().await;
            }
            if let Some((answer, call)) =
                caller.answer(&request, cache, &wanted).await.zip(wanted.upgrade())
            {
                call.get_or_init(|| answer);
            }
            turn.into_iter().for_each(|turn| caller.turns.end(turn));
        });
        call
    }

    fn trouble(&self) -> Option<String> {
        Some(self.caller.failing.lock().cause.upgrade()?.lock().clone())
    }
}

/// Each gives nothing once nobody wants the answer.
impl Caller {
    fn cached(&self, request: &Request, age_max: Duration) -> Option<Answer> {
        let cached = (!age_max.is_zero()).then(|| self.cache.get(request))??;
        (cached.asked_at.elapsed() <= age_max).then_some(cached.answer)
    }

    /// With a cache, equal requests that are open at the same time share one call.
    async fn answer(
        &self,
        request: &Request,
        age_max: Duration,
        wanted: &Weak<OnceLock<Answer>>,
    ) -> Option<Answer> {
        if age_max.is_zero() {
            return self.insist(request, wanted).await.map(|it| it.answer);
        }
        let began = Instant::now();
        loop {
            match self.cache.get_value_or_guard_async(request).await {
                Ok(cached) if began.saturating_duration_since(cached.asked_at) <= age_max => {
                    return Some(cached.answer);
                }
                Ok(_) => drop(self.cache.remove(request)),
                Err(slot) => {
                    let cached = self.insist(request, wanted).await?;
                    // A record that is tried again should find a service that has been mended.
                    if !matches!(cached.answer, Answer::Rejected(_)) {
                        let _may_have_been_removed = slot.insert(cached.clone());
                    }
                    return Some(cached.answer);
                }
            }
        }
    }

    /// It keeps its place among the open calls between tries, so an outage sees no more of them.
    async fn insist(&self, request: &Request, wanted: &Weak<OnceLock<Answer>>) -> Option<Cached> {
        let _place = self.open.acquire().await.ok()?;
        let (mut delay, mut first_try, mut _trouble) = (FIRST_RETRY_DELAY, None, None);
        loop {
            self.await_rate(wanted).await?;
            let asked_at = Instant::now();
            let Outage { cause, retry_after } = match self.exchange.ask(request).await {
                Ok(answer) => return Some(Cached { answer, asked_at }),
                Err(outage) => outage,
            };
            if let Some(after) = retry_after {
                let resumes_at = &mut self.failing.lock().resumes_at;
                *resumes_at = Some(Instant::now() + after).max(*resumes_at);
            }
            if first_try.get_or_insert(asked_at).elapsed() + retry_after.unwrap_or_default()
                >= TROUBLE_DELAY
            {
                _trouble = Some(self.report(&cause));
            }
            sleep(delay.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
            delay = RETRY_DELAY_MAX.min(delay * 2);
        }
    }

    async fn await_rate(&self, wanted: &Weak<OnceLock<Answer>>) -> Option<()> {
        let mut next_try = self.next_try.lock().await;
        wanted.upgrade()?;
        let (now, resumes_at) = (Instant::now(), self.failing.lock().resumes_at);
        let at = (*next_try)
            .max(resumes_at.unwrap_or(*next_try))
            .max(now.checked_sub(RATE_SLACK).unwrap_or(now));
        if at > now {
            sleep_until(at).await;
        }
        *next_try = at + self.interval;
        wanted.upgrade().map(drop)
    }

    fn report(&self, cause: &str) -> Arc<Mutex<String>> {
        let (mut failing, text) =
            (self.failing.lock(), format!("lookups wait for service `{}`: {cause}", self.name));
        if failing.warned_at.is_none_or(|at| at.elapsed() >= WARN_INTERVAL) {
            tracing::warn!("{text}");
            failing.warned_at = Some(Instant::now());
        }
        let shared = failing.cause.upgrade().unwrap_or_default();
        (*shared.lock(), failing.cause) = (text, Arc::downgrade(&shared));
        shared
    }
}
