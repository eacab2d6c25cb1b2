//! A client that is replaced once it has missed an answer.

use crate::client::Client;
use crate::handle::Handle;
use crate::policy::{DEADLINE, STALL_MAX, discredits_client, explain, is_leader_moving, is_moving};
use parking_lot::Mutex;
use rdkafka::error::RDKafkaErrorCode as Code;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};
use wasmill_runtime::Result;

/// A client for questions, which any number of threads may ask at once.
pub(crate) struct Renewable<T: Client> {
    create: Box<dyn Fn() -> Result<Handle<T>> + Send + Sync>,
    current: Mutex<Option<Arc<Handle<T>>>>,
    /// When a client last missed an answer.
    unanswered_at: Mutex<Option<Instant>>,
    /// By question: when it last found no leader.
    leaderless: Mutex<BTreeMap<String, Instant>>,
}

impl<T: Client> Renewable<T> {
    pub fn new(create: impl Fn() -> Result<Handle<T>> + Send + Sync + 'static) -> Renewable<T> {
        Renewable {
            create: Box::new(create),
            current: Mutex::default(),
            unanswered_at: Mutex::default(),
            leaderless: Mutex::default(),
        }
    }

    /// If so, a client that has been idle for that long may know only addresses that are gone.
    pub fn has_lost_touch_since(&self, time: Instant) -> bool {
        self.unanswered_at.lock().is_some_and(|at| at > time)
    }

    pub fn client(&self) -> Result<Arc<Handle<T>>> {
        let mut current = self.current.lock();
        let client = current.take().map_or_else(|| (self.create)().map(Arc::new), Ok)?;
        Ok(current.insert(client).clone())
    }

    /// The question must keep to a deadline. It is repeated while a leader or a coordinator moves.
    pub fn ask<A>(&self, action: &str, question: impl Fn(&T) -> Result<A, Code>) -> Result<A> {
        let began = Instant::now();
        loop {
            let client = self.client()?;
            client.serve_events();
            client.base().context().last_error.lock().take();
            let code = match question(&client) {
                Ok(answer) => return Ok(answer),
                Err(code) => code,
            };
            if discredits_client(code) {
                *self.unanswered_at.lock() = Some(Instant::now());
                self.current.lock().take_if(|current| Arc::ptr_eq(current, &client));
            }
            // A partition that stays offline must not cost each caller the whole deadline.
            self.leaderless.lock().retain(|_, at| at.elapsed() < STALL_MAX);
            let is_offline = is_leader_moving(code) && self.leaderless.lock().contains_key(action);
            if !is_moving(code) || is_offline || began.elapsed() > DEADLINE {
                if is_leader_moving(code) {
                    self.leaderless.lock().insert(action.into(), Instant::now());
                }
                client.serve_events();
                let last_error = client.base().context().last_error.lock().take();
                let reason = last_error.filter(|_| discredits_client(code));
                return Err(explain(action, code, reason.as_ref().map(|(_, it)| it.as_str())));
            }
            std::thread::sleep(REPEAT_DELAY);
        }
    }
}

const REPEAT_DELAY: Duration = Duration::from_millis(50);
