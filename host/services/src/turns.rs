//! Has the calls for one key follow each other, in the order in which they were queued.

use parking_lot::Mutex;
use std::collections::HashMap;
use tokio::sync::oneshot;

#[derive(Default)]
pub(super) struct Turns(Mutex<HashMap<Vec<u8>, Line>>);

/// How many of a key's calls are queued, and what tells of the end of the last.
type Line = (usize, Option<oneshot::Receiver<()>>);

pub(super) struct Turn {
    key: Vec<u8>,
    previous: Option<oneshot::Receiver<()>>,
    /// Dropping it lets the next one go.
    _own: oneshot::Sender<()>,
}

impl Turns {
    pub fn queue(&self, key: Vec<u8>) -> Turn {
        let (mut all, (_own, end)) = (self.0.lock(), oneshot::channel());
        let (count, last) = all.entry(key.clone()).or_default();
        *count += 1;
        Turn { previous: last.replace(end), key, _own }
    }

    pub fn end(&self, turn: Turn) {
        let mut all = self.0.lock();
        match all.get_mut(&turn.key) {
            Some((count @ 2.., _)) => *count -= 1,
            _ => drop(all.remove(&turn.key)),
        }
    }
}

impl Turn {
    pub async fn wait(&mut self) {
        if let Some(previous) = self.previous.take() {
            let _it_is_only_ever_dropped = previous.await;
        }
    }
}
