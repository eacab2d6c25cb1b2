//! Schemas by id. A thread fetches them, so that a slow registry cannot hold up a commit.

use crate::registry::SchemaId;
use crate::schema::Schema;
use crate::{Error, Purpose, Registry};
use parking_lot::{Condvar, Mutex};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};
use wasmill_formats::Undecoded;

const ENTRIES_MAX: usize = 1024;
const WAIT: Duration = Duration::from_millis(20);
const RETRY_DELAY: Duration = Duration::from_millis(500);
const WARN_INTERVAL: Duration = Duration::from_secs(30);
/// How long it is believed that an id has no usable schema.
const REFUSAL_LIFE: Duration = Duration::from_secs(10);

pub(crate) struct Catalog {
    registry: Arc<Registry>,
    /// It tells the registry in which context an id is meant.
    subject: String,
    cache: Mutex<SchemaCache>,
    arrived: Condvar,
}

#[derive(Default)]
struct SchemaCache {
    entries: HashMap<SchemaId, Entry>,
    warned_at: Option<Instant>,
}

enum Entry {
    Fetching,
    Found(Arc<Schema>),
    Refused(String, Instant),
}

impl Catalog {
    pub fn new(registry: Arc<Registry>, subject: String) -> Arc<Catalog> {
        Arc::new(Catalog { registry, subject, cache: Mutex::default(), arrived: Condvar::new() })
    }

    pub fn get(self: &Arc<Self>, id: SchemaId) -> Result<Arc<Schema>, Undecoded> {
        let mut cache = self.cache.lock();
        match cache.entries.get(&id) {
            Some(Entry::Found(schema)) => return Ok(schema.clone()),
            Some(Entry::Refused(reason, at)) if at.elapsed() < REFUSAL_LIFE => {
                return Err(reason.clone().into());
            }
            Some(Entry::Fetching) => {}
            _ => {
                cache.make_room();
                let catalog = self.clone();
                if std::thread::Builder::new()
                    .name("registry".into())
                    .spawn(move || catalog.fetch(id))
                    .is_ok()
                {
                    cache.entries.insert(id, Entry::Fetching);
                }
            }
        }
        self.arrived.wait_for(&mut cache, WAIT);
        Err(Undecoded::Waiting)
    }

    fn fetch(&self, id: SchemaId) {
        let compile = |sources: crate::sources::Sources| {
            Ok(sources
                .compile_for_reading()
                .map_err(|reason| format!("schema {id} cannot be used: {reason}"))?)
        };
        let entry = match self.registry.by_id(id, &self.subject, Purpose::Reading).and_then(compile)
        {
            Ok(schema) => Some(Entry::Found(schema.into())),
            Err(Error::Invalid(reason)) => Some(Entry::Refused(reason, Instant::now())),
            Err(error) => {
                let warned_at = &mut self.cache.lock().warned_at;
                if warned_at.is_none_or(|at| at.elapsed() > WARN_INTERVAL) {
                    *warned_at = Some(Instant::now());
                    tracing::warn!("{error}; records with schema {id} wait");
                }
                None
            }
        };
        match entry {
            Some(entry) => drop(self.cache.lock().entries.insert(id, entry)),
            None => {
                std::thread::sleep(RETRY_DELAY);
                self.cache.lock().entries.remove(&id);
            }
        }
        self.arrived.notify_all();
    }
}

impl SchemaCache {
    /// One at a time, or a batch with many ids might never have them all.
    fn make_room(&mut self) {
        if self.entries.len() < ENTRIES_MAX {
            return;
        }
        let age = |(&id, entry): (&SchemaId, &Entry)| match entry {
            Entry::Fetching => None,
            Entry::Refused(_, at) => Some((at.elapsed(), id)),
            Entry::Found(_) => Some((Duration::ZERO, id)),
        };
        if let Some((_, id)) = self.entries.iter().filter_map(age).max() {
            self.entries.remove(&id);
        }
    }
}
