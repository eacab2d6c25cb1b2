//! The buffers into which a worker's reader puts records. The reader knows each by its number, so a
//! buffer keeps that for as long as its task runs.

use std::ops::{Deref, DerefMut};
use wasmill_engine::Records;

/// The inbox in which packs wait to be opened.
pub(super) const PACKS: usize = 0;

pub(super) struct Inboxes {
    all: Vec<Records>,
    unused: Vec<usize>,
}

impl Default for Inboxes {
    fn default() -> Inboxes {
        Inboxes { all: vec![Records::default(); PACKS + 1], unused: Vec::new() }
    }
}

impl Inboxes {
    pub fn add(&mut self) -> usize {
        self.unused.pop().unwrap_or_else(|| {
            self.all.push(Records::default());
            self.all.len() - 1
        })
    }

    pub fn remove(&mut self, inbox: usize) {
        self.all[inbox] = Records::default();
        self.unused.push(inbox);
    }

    pub fn bytes(&self) -> usize {
        self.all.iter().map(Records::bytes).sum()
    }
}

impl Deref for Inboxes {
    type Target = [Records];

    fn deref(&self) -> &[Records] {
        &self.all
    }
}

impl DerefMut for Inboxes {
    fn deref_mut(&mut self) -> &mut [Records] {
        &mut self.all
    }
}
